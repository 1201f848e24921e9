"""Jobs at the limits: skew, large keys, ten times the rows, many keys and many partitions. Each runs once."""

from __future__ import annotations

import contextlib
import io
import re
import tempfile
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ProcessPoolExecutor
from itertools import product
from typing import Any

import dask.dataframe as dd
import numpy as np
import pandas as pd
import psutil
import pyarrow.parquet as pq
from pyspark.sql import DataFrame
from pyspark.sql import functions as F

import distenc
from benchmarks import on_dask, on_spark, workloads
from benchmarks.harness import resident, watching
from benchmarks.results import Row
from benchmarks.workloads import CLICKS_KEYS
from distenc.options import SparkPlan

PLANS: list[SparkPlan] = ["arrow", "sql"]


def hot_keys() -> Iterator[Row]:
    source = workloads.skewed()
    spark = on_spark.session(driver="4g")
    spark.conf.set("spark.sql.files.minPartitionNum", "8")
    for title, order in (("Unique ids", "id"), ("7 dates", "date")):
        encoder = distenc.CatBoostEncoder(["hot", "null"], "y", order_by=order)
        with distenc.set_options(spark_plan="sql"):
            encoded = encoder.fit_transform(spark.read.parquet(source))
        task_sizes = {
            "The job over pieces": _moved_sizes(dd.read_parquet(source), encoder),
            "Spark's SQL plan": [size for _, size in encoded.groupBy(F.spark_partition_id()).count().collect()],
        }
        yield {"Order": title, **{route: max(sizes) * 8 / sum(sizes) for route, sizes in task_sizes.items()}}


def _moved_sizes(frame: Any, encoder: distenc.CatBoostEncoder) -> list[int]:
    """The rows that each task scans. The result does not show that, since its rows stay where they were."""
    # These are imported here, so that the module's other benchmarks run against commits that lack them.
    from distenc import internal
    from distenc.backends.dask.backend import DaskBackend
    from distenc.pieces.move import MovedPieces
    from distenc.pieces.plan import Plan

    pieces = DaskBackend(frame).pieces
    encoder.fit(frame)  # which settles the kind of target
    blueprints = internal.model_of(encoder).recipes.blueprints
    return list(MovedPieces(pieces, Plan.of(pieces, blueprints).extents, blueprints).sizes or ())


def large_key_on_dask() -> Iterator[Row]:
    source = _in_other_process(workloads.users)
    with on_dask.cluster():
        yield from _large_key(dd.read_parquet(source), source, lambda frame: frame["user_te"].sum().compute())


def large_key_on_spark() -> Iterator[Row]:
    source = _in_other_process(workloads.users)
    frame = on_spark.session(driver="4g").read.parquet(source)
    yield from _large_key(frame, source, lambda frame: frame.agg(F.sum("user_te")).collect()[0][0])


def _large_key(frame: Any, source: str, total: Callable[[Any], float]) -> Iterator[Row]:
    """With these settings, scoring values add up to the labels, and training values to those that a later row sees."""
    encoder = distenc.CatBoostEncoder(["user"], "y", order_by="id", smoothing=0, prior=0, min_count=1)
    labels = [np.asarray(batch["y"], np.int8) for batch in pq.ParquetDataset(source).read(["y"]).to_batches()]
    first = pq.read_table(f"{source}/part-000.parquet")[:10_000].to_pandas()
    seen, again = np.split(np.concatenate(labels), [workloads.USERS])
    steps: list[Row] = []

    @contextlib.contextmanager
    def step(name: str) -> Iterator[None]:
        with watching(lambda: psutil.Process().memory_info().rss) as watch:
            yield
        steps.append({"Step": name, "Time, s": watch.seconds, "The driver's peak, MiB": watch.peak >> 20})

    with tempfile.TemporaryDirectory() as folder:
        with step("`fit`"):
            encoder.fit(frame)
        with step("`fit_transform`, computed"):
            np.testing.assert_allclose(total(encoder.fit_transform(frame)), seen[: len(again)].sum())
        with step("`save` and `load`"):
            encoder.save(folder)
            loaded = distenc.load(folder)
        with step("`transform`, computed"):
            np.testing.assert_allclose(total(loaded.transform(frame)), seen.sum() + again.sum())
        with step("`transform` of 10,000 pandas rows"):
            np.testing.assert_allclose(loaded.transform(first)["user_te"], (seen[:10_000] + again[:10_000]) / 2)
    yield from steps


