"""The Spark session that a job runs in: the caller's, spark-submit's, or a new one."""

from __future__ import annotations

import os
import sys
import threading
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import pyspark
from pyspark.errors import PySparkRuntimeError
from pyspark.sql import SparkSession

from distenc.cli.settings import Settings
from distenc.errors import InvalidValueError

#: For each session that a job has started, how many jobs are using it. The last of them stops it.
_jobs: Counter[SparkSession] = Counter()
_lock = threading.Lock()


@contextmanager
def session_for(settings: Settings) -> Iterator[SparkSession]:
    """The session for a job. One that a job has started is stopped when the last job leaves it."""
    with _lock:
        session = _join_or_start(settings)
    try:
        yield session
    finally:
        with _lock:
            _leave(session)


def _join_or_start(settings: Settings) -> SparkSession:
    running = _running()
    if running is None:
        session = _start(settings)
        _jobs[session] = 1
        return session
    if settings.master or settings.remote:
        raise InvalidValueError("A Spark session is running in this process. Drop --master and --remote to use it.")
    if running in _jobs:
        _jobs[running] += 1
    return running


def _leave(session: SparkSession) -> None:
    if session in _jobs:
        _jobs[session] -= 1
        if not _jobs[session]:
            del _jobs[session]
            session.stop()


def _running() -> SparkSession | None:
    """The session of this process, whichever thread made it. `getActiveSession` knows only this thread's."""
    if _jobs:
        return next(iter(_jobs))
    try:
        return SparkSession.active()
    except PySparkRuntimeError:
        has_context = getattr(getattr(pyspark, "SparkContext", None), "_active_spark_context", None) is not None
        return SparkSession.builder.getOrCreate() if has_context else None


def _start(settings: Settings) -> SparkSession:
    try:
        return _builder(settings).getOrCreate()
    except PySparkRuntimeError as error:
        if "JAVA_GATEWAY_EXITED" not in str(error):
            raise
        raise InvalidValueError("Spark did not start. It needs Java 17, on the PATH or named by JAVA_HOME.") from error


def _builder(settings: Settings) -> SparkSession.Builder:
    """The settings of a new session. Under spark-submit, it adds only the user's --spark-conf."""
    builder = SparkSession.builder
    conf: dict[str, Any] = {}
    if settings.remote:
        builder = builder.remote(settings.remote)
    elif settings.master or not {"PYSPARK_GATEWAY_PORT", "SPARK_REMOTE"} & os.environ.keys():  # else spark-submit's
        master = settings.master or "local[*]"
        builder = builder.master(master).appName("distenc")
        conf = {
            "spark.log.level": "OFF",
            "spark.ui.showConsoleProgress": str(sys.stderr.isatty() and not settings.quiet),
            "spark.sql.parquet.outputTimestampType": "TIMESTAMP_MICROS",
        }
        if master.startswith("local"):
            os.environ.setdefault("SPARK_LOCAL_IP", "127.0.0.1")
            os.environ.setdefault("PYSPARK_PYTHON", sys.executable)
            conf["spark.ui.enabled"] = "false"
    return builder.config(map=conf | settings.spark_conf)
