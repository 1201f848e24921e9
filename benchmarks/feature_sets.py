"""On `payments`: a `FeatureSet` against its encoders in turn, and `tune` against a plain fit."""

from __future__ import annotations

import tempfile
from collections.abc import Callable, Iterator
from functools import partial, reduce
from typing import Any, NamedTuple

import dask.dataframe as dd
import pandas as pd

import distenc
from benchmarks import on_dask, on_spark, workloads
from benchmarks.harness import Side, compare
from benchmarks.results import Row
from benchmarks.workloads import CLICKS_DELAY, PAYMENTS_KEYS


class _Engine(NamedTuple):
    name: str
    read: Callable[[], Any]
    #: Computes every column of a result.
    consume: Callable[[Any], Any]
    #: Gives the sums of the named columns of a result.
    sums: Callable[[Any, list[str]], Any]


def against_turns() -> Iterator[Row]:
    encoders: list[Any] = [
        distenc.CatBoostEncoder(PAYMENTS_KEYS, "y", order_by="id", label_delay=CLICKS_DELAY),
        distenc.CountEncoder(PAYMENTS_KEYS, order_by="id"),
        distenc.HistoryEncoder(PAYMENTS_KEYS, "amount", order_by="id", outputs=["mean", "ratio"]),
    ]
    features = distenc.FeatureSet(encoders)
    for engine in _engines():
        sums = partial(engine.sums, names=features.output_columns)  # type: ignore[call-arg]
        in_turn = Side("Three encoders in turn", partial(_in_turn, encoders, engine), sums, engine.consume)
        together = Side("`FeatureSet`", partial(_in_turn, [features], engine), sums, engine.consume)
        yield from compare(engine.name, [in_turn, together])


def cost_of_tuning() -> Iterator[Row]:
    encoder = distenc.CatBoostEncoder(PAYMENTS_KEYS, "y", order_by="id")

    def tuned(engine: _Engine) -> Any:
        return distenc.tune(encoder, engine.read(), progress=False)

    for engine in _engines():
        plain = Side("A plain `fit_transform`", partial(_in_turn, [encoder], engine), None, engine.consume)
        yield from compare(engine.name, [plain, Side("`tune`", partial(tuned, engine), None)])


def _in_turn(encoders: list[Any], engine: _Engine) -> Any:
    return reduce(lambda frame, encoder: encoder.fit_transform(frame), encoders, engine.read())


def _engines() -> Iterator[_Engine]:
    """Each engine, while it runs."""
    source = workloads.payments()
    frame = pd.read_parquet(source)
    yield _Engine("pandas", lambda: frame, len, lambda rows, names: rows[names].sum())
    with tempfile.TemporaryDirectory() as folder:
        yield _Engine(
            "`Files`, to Parquet",
            lambda: distenc.Files(source),
            lambda files: files.write(f"{folder}/out", overwrite=True),
            lambda files, names: files.to_arrow().to_pandas()[names].sum(),
        )
    with on_dask.cluster():
        yield _Engine(
            "Dask frame",
            lambda: dd.read_parquet(source),
            lambda rows: rows.map_partitions(len).compute(),
            lambda rows, names: rows[names].sum().compute(),
        )
    with on_spark.session(driver="8g") as spark:
        yield _Engine(
            "Spark frame",
            lambda: spark.read.parquet(source),
            on_spark.consume,
            lambda rows, names: rows.groupBy().sum(*names).first(),
        )
