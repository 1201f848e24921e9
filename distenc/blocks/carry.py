"""A running total over blocks of the order, which gives each block its *carry*: the sums before it.

Rows that tie may lie in several blocks and must not see each other. So sums have each channel
twice here: for the *settled* rows, then for the *pending* ones, which have the latest order
value so far. A block *advances* if its last rows are later than that, which settles them.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from distenc import kernels
from distenc.kernels.arrays import Codes, Floats
from distenc.stats.categories import Key
from distenc.stats.formulas import pooled
from distenc.stats.statistics import Statistics, factorize, unite


@dataclass(frozen=True)
class Run:
    """One key in consecutive blocks."""

    categories: tuple[pa.Array, ...]
    size: int
    #: For each block, the codes here of its categories.
    codes: list[Codes]

    @classmethod
    def of(cls, key: Key, blocks: Sequence[Statistics], types: Sequence[pa.DataType] = ()) -> Run:
        sizes = [len(block) for block in blocks]
        codes, categories, size = factorize(unite(key, blocks, types), sum(sizes))
        return cls(categories, size, np.split(codes, np.cumsum(sizes[:-1], dtype=np.int64)))

    def walk(
        self, blocks: Sequence[Statistics], advances: Sequence[bool], start: Floats | None = None
    ) -> tuple[Statistics, list[Floats]]:
        """The sums after the last block, and each block's carry."""
        sums = np.zeros((self.size, *blocks[0].sums.shape[1:])) if start is None else start.copy()
        epochs = np.zeros(self.size, np.int32)
        carries, epoch = [], 0
        for block, codes, advancing in zip(blocks, self.codes, advances, strict=True):
            carries.append(np.empty(block.sums.shape))
            kernels.pass_block(codes, block.sums, epoch, bool(advancing), epochs, sums, carries[-1])
            epoch += int(advancing)
        kernels.settle(epoch, epochs, sums)
        return Statistics(self.categories, sums), carries


def settled(statistics: Statistics) -> Statistics:
    """What a later row sees."""
    return Statistics(statistics.categories, pooled(*np.split(statistics.sums, 2, axis=1)))
