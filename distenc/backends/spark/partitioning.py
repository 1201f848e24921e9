"""Partition keys: numbers that Spark's hash partitioning sends to chosen partitions.

Hashed as they are, a third of the numbers 0 to n would share one of n partitions with another.
Only the balance of tasks depends on this agreeing with Spark, never a value.
"""

from __future__ import annotations

from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray
from pyspark.sql import Column

from distenc.backends.spark.literals import literal


def partition_keys(partitions: int) -> NDArray[np.int64]:
    """For each partition, a long that goes there."""
    return np.unique(_murmur(np.arange(64 * partitions, dtype=np.uint32)) % partitions, return_index=True)[1]


def partition_key(partition: Column, partitions: int) -> Column:
    """The key that sends each row to the partition that it names, out of all `partitions`."""
    return literal(pa.array(partition_keys(partitions)))[partition]


def _murmur(low: NDArray[np.uint32]) -> NDArray[np.int32]:
    """Spark's `hash` of longs below 2**32: the 32-bit MurmurHash3 of eight bytes, with the seed 42."""
    state: Any = np.full_like(low, 42)
    for half in (low, np.zeros_like(low)):
        state = _rotate(state ^ _rotate(half * np.uint32(0xCC9E2D51), 15) * np.uint32(0x1B873593), 13)
        state = state * np.uint32(5) + np.uint32(0xE6546B64)
    state ^= np.uint32(8)
    state = (state ^ (state >> 16)) * np.uint32(0x85EBCA6B)
    state = (state ^ (state >> 13)) * np.uint32(0xC2B2AE35)
    return np.asarray((state ^ (state >> 16)).view(np.int32))


def _rotate(words: Any, bits: int) -> Any:
    return (words << bits) | (words >> (32 - bits))
