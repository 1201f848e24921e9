"""Cutting Parquet files into pieces that each suit one task, and reading those in one schema.

A *piece* is some row groups of one file, or those of several small files that follow each other.
"""

from __future__ import annotations

import datetime
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

import pyarrow as pa
import pyarrow.compute as pc

from distenc.datafiles import footers
from distenc.datafiles.common_schema import check_names, common_schema
from distenc.datafiles.footers import Footer, PinnedFile
from distenc.datafiles.nested_types import leaves_of
from distenc.errors import InvalidTypeError, InvalidValueError
from distenc.stats.arrow_columns import decoded
from distenc.storage.places import Place

#: A file's row groups are read together up to about this number of rows, and this number of values.
ROWS_PER_PIECE = 1_000_000
_VALUES_PER_PIECE = 32_000_000
#: Small files share a piece up to this number of rows.
ROWS_OF_SMALL_PIECES = 200_000
#: From these on, Spark 2's calendar agrees with Arrow's.
_FIRST_SAFE_DATE = datetime.date(1582, 10, 15)
_FIRST_SAFE_TIME = datetime.datetime(1900, 1, 1)


@dataclass(frozen=True)
class RowGroups:
    """Some row groups of a file."""

    file: PinnedFile
    row_groups: list[int]
    size: int
    #: The columns in which the file has values.
    filled: frozenset[str]
    #: The columns that its folder names hold, and that the file does not have itself.
    constants: dict[str, pa.Scalar]
    #: The columns that the file stores as dictionaries.
    dictionaries: frozenset[str]
    has_old_calendar: bool

    def read(self, schema: pa.Schema, as_dictionaries: frozenset[str], threads: int) -> pa.Table:
        """Their rows in a schema. A column that the file lacks comes from its folder's name, or is null."""
        stored_names = [name for name in schema.names if name in self.filled]
        with self.file.opened(as_dictionaries.intersection(stored_names)) as file:
            stored = file.read_row_groups(self.row_groups, stored_names, use_threads=threads > 1)
        if self.has_old_calendar:
            self._check_no_old_dates(stored)
        columns = []
        for field in schema:
            if field.name in as_dictionaries:
                columns.append(stored[field.name].cast(pa.dictionary(pa.int32(), _narrow(field.type))))
            elif field.name in self.filled:
                columns.append(self._cast(stored[field.name], field))
            elif field.name in self.constants:
                columns.append(pa.repeat(self.constants[field.name], self.size).cast(field.type))
            else:
                columns.append(pa.nulls(self.size, field.type))
        return pa.table(columns, names=schema.names)

    def _check_no_old_dates(self, stored: pa.Table) -> None:
        for name, column in zip(stored.column_names, stored.columns, strict=True):
            for values in leaves_of(column):
                if pa.types.is_date(values.type) or pa.types.is_timestamp(values.type):
                    first_safe = _FIRST_SAFE_DATE if pa.types.is_date(values.type) else _FIRST_SAFE_TIME
                    if pc.any(pc.less(values, pa.scalar(first_safe, values.type))).as_py():
                        raise InvalidValueError(
                            f"Column {name!r} of {self.file.place.url!r} has values before {first_safe:%Y-%m-%d} in "
                            "Spark 2's calendar, which only Spark can convert. Read it with "
                            "spark.read.format('parquet'), and encode that frame."
                        )

    def _cast(self, column: pa.ChunkedArray, field: pa.Field) -> pa.ChunkedArray:
        try:
            return column.cast(field.type)
        except (pa.ArrowInvalid, pa.ArrowNotImplementedError) as error:
            raise InvalidTypeError(
                f"Column {field.name!r} of {self.file.place.url!r} holds {column.type}, which cannot be read as the "
                f"{field.type} that it has in other files ({error}). Write the files again with one type."
            ) from error


@dataclass(frozen=True)
class Piece:
    """The row groups of one or more files, whose rows one task holds."""

    files: list[RowGroups]
    schema: pa.Schema

    @property
    def size(self) -> int:
        return sum(groups.size for groups in self.files)

    def read(self, names: Sequence[str], threads: int) -> pa.Table:
        """Some columns of the schema. Text that is stored as a dictionary stays one, until `in_schema`."""
        schema = pa.schema(map(self.schema.field, names))
        if not self.files:
            return schema.empty_table()
        texts = frozenset(field.name for field in schema if footers.is_text(field.type))
        as_dictionaries = texts.intersection(*(groups.dictionaries for groups in self.files))
        return pa.concat_tables(groups.read(schema, as_dictionaries, threads) for groups in self.files)


