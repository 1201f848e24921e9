"""`distenc warm-up`: small jobs that between them run every kernel, so that all are compiled and cached."""

from __future__ import annotations

import tempfile
from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq

from distenc.backends.files.frame import Files
from distenc.compat.blazing import TargetEncoder_f32, TargetEncoder_f64
from distenc.datafiles.pieces import ROWS_OF_SMALL_PIECES
from distenc.encoders.classes import CatBoostEncoder, HistoryEncoder, MeanEncoder, TargetEncoder
from distenc.internal import Encoder

_KEYS: list[Any] = ["text", "coded", ("text", "number")]


def run() -> None:
    """Run the jobs, in memory and on files that overlap in the order."""
    rows = _rows(ROWS_OF_SMALL_PIECES)  # enough that each file is a piece
    with tempfile.TemporaryDirectory() as folder:
        for number in range(2):
            pq.write_table(rows, f"{folder}/{number}.parquet")
        for frame in (*_in_each_layout(rows[:1000]), Files(folder)):
            for encoder in _encoders():
                for result in (encoder.fit_transform(frame), encoder.transform(frame)):
                    if isinstance(result, Files):
                        result.to_arrow()
                encoder.partial_fit(frame)
    _run_on_matrices()


def _rows(count: int) -> pa.Table:
    random = np.random.default_rng(0)
    numbers = random.integers(50, size=count)
    text = pa.array(numbers, mask=numbers == 0).cast(pa.string())
    times = random.permutation(count)
    return pa.table(
        {
            "text": text,
            "coded": pa.array(numbers).cast(pa.string()).dictionary_encode(),
            "number": numbers,
            "y": random.random(count),
            "time": times,
            "known": times + random.integers(100, size=count),
        }
    )


def _in_each_layout(rows: pa.Table) -> Iterator[Any]:
    """Some rows as Arrow, pandas and Polars hold them."""
    yield rows
    yield rows.to_pandas()
    if hasattr(pa, "string_view"):
        yield rows.set_column(0, "text", pa.array(rows["text"].to_pylist(), pa.string_view()))


def _encoders() -> Iterator[Encoder]:
    yield CatBoostEncoder(_KEYS, "y", order_by="time")
    yield CatBoostEncoder(_KEYS, "y", order_by="time", label_time="known")
    yield CatBoostEncoder(_KEYS, "y", order_by="time", label_delay=5, half_life=1000)
    yield CatBoostEncoder(_KEYS, "y", order_by="time", half_life=[None, 1000], refresh=10, prior="visible")
    yield HistoryEncoder(_KEYS, "y", order_by="time", outputs=["mean", "since"])
    yield TargetEncoder(_KEYS, "y", fold_by="time")
    yield TargetEncoder(_KEYS, "y", smoothing=1.0, dtype="float32")


def _run_on_matrices() -> None:
    random = np.random.default_rng(0)
    target = random.random(25_000)
    for class_, type_ in ((TargetEncoder_f64, np.float64), (TargetEncoder_f32, np.float32)):
        for scale in (1, 0.5):
            matrix = (scale * random.integers(50, size=(len(target), 16))).astype(type_)
            class_.fit(matrix, target).transform(matrix)
            names = [str(column) for column in range(matrix.shape[1])]
            frame = pd.DataFrame(matrix, columns=names, copy=False)
            frame["y"] = target
            MeanEncoder(names, "y").fit_transform(frame)
