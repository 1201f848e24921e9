"""The command line, from Parquet to Parquet and with its model saved, in a process that has started already."""

from __future__ import annotations

import contextlib
import io
import shutil
import statistics
import subprocess
import sys
import tempfile
import timeit
from collections.abc import Callable, Iterator
from typing import Any

import dask.dataframe as dd
import psutil
import pyarrow.parquet as pq
from pyspark.sql import DataFrame, SparkSession

from benchmarks import in_memory, on_dask, on_spark, workloads
from benchmarks.harness import Rival, Side, Watch, compare, resident, watching
from benchmarks.on_spark import OUTPUTS
from benchmarks.results import Row
from benchmarks.workloads import CLICKS_KEYS
from distenc.cli import main

_SETTINGS = ["--columns", ",".join(CLICKS_KEYS), "--target", "y"]


def on_threads() -> Iterator[Row]:
    import polars as pl

    source = workloads.clicks()
    with tempfile.TemporaryDirectory() as folder:

        def with_polars() -> str:
            in_memory.ordered_by_polars(pl.scan_parquet(source)).sink_parquet(f"{folder}/rival.parquet")
            return f"{folder}/rival.parquet"

        yield from compare("Ordered", [_ordered(source, folder, "pandas"), Rival("Polars", with_polars, _values)])


def on_dask_cluster() -> Iterator[Row]:
    source = workloads.clicks()
    with on_dask.cluster(), tempfile.TemporaryDirectory() as folder:

        def floor() -> None:
            on_dask.with_noise(dd.read_parquet(source)).to_parquet(f"{folder}/floor", overwrite=True, write_index=False)

        rival = Rival("Dask's reading and writing as many columns", floor, None)
        yield from compare("Ordered", [_ordered(source, folder, "dask"), rival])


def ordered_on_spark() -> Iterator[Row]:
    yield from _ordered_on_spark(workloads.clicks())


def shuffled_on_spark() -> Iterator[Row]:
    yield from _ordered_on_spark(workloads.clicks(shuffled=True))


def lookup_on_spark() -> Iterator[Row]:
    source = workloads.clicks()
    with on_spark.session(driver="8g") as spark, tempfile.TemporaryDirectory() as folder:
        shared = ["--model", f"{folder}/model", "--engine", "spark"]
        same_rows = shutil.copytree(source, f"{folder}/copy")  # since `transform` refuses the very files of a fit

        def ours() -> str:
            run_command("fit", source, *shared, *_SETTINGS, "--min-count", "1")
            run_command("transform", same_rows, *shared, "--output", f"{folder}/out")
            return f"{folder}/out"

        rival = by_spark("a broadcast join per key", on_spark.with_broadcast_joins, spark, source, folder)
        yield from compare("Fit and transform", [Side("distenc", ours, _values), rival])


def tenfold() -> Iterator[Row]:
    """Each order has a process of its own, for its peak of memory."""
    script = "import sys; from benchmarks.jobs import print_tenfold; print_tenfold(*sys.argv[1:])"
    for title, shuffled in (("In order", False), ("Shuffled", True)):
        sources = (workloads.clicks(shuffled=shuffled, times=times) for times in (1, 10))
        *seconds, peak = subprocess.check_output([sys.executable, "-c", script, *sources], text=True).split()
        yield {"Files": title, **workloads.tenfold_row(*map(float, seconds)), "Peak, MiB": int(peak) >> 20}


def print_tenfold(small_source: str, large_source: str) -> None:
    """Print the median seconds of three warm jobs on one input. Then those of one job on another, and its peak."""

    def watched(source: str) -> Watch:
        with tempfile.TemporaryDirectory() as folder, watching(lambda: resident(psutil.Process())) as watch:
            _ordered(source, folder, "pandas").run()
        return watch

    _, *warm = (watched(small_source).seconds for _ in range(4))
    large = watched(large_source)
    print(statistics.median(warm), large.seconds, large.peak)


def help_time() -> Iterator[Row]:
    command = [sys.executable, "-m", "distenc", "--help"]
    seconds = timeit.repeat(lambda: subprocess.run(command, check=True, capture_output=True), number=1, repeat=11)
    yield {"Command": "`distenc --help`", "Median, s": statistics.median(seconds)}


def _ordered_on_spark(source: str) -> Iterator[Row]:
    with on_spark.session(driver="8g") as spark, tempfile.TemporaryDirectory() as folder:
        rival = by_spark("a window per key", on_spark.with_windows, spark, source, folder)
        yield from compare("Ordered", [_ordered(source, folder, "spark"), rival])


def _ordered(source: str, folder: str, engine: str) -> Side:
    def job() -> str:
        places = ["--model", f"{folder}/model", "--output", f"{folder}/out"]
        run_command("fit", source, *_SETTINGS, "--order-by", "id", "--engine", engine, *places)
        return f"{folder}/out"

    return Side("distenc", job, _values)


def by_spark(
    name: str, encode: Callable[[DataFrame], DataFrame], spark: SparkSession, source: str, folder: str
) -> Rival:
    def job() -> str:
        encode(spark.read.parquet(source)).write.parquet(f"{folder}/rival", "overwrite")
        return f"{folder}/rival"

    return Rival(name, job, _values)


def run_command(*arguments: str) -> None:
    with contextlib.redirect_stdout(io.StringIO()):
        main([*arguments, "--overwrite", "--quiet"])


def _values(path: str) -> Any:
    return pq.read_table(path, columns=["id", *OUTPUTS]).sort_by("id").to_pandas().to_numpy()
