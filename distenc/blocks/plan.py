"""Step one of the block scan: cutting the order into blocks, by the rule for ties that `shards` states.

The functions here take order values as numbers that compare as the values do, such as `rows.order.sortable` gives.
"""

from __future__ import annotations

import math
from dataclasses import dataclass
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from distenc.blocks.shards import BEFORE_ALL, block_of
from distenc.spec.timing import Ticks
from distenc.stats.grouping import rows_by_number

#: An order value is *heavy* if it has this many times the rows that a task should have.
_HEAVY = 1.25


class Cut(NamedTuple):
    """The start of a block. A row's block is the number of cuts that it has reached."""

    #: The position of an order value, among those that the cuts were made from.
    position: int
    #: Whether the block starts just after that value, and not at it.
    is_after: bool


def cuts_between(firsts: NDArray[Any], lasts: NDArray[Any]) -> list[Cut] | None:
    """The cuts with which no row need leave its partition, or None if the partitions overlap in the order.

    Takes each partition's first and last order value. The cuts refer to `firsts`. Each partition starts a block. Where
    two meet in a tie, that value is a block of its own, with a shard in each of them.
    """
    cuts: dict[tuple[Any, bool], Cut] = {}
    for earlier, later in pairwise(np.lexsort((lasts, firsts)).tolist()):
        if firsts[later] < lasts[earlier]:
            return None
        cuts[firsts[later], False] = Cut(later, is_after=False)
        if firsts[later] == lasts[earlier]:
            cuts[firsts[later], True] = Cut(later, is_after=True)
    return list(cuts.values())


def cuts_of_sample(sample: NDArray[Any], rows_per_task: int) -> tuple[list[Cut], list[int]]:
    """The cuts that give each task about so many rows of a sample, and each block's number of shards.

    A heavy order value is a block of its own, with as many shards as its rows need. Any other block has one.
    """
    _, positions, counts = np.unique(sample, return_index=True, return_counts=True)
    cuts = []
    shard_counts = [1]
    rows_in_block = 0
    for position, count in zip(positions.tolist(), counts.tolist(), strict=True):
        if count > _HEAVY * rows_per_task:
            cuts += [Cut(position, is_after=False), Cut(position, is_after=True)]
            shard_counts += [math.ceil(count / rows_per_task), 1]
            rows_in_block = 0
        elif rows_in_block + count / 2 > rows_per_task:
            cuts.append(Cut(position, is_after=False))
            shard_counts.append(1)
            rows_in_block = count
        else:
            rows_in_block += count
    return cuts, shard_counts


class ShardTimes(NamedTuple):
    """For some groups of rows that each lie in one shard: that shard, and the times of their first and last rows."""

    shards: Any = ()
    firsts: Any = ()
    lasts: Any = ()


@dataclass(frozen=True)
class BlockTimes:
    """When each block that has rows begins and ends. Late labels find their blocks by it."""

    #: The time of the latest row, of these blocks or of any history. A label that arrives later has to wait.
    clock: float
    #: For each block from the earliest, one of its shards, and the times of its first row and of its last.
    shards: NDArray[np.int64]
    firsts: Ticks
    lasts: Ticks

    @classmethod
    def of(cls, clock: float, shard_times: ShardTimes | None = None) -> BlockTimes:
        """The times of the blocks that some shards lie in. Without any, all labels count toward `BEFORE_ALL`."""
        shards, firsts, lasts = map(np.asarray, shard_times or ShardTimes())
        numbers = shards.astype(np.int64)
        by_block = list(rows_by_number(block_of(numbers)).values())
        return cls(
            clock,
            np.array([numbers[groups[0]] for groups in by_block], np.int64),
            np.array([firsts[groups].min() for groups in by_block]),
            np.array([lasts[groups].max() for groups in by_block]),
        )

    def place(self, arrivals: Ticks) -> tuple[NDArray[np.int64], NDArray[np.bool_]]:
        """For each arrival, a shard of the last block that has begun by then, and whether that block has later rows.

        A block with later rows holds several order values, so that shard is its only one.
        """
        if not len(self.shards):
            return np.full(len(arrivals), BEFORE_ALL), np.zeros(len(arrivals), bool)
        latest_begun = np.searchsorted(self.firsts, arrivals, "right") - 1
        has_block = latest_begun >= 0
        shards = np.where(has_block, self.shards[latest_begun], BEFORE_ALL)
        return shards, has_block & (arrivals < self.lasts[latest_begun])
