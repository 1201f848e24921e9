"""Step two of the block scan: adding labels up into cells, and addressing those to buckets.

A *block* is a range of the order, and a *shard* is the rows of one block that one task encodes. A *cell* is the sums of
one category's labels in one shard. A *bucket* is the task that gets all cells of some categories, in step three.

A label normally counts toward the shard of its row. A *late* label becomes known, or *arrives*, after its row's time:

- It counts toward the last block that has begun when it arrives, so that all later blocks see it.
- Within that block, only the rows after the arrival may see it, which no sum can tell them. Step four decides that row
  by row. So if the label's own row is in another block, the label also *travels* there as it is.
- If it arrives after the *clock*, the time of the latest row, it counts toward nothing, and *waits* in the model.

A *history*, the model that a batch continues from, is the block before the first.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field, replace

import numpy as np
from numpy.typing import NDArray

from distenc.blocks.cells import Cells, ShardedLabels
from distenc.blocks.messages import DRIVER, Divisible, Message, TableRows, bucket_address, joined
from distenc.blocks.plan import BlockTimes
from distenc.blocks.shards import BEFORE_ALL, ROWLESS_PART, block_of, shard_of
from distenc.model.late_labels import LateLabels
from distenc.rows.rows import Rows
from distenc.rows.threads import for_each_key
from distenc.spec.keys import CellKey, Derived, Key
from distenc.spec.recipe import Recipe
from distenc.stats.factorizing import factorize
from distenc.stats.hashing import hash_columns
from distenc.stats.labels import GrandTotal
from distenc.stats.statistics import Statistics, Table


@dataclass(frozen=True)
class TravellingLabels(Divisible):
    """Late labels on their way to the shard among whose rows they arrive."""

    labels: LateLabels

    @classmethod
    def join(cls, parts: Sequence[TravellingLabels]) -> TravellingLabels:
        return cls(LateLabels.join([part.labels for part in parts]))

    def __len__(self) -> int:
        return len(self.labels)

    def __sizeof__(self) -> int:
        return self.labels.__sizeof__()

    def take(self, rows: NDArray[np.int64]) -> TravellingLabels:
        return TravellingLabels(self.labels.take(rows))


@dataclass(frozen=True)
class BatchTotal:
    """The sums of some of a batch's own labels. A bare `GrandTotal` may be that of a history's labels too."""

    total: GrandTotal


@dataclass(frozen=True)
class Summary:
    """What some rows add to a fit."""

    #: Each of these holds cells of one key, and none is empty.
    cells: list[Cells]
    waiting: Sequence[Statistics] = ()
    #: What goes to the driver or to a shard, and not to the buckets.
    messages: list[Message] = field(default_factory=list)

    def __sizeof__(self) -> int:
        return sum(part.__sizeof__() for part in (*self.cells, *self.waiting, *self.messages))

    @property
    def footprint(self) -> int:
        """The size of what goes to the buckets, in the unit of `broadcast_rows`. It decides how many there are."""
        return sum(part.footprint for part in (*(cells.statistics for cells in self.cells), *self.waiting))

    def renumbered(self, new_shards: NDArray[np.int64]) -> Summary:
        """The same, with ``new_shards[shard]`` for each cell's shard. That serves a summary made before the plan."""
        return replace(self, cells=[replace(cells, shards=new_shards[cells.shards]) for cells in self.cells])

    def with_copy(self, key_count: int, offset: int) -> Summary:
        """The summary with its total, and the cells of its first keys, once more under keys that come `offset` later.

        No history has those keys, so their totals are the statistics of the batch alone.
        """
        copies = [
            Cells.of_key(offset + cells.key_positions[0], BEFORE_ALL, cells.statistics)
            for cells in self.cells
            if cells.key_positions[0] < key_count
        ]
        totals = (message.content for message in self.messages if isinstance(message.content, GrandTotal))
        messages = [*self.messages, *(Message.to(DRIVER, BatchTotal(total)) for total in totals)]
        return replace(self, cells=self.cells + copies, messages=messages)

    def addressed(self, keys: Sequence[CellKey], buckets: int) -> list[Message]:
        """All of it as messages. Every cell of a category goes to the same bucket, whatever its shard or fold."""
        messages = list(self.messages)
        for cells in self.cells:
            members = zip(keys[cells.key_positions[0]], cells.statistics.categories, strict=True)
            hashed = [values for member, values in members if member is not Derived.FOLD]
            hashes = hash_columns(hashed) if hashed and buckets > 1 else np.zeros(len(cells), np.int64)
            messages.append(Message(bucket_address(hashes % buckets), cells))
        for rows in self.waiting:  # these are never added up, so they are only spread evenly
            messages.append(Message(bucket_address(np.arange(len(rows)) % buckets), TableRows(rows)))
        return joined(messages)


