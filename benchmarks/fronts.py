"""Other frames than pandas, the replacement for DoWhy's encoder, and single rows."""

from __future__ import annotations

import time
from typing import Any

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq

import distenc
from benchmarks import workloads
from benchmarks.harness import Side, compare
from benchmarks.workloads import CLICKS_KEYS


def frames() -> None:
    """Each library reads the files itself, and so has its own types and chunks."""
    path = workloads.clicks()
    held = {"pandas": pd.read_parquet(path), "Polars": pl.read_parquet(path), "Arrow": pq.read_table(path)}
    ordered = distenc.CatBoostEncoder(CLICKS_KEYS, "y", order_by="id")
    folded = distenc.TargetEncoder(CLICKS_KEYS, "y", fold_by="id")

    def side(name: str, method: Any, frame: Any) -> Side:
        return Side(name, lambda: method(frame), lambda out: [out[key].to_numpy() for key in ordered.output_columns])

    for job, method in (
        ("ordered", ordered.fit_transform),
        ("folds", folded.fit_transform),
        ("lookup", folded.transform),
    ):
        compare([side(f"{name}, {job}", method, frame) for name, frame in held.items()])


def dowhy() -> None:
    """DoWhy's own models pass objects. NumPy's text is what the rival is quicker on."""
    from dowhy.gcm.util.catboost_encoder import CatBoostEncoder as Rival

    from distenc.compat.dowhy import CatBoostEncoder

    random = np.random.default_rng(0)
    text, target = np.char.add("category", random.integers(5000, size=200_000).astype(str)), random.random(200_000)

    def side(name: str, class_: Any, X: Any) -> Side:
        def run() -> list[Any]:
            encoder = class_()
            return [encoder.fit_transform(X, target), encoder.transform(X)]

        return Side(f"{name}, {X.dtype}", run, lambda out: out)

    for X in (text, text.astype(object)):
        compare([side("distenc", CatBoostEncoder, X), side("DoWhy", Rival, X)])


def serving() -> None:
    size, random = 1_000_000, np.random.default_rng(0)
    numbers = np.arange(size)
    table = pa.table({"text": [f"{n:08x}" for n in numbers], "integer": numbers, "shop": numbers % 7, "y": numbers % 2})
    rows = table.take(random.integers(size, size=100_000)).to_pylist()
    print("| Key | First row, s | Median, µs | 99th percentile, µs |\n|---|--:|--:|--:|")
    for key in ("text", "integer", ("text", "shop")):
        encoder, times, values = distenc.MeanEncoder([key], "y").fit(table), list[float](), list[float]()
        for row in rows:
            start = time.perf_counter()
            scored = encoder.transform_row(row)
            times.append(time.perf_counter() - start)
            values += scored.values()
        assert values == [row["y"] for row in rows]
        print(f"| {key} | {times[0]:.2g} | {np.median(times) * 1e6:.2g} | {np.percentile(times, 99) * 1e6:.2g} |")
