"""What a job needs of an engine, besides encoding: to start, read, count and write."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass
from importlib import import_module
from typing import Any

import pyarrow as pa

from distenc import options
from distenc.backends import backend_for
from distenc.cli import columns, csv_files, footers, parquet
from distenc.cli.inputs import Source, data_files
from distenc.cli.needs import Needs
from distenc.cli.settings import Settings
from distenc.errors import InvalidValueError
from distenc.storage.places import Place


@dataclass(frozen=True)
class Input:
    """A job's rows."""

    frame: Any
    #: Counts them, by other means than those that encode and write them.
    count_rows: Callable[[], int]


class Engine(ABC):
    """Reads and writes the frames of one engine."""

    def __init__(self, settings: Settings) -> None:
        self.settings = settings

    def read(self, source: Source, needs: Needs) -> Input:
        rows = self.read_csv(source, needs) if source.format == "csv" else self.read_stored(source, needs)
        for name in needs.order:
            if name in rows.frame.columns and self.settings.key_types.get(name) != "text":
                columns.check_text_order(name, backend_for(rows.frame).some_text(name))
        return rows

    def read_csv(self, source: Source, needs: Needs) -> Input:
        """The driver converts it to Parquet, which the workers then read."""
        try:
            folder = self.work_folder()
        except InvalidValueError as error:
            if options.current().work_dir:
                raise
            raise InvalidValueError("On a cluster, CSV input needs --work-dir: a folder that all can reach.") from error
        files = parquet.write_parts(self.csv_tables(source, needs), folder)
        return self.read_stored(Source("parquet", folder, tuple(files)), needs)

    def csv_tables(self, source: Source, needs: Needs) -> Iterator[pa.Table]:
        return columns.typed(lambda: csv_files.text_tables(source, needs, self.settings), needs, self.settings)

    def folder_columns(self, source: Source, needs: Needs) -> tuple[pa.Table, pa.Table]:
        """The columns that folder names hold, with a row for each file: as text, and in their types."""
        found = source.folder_columns(needs.names)
        text = pa.table({name: pa.array(values, pa.string()) for name, values in found.items()})
        return text, next(columns.typed(lambda: [text], needs, self.settings))

    def pieces(self, source: Source, needs: Needs) -> tuple[pa.Schema, list[parquet.Piece]]:
        """Of a Parquet source, with the columns that the job reads."""
        schema, pieces = parquet.pieces_of(source.files, self.folder_columns(source, needs)[1], needs.type_of_blank)
        return pa.schema(map(schema.field, needs.read_of(schema.names))), pieces

    def check_folder_names(self, frame: Any, partition_by: Sequence[str]) -> None:  # noqa: B027
        """Refuse values that would be null as a folder's name, unless `write` does that itself."""

    def count_written(self, folder: Place, format_: str) -> int | None:
        """The rows that this process finds in a folder that `write` has written. None if it finds no file."""
        files = data_files(folder, folder.files())
        return footers.count_rows(files) if files else None

    @abstractmethod
    def work_folder(self) -> Place: ...

    @abstractmethod
    def read_stored(self, source: Source, needs: Needs) -> Input:
        """Read any source but CSV."""

    @abstractmethod
    def count(self, frame: Any, names: list[str], value: float) -> tuple[int, list[tuple[int, int]]]:
        """The number of rows and, for each named column, how many are null and how many have the value."""

    @abstractmethod
    def write(self, frame: Any, folder: Place, format_: str, partition_by: Sequence[str]) -> None: ...


def started(settings: Settings) -> AbstractContextManager[Engine]:
    try:
        module = import_module(f"{__name__}.{'local' if settings.engine == 'pandas' else settings.engine}")
    except ImportError as error:
        raise InvalidValueError(
            f"--engine {settings.engine} cannot start ({error}). Install distenc with its extra [{settings.engine}]."
        ) from error
    engine: AbstractContextManager[Engine] = module.started(settings)
    return engine
