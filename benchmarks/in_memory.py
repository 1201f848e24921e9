"""pandas frames. Each side starts from the data in its own format, and may use every core."""

from __future__ import annotations

import tracemalloc
from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

import distenc
from benchmarks import workloads
from benchmarks.harness import Rival, Side, compare, watching
from benchmarks.results import Row
from benchmarks.workloads import CLICKS_KEYS
from distenc.compat.blazing import TargetEncoder_f64 as Ours


def wide_small() -> Iterator[Row]:
    yield from _wide(*workloads.wide(100))


def wide_large() -> Iterator[Row]:
    yield from _wide(*workloads.wide(1000))


def wide_floats_small() -> Iterator[Row]:
    yield from _wide(*workloads.wide_floats(100))


def wide_floats_large() -> Iterator[Row]:
    yield from _wide(*workloads.wide_floats(1000))


def _wide_job(matrix: Any, target: Any) -> tuple[distenc.MeanEncoder, pd.DataFrame]:
    keys = [f"c{index}" for index in range(matrix.shape[1])]
    frame = pd.DataFrame(matrix, columns=keys, copy=False)
    frame["y"] = target
    return distenc.MeanEncoder(keys, "y", smoothing=distenc.Sigmoid(2, 1), min_count=2), frame


def _wide(matrix: Any, target: Any) -> Iterator[Row]:
    from blazing_encoders import TargetEncoder_f64  # has no build after Python 3.10

    # This Python has no pandas 3, in which it is always on. Without it, a result must hold a copy of the input.
    pd.set_option("mode.copy_on_write", True)
    encoder, frame = _wide_job(matrix, target)

    def values(encoded: pd.DataFrame) -> Any:
        return encoded[encoder.output_columns].to_numpy()

    def copying() -> pd.DataFrame:
        with pd.option_context("mode.copy_on_write", False):
            return encoder.fit_transform(frame)

    yield from compare(
        "Means",
        [
            Side("distenc", lambda: encoder.fit_transform(frame), values),
            Side("distenc.compat.blazing", lambda: Ours.fit(matrix, target).transform(matrix), lambda out: out),
            Rival("blazing_encoders", lambda: TargetEncoder_f64.fit(matrix, target).transform(matrix), lambda out: out),
            Side("distenc, copy-on-write off", copying, values),
            Rival("floor: copy the matrix", matrix.copy, None),
        ],
    )


def ordered() -> Iterator[Row]:
    yield from _ordered(workloads.clicks())


def ordered_uuid() -> Iterator[Row]:
    yield from _ordered(workloads.clicks_uuid(), with_category_encoders=False)


def ordered_mixed() -> Iterator[Row]:
    yield from _ordered(workloads.clicks_mixed())


def ordered_by_polars(rows: Any) -> Any:
    """A Polars `LazyFrame` that is in order, with its ordered values."""
    import polars as pl

    y = pl.col("y")
    return rows.with_columns(
        ((y.cum_sum().over(key) - y + y.mean()) / y.cum_count().over(key)).alias(f"{key}_te") for key in CLICKS_KEYS
    )


def _ordered(source: str, *, with_category_encoders: bool = True) -> Iterator[Row]:
    import category_encoders
    import polars as pl

    frame = pd.read_parquet(source)
    polars_frame = pl.read_parquet(source)
    encoder = distenc.CatBoostEncoder(CLICKS_KEYS, "y", order_by="id")

    def values(encoded: Any) -> Any:
        return encoded[encoder.output_columns].to_numpy()

    def by_category_encoders() -> pd.DataFrame:
        return category_encoders.CatBoostEncoder(cols=CLICKS_KEYS).fit_transform(frame[CLICKS_KEYS], frame["y"])

    sides = [
        Side("distenc", lambda: encoder.fit_transform(frame), values),
        Rival("Polars `cum_sum().over`", lambda: ordered_by_polars(polars_frame.lazy()).collect(), values),
    ]
    if with_category_encoders:
        sides.append(Rival("category_encoders", by_category_encoders, lambda out: out.to_numpy()))
    yield from compare("Ordered", sides)


def folded() -> Iterator[Row]:
    from sklearn.model_selection import PredefinedSplit
    from sklearn.preprocessing import TargetEncoder

    frame = pd.read_parquet(workloads.clicks())
    frame["fold"] = np.random.default_rng(0).integers(5, size=len(frame))
    encoder = distenc.TargetEncoder(CLICKS_KEYS, "y", fold_column="fold", smoothing=1.0)
    rival = TargetEncoder(smooth=1.0, cv=PredefinedSplit(frame["fold"]))
    yield from compare(
        "Five folds",
        [
            Side("distenc", lambda: encoder.fit_transform(frame), lambda out: out[encoder.output_columns].to_numpy()),
            Rival("scikit-learn", lambda: rival.fit_transform(frame[CLICKS_KEYS], frame["y"]), lambda out: out),
        ],
    )


def one_row() -> Iterator[Row]:
    def side(size: int) -> Side:
        table = pd.DataFrame({"k": [f"{number:08x}" for number in range(size)], "y": np.arange(size) % 2})
        encoder = distenc.MeanEncoder(["k"], "y").fit(table)
        rows = [table[row : row + 1] for row in np.random.default_rng(0).integers(size // 2, size=500) * 2]
        rows += [table[row + 1 : row + 2] for row in np.random.default_rng(1).integers(size // 2, size=500) * 2]
        name = f"Against {size:,} categories"
        return Side(name, lambda: [encoder.transform(row) for row in rows], lambda out: pd.concat(out)["k_te"])

    yield from compare("1,000 frames of one row", [side(100), side(1_000_000)])


def memory() -> Iterator[Row]:
    """The most that NumPy, Python and Arrow allocate beyond the input, once the kernels are loaded."""
    jobs: dict[str, tuple[Any, pd.DataFrame]] = {
        f"`wide`, {size} columns": _wide_job(*workloads.wide(size)) for size in (100, 1000)
    }
    jobs["`clicks` ordered"] = (
        distenc.CatBoostEncoder(CLICKS_KEYS, "y", order_by="id"),
        pd.read_parquet(workloads.clicks()),
    )
    for name, (encoder, frame) in jobs.items():
        encoder.fit_transform(frame)
        before = pa.total_allocated_bytes()
        tracemalloc.start()
        with watching(pa.total_allocated_bytes) as arrow:
            encoder.fit_transform(frame)
        peak = tracemalloc.get_traced_memory()[1] + max(arrow.peak - before, 0)
        output = 8 * len(frame) * len(encoder.columns)
        tracemalloc.stop()
        yield {"Job": name, "Output, MiB": output >> 20, "Peak, MiB": peak >> 20, "Ratio": peak / output}
