"""Step three of the block scan: the work of one bucket, which has every cell of some categories.

It runs through the blocks from the earliest, and keeps a total for each category. The *carry* of a cell is that total
just before the cell's block, and goes to the cell's shard. The final totals go to the driver, and are the model.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from distenc import kernels
from distenc.blocks.buckets import Buckets, Role
from distenc.blocks.cells import Cells, by_key
from distenc.blocks.messages import DRIVER, Inbox, Message, bucket_at, joined
from distenc.blocks.shards import block_of, has_rows
from distenc.blocks.summarize import WaitingLabels
from distenc.model import folds
from distenc.model.late_labels import waiting_key
from distenc.spec.keys import CellKey
from distenc.spec.recipe import Recipe
from distenc.stats.factorizing import factorize
from distenc.stats.grouping import stable_sequence
from distenc.stats.statistics import Statistics, concatenate


@dataclass(frozen=True)
class Carrier:
    """The task that receives what `summarize` has sent. It is small, so every worker can have a copy."""

    recipe: Recipe
    #: The keys that were added up. The first ones belong to the recipe's keys, and any further one is small by nature.
    keys: Sequence[CellKey]
    buckets: Buckets
    #: Whether the driver also wants each key's statistics by fold, and with the unlabelled categories.
    by_cell: bool = False

    def answer(self, inbox: Inbox) -> list[Message]:
        """The carries and the totals of a bucket. What was sent to a shard or to the driver is only passed on."""
        bucket = bucket_at(inbox.address)
        if bucket is None:
            return [Message.to(inbox.address, content) for content in inbox.contents]
        carries = []
        totals = {}
        for position, parts in by_key(inbox.of_class(Cells)).items():
            key_carries, totals[position] = run_through_blocks(position, self.keys[position], parts)
            carries.append(Message(key_carries.shards, key_carries))
        waiting = [part.rows for part in inbox.of_class(WaitingLabels)]
        for_driver = [
            part
            for role, tables in self._tables_for_driver(totals, waiting).items()
            for part in self.buckets.hand_over(bucket, role, tables)
        ]
        return joined(carries) + [Message.to(DRIVER, part) for part in for_driver]

    def _tables_for_driver(
        self, totals: dict[int, Statistics], waiting: Sequence[Statistics]
    ) -> dict[Role, dict[int, Statistics]]:
        """By role and by a key's position, this bucket's part of each table that the driver wants."""
        key_count = len(self.recipe.keys)
        of_keys = {position: table for position, table in totals.items() if position < key_count}
        tables = {}
        if self.by_cell:
            tables[Role.CELLS] = of_keys
            tables[Role.FOLDS] = {0: totals[key_count]} if key_count in totals else {}
            of_keys = {position: folds.category_totals(self.recipe, cells) for position, cells in of_keys.items()}
        tables[Role.TOTALS] = {position: table.labelled() for position, table in of_keys.items()}
        if waiting:
            tables[Role.WAITING] = {0: concatenate(waiting_key(self.recipe), waiting)}
        return tables


def run_through_blocks(position: int, key: CellKey, parts: Sequence[Cells]) -> tuple[Cells, Statistics]:
    """For the cells of the key at a position: the carry of each whose shard has rows, and each category's total."""
    received = concatenate(key, [part.statistics for part in parts])
    shards = np.concatenate([part.shards for part in parts])
    categories = factorize(received.categories, len(received))

    # Several partitions may have sent sums for the same cell. Merge those, and sort the cells by block.
    sequence = stable_sequence(shards)
    cell_of_row, codes, shards = kernels.number_cells(categories.codes, categories.size, sequence, shards[sequence])
    sums = np.zeros((len(codes), *received.sums.shape[1:]))
    kernels.add_sums(cell_of_row, received.sums.take(sequence, axis=0), sums)

    earlier_sums, total_sums = kernels.sum_earlier_blocks(codes, block_of(shards), sums, categories.size)

    wanted = np.flatnonzero(has_rows(shards))
    wanted_categories = tuple(member.take(codes[wanted]) for member in categories.categories)
    carries = Cells.of_key(position, shards[wanted], Statistics(wanted_categories, earlier_sums.take(wanted, axis=0)))
    totals = Statistics(categories.categories, total_sums)
    has_null_category = codes.min() == 0  # that code exists in every bucket, but its cells are in only one
    return carries, totals if has_null_category else totals.take(slice(1, None))
