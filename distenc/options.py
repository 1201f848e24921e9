"""Settings for how work runs. They never change a value, and are no part of a saved model."""

from __future__ import annotations

import os
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, replace
from types import EllipsisType
from typing import Any, Literal, get_args

from distenc import checks

SparkPlan = Literal["auto", "sql", "arrow"]


@dataclass(frozen=True)
class Options:
    """The settings that `set_options` describes, with their initial values."""

    spark_plan: SparkPlan = "auto"
    broadcast_rows: int = 2_000_000
    work_dir: str | None = None


_of_process = Options()
_of_thread: ContextVar[Options | None] = ContextVar("options", default=None)


def current() -> Options:
    """The options that hold in this thread."""
    return _of_thread.get() or _of_process


@contextmanager
def for_this_thread(changes: dict[str, Any]) -> Iterator[None]:
    """Set options for this thread alone, until the end of the block. Other threads may be at other work."""
    token = _of_thread.set(_changed(current(), **changes))
    try:
        yield
    finally:
        _of_thread.reset(token)


@dataclass
class _Restore(AbstractContextManager[None]):
    """Puts the previous options back at the end of a ``with`` block."""

    _previous: Options

    def __enter__(self) -> None:
        return None

    def __exit__(self, *_: object) -> None:
        global _of_process
        _of_process = self._previous


def set_options(
    *,
    spark_plan: SparkPlan | EllipsisType = ...,
    broadcast_rows: int | EllipsisType = ...,
    work_dir: str | os.PathLike[str] | EllipsisType | None = ...,
) -> AbstractContextManager[None]:
    """Set how work runs: for the whole process, or until the end of a ``with`` block.

    Parameters
    ----------
    spark_plan : {"auto", "sql", "arrow"}
        How Spark computes ordered training values. "sql" uses window functions and needs nothing
        on the executors. "arrow" is faster and needs distenc there. "auto", the initial setting,
        takes "arrow" where it can run, and logs its choice to the ``distenc`` logger.
    broadcast_rows : int
        How many categories, of all keys together, a model may hold in the driver's memory and send
        to every worker: initially 2,000,000. Past that, the largest keys stay in Parquet files,
        and the engine joins them.
    work_dir : str, path or None
        Where those files go: a folder or URL that the driver and all workers can reach. Without
        one, an engine that runs on this machine uses a temporary folder.

    Examples
    --------
    >>> import distenc
    >>> with distenc.set_options(spark_plan="sql", work_dir="s3a://bucket/scratch"):
    ...     pass
    """
    global _of_process
    restore = _Restore(_of_process)
    _of_process = _changed(_of_process, spark_plan, broadcast_rows, work_dir)
    return restore


def _changed(options: Options, spark_plan: Any = ..., broadcast_rows: Any = ..., work_dir: Any = ...) -> Options:
    """The options with those of these values that are given, once they are checked."""
    changes: dict[str, Any] = {}
    if spark_plan is not ...:
        changes["spark_plan"] = checks.choice("spark_plan", spark_plan, get_args(SparkPlan))
    if broadcast_rows is not ...:
        changes["broadcast_rows"] = checks.integer("broadcast_rows", broadcast_rows, least=0)
    if work_dir is not ...:
        path = os.fspath(work_dir) if isinstance(work_dir, os.PathLike) else work_dir
        changes["work_dir"] = None if path is None else checks.text("work_dir", path, "a folder or a URL")
    return replace(options, **changes)
