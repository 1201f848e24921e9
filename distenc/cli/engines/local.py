"""pandas. Its frames hold Arrow's own columns, so that none changes on the way through."""

from __future__ import annotations

from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager, nullcontext
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from distenc.cli import columns, csv_files, parquet
from distenc.cli.engines import Engine, Input
from distenc.cli.inputs import Source
from distenc.cli.needs import Needs
from distenc.cli.settings import Settings
from distenc.storage import work_folders
from distenc.storage.places import Place


class LocalEngine(Engine):
    """Holds the whole input in memory."""

    def read_csv(self, source: Source, needs: Needs) -> Input:
        text = list(csv_files.text_tables(source, needs, self.settings))
        return _input(pa.concat_tables(columns.typed(lambda: text, needs, self.settings)))

    def work_folder(self) -> Place:
        return work_folders.new(on_this_machine=True)

    def read_stored(self, source: Source, needs: Needs) -> Input:
        schema, pieces = self.pieces(source, needs)
        with ThreadPoolExecutor() as pool:
            return _input(pa.concat_tables(pool.map(lambda piece: piece.read(schema, threads=True), pieces)))

    def count(self, frame: Any, names: list[str], value: float) -> tuple[int, list[tuple[int, int]]]:
        return len(frame), list(map(tuple, counted(frame, names, value).tolist()))

    def write(self, frame: Any, folder: Place, format_: str, partition_by: Sequence[str]) -> None:
        write_part(frame, folder, 0, partition_by)


def started(settings: Settings) -> AbstractContextManager[Engine]:
    return nullcontext(LocalEngine(settings))


def to_frame(table: pa.Table) -> pd.DataFrame:
    return pd.DataFrame({name: pd.arrays.ArrowExtensionArray(table[name]) for name in table.column_names}, copy=False)


def _input(table: pa.Table) -> Input:
    return Input(to_frame(table), lambda: len(table))


def counted(frame: pd.DataFrame, names: list[str], value: float) -> np.typing.NDArray[np.int64]:
    return np.array([[frame[name].isna().sum(), (frame[name] == value).sum()] for name in names])


def write_part(frame: pd.DataFrame, folder: Place, number: int, partition_by: Sequence[str]) -> None:
    parquet.write_part(pa.table({name: pa.array(frame[name]) for name in frame}), folder, number, partition_by)
