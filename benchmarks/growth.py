"""Jobs whose cost could grow with the product of two sizes, each at one size and at ten times that."""

from __future__ import annotations

import statistics
import tempfile
import timeit
import tracemalloc
from collections.abc import Callable, Iterator
from functools import partial

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pyarrow as pa
from pyspark.sql import SparkSession
from pyspark.sql import functions as F

import distenc
from benchmarks import on_spark
from benchmarks.harness import watching
from benchmarks.results import Row

#: Makes the data of a size, 1 or 10, and returns the work that is measured.
Job = Callable[[int], Callable[[], object]]


def growth() -> Iterator[Row]:
    """A time is the median of three runs. Memory is the peak of what Python, NumPy and Arrow allocate in a fourth."""
    yield _measured("A `category` key on Dask", "50,000 rows and 32,000 categories, in 10 partitions", _category_key)
    yield _measured('`missing="prior"` on a categorical', "1,000,000 rows of 300 characters", _missing_in_categorical)
    yield _measured(
        "`label_time` on Dask, with waits of up to the whole log", "300,000 rows in 15 partitions", _long_waits
    )
    with on_spark.session() as spark:
        yield _measured("A large key's folds on Spark", "30,000 rows in 1,000 folds", partial(_many_folds, spark))


def _measured(name: str, first_size: str, job: Job) -> Row:
    job(1)()  # compiles
    seconds = []
    peaks = []
    for size in (1, 10):
        work = job(size)
        seconds.append(statistics.median(timeit.repeat(work, number=1, repeat=3)))
        peaks.append(_peak(work) / 2**20)
    return {
        "Job": name,
        "Size": first_size,
        "Time, s": seconds[0],
        "Ten times the size, s": seconds[1],
        "Ratio": seconds[1] / seconds[0],
        "MiB": peaks[0],
        "Ten times the size, MiB": peaks[1],
    }


def _peak(work: Callable[[], object]) -> int:
    before = pa.total_allocated_bytes()
    tracemalloc.start()
    with watching(pa.total_allocated_bytes) as arrow:
        work()
    python = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return int(python + max(arrow.peak - before, 0))


def _category_key(size: int) -> Callable[[], object]:
    random = np.random.default_rng(0)
    rows = 50_000 * size
    key = pd.Categorical(random.integers(rows, size=rows).astype(str))
    frame = dd.from_pandas(pd.DataFrame({"k": key, "y": random.random(rows)}), npartitions=10 * size)
    return lambda: distenc.CatBoostEncoder(["k"], "y").fit_transform(frame)["k_te"].sum().compute()


def _missing_in_categorical(size: int) -> Callable[[], object]:
    random = np.random.default_rng(0)
    rows = 1_000_000 * size
    key = pd.Categorical.from_codes(random.integers(-1, 100, size=rows), [f"{code:0300d}" for code in range(100)])
    frame = pd.DataFrame({"k": key, "y": random.random(rows)})
    return lambda: distenc.CatBoostEncoder(["k"], "y", missing="prior").fit_transform(frame)


def _long_waits(size: int) -> Callable[[], object]:
    random = np.random.default_rng(0)
    times = np.arange(300_000 * size)
    columns = {"k": random.integers(5000, size=len(times)).astype(str), "y": random.random(len(times)), "t": times}
    rows = pd.DataFrame(columns).assign(known=times + random.integers(len(times), size=len(times)))
    frame = dd.from_pandas(rows, npartitions=15 * size)
    encoder = distenc.CatBoostEncoder(["k"], "y", order_by="t", label_time="known")
    return lambda: encoder.fit_transform(frame)["k_te"].sum().compute()


def _many_folds(spark: SparkSession, size: int) -> Callable[[], object]:
    frame = spark.range(30_000 * size).selectExpr("id % 10 AS k", "id % 7 AS y", "id DIV 30 AS fold")

    def work() -> object:
        with tempfile.TemporaryDirectory() as folder, distenc.set_options(broadcast_rows=0, work_dir=folder):
            trained = distenc.TargetEncoder(["k"], "y", fold_column="fold").fit_transform(frame)
            return trained.agg(F.sum("k_te")).collect()

    return work
