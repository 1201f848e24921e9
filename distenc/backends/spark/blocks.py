"""Cutting the order into blocks, each of which one task will scan."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import pyarrow as pa
from pyspark.sql import Column, DataFrame
from pyspark.sql import functions as F

from distenc.backends.spark import transfer
from distenc.backends.spark.columns import Member, plain_type

_ROWS_PER_BLOCK = 1_000_000
_MOST_BLOCKS = 4096
_SAMPLES_PER_BLOCK = 100


@dataclass(frozen=True)
class Blocks:
    #: Each row's block, from 0. Rows that tie share one. The boundaries are literals, so every read agrees.
    number: Column
    #: For each block, a number that Spark's hash partitioning sends to a task of its own.
    routes: list[int]

    @classmethod
    def of(cls, frame: DataFrame, order: Sequence[Member]) -> Blocks:
        """As many blocks as the frame has partitions, so that they are about as large, or more."""
        values = frame.select(*(member.plain.alias(f"order_{at}") for at, member in enumerate(order)))
        sizes = values.groupBy(F.spark_partition_id()).count()
        partitions, rows = sizes.agg(F.count("count"), F.sum("count")).collect()[0]
        wanted = min(max(partitions, math.ceil((rows or 0) / _ROWS_PER_BLOCK)), _MOST_BLOCKS)
        if wanted <= 1:
            return cls(F.lit(0), [0])
        sample = transfer.collect(values.sample(fraction=min(1.0, wanted * _SAMPLES_PER_BLOCK / rows), seed=0))
        boundaries = [_literal(row, order) for row in _quantiles(sample, wanted)]
        key = _comparable([member.plain for member in order])
        return cls(_search(key, boundaries, 0), _routes(frame, len(boundaries) + 1))

    def route(self, block: Column) -> Column:
        return F.lit(self.routes)[block]


def _quantiles(sample: pa.Table, blocks: int) -> list[tuple[Any, ...]]:
    ordered = sample.drop_null().sort_by([(name, "ascending") for name in sample.column_names])
    if not len(ordered):
        return []
    picked = ordered.take([len(ordered) * block // blocks for block in range(blocks)])
    return list(dict.fromkeys(zip(*picked.to_pydict().values(), strict=True)))[1:]


def _literal(row: tuple[Any, ...], order: Sequence[Member]) -> Column:
    return _comparable([F.lit(value).cast(plain_type(member.type)) for value, member in zip(row, order, strict=True)])


def _comparable(parts: Sequence[Column]) -> Column:
    return parts[0] if len(parts) == 1 else F.struct(*(part.alias(f"order_{at}") for at, part in enumerate(parts)))


def _search(key: Column, boundaries: Sequence[Column], first: int) -> Column:
    """A binary search, as nested conditions."""
    if not boundaries:
        return F.lit(first)
    middle = len(boundaries) // 2
    later = _search(key, boundaries[middle + 1 :], first + middle + 1)
    return F.when(key < boundaries[middle], _search(key, boundaries[:middle], first)).otherwise(later)


def _routes(frame: DataFrame, blocks: int) -> list[int]:
    """Hashed as they are, a third of the blocks would share a task with another."""
    candidates = frame.sparkSession.range(0, 64 * blocks, 1, 1).select(F.col("id").cast("int"))
    firsts = candidates.groupBy(F.pmod(F.hash("id"), F.lit(blocks))).agg(F.min("id")).collect()
    return [route for _, route in sorted(firsts)]
