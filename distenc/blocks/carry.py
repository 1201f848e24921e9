"""Step three of the block scan: for each category, a running total over the blocks of the order.

A *block* is a range of the order, and a *shard* is the rows of one block that one task encodes. A *cell* is the sums of
one category's labels in one shard. Categories are spread by their hash over tasks called *buckets*, so that a bucket
has every cell of its categories.

A bucket runs through the blocks from the earliest. The *carry* of a cell is its category's total just before the cell's
block, and is sent to the cell's shard. The final totals are sent to the driver, and are the model.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from distenc import kernels
from distenc.blocks.buckets import Buckets, Role
from distenc.blocks.cells import Cells, by_key
from distenc.blocks.messages import DRIVER, Inbox, Message, TableRows, bucket_at, joined
from distenc.blocks.shards import block_of, has_rows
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
    #: The keys that were added up: one for each of the recipe's, and perhaps one more for the prior. That is the key
    #: without members, or the key of the folds.
    keys: Sequence[CellKey]
    buckets: Buckets
    #: Whether the job gives out-of-fold or in-sample training values. Any fold is then the last member of each key,
    #: and the driver wants the sums by fold too.
    is_for_folds: bool = False
    #: Whether the driver wants the statistics of the batch alone too.
    keeps_batch: bool = False

    @property
    def all_keys(self) -> list[CellKey]:
        """The `keys`, and then any under which `Summary.with_copy` sends the batch's cells again."""
        return [*self.keys, *self.recipe.keys] if self.keeps_batch else list(self.keys)

    def answer(self, inbox: Inbox) -> list[Message]:
        """The carries and the totals of a bucket. What was sent to a shard or to the driver is only passed on."""
        bucket = bucket_at(inbox.address)
        if bucket is None:
            return [Message.to(inbox.address, content) for content in inbox.contents]
        carries = []
        totals = {}
        for position, parts in by_key(inbox.of_class(Cells)).items():
            key_carries, totals[position] = run_through_blocks(position, self.all_keys[position], parts)
            carries.append(Message(key_carries.shards, key_carries))
        waiting = [part.rows for part in inbox.of_class(TableRows)]
        # `hand_over` writes a large table to a file, and the driver then gets only that file's place.
        for_driver = [
            part
            for role, tables in self._tables_for_driver(totals, waiting).items()
            for part in self.buckets.hand_over(bucket, role, tables)
        ]
        return joined(carries) + [Message.to(DRIVER, part) for part in for_driver]

    def _tables_for_driver(
        self, totals: dict[int, Statistics], waiting: Sequence[Statistics]
    ) -> dict[Role, dict[int, Statistics]]:
        """This bucket's part of each table that the driver wants, by its role and then by its key's position.

        The folds and the waiting labels are one table each, whose position is 0.
        """
        key_count = len(self.recipe.keys)
        of_keys = {position: table for position, table in totals.items() if position < key_count}
        tables = {}
        if self.is_for_folds:
            tables[Role.CELLS] = of_keys
            tables[Role.FOLDS] = {0: totals[key_count]} if key_count in totals else {}
            of_keys = {position: folds.category_totals(self.recipe, cells) for position, cells in of_keys.items()}
        tables[Role.TOTALS] = {position: table.labelled() for position, table in of_keys.items()}
        if self.keeps_batch:
            copies = ((position - len(self.keys), table) for position, table in totals.items())
            tables[Role.BATCH] = {position: table.labelled() for position, table in copies if position >= 0}
        if waiting:
            tables[Role.WAITING] = {0: concatenate(waiting_key(self.recipe), waiting)}
        return tables


def run_through_blocks(position: int, key: CellKey, parts: Sequence[Cells]) -> tuple[Cells, Statistics]:
    """The carries and the totals of one key, which is at a position among all, from one or more parts of its cells."""
    received = concatenate(key, [part.statistics for part in parts])
    received_shards = np.concatenate([part.shards for part in parts])
    factorized = factorize(received.categories, len(received))  # gives each category a code

    # A shard's number has its block in the high bits, so sorting by shard sorts by block.
    by_shard = stable_sequence(received_shards)
    # Several partitions may have sent sums for the same cell. From here on, each cell has one code, shard and sums.
    cell_numbers, codes, shards = kernels.number_cells(
        factorized.codes, factorized.size, by_shard, received_shards[by_shard]
    )
    sums = np.zeros((len(codes), *received.sums.shape[1:]))
    kernels.add_sums(cell_numbers, received.sums.take(by_shard, axis=0), sums)

    earlier_sums, total_sums = kernels.sum_earlier_blocks(codes, block_of(shards), sums, factorized.size)

    # A shard that holds only a history or late labels has no rows to encode, and needs no carry.
    wanted = np.flatnonzero(has_rows(shards))
    wanted_categories = tuple(member.take(codes[wanted]) for member in factorized.categories)
    carries = Cells.of_key(position, shards[wanted], Statistics(wanted_categories, earlier_sums.take(wanted, axis=0)))
    totals = Statistics(factorized.categories, total_sums)
    # The code 0 is always the null category's. Only the bucket that has its cells may report it.
    has_null_category = codes.min() == 0
    return carries, totals if has_null_category else totals.take(slice(1, None))
