"""The ordered job on workers that share no disk, with all files in an S3 store. `tests/support/apart.py` sets it up."""

from __future__ import annotations

import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

import distenc
from benchmarks import workloads
from benchmarks.results import Row
from tests.support.apart import cluster_apart

_KEYS = ["c3", "c9", "c11"]
_ROWS_PER_FILE = 125_000
_FILES = (8, 32)


def requests() -> Iterator[Row]:
    """Each step's requests and bytes. A last job on each engine loses a worker, and all must give pandas' values."""
    for engine in ("Spark", "Dask"):
        with tempfile.TemporaryDirectory() as folder, cluster_apart(engine.lower(), Path(folder)) as cluster:
            for order in ("In order", "Shuffled"):
                for count in _FILES:
                    yield {"Engine": engine, "Files": order, **_job(cluster, order == "Shuffled", count)}
            yield {"Engine": engine, "Files": "Shuffled, a worker killed", **_job(cluster, True, _FILES[0], kills=True)}


def _job(cluster: Any, shuffled: bool, count: int, *, kills: bool = False) -> Row:
    rows = pq.read_table(workloads.clicks(shuffled=shuffled), columns=["id", "y", *_KEYS])[: count * _ROWS_PER_FILE]
    source = f"{count}-{shuffled}"
    cluster.write(source, (rows.slice(start, _ROWS_PER_FILE) for start in range(0, len(rows), _ROWS_PER_FILE)))
    written, steps = cluster.run(source, _KEYS, kills=kills)
    _check(written, rows)

    figures: Row = {"Pieces": count, "Time, s": sum(step.seconds for step in steps.values())}
    for name, step in steps.items():
        figures[f"{name}, requests"] = len(step.requests)
        figures[f"{name}, MB"] = sum(request.size for request in step.requests) / 1e6
    return figures


def _check(written: pa.Table, rows: pa.Table) -> None:
    encoder = distenc.CatBoostEncoder(_KEYS, "y", order_by="id")
    expected = encoder.fit_transform(rows)
    for name in ("id", *encoder.output_columns):
        np.testing.assert_allclose(written[name].to_numpy(), expected[name].to_numpy(), rtol=1e-9)
