"""Blocks that need no shuffle, because the frame's files are in order already.

A *split* is the part of a file that one task reads. Splits take the place of partitions in `plan.cuts_between`.
"""

from __future__ import annotations

import logging

import numpy as np
import pyarrow as pa
from pyspark.errors import AnalysisException
from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from distenc.backends.spark import query_plans
from distenc.backends.spark.literals import literal
from distenc.backends.spark.ordered_frame import OrderedFrame, Survey
from distenc.backends.spark.session import on_this_machine, setting
from distenc.backends.spark.shards import Blocks, with_shards
from distenc.blocks.plan import cuts_between
from distenc.blocks.shards import PART_BITS
from distenc.rows.order import sortable

_log = logging.getLogger("distenc")

_MOST_SPLITS = 50_000
#: With either of these, the size of splits no longer depends on the cluster's cores.
_PINNING_SETTINGS = ("spark.sql.files.minPartitionNum", "spark.sql.leafNodeDefaultParallelism")


def blocks_in_place(frame: OrderedFrame) -> Blocks | None:
    """The blocks of a frame whose splits are in order, fit a task's memory, and stay the same. Otherwise None."""
    if frame.recipe.scheme.seed is not None or not _has_steady_splits(frame.original):
        return None
    split = F.shiftrightunsigned(F.xxhash64(F.input_file_name(), F.input_file_block_start()), 64 - PART_BITS)
    try:
        survey = frame.survey(split, most=_MOST_SPLITS + 1)
    except AnalysisException as error:  # Unity Catalog refuses these functions
        _log.info("The rows are shuffled, because Spark does not tell which file each is from: %s", error)
        return None
    if not _can_be_shards(survey, 2 * frame.rows_per_task):
        return None
    cuts = cuts_between(*np.split(sortable(survey.ends), 2))
    if cuts is None:
        return None

    # Only a block that ends just after a value can lie in several splits. Each of those is then a part of it.
    has_parts = [cut.is_after for cut in cuts] + [False]
    part = F.lit(0)
    if any(has_parts):
        part = F.when(literal(pa.array(has_parts).cast(pa.int64()))[F.col("block")] > 0, split).otherwise(0)
    return Blocks(frame, with_shards(frame.with_blocks(survey.ends, cuts), part), survey.size, survey.order_range)


def _can_be_shards(splits: Survey, most_rows: int) -> bool:
    count = len(splits.sizes)
    has_null_order = len(splits.ends.drop_null()) < len(splits.ends)
    has_file_twice = len(np.unique(splits.groups)) < count
    return 0 < count <= _MOST_SPLITS and splits.sizes.max() <= most_rows and not (has_null_order or has_file_twice)


def _has_steady_splits(frame: DataFrame) -> bool:
    """Whether the plan only reads files and works row by row, and the size of splits is fixed.

    By default Spark derives that size from the cores that a cluster has at the moment.
    """
    session = frame.sparkSession
    if not (on_this_machine(session) or any(setting(session, name) for name in _PINNING_SETTINGS)):
        return False
    return query_plans.reads_files_row_by_row(frame)
