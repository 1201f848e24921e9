"""`distenc fit --output` against the library calls that do the same, in a process that has started already."""

from __future__ import annotations

import contextlib
import io
import statistics
import subprocess
import sys
import tempfile
import timeit
from collections.abc import Callable
from typing import Any

import dask.dataframe as dd
import pandas as pd

import distenc
from benchmarks import on_dask, on_spark, workloads
from benchmarks.harness import Side, compare
from benchmarks.workloads import CLICKS_KEYS
from distenc.cli import main


def on_pandas() -> None:
    _compare("pandas", pd.read_parquet, lambda frame, path: frame.to_parquet(path))


def on_dask_cluster() -> None:
    with on_dask.cluster():
        _compare("dask", dd.read_parquet, lambda frame, path: frame.to_parquet(path, write_index=False))


def on_spark_session() -> None:
    with on_spark.session(driver="8g") as spark:
        _compare("spark", spark.read.parquet, lambda frame, path: frame.write.parquet(path, "overwrite"))


def help_time() -> None:
    command = [sys.executable, "-m", "distenc", "--help"]
    seconds = timeit.repeat(lambda: subprocess.run(command, check=True, capture_output=True), number=1, repeat=11)
    print(f"`distenc --help` takes {statistics.median(seconds):.2f} s")


def _compare(engine: str, read: Callable[[str], Any], write: Callable[[Any, str], None]) -> None:
    source, encoder = workloads.clicks(), distenc.CatBoostEncoder(CLICKS_KEYS, "y", order_by="id")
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

        compare([Side("library", library, values), Side("`distenc fit`", job, values)])