def default_driver() -> Iterator[Row]:
    """Nearly all that `broadcast_rows` admits, in categories as long as count once, on a heap of 1 GiB.

    Then as many as are joined on their hash. Then with four targets, just within the limit and far past it.
    All cases share one session, and keep their results.
    """
    from distenc import internal
    from distenc.backends.spark.sql.lookup import MOST_HASHED

    results = []
    with on_spark.session() as spark:
        for categories, count in ((1_990_000, 1), (MOST_HASHED, 1), (1_140_000, 4), (1_990_000, 4)):
            targets = workloads.CLICKS_TARGETS[:count]
            key = F.lpad(F.col("id").cast("string"), 39, "0").alias("k")
            frame = spark.range(categories).select(key, *(F.lit(1).alias(name) for name in targets))
            with watching() as watch:
                encoder = distenc.MeanEncoder(["k"], targets, unseen="null").fit(frame)
                results.append(encoder.transform(frame))
                assert results[-1].agg(F.sum(encoder.output_columns[-1])).collect()[0][0] == categories
            way = "Joined from files" if internal.model_of(encoder).work_folders else "Broadcast"
            yield {"Categories": categories, "Targets": count, "Scored": way, "Time, s": watch.seconds}


def tenfold_on_dask() -> Iterator[Row]:
    with on_dask.cluster("2 GiB") as client, tempfile.TemporaryDirectory() as folder:
        workers = [psutil.Process(nanny.pid) for nanny in client.cluster.workers.values()]
        yield from _tenfold(
            workers, lambda encoder, source: encoder.fit_transform(dd.read_parquet(source)).to_parquet(folder)
        )


def tenfold_on_spark() -> Iterator[Row]:
    """Two executor processes, each with a heap of 1 GiB. That leaves as much for its Python."""
    spark = on_spark.session("local-cluster[2,1,2048]", executor="1g")
    spark.range(2).foreach(lambda _: time.sleep(5))  # both executors have started
    workers = [
        child for child in psutil.Process().children(recursive=True) if "ExecutorBackend" in str(child.cmdline())
    ]
    yield from _tenfold(
        workers, lambda encoder, source: on_spark.consume(encoder.fit_transform(spark.read.parquet(source)))
    )
    spark.stop()


def _tenfold(workers: list[psutil.Process], job: Callable[[distenc.CatBoostEncoder, str], Any]) -> Iterator[Row]:
    encoder = distenc.CatBoostEncoder(CLICKS_KEYS, "y", order_by="id")
    small = workloads.clicks()
    large = workloads.clicks(times=10)
    for _ in range(2):  # warms the workers
        job(encoder, small)
    with watching() as first:
        job(encoder, small)
    with watching(lambda: max(map(resident, workers))) as second:
        job(encoder, large)
    yield workloads.tenfold_row(first.seconds, second.seconds) | {"A worker's peak, MiB": second.peak >> 20}


def many_keys() -> Iterator[Row]:
    spark = on_spark.session(driver="4g")
    for keys, job in product((30, 300), (*PLANS, "transform")):
        frame = spark.read.parquet(workloads.many_keys(keys))
        if job != "transform":
            distenc.set_options(spark_plan=job)  # type: ignore[arg-type]
            encoder = distenc.CatBoostEncoder(frame.columns[2:], "y", order_by="id")
        with watching() as call:
            encoded: DataFrame = encoder.transform(frame) if job == "transform" else encoder.fit_transform(frame)
        with watching() as plan, contextlib.redirect_stdout(io.StringIO()) as printed:
            encoded.explain("formatted")
        with watching() as run:
            on_spark.consume(encoded)
        steps = re.findall(r"^\(\d+\) (Scan parquet|\w+)", printed.getvalue(), re.MULTILINE)
        yield {
            "Job": f"`transform`, {keys} keys" if job == "transform" else f"Ordered, `{job}` plan, {keys} keys",
            "The call, with any fit, s": call.seconds,
            "Planning, s": plan.seconds,
            "Run, s": run.seconds,
            "Scans": steps.count("Scan parquet"),
            "Shuffles": steps.count("Exchange"),
        }


def many_partitions() -> Iterator[Row]:
    rows = pd.read_parquet(f"{workloads.clicks()}/part-000.parquet", columns=["id", "y", "c3", "c9"])
    encoder = distenc.CatBoostEncoder(["c3", "c9"], "y", order_by="id")
    expected = encoder.fit_transform(rows)
    for partitions in (200, 2000):
        with watching() as call:
            encoded = encoder.fit_transform(dd.from_pandas(rows, npartitions=partitions))
        with watching() as plan:
            tasks = len(encoded.optimize().__dask_graph__())
        with watching() as run:
            result = encoded.compute()
        np.testing.assert_allclose(result[encoder.output_columns], expected[encoder.output_columns], rtol=1e-9)
        yield {
            "Partitions": partitions,
            "`fit_transform`, s": call.seconds,
            "Optimising, s": plan.seconds,
            "Run, s": run.seconds,
            "Tasks of the result": tasks,
        }


def _in_other_process(job: Callable[[], str]) -> str:
    """So that the job's memory is freed."""
    with ProcessPoolExecutor(1) as pool:
        return pool.submit(job).result()
