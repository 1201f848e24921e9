"""What an output asks of the engine that has its rows."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Collection, Sequence

from distenc.datafiles import footers
from distenc.datafiles.listing import data_files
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
    def count_input(self) -> int:
        """The number of rows, found by other means than those that encode and write them."""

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
