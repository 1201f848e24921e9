"""Blocks that need no shuffle, because the frame's files are in order already.

A *split* is the part of a file that one task reads. Each is a block. Splits may tie where they meet,
as all files of one date do: that order value is then a block of its own, with a share in each of them.
"""

from __future__ import annotations

import contextlib
import io
import logging
import re
import threading
from itertools import pairwise

import numpy as np
import pyarrow as pa
from pyspark.errors import AnalysisException
from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from distenc.backends.spark.literals import literal
from distenc.backends.spark.session import on_this_machine, setting
from distenc.backends.spark.shards import PART_BITS, Blocks, with_shares
from distenc.backends.spark.source import Source
from distenc.rows.order import sortable

_log = logging.getLogger("distenc")
#: Two threads that each redirect the output, and put it back, could leave it redirected.
_explaining = threading.Lock()

_MOST_SPLITS = 50_000
_ROW_BY_ROW = {"Scan parquet", "Scan orc", "ColumnarToRow", "Project", "Filter"}
_PINNING_SETTINGS = ("spark.sql.files.minPartitionNum", "spark.sql.leafNodeDefaultParallelism")


def blocks_in_place(source: Source) -> Blocks | None:
    """None unless the splits are in order, fit a task's memory, and will be the same at the next read."""
    if source.recipe.scheme.seed is not None or not _has_steady_splits(source.frame):
        return None
    split = F.shiftrightunsigned(F.xxhash64(F.input_file_name(), F.input_file_block_start()), 64 - PART_BITS)
    try:
        found = source.survey(split, most=_MOST_SPLITS + 1)
    except AnalysisException as error:  # Unity Catalog refuses these functions
        _log.info("The rows are shuffled, because Spark does not tell which file each is from: %s", error)
        return None
    sizes, both = found.sizes, found.ends
    if (
        not 0 < len(sizes) <= _MOST_SPLITS
        or len(both.drop_null()) < len(both)
        or sizes.max() > 2 * source.rows_per_task
    ):
        return None
    if len(np.unique(found.groups)) < len(sizes):  # a file is listed twice
        return None

    firsts, lasts = np.split(sortable(both), 2)
    cuts: dict[tuple[object, bool], int] = {}
    for earlier, later in pairwise(np.lexsort((lasts, firsts))):
        if firsts[later] < lasts[earlier]:
            return None
        for after in (False, True) if firsts[later] == lasts[earlier] else (False,):
            cuts[firsts[later], after] = later
    afters, part = [after for _, after in cuts], F.lit(0)
    if any(afters):  # a block that ends just after a value holds only that value
        part = F.when(literal(pa.array([*afters, False]).cast(pa.int64()))[F.col("block")] > 0, split).otherwise(0)
    rows = with_shares(source.with_blocks(both.take(pa.array(cuts.values(), pa.int64())), afters), part)
    return Blocks(rows, int(sizes.sum()), found.span)


def _has_steady_splits(frame: DataFrame) -> bool:
    """Whether the plan only reads files and works row by row, and the size of splits is fixed.

    By default Spark derives that size from the cores that a cluster has at the moment.
    """
    session = frame.sparkSession
    if not (on_this_machine(session) or any(setting(session, name) for name in _PINNING_SETTINGS)):
        return False
    with _explaining, contextlib.redirect_stdout(io.StringIO()) as plan:
        frame.explain("formatted")
    steps = re.findall(r"^\(\d+\) (Scan \w+|\w+)", plan.getvalue(), re.MULTILINE)
    return bool(steps) and set(steps) <= _ROW_BY_ROW
