"""A model as a nightly store: the room that its folder takes, and one night on a very large key."""

from __future__ import annotations

import contextlib
import io
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np
import pandas as pd
import psutil
import pyarrow as pa
import pyarrow.parquet as pq

import distenc
import distenc.cli
from benchmarks import on_dask, workloads
from benchmarks.results import Row
from benchmarks.tables import departures

_NIGHTS = 90
_NIGHT_ROWS = 1_000_000


def folder_size() -> Iterator[Row]:
    flights = departures()
    flight_nights = (flights["departs"] - pd.Timestamp("2013-10-01", tz="UTC")).dt.days + 1
    flight_flags = "--columns tailnum,dest,origin,carrier+flight,tailnum+dest --target arr_delay --order-by departs"
    clicks = pd.read_parquet(workloads.clicks())
    click_nights = clicks["id"] * 100 // len(clicks) - 9
    click_flags = f"--columns {','.join(workloads.CLICKS_KEYS)} --target y --order-by id"
    cases = [
        ("flights", flights, flight_nights, flight_flags, ""),
        ("flights, `--half-life 7d --prune-below 0.001`", flights, flight_nights, f"{flight_flags} --half-life 7d",
         "--prune-below 0.001"),
        ("`clicks`", clicks, click_nights, click_flags, ""),
    ]  # fmt: skip
    for title, rows, nights, fit_flags, nightly_flags in cases:
        with tempfile.TemporaryDirectory() as folder:
            for night, part in rows.groupby(nights.clip(lower=0)):
                part.to_parquet(f"{folder}/{night}.parquet", index=False)
            yield {
                "Table": title,
                f"{_NIGHTS} nights, MB": _size_after(Path(folder, "model"), fit_flags, nightly_flags),
            }


def _size_after(model: Path, fit_flags: str, nightly_flags: str) -> float:
    """The megabytes in a model's folder after a fit and all nights, whose files lie beside it."""
    lines = [f"fit {model.parent}/0.parquet --model {model} {fit_flags}"]
    for night in range(1, _NIGHTS + 1):
        lines.append(f"update {model.parent}/{night}.parquet --model {model} --batch-id {night} {nightly_flags}")
    with contextlib.redirect_stdout(io.StringIO()):
        for line in lines:
            distenc.cli.main(line.split())
    return sum(file.stat().st_size for file in model.rglob("*") if file.is_file()) / 1e6


def large_night() -> Iterator[Row]:
    source = workloads.users()
    history = pq.read_table(source)
    random = np.random.default_rng(0)
    with tempfile.TemporaryDirectory() as folder, on_dask.cluster() as client:
        model = f"{folder}/model"
        settings = ["--columns", "user", "--target", "y", "--order-by", "id", "--prior", "0.5"]
        with contextlib.redirect_stdout(io.StringIO()):
            distenc.cli.main(["fit", source, "--model", model, *settings, "--quiet"])
        engines = {"Threads": [], "Dask": ["--scheduler", client.scheduler.address], "Spark": ["--engine", "spark"]}
        labels = len(history)
        for engine, engine_flags in engines.items():
            row: Row = {"Engine": engine}
            for job, output in {"Labels only": [], "With `--output`": ["--output", f"{folder}/{engine}"]}.items():
                night = history.take(random.integers(len(history), size=_NIGHT_ROWS))
                night = night.drop_columns("id").append_column("id", pa.array(labels + np.arange(_NIGHT_ROWS)))
                pq.write_table(night, f"{folder}/night.parquet")
                labels += _NIGHT_ROWS
                update = ["update", f"{folder}/night.parquet", "--model", model, "--batch-id", str(labels)]
                update += ["--work-dir", f"{folder}/work"]
                row[f"{job}, s"], row[f"{job}, MiB"] = _seconds_and_peak([*update, *engine_flags, *output])
            yield row
        assert len(distenc.load(model).batches_) == 2 * len(engines)


def _seconds_and_peak(arguments: Sequence[str]) -> tuple[float, int]:
    """Run a command in a new process. The peak is that process's own, in MiB."""
    start = time.perf_counter()
    process = psutil.Popen([sys.executable, "-m", "distenc", *arguments, "--quiet"], stdout=subprocess.DEVNULL)
    peak = 0
    while process.poll() is None:
        with contextlib.suppress(psutil.NoSuchProcess):
            peak = max(peak, process.memory_info().rss)
        time.sleep(0.01)
    assert process.returncode == 0
    return time.perf_counter() - start, peak >> 20
