"""What a job needs of an engine, besides encoding: to start, read, count and write."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass
from importlib import import_module
from typing import Any

import pyarrow as pa

from distenc.cli import csv_reader, footers, parquet, text_columns
from distenc.cli.inputs import Source, data_files
from distenc.cli.needs import Needs
from distenc.cli.settings import Settings
from distenc.errors import InvalidValueError
from distenc.internal import frames
from distenc.storage.budget import Budget
from distenc.storage.places import Place


@dataclass(frozen=True)
class Input:
    """A job's rows."""

    frame: Any
    #: Counts them, by other means than those that encode and write them.
    count_rows: Callable[[], int]


@dataclass(frozen=True)
class Counts:
    """A frame's number of rows and, by the name of a column, how many of them are null there and how many are 0."""

    rows: int
    nulls: dict[str, int]
    zeros: dict[str, int]

    @classmethod
    def together(cls, parts: Sequence[Counts]) -> Counts:
        nulls = {name: sum(part.nulls[name] for part in parts) for name in parts[0].nulls}
        zeros = {name: sum(part.zeros[name] for part in parts) for name in parts[0].zeros}
        return cls(sum(part.rows for part in parts), nulls, zeros)


class Engine(ABC):
    """Reads and writes the frames of one engine."""

    def __init__(self, settings: Settings) -> None:
        self.settings = settings

    @property
    def budget(self) -> Budget:
        """The budget for this engine's workers, which also says where they can read files that the driver writes."""
        return Budget.current()

    def read(self, source: Source, needs: Needs) -> Input:
        """Read a job's input, in any format."""
        rows = self.read_csv(source, needs) if source.format == "csv" else self.read_typed(source, needs)
        for name in needs.order:
            if name in rows.frame.columns and self.settings.key_types.get(name) != "text":
                text_columns.check_text_order(name, frames.some_text(rows.frame, name))
        return rows

    def read_csv(self, source: Source, needs: Needs) -> Input:
        """Read CSV files. The driver converts them to Parquet, which the workers then read."""
        if not self.budget.has_folder:
            raise InvalidValueError("On a cluster, CSV input needs --work-dir: a folder that all can reach.")
        folder = self.budget.new_folder()
        tables = text_columns.typed(lambda: csv_reader.text_tables(source, needs, self.settings), needs, self.settings)
        files = parquet.write_parts(tables, folder)
        return self.read_typed(Source("parquet", folder, tuple(files)), needs)

    def folder_columns(self, source: Source, needs: Needs) -> tuple[pa.Table, pa.Table]:
        """The columns that folder names hold, with a row for each file: as text, and in their types."""
        by_name = source.folder_columns(needs.names)
        text = pa.table({name: pa.array(values, pa.string()) for name, values in by_name.items()})
        return text, next(text_columns.typed(lambda: [text], needs, self.settings))

    def pieces(self, source: Source, needs: Needs) -> tuple[pa.Schema, list[parquet.Piece]]:
        """The schema of the columns that a job reads from a Parquet source, and the pieces of its files."""
        schema, pieces = parquet.pieces_of(source.files, self.folder_columns(source, needs)[1], needs.type_of_blank)
        return pa.schema(map(schema.field, needs.to_read(schema.names))), pieces

    def check_folder_names(self, frame: Any, partition_by: Sequence[str]) -> None:  # noqa: B027
        """Refuse values that would be null as a folder's name, unless `write` does that itself."""

    def count_written(self, folder: Place, format_: str) -> int | None:
        """The rows that this process finds in a folder that `write` has written. None if it finds no file."""
        files = data_files(folder, folder.files())
        return footers.count_rows(files) if files else None

    @abstractmethod
    def read_typed(self, source: Source, needs: Needs) -> Input:
        """Read a source whose columns have types, which is any but CSV."""

    @abstractmethod
    def count(self, frame: Any, names: list[str]) -> Counts:
        """Count a frame's rows, and the nulls and zeros in some of its columns."""

    @abstractmethod
    def write(self, frame: Any, folder: Place, format_: str, partition_by: Sequence[str]) -> None:
        """Write a frame to a new folder."""


def started(settings: Settings) -> AbstractContextManager[Engine]:
    """The job's engine. What this starts is stopped at the end of the block."""
    try:
        module = import_module(f"{__name__}.{'local' if settings.engine == 'pandas' else settings.engine}")
    except ImportError as error:
        raise InvalidValueError(
            f"--engine {settings.engine} cannot start ({error}). Install distenc with its extra [{settings.engine}]."
        ) from error
    engine: AbstractContextManager[Engine] = module.started(settings)
    return engine
