"""Telling whether a lazy result is still in use, so that the work folders that it reads can be deleted.

Python's references do not tell: the frames and views that are made from a result do not refer to it.
"""

from __future__ import annotations

import uuid
import weakref
from collections.abc import Iterable
from typing import Any

from pyspark.sql import DataFrame, SparkSession
from pyspark.sql import functions as F

from distenc import work_folders
from distenc.backends.spark import heap
from distenc.backends.spark.session import is_connect
from distenc.work_folders import WorkFolder


def holding(result: DataFrame, folders: Iterable[WorkFolder]) -> DataFrame:
    """The same rows. The folders are kept while this frame, or anything that is made from it, is in use."""
    marked = result.where(F.lit(uuid.uuid4().hex).isNotNull())  # the optimizer takes this filter out
    try:
        use = _ConnectUse(marked) if is_connect(marked.sparkSession) else _ClassicUse(marked)
    except Exception:  # these look at PySpark's insides, which a platform may change or close
        work_folders.hold_until_exit(folders)
    else:
        work_folders.hold(folders, use.goes_on)
    return marked


class _ClassicUse:
    """Watches the filter's constant in the JVM. Every plan that is built on the result holds that very object."""

    def __init__(self, marked: Any) -> None:
        self._frame = weakref.ref(marked)
        self._session = marked.sparkSession
        constant = marked._jdf.queryExecution().analyzed().condition().child().value()
        self._constant = self._session._jvm.java.lang.ref.WeakReference(constant)

    def goes_on(self) -> bool:
        if self._frame() is not None:
            return True
        try:
            if self._constant.get() is not None:
                heap.collect_garbage_if_due(self._session)
            return self._constant.get() is not None
        except Exception:  # the JVM has ended
            return False


class _ConnectUse:
    """Watches the client's plan, which frames hold. What the server holds is out of sight."""

    def __init__(self, marked: Any) -> None:
        self._plan = weakref.ref(marked._plan)
        self._session = marked.sparkSession

    def goes_on(self) -> bool:
        return self._plan() is not None or _may_hold_plans(self._session)


def _may_hold_plans(session: SparkSession) -> bool:
    """Whether a Connect session has a running stream, or a temporary view of either kind."""
    if getattr(session, "is_stopped", False):
        return False
    try:
        return bool(session.streams.active or session.sql("SHOW TABLES IN global_temp").take(1))
    except Exception:  # serverless has no global views, and the server may be out of reach for the moment
        return True
