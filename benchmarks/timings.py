"""What late labels, fading labels and a refresh cost on `clicks`, against plain ordered values."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from typing import Any

import dask.dataframe as dd
import numpy as np
import pandas as pd

import distenc
from benchmarks import on_dask, on_spark, workloads
from benchmarks.harness import Side, compare, watching
from benchmarks.results import Row
from benchmarks.workloads import CLICKS_DELAY, CLICKS_KEYS

_SETTINGS: dict[str, dict[str, Any]] = {
    "Plain": {},
    "`label_delay`": {"label_delay": CLICKS_DELAY},
    "`label_time`": {"label_time": "known"},
    "`half_life`": {"half_life": CLICKS_DELAY},
    "Three half-lives": {"half_life": [CLICKS_DELAY, CLICKS_DELAY // 10, CLICKS_DELAY // 100]},
    "`refresh`": {"refresh": CLICKS_DELAY // 10},
}


def on_pandas() -> Iterator[Row]:
    frame = pd.read_parquet(workloads.clicks_with_label_times())
    yield from compare(
        "Ordered", [Side(name, _job(settings, lambda: frame), None) for name, settings in _SETTINGS.items()]
    )


def on_dask_cluster() -> Iterator[Row]:
    expected = _expected()
    with on_dask.cluster():
        yield from _compare(
            expected,
            dd.read_parquet,
            lambda encoded: encoded[_outputs(encoded)].sum().compute().to_numpy(),
            lambda encoded: encoded.map_partitions(len).compute(),
        )


def on_spark_session() -> Iterator[Row]:
    expected = _expected()
    spark = on_spark.session(driver="8g")
    yield from _compare(
        expected, spark.read.parquet, lambda encoded: _spark_sums(encoded, _outputs(encoded)), on_spark.consume
    )
    spark.stop()


def tenfold() -> Iterator[Row]:
    """Late and fading labels together, on two keys. The waits grow with the log, and so do the waiting labels."""
    keys = [CLICKS_KEYS[3], CLICKS_KEYS[9]]
    spark = on_spark.session(driver="8g")
    columns = ["id", "known", "y", *keys]
    engines: dict[str, tuple[Callable[[str], Any], Callable[[Any, list[str]], Any]]] = {
        "pandas": (lambda source: pd.read_parquet(source, columns=columns), lambda rows, names: rows[names].sum()),
        "Dask": (lambda source: dd.read_parquet(source, columns), lambda rows, names: rows[names].sum().compute()),
        "Spark": (lambda source: spark.read.parquet(source).select(*columns), _spark_sums),
    }
    seconds = {}
    with on_dask.cluster():
        for times in (1, 1, 10):  # the first only warms
            source = workloads.clicks_with_label_times(times)
            totals = []
            encoder = distenc.CatBoostEncoder(
                keys, "y", order_by="id", label_time="known", half_life=CLICKS_DELAY * times
            )
            for engine, (read, sums) in engines.items():
                with watching() as watch:
                    totals.append(list(sums(encoder.fit_transform(read(source)), encoder.output_columns)))
                np.testing.assert_allclose(totals[-1], totals[0], rtol=1e-9)
                seconds[engine, times] = watch.seconds
    spark.stop()
    for engine in engines:
        yield {"Engine": engine, **workloads.tenfold_row(seconds[engine, 1], seconds[engine, 10])}


def _outputs(encoded: Any) -> list[str]:
    return [name for name in encoded.columns if "_te" in name]


def _spark_sums(encoded: Any, names: list[str]) -> Any:
    return encoded.groupBy().sum(*names).first()


def _job(settings: dict[str, Any], read: Callable[[], Any]) -> Callable[[], Any]:
    return lambda: distenc.CatBoostEncoder(CLICKS_KEYS, "y", order_by="id", **settings).fit_transform(read())


def _expected() -> dict[str, Any]:
    """The sums of each side's outputs on pandas."""
    frame = pd.read_parquet(workloads.clicks_with_label_times())
    results = ((name, _job(settings, lambda: frame)()) for name, settings in _SETTINGS.items())
    return {name: encoded[_outputs(encoded)].sum().to_numpy() for name, encoded in results}


def _compare(
    expected: dict[str, Any], read: Callable[[str], Any], sums: Callable[[Any], Any], consume: Any
) -> Iterator[Row]:
    def side(name: str) -> Side:
        run = _job(_SETTINGS[name], lambda: read(workloads.clicks_with_label_times()))
        return Side(name, run, lambda encoded: _extremes(list(sums(encoded)) / expected[name]), consume)

    yield from compare("Ordered", list(map(side, _SETTINGS)))


def _extremes(ratios: Any) -> list[float]:
    """The least and the greatest of some ratios, all of which should be 1. Sides differ in how many they have."""
    return [min(ratios), max(ratios)]
