"""What counts and several targets cost on `clicks`, against one target's means."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from typing import Any

import dask.dataframe as dd
import pandas as pd

import distenc
from benchmarks import on_dask, on_spark, workloads
from benchmarks.harness import Side, compare
from benchmarks.results import Row
from benchmarks.workloads import CLICKS_KEYS, CLICKS_TARGETS

_SETTINGS: dict[str, dict[str, Any]] = {
    "Means": {"target": "y"},
    "With counts": {"target": "y", "outputs": ["mean", "count"]},
    "Four targets": {"target": CLICKS_TARGETS},
}
_SCHEMES: dict[str, Callable[..., Any]] = {
    "Ordered": lambda **settings: distenc.CatBoostEncoder(CLICKS_KEYS, order_by="id", **settings),
    "Folds": lambda **settings: distenc.TargetEncoder(CLICKS_KEYS, fold_by="id", **settings),
}


def on_pandas() -> Iterator[Row]:
    frame = pd.read_parquet(workloads.clicks_with_targets())
    yield from _compare(lambda: frame, lambda encoded, names: encoded[names].to_numpy(), None)


def on_dask_cluster() -> Iterator[Row]:
    source = workloads.clicks_with_targets()
    with on_dask.cluster():
        yield from _compare(
            lambda: dd.read_parquet(source),
            lambda encoded, names: encoded[names].sum().compute().to_numpy(),
            lambda encoded: encoded.map_partitions(len).compute(),
        )


def on_spark_session() -> Iterator[Row]:
    source = workloads.clicks_with_targets()
    spark = on_spark.session(driver="8g")
    yield from _compare(lambda: spark.read.parquet(source), on_spark.checksums, on_spark.consume)
    spark.stop()


def crosses() -> Iterator[Row]:
    frame = pd.read_parquet(workloads.clicks())
    yield from compare(
        "`suggest_crosses` on pandas", [Side("distenc", lambda: distenc.suggest_crosses(frame, CLICKS_KEYS, "y"), len)]
    )


def _compare(read: Callable[[], Any], values: Callable[[Any, list[str]], Any], consume: Any) -> Iterator[Row]:
    """All sides must agree on the first target's means."""

    def side(name: str, encoder: Any) -> Side:
        means = encoder.output_columns[:: len(encoder.output_columns) // len(CLICKS_KEYS)]
        return Side(name, lambda: encoder.fit_transform(read()), lambda encoded: values(encoded, means), consume)

    for scheme, make in _SCHEMES.items():
        yield from compare(scheme, [side(name, make(**settings)) for name, settings in _SETTINGS.items()])
