"""Telling whether a lazy result is still in use, so that what it needs can be freed when it is not.

Python's references do not tell: the frames and views that are made from a result do not refer to it. So this looks
at PySpark's insides. Where a platform has changed or closed those, a result counts as in use for ever.
"""

from __future__ import annotations

import time
import uuid
import weakref
from collections.abc import Iterable
from typing import Any

from pyspark.sql import DataFrame, SparkSession
from pyspark.sql import functions as F

from distenc import work_folders
from distenc.backends.spark.session import is_connect
from distenc.work_folders import WorkFolder

#: Before the JVM's collector is run again only to free a folder, it rests for so many times as long as it took.
COLLECTOR_REST = 10

_last_collection = (0.0, 0.0)


def holding(result: DataFrame, folders: Iterable[WorkFolder]) -> DataFrame:
    """The same rows. The folders are kept while this frame, or anything that is made from it, is in use."""
    marked, use = watched(result)
    if use is None:
        work_folders.hold_until_exit(folders)
    else:
        work_folders.hold(folders, use.goes_on)
    return marked


def watched(result: DataFrame) -> tuple[DataFrame, ClassicUse | ConnectUse | None]:
    """The same rows in a frame with a mark, and what watches that mark, if anything can."""
    marked = result.where(F.lit(uuid.uuid4().hex).isNotNull())  # the optimizer takes this filter out
    try:
        return marked, ConnectUse(marked) if is_connect(marked.sparkSession) else ClassicUse(marked)
    except Exception:
        return result, None


class ClassicUse:
    """Watches the filter's constant in the JVM. Every plan that is built on the result holds that very object."""

    def __init__(self, marked: Any) -> None:
        self._frame = weakref.ref(marked)
        self._jvm = marked.sparkSession._jvm
        constant = marked._jdf.queryExecution().analyzed().condition().child().value()
        self._constant = self._jvm.java.lang.ref.WeakReference(constant, self._jvm.java.lang.ref.ReferenceQueue())

    def has_ended(self) -> bool:
        """Whether the JVM has found that nothing uses the result."""
        # `get` would hand Python a reference, and so keep the constant for another while.
        return self._frame() is None and bool(self._constant.isEnqueued())

    def goes_on(self) -> bool:
        if self._frame() is not None:
            return True
        try:
            start, end = _last_collection
            if not self.has_ended() and time.monotonic() > end + COLLECTOR_REST * (end - start):
                _collect_garbage(self._jvm)
            return not self.has_ended()
        except Exception:  # the JVM does not answer
            return True


class ConnectUse:
    """Watches the client's plan, which frames hold. What the server holds is out of sight."""

    def __init__(self, marked: Any) -> None:
        self._plan = weakref.ref(marked._plan)
        self._session = marked.sparkSession

    def goes_on(self) -> bool:
        return self._plan() is not None or _may_hold_plans(self._session)


def has_jvm(session: SparkSession) -> bool:
    """Whether this process may call the driver's JVM."""
    try:
        return not is_connect(session) and bool(getattr(session, "_jvm").java.lang.Runtime.getRuntime())  # noqa: B009
    except Exception:  # a shared cluster admits only listed methods
        return False


def collect_garbage(session: Any) -> None:
    _collect_garbage(session._jvm)


def _collect_garbage(jvm: Any) -> None:
    global _last_collection
    start = time.monotonic()
    jvm.java.lang.System.gc()
    _last_collection = start, time.monotonic()


def _may_hold_plans(session: SparkSession) -> bool:
    """Whether a Connect session has a running stream, or a temporary view of either kind."""
    if getattr(session, "is_stopped", False):
        return False
    try:
        return bool(session.streams.active or session.sql("SHOW TABLES IN global_temp").take(1))
    except Exception:  # serverless has no global views, and the server may be out of reach for the moment
        return True
