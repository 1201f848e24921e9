"""The engines whose tasks read and write Parquet themselves, through `Files`: threads, and a Dask client."""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass
from typing import Any

import pyarrow as pa

from distenc.cli import csv_reader, text_columns
from distenc.cli.engines import Engine
from distenc.cli.inputs import Source
from distenc.cli.needs import Needs
from distenc.cli.settings import Settings
from distenc.datafiles import parts
from distenc.datafiles.outputs import Writer
from distenc.internal import files
from distenc.storage.budget import Budget
from distenc.storage.places import Place


class FilesEngine(Engine):
    """Runs a job on one of the engines that `Files` takes."""

    def __init__(self, settings: Settings, task_engine: files.Engine) -> None:
        super().__init__(settings)
        self._task_engine = task_engine

    @property
    def budget(self) -> Budget:
        return self._task_engine.budget

    def read_typed(self, source: Source, needs: Needs) -> files.Files:
        assert source.place is not None
        parquet = self.parquet_input(source, needs)
        names = needs.to_read(parquet.schema.names)
        return files.frame_of(files.LazyTable.of(parquet, names, self._task_engine, source.place))

    def writer(self, frame: Any) -> Writer:
        return files.table_of(frame)


class LocalEngine(FilesEngine):
    """Threads in this process. CSV is held in memory as one Arrow table, since it must be read whole for its types."""

    def read_csv(self, source: Source, needs: Needs) -> pa.Table:
        text = list(csv_reader.text_tables(source, needs, self.settings))
        return pa.concat_tables(text_columns.typed(lambda: text, needs, self.settings))

    def writer(self, frame: Any) -> Writer:
        return _TableWriter(frame) if isinstance(frame, pa.Table) else super().writer(frame)


@dataclass(frozen=True)
class _TableWriter(Writer):
    """Writes a table that this process holds."""

    table: pa.Table

    can_write_one_file = True

    def count_input(self) -> int:
        return len(self.table)

    def write(self, folder: Place, format_: str, partition_by: Sequence[str]) -> None:
        parts.write_part(self.table, 0, self.table.schema, folder, partition_by)

    def write_one_file(self, file: Place, notes: dict[bytes, bytes]) -> None:
        parts.write_file([self.table], self.table.schema, file, notes)


def started(settings: Settings) -> AbstractContextManager[Engine]:
    return nullcontext(LocalEngine(settings, files.engine_for(None)))
