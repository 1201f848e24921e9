"""The ordered job on 1,000,000,000 rows and 100,000,000 categories, on one machine. It needs about 50 GB of disk."""

from __future__ import annotations

import json
import os
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

import duckdb
import numpy as np
import psutil
import pyarrow.parquet as pq

import distenc
from benchmarks import workloads
from benchmarks.harness import resident, watching
from benchmarks.results import Row
from benchmarks.workloads import VISITS_KEYS

_ROWS = (10_000_000, 1_000_000_000)


def billion() -> Iterator[Row]:
    """Each job has a process of its own, for its peak of memory, which the smaller job warms."""
    script = "import sys; from benchmarks.billion import print_figures; print_figures(*sys.argv[1:])"
    sources = [workloads.visits(rows) for rows in _ROWS]
    speeds = []
    for rows, source in zip(_ROWS, sources, strict=True):
        with tempfile.TemporaryDirectory() as folder:
            figures = json.loads(subprocess.check_output([sys.executable, "-c", script, source, sources[0], folder]))
            checked = _check_against_duckdb(source, f"{folder}/out", rows)
        speeds.append(rows / figures["Time, s"])
        speed = {"Rows a second": round(speeds[-1]), "Ratio": speeds[-1] / speeds[0]}
        yield {"Rows": rows, **figures, **speed, "Values checked": checked}


def print_figures(source: str, warming_source: str, folder: str) -> None:
    with tempfile.TemporaryDirectory() as warming_folder:
        _run_job(warming_source, warming_folder)
    with watching(lambda: resident(psutil.Process())) as job, watching(lambda: _bytes_in(f"{folder}/work")) as work:
        _run_job(source, folder)
    tables = [pq.ParquetFile(file) for file in Path(folder, "model").rglob("*.parquet")]
    figures = {
        "Categories": sum(table.metadata.num_rows for table in tables),
        "Time, s": job.seconds,
        "Peak, MiB": job.peak >> 20,
        "The work folder's peak, GB": work.peak / 1e9,
    }
    print(json.dumps(figures))


def _run_job(source: str, folder: str) -> None:
    encoder = distenc.CatBoostEncoder(VISITS_KEYS, "y", order_by="id")
    with distenc.set_options(work_dir=f"{folder}/work"):
        encoder.fit_transform(distenc.Files(source)).write(f"{folder}/out")
        encoder.save(f"{folder}/model")


def _bytes_in(folder: str) -> int:
    size = 0
    for parent, _, names in os.walk(folder):
        for name in names:
            with suppress(FileNotFoundError):  # a stage's files go while they are counted
                size += Path(parent, name).stat().st_size
    return size


def _check_against_duckdb(source: str, output: str, rows: int) -> int:
    """Compare all values of some users and sites, hot and rare, with a window's. Returns how many those are."""
    database = duckdb.connect()
    database.read_parquet(f"{source}/*.parquet").create_view("source")
    database.read_parquet(f"{output}/*.parquet").create_view("output")
    assert database.sql("SELECT count(*) FROM output").fetchall() == [(rows,)]
    ((prior,),) = database.sql("SELECT avg(y) FROM source").fetchall()
    checked = 0
    for key, chosen in (("user", "user % 10007 = 0"), ("site", "site % 1000 = 999")):
        query = f"""
            SELECT {key}_te AS ours, (coalesce(sum(y) OVER earlier, 0) + $prior) / (count(y) OVER earlier + 1) AS theirs
            FROM output WHERE {chosen}
            WINDOW earlier AS (PARTITION BY {key} ORDER BY id ROWS BETWEEN UNBOUNDED PRECEDING AND 1 PRECEDING)
        """
        values = database.execute(query, {"prior": prior}).fetchnumpy()
        np.testing.assert_allclose(values["ours"], values["theirs"], rtol=1e-9)
        checked += len(values["theirs"])
    return checked
