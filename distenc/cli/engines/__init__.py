"""What a job needs of an engine, besides encoding: to start, read, query and write."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Sequence
from contextlib import AbstractContextManager
from importlib import import_module
from typing import Any

import pyarrow as pa

from distenc.cli import csv_reader, text_columns
from distenc.cli.engines.queries import ArrowQueries, Queries
from distenc.cli.inputs import Source
from distenc.cli.needs import Needs
from distenc.cli.settings import Settings
from distenc.datafiles import parts
from distenc.datafiles.outputs import Writer
from distenc.datafiles.pieces import ParquetInput
from distenc.errors import InvalidValueError
from distenc.storage.budget import Budget


class Engine(ABC):
    """Reads and writes the frames of one engine."""

    def __init__(self, settings: Settings) -> None:
        self.settings = settings

    @property
    @abstractmethod
    def budget(self) -> Budget:
        """The budget for this engine's workers, which also says where they can read files that the driver writes."""

    def read(self, source: Source, needs: Needs) -> Any:
        """The frame of a job's input, in any format."""
        return self.read_csv(source, needs) if source.format == "csv" else self.read_typed(source, needs)

    def read_csv(self, source: Source, needs: Needs) -> Any:
        """The frame of CSV files. The driver converts them to Parquet, which the workers then read."""
        if not self.budget.has_folder:
            raise InvalidValueError("On a cluster, CSV input needs --work-dir: a folder that all can reach.")
        folder = self.budget.new_folder()
        tables = text_columns.typed(lambda: csv_reader.text_tables(source, needs, self.settings), needs, self.settings)
        files = parts.write_parts(tables, folder)
        return self.read_typed(Source("parquet", folder, tuple(files)), needs)

    def folder_columns(self, source: Source, needs: Needs) -> tuple[pa.Table, pa.Table]:
        """The columns that folder names hold, with a row for each file: as text, and in their types."""
        text = source.folder_texts(needs.names)
        return text, next(text_columns.typed(lambda: [text], needs, self.settings))

    def parquet_input(self, source: Source, needs: Needs) -> ParquetInput:
        """A source of Parquet files, or a Delta table, as one table."""
        if source.delta:
            return source.delta.parquet()
        return ParquetInput.of(source.files, self.folder_columns(source, needs)[1], needs.type_of_blank)

    def check_folder_names(self, frame: Any, partition_by: Sequence[str]) -> None:  # noqa: B027
        """Refuse values that would be null as a folder's name, unless the frame's `writer` does that itself."""

    @abstractmethod
    def read_typed(self, source: Source, needs: Needs) -> Any:
        """The frame of a source whose columns have types, which is any but CSV."""

    def queries(self, frame: Any) -> Queries:
        """What answers a job's questions about one of this engine's frames."""
        return ArrowQueries(frame)

    @abstractmethod
    def writer(self, frame: Any) -> Writer:
        """What writes a frame that has the rows of the job's input."""


def started(settings: Settings) -> AbstractContextManager[Engine]:
    """The job's engine. What this starts is stopped at the end of the block."""
    try:
        module = import_module(f"{__name__}.{'files' if settings.engine == 'pandas' else settings.engine}")
    except ImportError as error:
        raise InvalidValueError(
            f"--engine {settings.engine} cannot start ({error}). Install distenc with its extra [{settings.engine}]."
        ) from error
    engine: AbstractContextManager[Engine] = module.started(settings)
    return engine
