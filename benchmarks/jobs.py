"""`distenc fit --output` against the library calls that do the same, in a process that has started already."""

from __future__ import annotations

import contextlib
import io
import statistics
import subprocess
import sys
import tempfile
import timeit
from collections.abc import Callable, Iterator
from typing import Any

import dask.dataframe as dd
import pandas as pd

import distenc
from benchmarks import on_dask, on_spark, workloads
from benchmarks.harness import Side, compare
from benchmarks.results import Row
from benchmarks.workloads import CLICKS_KEYS
from distenc.cli import main


def on_pandas() -> Iterator[Row]:
    yield from _compare("pandas", pd.read_parquet, lambda frame, path: frame.to_parquet(path))


def on_dask_cluster() -> Iterator[Row]:
    with on_dask.cluster():
        yield from _compare("dask", dd.read_parquet, lambda frame, path: frame.to_parquet(path, write_index=False))


def on_spark_session() -> Iterator[Row]:
    with on_spark.session(driver="8g") as spark:
        yield from _compare("spark", spark.read.parquet, lambda frame, path: frame.write.parquet(path, "overwrite"))


def help_time() -> Iterator[Row]:
    command = [sys.executable, "-m", "distenc", "--help"]
    seconds = timeit.repeat(lambda: subprocess.run(command, check=True, capture_output=True), number=1, repeat=11)
    yield {"Command": "`distenc --help`", "Median, s": statistics.median(seconds)}


def _compare(engine: str, read: Callable[[str], Any], write: Callable[[Any, str], None]) -> Iterator[Row]:
    source = workloads.clicks()
    encoder = distenc.CatBoostEncoder(CLICKS_KEYS, "y", order_by="id")
    flags = ["--columns", ",".join(CLICKS_KEYS), "--target", "y", "--order-by", "id", "--overwrite", "--quiet"]

    def values(path: str) -> Any:
        return pd.read_parquet(path, columns=["id", *encoder.output_columns]).sort_values("id").to_numpy()

    with tempfile.TemporaryDirectory() as folder:

        def library() -> str:
            write(encoder.fit_transform(read(source)), f"{folder}/by-library")
            encoder.save(f"{folder}/model")
            return f"{folder}/by-library"

        def job() -> str:
            with contextlib.redirect_stdout(io.StringIO()):
                main(["fit", source, *flags, "--engine", engine, "--model", f"{folder}/m", "--output", f"{folder}/out"])
            return f"{folder}/out"

        yield from compare("Ordered", [Side("The library", library, values), Side("The command", job, values)])
