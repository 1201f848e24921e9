"""How blocks and shards are numbered.

A *block* is a range of the order. Blocks do not overlap, and are numbered from the earliest. A *shard* is the rows of
one block that one task encodes together.

There is one rule for ties: **rows that tie lie in the same block, and a block that has several shards holds only one
order value.** So a row never needs another shard of its own block. It sees all earlier blocks, and the earlier rows of
its own shard.

A shard's number has its block in the high bits, and its *part* of the block in the low ones.
"""

from __future__ import annotations

from typing import Any

PART_BITS = 46
#: Takes a shard's part out of its number.
PART_MASK = (1 << PART_BITS) - 1
#: The part that has no rows. It holds labels that count toward a block although their rows are elsewhere.
ROWLESS_PART = PART_MASK - 1


def shard_of(block: Any, part: Any) -> Any:
    """The number of a shard. Like the other functions here, it takes integers or arrays of them."""
    return block << PART_BITS | part


def block_of(shard: Any) -> Any:
    return shard >> PART_BITS


def has_rows(shard: Any) -> Any:
    return shard & PART_MASK != ROWLESS_PART


#: The shard before the first block. It holds a fitted history, and all labels of a fit that encodes no rows.
BEFORE_ALL: int = shard_of(-1, ROWLESS_PART)
