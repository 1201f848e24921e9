"""Giving each row its shard by an expression, and bringing each shard's rows to one task, in a plan of Spark's own.

`pieces.shards` says what blocks and shards are. Usually a block is one shard and one task. A heavy order value is a
block with several of each, and a row's digest picks one. Many rows with equal digests would still crowd one task. So
those form one more shard, which is *spread* over all tasks of its block by the partitions that its rows come from.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray
from pyspark.sql import Column, DataFrame
from pyspark.sql import functions as F

from distenc.backends.spark import transfer
from distenc.backends.spark.job_frame import JobFrame
from distenc.backends.spark.lazy import MOST_TASKS
from distenc.backends.spark.literals import literal, struct_of, structs_of, with_rank
from distenc.backends.spark.partitioning import partition_key
from distenc.pieces.shards import PART_BITS, PART_MASK, ShardTimes, shard_of
from distenc.rows.order import sortable
from distenc.spec.order_ranges import OrderRange

#: The part of a block that is spread over its tasks.
_SPREAD_PART = PART_MASK
_SAMPLED_ROWS_PER_TASK = 250
#: A digest is spread if it has more than this fraction of a task's rows.
_CROWDED = 1 / 8
#: An order value is *heavy* if it has this many times the rows that a task should have.
_HEAVY = 1.25


#: By shard, its number of rows and the sum of their digests. Spark may cut a frame differently at each read, so a
#: change in the input is noticed by shard, and not by partition.
Checksums = dict[int, tuple[float, float]]


class _Cut(NamedTuple):
    """The start of a block. A row's block is the number of cuts that it has reached."""

    #: The position of an order value in the sample that the cuts were made from.
    position: int
    #: Whether the block starts just after that value, and not at it.
    is_after: bool


@dataclass(frozen=True)
class Blocks:
    """A frame that is cut into blocks. Each shard has a task to itself, apart from the spread ones."""

    frame: JobFrame
    #: The frame's `rows`, with each one's "shard".
    rows: DataFrame
    #: The number of rows.
    size: int
    order_range: OrderRange
    #: For each block, its number of tasks.
    task_counts: list[int]

    @classmethod
    def of(cls, frame: JobFrame) -> Blocks:
        """Cut a frame by a sample, for as many tasks as it has partitions, or for more if those are too large."""
        survey = frame.survey()
        wanted_tasks = max(min(survey.partitions, MOST_TASKS), frame.tasks_for(survey.size))
        if wanted_tasks <= 1:
            rows = _with_shards(frame.rows.withColumn("block", F.lit(0)), F.lit(0))
            return cls(frame, rows, survey.size, survey.order_range, [1])

        fraction = min(1.0, wanted_tasks * _SAMPLED_ROWS_PER_TASK / survey.size)
        sample = transfer.collect(frame.rows.select(*frame.order_names).sample(fraction=fraction, seed=0)).drop_null()
        sampled_per_task = survey.size * fraction / wanted_tasks
        cuts, task_counts = _cuts_of_sample(sortable(sample), math.ceil(sampled_per_task))
        part = F.lit(0)
        if max(task_counts) > 1:
            by_digest = frame.rows.select("digest").sample(fraction=fraction, seed=0).groupBy("digest").count()
            crowded = by_digest.where(F.col("count") > max(sampled_per_task * _CROWDED, 1)).collect()
            part = _part_by_digest(task_counts, [row["digest"] for row in crowded])
        return cls(
            frame, _with_shards(_with_blocks(frame, sample, cuts), part), survey.size, survey.order_range, task_counts
        )

    def times(self) -> ShardTimes:
        """Query when each shard begins and ends. The order must be one column of times."""
        recipe = self.frame.recipe
        time = self.frame.columns.period_starts(recipe.timing, recipe.visibility.columns[0])
        by_shard = self.rows.groupBy("shard").agg(F.min(time).alias("first"), F.max(time).alias("last"))
        return ShardTimes(*(column.to_numpy() for column in transfer.collect(by_shard.dropna()).columns))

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


def count_rows(checksums: Checksums) -> int:
    """The number of rows that a fit has read."""
    return int(sum(rows for rows, _ in checksums.values()))


def _cuts_of_sample(sample: NDArray[Any], rows_per_task: int) -> tuple[list[_Cut], list[int]]:
    """The cuts that give each task about `rows_per_task` of a sample, and each block's number of shards.

    A heavy order value is a block of its own, with as many shards as its rows need. Any other block has one.
    """
    _, positions, counts = np.unique(sample, return_index=True, return_counts=True)
    cuts = []
    shard_counts = [1]
    rows_in_block = 0
    for position, count in zip(positions.tolist(), counts.tolist(), strict=True):
        if count > _HEAVY * rows_per_task:
            cuts += [_Cut(position, is_after=False), _Cut(position, is_after=True)]
            shard_counts += [math.ceil(count / rows_per_task), 1]
            rows_in_block = 0
        elif rows_in_block + count / 2 > rows_per_task:
            cuts.append(_Cut(position, is_after=False))
            shard_counts.append(1)
            rows_in_block = count
        else:
            rows_in_block += count
    return cuts, shard_counts


def _with_blocks(frame: JobFrame, sample: pa.Table, cuts: Sequence[_Cut]) -> DataFrame:
    """A frame's `rows` with each one's "block". The cuts become constants of the plan, so every read agrees on them."""
    starts = sample.take(pa.array([cut.position for cut in cuts], pa.int64()))
    is_after = pa.array([cut.is_after for cut in cuts], pa.bool_())
    constants = structs_of([*(column.combine_chunks() for column in starts.columns), is_after])
    # A row has 0 in place of `is_after`, so it reaches a cut at its value, and not one just after it.
    place = struct_of([*map(F.col, frame.order_names), F.lit(0).cast("long")])
    return with_rank(frame.rows, "block", place, constants)


def _with_shards(rows: DataFrame, part: Column) -> DataFrame:
    """Rows with a "shard" in place of their "block"."""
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
