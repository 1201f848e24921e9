"""How blocks and shards are numbered, and when each block begins and ends.

A *block* is a range of the order. Blocks do not overlap, and are numbered from the earliest. A *shard* is the rows of
one block that one task encodes together.

There is one rule for ties: **rows that tie lie in the same block, and a block that has several shards holds only one
order value.** So a row never needs another shard of its own block. It sees all earlier blocks, and the earlier rows of
its own shard.

A shard's number has its block in the high bits, and its *part* of the block in the low ones. In a job over pieces,
that part is the number of its piece.
"""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from distenc.spec.timing import Ticks
from distenc.stats.grouping import rows_by_number

PART_BITS = 32
#: Takes a shard's part out of its number.
PART_MASK = (1 << PART_BITS) - 1
#: The part that has no rows. It holds labels that count toward a block although their rows are elsewhere.
ROWLESS_PART = PART_MASK - 1


def shard_of(block: Any, part: Any) -> Any:
    """The number of a shard. Like the other functions here, it takes integers or arrays of them."""
    return block << PART_BITS | part


def block_of(shard: Any) -> Any:
    return shard >> PART_BITS


def part_of(shard: Any) -> Any:
    return shard & PART_MASK


def has_rows(shard: Any) -> Any:
    return part_of(shard) != ROWLESS_PART


#: The shard before the first block. It holds a fitted history, and all labels of a fit that encodes no rows.
BEFORE_ALL: int = shard_of(-1, ROWLESS_PART)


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