@dataclass(frozen=True)
class ParquetInput:
    """Some Parquet files as one table."""

    footers: list[Footer]
    #: It holds the columns of all files, and then those that only folder names hold.
    schema: pa.Schema
    #: The columns that folder names hold, with a row for each file.
    from_folders: pa.Table
    #: Those of them that no file and no log gives a type.
    guessed_from_folders: pa.Schema

    @classmethod
    def of(
        cls,
        files: Sequence[Place],
        from_folders: pa.Table | None = None,
        type_of_blank: Callable[[pa.Field], pa.DataType] = lambda field: field.type,
    ) -> ParquetInput:
        """Read the files' footers. `type_of_blank` is as for `common_schema`."""
        all_footers = footers.read_all(files)
        schema = common_schema(all_footers, type_of_blank)
        from_folders = pa.table({}) if from_folders is None else from_folders
        added = [field for field in from_folders.schema if field.name not in schema.names]
        return cls(all_footers, pa.schema([*schema, *added]), from_folders, pa.schema(added))

    @classmethod
    def in_schema(cls, files: Sequence[Place], from_folders: pa.Table, schema: pa.Schema) -> ParquetInput:
        """Read the footers of a table whose log gives the schema. It may have no files."""
        all_footers = footers.read_all(files)
        check_names([schema, *(footer.schema for footer in all_footers)])
        return cls(all_footers, schema, from_folders, pa.schema([]))

    @property
    def blank(self) -> frozenset[str]:
        """The columns that have no value in any file."""
        filled = {name for footer in self.footers for name in footer.filled}
        return frozenset(self.schema.names) - filled - set(self.from_folders.column_names)

    @property
    def complete(self) -> frozenset[str]:
        """The columns that are known to have no null in any file."""
        return frozenset(self.schema.names).intersection(*(footer.complete for footer in self.footers))

    def pieces(self) -> list[Piece]:
        """All rows in the sequence of the files. There is at least one piece, even without rows."""
        most_rows = min(ROWS_PER_PIECE, _VALUES_PER_PIECE // max(len(self.schema), 1))
        by_file = []
        for number, footer in enumerate(self.footers):
            lacked = (name for name in self.from_folders.column_names if name not in footer.schema.names)
            constants = {name: self.from_folders[name][number] for name in lacked}
            for groups in _runs(footer.sizes, most_rows):
                size = sum(footer.sizes[group] for group in groups)
                by_file.append(
                    RowGroups(
                        footer.file,
                        groups,
                        size,
                        footer.filled,
                        constants,
                        footer.dictionaries,
                        footer.has_old_calendar,
                    )
                )
        runs = _runs([groups.size for groups in by_file], min(ROWS_OF_SMALL_PIECES, most_rows))
        return [Piece([by_file[number] for number in run], self.schema) for run in runs]

    def tables(self) -> Iterator[pa.Table]:
        """All rows, read by this process a piece at a time."""
        for piece in self.pieces():
            yield in_schema(piece.read(self.schema.names, pa.cpu_count()), self.schema)


def in_schema(table: pa.Table, schema: pa.Schema) -> pa.Table:
    """A table with the columns that were read as dictionaries in the types that the schema gives them."""
    types = [schema.field(name).type for name in table.column_names]
    columns = [
        column if column.type == type_ else decoded(column).cast(type_)
        for column, type_ in zip(table.columns, types, strict=True)
    ]
    return pa.table(columns, names=table.column_names)


def _narrow(text_type: pa.DataType) -> pa.DataType:
    """The type with 32-bit offsets, in which Arrow reads and writes a Parquet dictionary."""
    return pa.string() if text_type in (pa.string(), pa.large_string()) else pa.binary()


def _runs(sizes: list[int], most: int) -> list[list[int]]:
    """The positions of some sizes, in runs that add up to at most the `most`, or that have only one."""
    runs: list[list[int]] = [[]]
    total = 0
    for position, size in enumerate(sizes):
        if position and total + size > most:
            runs.append([])
            total = 0
        runs[-1].append(position)
        total += size
    return runs
