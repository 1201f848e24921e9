"""The choice between Spark's SQL plan and the kernels, which users know as the Arrow plan."""

from __future__ import annotations

import logging
import weakref
from collections.abc import Iterator
from typing import Any

from pyspark.sql import DataFrame, SparkSession
from pyspark.sql import types as T

from distenc import options
from distenc.errors import InvalidValueError
from distenc.version import __version__

_log = logging.getLogger("distenc")
#: For each session, why its executors cannot run the Arrow plan. None if they can.
_executor_obstacles: weakref.WeakKeyDictionary[SparkSession, str | None] = weakref.WeakKeyDictionary()

_PASSED_BY_ARROW = (
    T.NumericType, T.StringType, T.BinaryType, T.BooleanType,
    T.DateType, T.TimestampType, T.TimestampNTZType, T.DayTimeIntervalType,
)  # fmt: skip


def takes_arrow_plan(frame: DataFrame, lacked: str | None) -> bool:
    """Whether a job that would gain by the kernels uses them. It raises if they must, and cannot.

    `lacked` is what the SQL plan lacks for the job, if anything.
    """
    wanted = options.current().spark_plan
    if wanted == "sql" and lacked:
        raise InvalidValueError(f"{lacked} needs Spark's Arrow plan, but spark_plan is 'sql'. Set it to 'auto'.")
    if wanted == "sql":
        return False
    is_needed = wanted == "arrow" or bool(lacked)
    obstacle = _column_obstacle(frame) or executor_obstacle(frame.sparkSession, asks_again=is_needed)
    if obstacle is None:
        _log.info("The job takes the Arrow plan: the executors have distenc, and Arrow carries every column.")
        return True
    if lacked:
        raise InvalidValueError(f"{lacked} needs Spark's Arrow plan, which cannot run: {obstacle}.")
    if wanted == "arrow":
        raise InvalidValueError(f"spark_plan='arrow' cannot run: {obstacle}. Mend that, or set spark_plan='sql'.")
    _log.warning("The job takes the SQL plan, which is slower than the Arrow plan: %s.", obstacle)
    return False


def may_use_kernels(session: SparkSession) -> bool:
    """Whether the options and the executors let the kernels do work that has another way."""
    return options.current().spark_plan != "sql" and executor_obstacle(session) is None


def _column_obstacle(frame: DataFrame) -> str | None:
    """Why the frame cannot pass through Arrow, if it cannot."""
    for field in frame.schema:
        if not isinstance(field.dataType, T.NullType) and not _passes(field.dataType):
            return f"Arrow cannot carry column {field.name!r}, of type {field.dataType.simpleString()}"
    return None


def _passes(type_: T.DataType) -> bool:
    """Whether values of a type come back from `mapInArrow` as they went in."""
    if isinstance(type_, T.UserDefinedType):
        return _passes(type_.sqlType())
    if isinstance(type_, T.ArrayType):
        return _passes(type_.elementType)
    if isinstance(type_, T.MapType):
        return _passes(type_.keyType) and _passes(type_.valueType)
    if isinstance(type_, T.StructType):
        return 0 < len(type_) == len(set(type_.names)) and all(_passes(field.dataType) for field in type_)
    return isinstance(type_, _PASSED_BY_ARROW)


def executor_obstacle(session: SparkSession, *, asks_again: bool = False) -> str | None:
    """Why the executors cannot run distenc, if they cannot.

    One of them is asked, once in each session. An obstacle may have been mended since, which `asks_again` finds out.
    """

    # Being local, this is pickled by value, and so runs where distenc is absent.
    def report(batches: Iterator[Any]) -> Iterator[Any]:
        import importlib

        import pyarrow

        try:
            importlib.import_module("numba")
            answer = f"has distenc {importlib.import_module('distenc').__version__}"
        except ImportError as error:
            answer = f"cannot import distenc ({error})"
        for _ in batches:
            yield pyarrow.RecordBatch.from_pydict({"answer": [answer]})

    if session not in _executor_obstacles or (asks_again and _executor_obstacles[session]):
        try:
            answer = session.range(0, 1, 1, 1).mapInArrow(report, "answer string").collect()[0][0]
        except Exception as error:  # a missing Python, a missing pyarrow and a cluster's policy each raise their own
            answer = f"cannot run mapInArrow ({type(error).__name__}: {str(error).strip().splitlines()[0][:200]})"
        ready = answer == f"has distenc {__version__}"
        needs = f"the executors need distenc {__version__}, but their Python {answer}"
        _executor_obstacles[session] = None if ready else needs
    return _executor_obstacles[session]
