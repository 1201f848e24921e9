"""Telling whether a lazy frame is still in use, so that what it needs can be freed when it is not.

Python's references do not tell: the frames, views and RDDs that are made from a frame do not refer to it. So the frame
gets a filter that keeps every row and holds a unique constant, the *mark*, and the mark is watched. That takes
PySpark's insides. Where a platform has changed or closed those, a frame counts as in use for ever.
"""

from __future__ import annotations

import threading
import time
import uuid
import weakref
from collections.abc import Collection
from contextlib import suppress
from functools import cache
from typing import Any

from pyspark.sql import Column, DataFrame, SparkSession
from pyspark.sql import functions as F

from distenc.backends.spark.session import is_connect
from distenc.storage import work_folders
from distenc.storage.work_folders import WorkFolder

#: Before the JVM's collector is run again only to free a folder, it rests for this many times as long as it took.
COLLECTOR_REST = 20

#: When it last began and ended.
_last_collection = (0.0, 0.0)
_SECONDS_BETWEEN_LOOKS = 60
#: The watchers of the frames that keep folders.
_watched: set[JvmWatcher | ConnectWatcher] = set()


def keeping_folders(frame: DataFrame, folders: Collection[WorkFolder]) -> DataFrame:
    """The frame, made to keep some work folders for as long as it is in use."""
    if not folders:
        return frame
    # The optimizer cannot take this filter out, so an RDD holds the mark too. No row gets past its first test.
    partition = F.spark_partition_id()
    marked = frame.where((partition >= 0) | (partition.cast("string") == new_mark()))
    try:
        watcher = ConnectWatcher(marked) if is_connect(marked.sparkSession) else JvmWatcher(marked)
    except Exception:
        work_folders.hold_until_exit(folders)
        return frame
    work_folders.hold(folders, watcher.is_in_use)
    _watched.add(watcher)
    _start_looking()
    return marked


def sweep_after_collected() -> None:
    """Delete the folders of frames that the collectors have taken by themselves, if there are any."""
    collected = set()
    for watcher in list(_watched):
        with suppress(Exception):  # the JVM does not answer
            if not watcher.is_collected():
                continue
        collected.add(watcher)
    if collected:
        _watched.difference_update(collected)
        work_folders.sweep()


@cache
def _start_looking() -> None:
    """Start the one thread that frees staged rows between fits. A notebook may not fit again for days."""

    def look() -> None:
        while True:
            time.sleep(_SECONDS_BETWEEN_LOOKS)
            sweep_after_collected()

    threading.Thread(target=look, name="distenc-work-folders", daemon=True).start()


def new_mark() -> Column:
    """A constant that no other plan holds."""
    return F.lit(uuid.uuid4().hex)


class JvmWatcher:
    """Watches a mark in the JVM, where every plan that is built on the frame holds that very object."""

    def __init__(self, marked: Any) -> None:
        """The frame must end in a filter whose last operand is the mark."""
        self._jvm = marked.sparkSession._jvm
        mark = marked._jdf.queryExecution().analyzed().condition().collectLeaves().last().value()
        references = self._jvm.java.lang.ref
        self._reference = references.WeakReference(mark, references.ReferenceQueue())
        self._is_new = True

    def is_collected(self) -> bool:
        # `get` would hand Python a reference, and so keep the mark for another while.
        return bool(self._reference.isEnqueued())

    def is_in_use(self) -> bool:
        """Whether the mark outlives the JVM's collector, which is run unless the frame is new or it ran lately."""
        was_new = self._is_new
        self._is_new = False
        start, end = _last_collection
        try:
            if not (was_new or self.is_collected()) and time.monotonic() > end + COLLECTOR_REST * (end - start):
                collect_garbage(self._jvm)
            return not self.is_collected()
        except Exception:  # the JVM does not answer
            return True


class ConnectWatcher:
    """Watches the client's plan, which frames hold. What the server holds is out of sight."""

    def __init__(self, marked: Any) -> None:
        self._plan = weakref.ref(marked._plan)
        self._session = marked.sparkSession

    def is_collected(self) -> bool:
        return self._plan() is None

    def is_in_use(self) -> bool:
        return not self.is_collected() or _may_hold_plans(self._session)


def collect_garbage(jvm: Any) -> None:
    """Run the JVM's garbage collector, and note how long that took."""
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
