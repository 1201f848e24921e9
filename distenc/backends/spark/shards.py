"""Cutting the order into blocks, and dealing their rows to tasks.

A *block* is a range of the order. A *share* is rows of a block that reach a task together: the fit
counts each share apart, and gives it the carries of its own categories. A share's number has its
block in the high bits, and its *part* of the block in the low ones.

Usually a block is one share and one task. A *heavy* order value, with more rows than a task should
have, is a block of its own with several. Its rows all tie, so they need only their carries, and
their digests deal them out. Rows with equal digests would still crowd one task. Such *common* rows
are one more share, dealt by the partition that they come from, so every task of the block gets its
carries.
"""

from __future__ import annotations

import math
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
from pyspark.sql import Column, DataFrame
from pyspark.sql import functions as F

from distenc.backends.spark import transfer
from distenc.backends.spark.literals import literal
from distenc.backends.spark.partitioning import route
from distenc.backends.spark.source import MOST_TASKS, Source, Survey
from distenc.rows.order import sortable
from distenc.spec.order_ranges import Span

PART_BITS = 46
#: The part of the common rows.
COMMON = (1 << PART_BITS) - 1
#: The part of the labels that arrive late.
LABELS = COMMON - 1
_SAMPLES_PER_TASK = 250


@dataclass(frozen=True)
class Blocks:
    #: The source's rows, with `share`.
    rows: DataFrame
    #: How many there are.
    size: int
    span: Span


@dataclass(frozen=True)
class Dealt(Blocks):
    """Blocks whose rows must move. Each share but the common ones has a task."""

    #: For each block, its number of tasks.
    widths: list[int]

    @classmethod
    def of(cls, source: Source) -> Dealt:
        """Aim at as many tasks as the frame has partitions, or at more if those are too large."""
        order, found = source.rows.select(*source.order), source.survey()
        count = int(found.sizes.sum())
        wanted = max(min(len(found.sizes), MOST_TASKS), source.tasks_for(count))
        if wanted <= 1:
            return cls.whole(source, found)
        fraction = min(1.0, wanted * _SAMPLES_PER_TASK / count)
        sample, fair = transfer.collect(order.sample(fraction=fraction, seed=0)).drop_null(), count * fraction / wanted
        starts, after, widths = _cut(sample, math.ceil(fair))
        rows, part = source.with_blocks(sample.take(pa.array(starts, pa.int64())), after), F.lit(0)
        if max(widths) > 1:
            sampled = source.rows.select("digest").sample(fraction=fraction, seed=0).groupBy("digest").count()
            common = [row[0] for row in sampled.where(F.col("count") > max(fair / 8, 1)).collect()]
            width, digest = literal(pa.array(widths))[F.col("block")], F.col("digest")
            part = F.when(digest.isin(common) & (width > 1), COMMON).otherwise(F.pmod(digest.cast("long"), width))
        return cls(with_shares(rows, part), count, found.span, widths)

    @classmethod
    def whole(cls, source: Source, found: Survey) -> Dealt:
        """One block."""
        rows = with_shares(source.rows.withColumn("block", F.lit(0)), F.lit(0))
        return cls(rows, int(found.sizes.sum()), found.span, [1])

    @property
    def tasks(self) -> int:
        return sum(self.widths)

    @property
    def shares(self) -> list[int]:
        """That of each task."""
        return [block << PART_BITS | part for block, width in enumerate(self.widths) for part in range(width)]

    def shuffle(self, rows: DataFrame, carries: DataFrame | None) -> DataFrame:
        """Bring rows and any carries, which both have a `share`, to their `task`. A task has one `route`."""
        task, receivers = block_of_share(), F.array(block_of_share())
        if max(self.widths) > 1:
            by_block = np.cumsum([0, *self.widths]), self.widths
            first, width = (literal(pa.array(numbers))[block_of_share()] for numbers in by_block)
            part = F.col("share").bitwiseAND(COMMON)
            # A row's place in its partition would spread them better, but may differ when Spark repeats a task.
            spread = F.pmod(F.spark_partition_id() + F.col("digest").cast("long"), width)
            task = first + F.when(part == COMMON, spread).otherwise(part)
            receivers = F.when(part == COMMON, F.sequence(first, first + width - 1)).otherwise(F.array(first + part))
        rows = rows.withColumn("task", task)
        if carries is not None:
            rows = rows.unionByName(carries.withColumn("task", F.explode(receivers)), allowMissingColumns=True)
        return rows.withColumn("route", route(F.col("task"), self.tasks)).repartition(self.tasks, "route")


def with_shares(rows: DataFrame, part: Column) -> DataFrame:
    """Replace `block` by `share`."""
    return rows.withColumn("share", F.shiftleft(F.col("block").cast("long"), PART_BITS) + part).drop("block")


def block_of_share() -> Column:
    return F.shiftright("share", PART_BITS)


def _cut(sample: pa.Table, fair: int) -> tuple[list[int], list[bool], list[int]]:
    """Blocks with about `fair` of the sampled rows for each task.

    For each but the first, the row at which it starts and whether just after it. Then each one's tasks.
    """
    _, rows, counts = np.unique(sortable(sample), return_index=True, return_counts=True)
    starts: list[int] = []
    after: list[bool] = []
    widths, filled = [1], 0
    for row, count in zip(rows.tolist(), counts.tolist(), strict=True):
        if count > 1.25 * fair:
            starts, after, widths = [*starts, row, row], [*after, False, True], [*widths, math.ceil(count / fair), 1]
            filled = 0
        elif filled + count / 2 > fair:
            starts, after, widths = [*starts, row], [*after, False], [*widths, 1]
            filled = count
        else:
            filled += count
    return starts, after, widths
