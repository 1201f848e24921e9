"""pandas frames. Each side starts from the data in its own format, and may use every core."""

from __future__ import annotations

import pandas as pd

import distenc
from benchmarks import workloads
from benchmarks.harness import Side, compare
from benchmarks.workloads import CLICKS_KEYS


def wide_small() -> None:
    _wide(100)


def wide_large() -> None:
    _wide(1000)


def _wide(size: int) -> None:
    from blazing_encoders import TargetEncoder_f64  # has no build after Python 3.10

    matrix, target = workloads.wide(size)
    keys = [f"c{index}" for index in range(size)]
    frame = pd.DataFrame(matrix, columns=keys, copy=False)
    frame["y"] = target
    encoder = distenc.MeanEncoder(keys, "y", smoothing=distenc.Sigmoid(2, 1), min_count=2)
    compare(
        [
            Side("distenc", lambda: encoder.fit_transform(frame), lambda out: out[encoder.output_columns].to_numpy()),
            Side("blazing_encoders", lambda: TargetEncoder_f64.fit(matrix, target).transform(matrix), lambda out: out),
        ]
    )


def ordered() -> None:
    import category_encoders
    import polars as pl

    frame = pd.read_parquet(workloads.clicks())
    polars_frame = pl.read_parquet(workloads.clicks())
    encoder = distenc.CatBoostEncoder(CLICKS_KEYS, "y", order_by="id")
    outputs = encoder.output_columns

    def with_polars() -> pl.DataFrame:
        y = pl.col("y")
        values = ((y.cum_sum().over(key) - y + y.mean()) / y.cum_count().over(key) for key in CLICKS_KEYS)
        return polars_frame.lazy().with_columns(**dict(zip(outputs, values, strict=True))).collect()

    def with_category_encoders() -> pd.DataFrame:
        return category_encoders.CatBoostEncoder(cols=CLICKS_KEYS).fit_transform(frame[CLICKS_KEYS], frame["y"])

    compare(
        [
            Side("distenc", lambda: encoder.fit_transform(frame), lambda out: out[outputs].to_numpy()),
            Side("Polars `cum_sum().over`", with_polars, lambda out: out[outputs].to_numpy()),
            Side("category_encoders", with_category_encoders, lambda out: out.to_numpy()),
        ]
    )
