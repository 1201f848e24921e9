"""The engines whose tasks read and write Parquet themselves, through `Files`: threads, and a Dask client."""

from __future__ import annotations

from contextlib import AbstractContextManager, nullcontext

import pyarrow as pa

from distenc.backends.files.engines import Engine as TaskEngine
from distenc.backends.files.engines import engine_for
from distenc.backends.files.frame import Files
from distenc.cli import csv_reader, text_columns
from distenc.cli.engines import Engine
from distenc.cli.needs import Needs
from distenc.cli.settings import Settings
from distenc.datafiles.sources import Source
from distenc.storage.budget import Budget


class FilesEngine(Engine):
    """Runs a job on one of the engines that `Files` takes."""

    def __init__(self, settings: Settings, task_engine: TaskEngine) -> None:
        super().__init__(settings)
        self._task_engine = task_engine

    @property
    def budget(self) -> Budget:
        return self._task_engine.budget()

    def read_typed(self, source: Source, needs: Needs) -> Files:
        assert source.place is not None
        return self.as_files(self.parquet_input(source, needs), source.place, needs, self._task_engine)


class LocalEngine(FilesEngine):
    """Threads in this process. CSV is held in memory as one Arrow table, since it must be read whole for its types."""

    def read_csv(self, source: Source, needs: Needs) -> pa.Table:
        text = list(csv_reader.text_tables(source, needs, self.settings))
        return pa.concat_tables(text_columns.typed(lambda: text, needs, self.settings))


def started(settings: Settings) -> AbstractContextManager[Engine]:
    return nullcontext(LocalEngine(settings, engine_for(None)))
