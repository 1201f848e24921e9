"""What counts and several targets cost on `clicks`, against one target's means."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import dask.dataframe as dd
import pandas as pd

import distenc
from benchmarks import on_dask, on_spark, workloads
from benchmarks.harness import Side, compare
from benchmarks.workloads import CLICKS_KEYS, CLICKS_TARGETS

_SETTINGS: dict[str, dict[str, Any]] = {
    "means": {"target": "y"},
    "means and counts": {"target": "y", "outputs": ["mean", "count"]},
    "four targets": {"target": CLICKS_TARGETS},
}
_SCHEMES: dict[str, Callable[..., Any]] = {
    "ordered": lambda **given: distenc.CatBoostEncoder(CLICKS_KEYS, order_by="id", **given),
    "folds": lambda **given: distenc.TargetEncoder(CLICKS_KEYS, fold_by="id", **given),
}


def on_pandas() -> None:
    frame = pd.read_parquet(workloads.clicks_with_targets())
    _compare(lambda: frame, lambda encoded, names: encoded[names].to_numpy(), None)


def on_dask_cluster() -> None:
    source = workloads.clicks_with_targets()
    with on_dask.cluster():
        _compare(
            lambda: dd.read_parquet(source),
            lambda encoded, names: encoded[names].sum().compute().to_numpy(),
            lambda encoded: encoded.map_partitions(len).compute(),
        )


def on_spark_session() -> None:
    source, spark = workloads.clicks_with_targets(), on_spark.session(driver="8g")
    _compare(lambda: spark.read.parquet(source), on_spark.checksums, on_spark.consume)
    spark.stop()


def crosses() -> None:
    frame = pd.read_parquet(workloads.clicks())
    compare([Side("suggest_crosses", lambda: distenc.suggest_crosses(frame, CLICKS_KEYS, "y"), len)])


def _compare(read: Callable[[], Any], values: Callable[[Any, list[str]], Any], consume: Any) -> None:
    """All sides must agree on the first target's means."""

    def side(name: str, encoder: Any) -> Side:
        means = encoder.output_columns[:: len(encoder.output_columns) // len(CLICKS_KEYS)]
        return Side(name, lambda: encoder.fit_transform(read()), lambda encoded: values(encoded, means), consume)

    for scheme, make in _SCHEMES.items():
        compare([side(f"{scheme}, {name}", make(**given)) for name, given in _SETTINGS.items()])
