"""Counting the work that an engine starts, and the memory that a call takes."""

import contextlib
import tracemalloc
from dataclasses import dataclass
from unittest import mock

import dask
import dask.threaded
from pyspark import SparkContext

from distenc import kernels
from tests.support.engines import Dask, Spark


@dataclass
class Work:
    #: Spark jobs, Dask computes or, in memory, passes that code a key's rows.
    runs: int = 0


@contextlib.contextmanager
def work_done(engine):
    work = Work()
    if isinstance(engine, Dask):

        def counting(graph, keys, **options):
            work.runs += 1
            return dask.threaded.get(graph, keys, **options)

        with dask.config.set(scheduler=counting):
            yield work
    elif isinstance(engine, Spark):
        before = _jobs()
        yield work
        work.runs = _jobs() - before
    else:
        encode = kernels.Index._encode

        def counting_rows(*arguments, **keywords):
            work.runs += 1
            return encode(*arguments, **keywords)

        with mock.patch.object(kernels.Index, "_encode", counting_rows):
            yield work


def _jobs():
    """Ask the scheduler itself. Under Connect it is that of the local server, which shares this process."""
    return SparkContext._active_spark_context._jsc.sc().dagScheduler().numTotalJobs()


def traced_peak(call):
    """The most memory that a call has allocated at once."""
    call()  # compiles, and prepares what is kept
    tracemalloc.start()
    try:
        call()
        return tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
