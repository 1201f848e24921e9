"""pandas. Its frames hold Arrow's own columns, so that none changes on the way through."""

from __future__ import annotations

from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager, nullcontext
from typing import Any

import pandas as pd
import pyarrow as pa

from distenc.cli import csv_reader, parquet, text_columns
from distenc.cli.engines import Counts, Engine, Input
from distenc.cli.inputs import Source
from distenc.cli.needs import Needs
from distenc.cli.settings import Settings
from distenc.storage.places import Place


class LocalEngine(Engine):
    """Holds the whole input in memory."""

    def read_csv(self, source: Source, needs: Needs) -> Input:
        text = list(csv_reader.text_tables(source, needs, self.settings))
        return _input(pa.concat_tables(text_columns.typed(lambda: text, needs, self.settings)))

    def read_typed(self, source: Source, needs: Needs) -> Input:
        schema, pieces = self.pieces(source, needs)
        with ThreadPoolExecutor() as pool:
            return _input(pa.concat_tables(pool.map(lambda piece: piece.read(schema, threads=True), pieces)))

    def count(self, frame: Any, names: list[str]) -> Counts:
        return counts_of(frame[names])

    def write(self, frame: Any, folder: Place, format_: str, partition_by: Sequence[str]) -> None:
        write_part(frame, 0, folder, partition_by)


def started(settings: Settings) -> AbstractContextManager[Engine]:
    return nullcontext(LocalEngine(settings))


def to_frame(table: pa.Table) -> pd.DataFrame:
    return pd.DataFrame({name: pd.arrays.ArrowExtensionArray(table[name]) for name in table.column_names}, copy=False)


def _input(table: pa.Table) -> Input:
    return Input(to_frame(table), lambda: len(table))


def counts_of(frame: pd.DataFrame) -> Counts:
    """The `Counts` of all of a frame's columns."""
    nulls = {name: int(frame[name].isna().sum()) for name in frame}
    return Counts(len(frame), nulls, {name: int((frame[name] == 0).sum()) for name in frame})


def write_part(frame: pd.DataFrame, number: int, folder: Place, partition_by: Sequence[str]) -> None:
    parquet.write_part(pa.table({name: pa.array(frame[name]) for name in frame}), folder, number, partition_by)
