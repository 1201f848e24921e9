"""Giving each row its shard by an expression, and bringing each shard's rows to one task.

`blocks.shards` says what blocks and shards are. Usually a block is one shard and one task. A heavy order value is a
block with several of each, and a row's digest picks one. Many rows with equal digests would still crowd one task. So
those form one more shard, which is *spread* over all tasks of its block by the partitions that its rows come from.
"""

from __future__ import annotations

import math
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa
from pyspark.sql import Column, DataFrame
from pyspark.sql import functions as F

from distenc.backends.spark import transfer
from distenc.backends.spark.literals import literal
from distenc.backends.spark.ordered_frame import MOST_TASKS, OrderedFrame
from distenc.backends.spark.partitioning import partition_key
from distenc.blocks.plan import ShardTimes, cuts_of_sample
from distenc.blocks.shards import PART_BITS, PART_MASK, shard_of
from distenc.rows.order import sortable
from distenc.spec.order_ranges import OrderRange

#: The part of a block that is spread over its tasks.
_SPREAD_PART = PART_MASK
_SAMPLED_ROWS_PER_TASK = 250
#: A digest is spread if it has more than this fraction of a task's rows.
_CROWDED = 1 / 8


@dataclass(frozen=True)
class Blocks:
    """A frame that is cut into blocks."""

    frame: OrderedFrame
    #: The frame's `rows`, with each one's "shard".
    rows: DataFrame
    #: The number of rows.
    size: int
    order_range: OrderRange

    def times(self) -> ShardTimes:
        """Query when each shard begins and ends. The order must be one column of times."""
        recipe = self.frame.recipe
        time = self.frame.columns.period_starts(recipe.timing, recipe.scheme.columns[0])
        by_shard = self.rows.groupBy("shard").agg(F.min(time).alias("first"), F.max(time).alias("last"))
        return ShardTimes(*(column.to_numpy() for column in transfer.collect(by_shard.dropna()).columns))


@dataclass(frozen=True)
class ShuffledBlocks(Blocks):
    """Blocks whose rows must move. Each shard has a task to itself, apart from the spread ones."""

    #: For each block, its number of tasks.
    task_counts: list[int]

    @classmethod
    def of(cls, frame: OrderedFrame) -> ShuffledBlocks:
        """Cut a frame by a sample, for as many tasks as it has partitions, or for more if those are too large."""
        survey = frame.survey()
        wanted_tasks = max(min(len(survey.sizes), MOST_TASKS), frame.tasks_for(survey.size))
        if wanted_tasks <= 1:
            rows = with_shards(frame.rows.withColumn("block", F.lit(0)), F.lit(0))
            return cls(frame, rows, survey.size, survey.order_range, [1])

        fraction = min(1.0, wanted_tasks * _SAMPLED_ROWS_PER_TASK / survey.size)
        sample = transfer.collect(frame.rows.select(*frame.order_names).sample(fraction=fraction, seed=0)).drop_null()
        sampled_per_task = survey.size * fraction / wanted_tasks
        cuts, task_counts = cuts_of_sample(sortable(sample), math.ceil(sampled_per_task))
        part = F.lit(0)
        if max(task_counts) > 1:
            by_digest = frame.rows.select("digest").sample(fraction=fraction, seed=0).groupBy("digest").count()
            crowded = by_digest.where(F.col("count") > max(sampled_per_task * _CROWDED, 1)).collect()
            part = _part_by_digest(task_counts, [row["digest"] for row in crowded])
        return cls(
            frame, with_shards(frame.with_blocks(sample, cuts), part), survey.size, survey.order_range, task_counts
        )

    @property
    def shard_by_task(self) -> list[int]:
        """For each task, the shard that it has to itself."""
        return [shard_of(block, part) for block, count in enumerate(self.task_counts) for part in range(count)]

    def shuffle(self, rows: DataFrame, messages: DataFrame | None) -> DataFrame:
        """Bring rows to their tasks, and any messages to every task that has rows of their shard.

        Both have a "shard". The result has the columns of both, and each row's "task" and "partition_key".
        """
        task, receiving_tasks = self._tasks_of_shard()
        rows = rows.withColumn("task", task)
        if messages is not None:
            rows = rows.unionByName(messages.withColumn("task", F.explode(receiving_tasks)), allowMissingColumns=True)
        tasks = sum(self.task_counts)
        return rows.withColumn("partition_key", partition_key(F.col("task"), tasks)).repartition(tasks, "partition_key")

    def _tasks_of_shard(self) -> tuple[Column, Column]:
        """The task of a row, and an array of all tasks that have rows of its shard."""
        if max(self.task_counts) == 1:
            return block_column(), F.array(block_column())
        first = literal(pa.array(np.cumsum([0, *self.task_counts])))[block_column()]
        count = literal(pa.array(self.task_counts))[block_column()]
        # A row's place in its partition would spread them better, but may differ when Spark repeats a task.
        spread = F.pmod(F.spark_partition_id() + F.col("digest").cast("long"), count)
        task = first + F.when(is_spread(F.col("shard")), spread).otherwise(part_column())
        all_tasks = F.sequence(first, first + count - 1)
        return task, F.when(is_spread(F.col("shard")), all_tasks).otherwise(F.array(first + part_column()))


def with_shards(rows: DataFrame, part: Column) -> DataFrame:
    """The same rows, with a "shard" in place of their "block"."""
    return rows.withColumn("shard", F.shiftleft(F.col("block").cast("long"), PART_BITS) + part).drop("block")


def block_column() -> Column:
    """The block of each row's "shard"."""
    return F.shiftright("shard", PART_BITS)


def part_column() -> Column:
    """Which part of its block each row's "shard" is."""
    return F.col("shard").bitwiseAND(PART_MASK)


def is_spread(shard: Any) -> Any:
    """Whether a shard is spread over several tasks. It takes a number or a column."""
    return (shard & PART_MASK if isinstance(shard, int) else shard.bitwiseAND(PART_MASK)) == _SPREAD_PART


def _part_by_digest(task_counts: list[int], crowded_digests: list[float]) -> Column:
    count = literal(pa.array(task_counts))[F.col("block")]
    digest = F.col("digest")
    return F.when(digest.isin(crowded_digests) & (count > 1), _SPREAD_PART).otherwise(
        F.pmod(digest.cast("long"), count)
    )
