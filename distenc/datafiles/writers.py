"""What an output asks of the engine that has its rows."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Collection, Sequence
from dataclasses import dataclass

import pyarrow as pa

from distenc.datafiles import footers, parts
from distenc.datafiles.listing import data_files
from distenc.stats.arrow_columns import decoded
from distenc.storage.places import Place


class Writer(ABC):
    """The rows of an output, on the engine that computes and writes them."""

    @property
    @abstractmethod
    def columns(self) -> list[str]:
        """The names of the columns."""

    @abstractmethod
    def some_values(self, name: str) -> list[str | None]:
        """A column's different values as text: none, the only one, or at least two."""

    @abstractmethod
    def without(self, names: Collection[str]) -> Writer:
        """The writer of the other columns."""

    def check_folder_names(self, partition_by: Sequence[str]) -> None:  # noqa: B027
        """Refuse values that would be null as a folder's name, unless `write` does that itself."""

    @abstractmethod
    def write(self, folder: Place, format_: str, partition_by: Sequence[str]) -> None:
        """Write the rows to a new folder."""

    @property
    def can_write_one_file(self) -> bool:
        """Whether the rows are computed in this process, so that `write_one_file` can take them all."""
        return False

    def write_one_file(self, file: Place, notes: dict[bytes, bytes]) -> None:
        """Write the rows to a single Parquet file, with these further entries in its footer."""
        raise NotImplementedError

    def count_written(self, folder: Place, format_: str) -> int | None:
        """The rows that this process finds in a folder that `write` has written. None if it finds no file."""
        files = data_files(folder)
        return footers.count_rows(files) if files else None


@dataclass(frozen=True)
class TableWriter(Writer):
    """The rows of a table that this process holds."""

    table: pa.Table

    can_write_one_file = True

    @property
    def columns(self) -> list[str]:
        return list(self.table.column_names)

    def some_values(self, name: str) -> list[str | None]:
        return two_values(self.table.select([name]))

    def without(self, names: Collection[str]) -> Writer:
        return TableWriter(self.table.drop_columns([name for name in names if name in self.columns]))

    def write(self, folder: Place, format_: str, partition_by: Sequence[str]) -> None:
        parts.write_part(self.table, 0, self.table.schema, folder, partition_by)

    def write_one_file(self, file: Place, notes: dict[bytes, bytes]) -> None:
        parts.write_file([self.table], self.table.schema, file, notes)


def two_values(table: pa.Table) -> list[str | None]:
    """Up to two different values of a table's only column, as text."""
    distinct = pa.chunked_array([decoded(table[0]).unique()[:2]])
    return list(parts.as_text(table.column_names[0], distinct).to_pylist())
