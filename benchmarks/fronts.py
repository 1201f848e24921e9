"""Other frames than pandas, the replacement for DoWhy's encoder, and single rows."""

from __future__ import annotations

import time
from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq

import distenc
from benchmarks import workloads
from benchmarks.harness import Rival, Side, compare
from benchmarks.results import Row
from benchmarks.workloads import CLICKS_KEYS


def frames() -> Iterator[Row]:
    """Each library reads the files itself, and so has its own types and chunks."""
    path = workloads.clicks()
    held = {"pandas": pd.read_parquet(path), "Polars": pl.read_parquet(path), "Arrow": pq.read_table(path)}
    ordered = distenc.CatBoostEncoder(CLICKS_KEYS, "y", order_by="id")
    folded = distenc.TargetEncoder(CLICKS_KEYS, "y", fold_by="id")

    def side(name: str, method: Any, frame: Any) -> Side:
        return Side(name, lambda: method(frame), lambda out: [out[key].to_numpy() for key in ordered.output_columns])

    for job, method in (
        ("Ordered", ordered.fit_transform),
        ("Five folds, by a hash", folded.fit_transform),
        ("`transform`", folded.transform),
    ):
        yield from compare(job, [side(name, method, frame) for name, frame in held.items()])


def dowhy() -> Iterator[Row]:
    """The column is NumPy's text, on which the rival is quicker than on the objects that DoWhy's own models pass."""
    from dowhy.gcm.util.catboost_encoder import CatBoostEncoder as DoWhyEncoder

    from distenc.compat.dowhy import CatBoostEncoder

    random = np.random.default_rng(0)
    text = np.char.add("category", random.integers(5000, size=200_000).astype(str))
    target = random.random(200_000)

    def job(class_: Any) -> list[Any]:
        encoder = class_()
        return [encoder.fit_transform(text, target), encoder.transform(text)]

    ours = Side("distenc", lambda: job(CatBoostEncoder), list)
    yield from compare("NumPy text", [ours, Rival("DoWhy", lambda: job(DoWhyEncoder), list)])


def serving() -> Iterator[Row]:
    size = 1_000_000
    random = np.random.default_rng(0)
    numbers = np.arange(size)
    table = pa.table({"text": [f"{n:08x}" for n in numbers], "integer": numbers, "shop": numbers % 7, "y": numbers % 2})
    rows = table.take(random.integers(size, size=100_000)).to_pylist()
    keys: dict[str, Any] = {"Text": "text", "Integers": "integer", "A cross of both": ("text", "shop")}
    for title, key in keys.items():
        encoder = distenc.MeanEncoder([key], "y").fit(table)
        times = []
        values: list[float] = []
        for row in rows:
            start = time.perf_counter()
            scored = encoder.transform_row(row)
            times.append(time.perf_counter() - start)
            values += scored.values()
        assert values == [row["y"] for row in rows]
        median, slow = np.percentile(times, [50, 99]) * 1e6
        yield {"Key": title, "Median, µs": median, "99th percentile, µs": slow, "First row, s": times[0]}
