"""What a job needs of an engine, besides encoding: to start, and to read its input."""

from __future__ import annotations

from abc import ABC, abstractmethod
from contextlib import AbstractContextManager
from functools import partial
from importlib import import_module
from typing import Any

import pyarrow as pa

from distenc.backends.files.engines import Engine as TaskEngine
from distenc.backends.files.frame import Files, frame_of
from distenc.backends.files.table import LazyTable
from distenc.cli import csv_reader, text_columns
from distenc.cli.needs import Needs
from distenc.cli.settings import Settings
from distenc.datafiles import conversions, parts
from distenc.datafiles.pieces import ParquetInput
from distenc.datafiles.sources import Source
from distenc.errors import InvalidValueError
from distenc.storage.budget import Budget
from distenc.storage.places import Place


class Engine(ABC):
    """Reads the frames of one engine."""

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
        return self.read_typed(Source("parquet", folder, tuple(parts.write_parts(tables, folder))), needs)

    def parquet_input(self, source: Source, needs: Needs) -> ParquetInput:
        """A source of Parquet files, or a Delta table, as one table. Its folder names are typed as CSV is."""
        return source.parquet(needs.folder_columns, partial(self.typed_folders, needs), needs.type_of_blank)

    def typed_folders(self, needs: Needs, texts: pa.Table) -> pa.Table:
        """The columns that folder names hold, in their types."""
        return next(text_columns.typed(lambda: [texts], needs, self.settings))

    def as_files(self, parquet: ParquetInput, place: Place, needs: Needs, task_engine: TaskEngine) -> Files:
        """The frame of the columns that a job reads, in the types that are declared or that the model has."""
        table = LazyTable.of(parquet, needs.to_read(parquet.schema.names), task_engine, place)
        table = table.retyped(conversions.as_declared(table.schema, self.settings.key_types))
        return frame_of(table.suited_to(needs.model, needs.names) if needs.model else table)

    @abstractmethod
    def read_typed(self, source: Source, needs: Needs) -> Any:
        """The frame of a source whose columns have types, which is any but CSV."""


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
