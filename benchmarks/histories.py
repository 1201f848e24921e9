"""All six outputs of a `HistoryEncoder` on `payments`, against the same features by windows."""

from __future__ import annotations

import tempfile
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import pandas as pd
import pyarrow.parquet as pq
from pyspark.sql import DataFrame, Window
from pyspark.sql import functions as F

import distenc
from benchmarks import jobs, on_spark, workloads
from benchmarks.harness import Rival, Side, compare
from benchmarks.results import Row
from benchmarks.workloads import PAYMENTS_KEYS

_KINDS: list[Any] = ["sum", "mean", "std", "ratio", "last", "since"]


def on_pandas() -> Iterator[Row]:
    import polars as pl

    frame = pd.read_parquet(workloads.payments())
    polars_frame = pl.read_parquet(workloads.payments())
    encoder = _encoder()

    def values(encoded: Any) -> Any:
        return encoded[encoder.output_columns].to_numpy()

    ours = Side("distenc", lambda: encoder.fit_transform(frame), values)
    rival = Rival("Polars' windows", lambda: _by_polars(polars_frame.lazy()).collect(), values)
    yield from compare("Six history features", [ours, rival])


def as_spark_job() -> Iterator[Row]:
    source = workloads.payments()
    settings = ["--encoder", "history", "--columns", ",".join(PAYMENTS_KEYS), "--values", "amount", "--order-by", "id"]

    def values(path: str) -> Any:
        return pq.read_table(path, columns=["id", *_encoder().output_columns]).sort_by("id").to_pandas().to_numpy()

    with on_spark.session(driver="8g") as spark, tempfile.TemporaryDirectory() as folder:

        def ours() -> str:
            places = ["--model", f"{folder}/model", "--output", f"{folder}/out"]
            jobs.run_command("fit", source, *settings, "--outputs", ",".join(_KINDS), "--engine", "spark", *places)
            return f"{folder}/out"

        rival = replace(jobs.by_spark("a window per key", _by_spark, spark, source, folder), values=values)
        yield from compare("Six history features", [Side("distenc", ours, values), rival])


def _encoder() -> distenc.HistoryEncoder:
    return distenc.HistoryEncoder(PAYMENTS_KEYS, "amount", order_by="id", outputs=_KINDS)


def _by_polars(rows: Any) -> Any:
    """A `LazyFrame` that is in order, with the features. It takes five windows for each key, and each only once."""
    import polars as pl

    amount = pl.col("amount")
    windows: dict[str, Any] = {}
    derived: dict[str, Any] = {}
    for key in PAYMENTS_KEYS:
        windows |= {
            f"{key}_count": amount.cum_count().over(key) - 1.0,
            f"{key}_squares": (amount * amount).cum_sum().over(key) - amount * amount,
            f"{key}_amount_sum": amount.cum_sum().over(key) - amount,
            f"{key}_amount_last": amount.shift().over(key),
            f"{key}_since": pl.col("id").diff().over(key).cast(pl.Float64),
        }
        count, squares, total = (pl.col(f"{key}_{name}") for name in ("count", "squares", "amount_sum"))
        derived |= {
            f"{key}_amount_mean": pl.when(count > 0).then(total / count),
            f"{key}_amount_std": pl.when(count > 1).then((count * squares - total * total).sqrt() / count),
            f"{key}_amount_ratio": pl.when(count > 0).then(amount * count / total),
        }
    return rows.with_columns(**windows).with_columns(**derived).drop("^.*_(count|squares)$")


def _by_spark(frame: DataFrame) -> DataFrame:
    amount = F.col("amount")
    features: dict[str, Any] = {}
    for key in PAYMENTS_KEYS:
        earlier = Window.partitionBy(key).orderBy("id").rowsBetween(Window.unboundedPreceding, -1)
        mean = F.avg(amount).over(earlier)
        features |= {
            f"{key}_amount_sum": F.coalesce(F.sum(amount).over(earlier), F.lit(0.0)),
            f"{key}_amount_mean": mean,
            f"{key}_amount_std": F.when(F.count(amount).over(earlier) > 1, F.stddev_pop(amount).over(earlier)),
            f"{key}_amount_ratio": amount / mean,
            f"{key}_amount_last": F.last(amount).over(earlier),
            f"{key}_since": (F.col("id") - F.last("id").over(earlier)).cast("double"),
        }
    return frame.withColumns(features)