def summarize(rows: Rows, shards: NDArray[np.int64], recipe: Recipe, keys: Sequence[CellKey]) -> Summary:
    """The summary of rows whose labels are not late. `shards` has each row's shard."""
    labels = rows.labels(recipe)
    sharded = ShardedLabels(labels, shards)

    def add_up(rows: Rows, position: int) -> Cells:
        return sharded.add_up(position, factorize(rows.key(keys[position]), rows.size))

    cells = for_each_key(rows, keys, add_up)
    return Summary(list(filter(len, cells)), messages=[Message.to(DRIVER, GrandTotal.of(labels, recipe.total_shape))])


def summarize_late(
    late: LateLabels, shards: NDArray[np.int64], recipe: Recipe, keys: Sequence[Key], times: BlockTimes
) -> Summary:
    """The summary of rows whose labels are late.

    `late` has an entry for every row, labelled or not, and has been through `LateLabels.compact`. `shards` has each
    row's shard.
    """
    has_arrived = late.labels.is_labelled & (late.arrivals <= times.clock)
    arrival_shards, has_later_rows = times.place(late.arrivals)
    arrival_blocks = block_of(arrival_shards)
    leaves_its_block = has_arrived & (arrival_blocks != block_of(shards))
    labels = late.weighted(recipe).blanked(~has_arrived)

    # Every row has a cell in its own shard, even if its label goes elsewhere, so that the shard gets its carry.
    staying = ShardedLabels(labels.blanked(leaves_its_block), shards)
    # A label that leaves is added to an extra shard of its new block, which has no rows.
    leaving_rows = np.flatnonzero(leaves_its_block)
    leaving = ShardedLabels(labels.take(leaving_rows), shard_of(arrival_blocks[leaving_rows], ROWLESS_PART))
    cells = []
    for position, key in enumerate(map(late.factorize, keys)):
        cells.append(staying.add_up(position, key))
        cells.append(leaving.add_up(position, replace(key, codes=key.codes[leaving_rows])))

    messages = [Message.to(DRIVER, GrandTotal.of(labels, recipe.total_shape))]
    travelling = np.flatnonzero(leaves_its_block & has_later_rows)
    if len(travelling):
        messages.append(Message(arrival_shards[travelling], TravellingLabels(late.take(travelling))))
    return Summary(list(filter(len, cells)), late.waiting(times.clock), messages)


def summarize_history(part: tuple[int, Table]) -> Summary:
    """The summary of a part of a fitted table, which is given with its key's position."""
    position, table = part
    statistics = table.read()
    return Summary([Cells.of_key(position, BEFORE_ALL, statistics)] if len(statistics) else [])


def summarize_waiting(part: Table, recipe: Recipe, keys: Sequence[Key], times: BlockTimes) -> Summary:
    """The summary of some labels that were waiting in a fitted history."""
    late = LateLabels.from_waiting(part.read(), recipe).compact()
    return summarize_late(late, np.full(len(late), BEFORE_ALL), recipe, keys, times)
