"""What a frame's query plan tells of how its rows are read. The plan's text is all that Spark Connect gives."""

from __future__ import annotations

import contextlib
import io
import re
import threading

from pyspark.sql import DataFrame

#: Two threads that each redirect the output, and put it back, could leave it redirected.
_explaining = threading.Lock()

#: The steps of a query plan that leave each row in the task that read it.
_ROW_BY_ROW = {"Scan parquet", "Scan orc", "ColumnarToRow", "Project", "Filter"}
#: The functions whose values depend on more than their row.
_UNSTEADY_FUNCTION = re.compile(
    r"\b(monotonically_increasing_id|spark_partition_id|input_file_block_\w+|rand\w*|uniform|uuid|shuffle|\w*reflect"
    r"|java_method|udf[^(]*)\(",
    re.IGNORECASE,
)


def reads_files_row_by_row(frame: DataFrame) -> bool:
    """Whether a frame reads Parquet or ORC files, with at most selections and filters on top."""
    return _is_row_by_row(_plan_of(frame))


def gives_same_rows(frame: DataFrame) -> bool:
    """Whether every read of a frame must give the same rows: it makes them from a fixed list of files, one by one."""
    plan = _plan_of(frame)
    return _is_row_by_row(plan) and "Location: InMemoryFileIndex" in plan and not _UNSTEADY_FUNCTION.search(plan)


def _plan_of(frame: DataFrame) -> str:
    with _explaining, contextlib.redirect_stdout(io.StringIO()) as plan:
        frame.explain("formatted")
    return plan.getvalue()


def _is_row_by_row(plan: str) -> bool:
    steps = re.findall(r"^\(\d+\) (Scan \w+|\w+)", plan, re.MULTILINE)
    return bool(steps) and set(steps) <= _ROW_BY_ROW
