"""Dask with two worker processes, from Parquet to Parquet."""

from __future__ import annotations

import tempfile
from collections.abc import Callable, Iterator
from typing import Any

import dask.dataframe as dd
import numpy as np
import pandas as pd
from distributed import Client

import distenc
from benchmarks import workloads
from benchmarks.harness import Rival, Side, compare
from benchmarks.results import Row
from benchmarks.workloads import CLICKS_KEYS


def cluster(memory_limit: str = "auto") -> Client:
    addresses = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0"}
    return Client(n_workers=2, threads_per_worker=1, memory_limit=memory_limit, **addresses)


def with_noise(frame: dd.DataFrame) -> dd.DataFrame:
    """The same columns as an encoder adds. Like most encoded values, these do not repeat."""
    outputs = [f"{key}_te" for key in CLICKS_KEYS]
    return frame.map_partitions(lambda part: part.assign(**dict.fromkeys(outputs, np.random.random(len(part)))))


def ordered() -> Iterator[Row]:
    source = workloads.clicks()
    encoder = distenc.CatBoostEncoder(CLICKS_KEYS, "y")
    outputs = encoder.output_columns

    def by_hand(frame: dd.DataFrame) -> dd.DataFrame:
        prior = frame["y"].mean().compute()
        groups = (frame.groupby(key)["y"] for key in CLICKS_KEYS)
        values = ((group.cumsum() - frame["y"] + prior) / (group.cumcount() + 1) for group in groups)
        return frame.assign(**dict(zip(outputs, values, strict=True)))

    def written(folder: str) -> Any:
        return pd.read_parquet(folder, columns=outputs).sort_index().to_numpy()

    with cluster(), tempfile.TemporaryDirectory() as folder:

        def job(encode: Callable[[dd.DataFrame], dd.DataFrame]) -> Callable[[], str]:
            def run() -> str:
                # With a known index the rival's columns line up as they are. Without, Dask shuffles each.
                frame = dd.read_parquet(source, index="id", calculate_divisions=True)
                encode(frame).to_parquet(folder, overwrite=True)
                return folder

            return run

        yield from compare(
            "Ordered",
            [
                Side("distenc", job(encoder.fit_transform), written),
                Rival("`groupby.cumsum` per key", job(by_hand), written),
                Rival("Reading, and writing as many columns", job(with_noise), None),
                Rival("Reading and writing only the input", job(lambda frame: frame), None),
            ],
        )
