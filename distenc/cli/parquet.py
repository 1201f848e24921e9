"""Parquet in and out for pandas and Dask, through Arrow, so that columns keep their types."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from distenc import errors
from distenc.cli import footers
from distenc.cli.inputs import NULL_FOLDER, unfit_for_folder
from distenc.errors import InvalidValueError
from distenc.stats.arrow_columns import decoded
from distenc.stats.category_types import category_type, kind_of
from distenc.storage.places import Place

#: A file's row groups are read together up to about so many rows.
ROWS_PER_PIECE = 1_000_000
#: The most folders that --partition-by may make of one piece.
_MOST_PARTITIONS = 10_000


@dataclass(frozen=True)
class Piece:
    """Some row groups of a file."""

    file: Place
    row_groups: list[int]
    rows: int
    #: The columns in which the file has values.
    filled: frozenset[str]
    #: The columns that its folder names hold.
    constants: dict[str, pa.Scalar]

    def read(self, schema: pa.Schema, *, threads: bool) -> pa.Table:
        """The piece's rows in a schema. A column that the file lacks comes from its folder's name, or is null."""
        with footers.opened(self.file) as file:
            table = file.read_row_groups(
                self.row_groups, [name for name in schema.names if name in self.filled], use_threads=threads
            )
        if table.num_columns and len(table) != self.rows:
            raise InvalidValueError(errors.changed_input(f"{self.file.url!r} has changed, or differs between machines"))
        columns = []
        for field in schema:
            if field.name in self.filled:
                columns.append(table[field.name].cast(field.type))
            elif field.name in self.constants:
                columns.append(pa.repeat(self.constants[field.name], self.rows).cast(field.type))
            else:
                columns.append(pa.nulls(self.rows, field.type))
        return pa.table(columns, schema=schema)


def pieces_of(
    files: Sequence[Place],
    from_folders: pa.Table | None = None,
    type_of_blank: Callable[[pa.Field], pa.DataType] = lambda field: field.type,
) -> tuple[pa.Schema, list[Piece]]:
    """A schema that holds the columns of all files, and their pieces. `from_folders` has a row for each file."""
    all_footers = footers.read_all(files)
    schema = footers.common_schema(all_footers, type_of_blank)
    from_folders = pa.table({}) if from_folders is None else from_folders
    added = [field for field in from_folders.schema if field.name not in schema.names]
    pieces = []
    for number, footer in enumerate(all_footers):
        names = frozenset(footer.schema.names)
        constants = {name: from_folders[name][number] for name in from_folders.column_names if name not in names}
        for row_groups in _row_groups_by_piece(footer.sizes):
            rows = sum(footer.sizes[group] for group in row_groups)
            pieces.append(Piece(footer.file, row_groups, rows, names - footer.blank, constants))
    return pa.schema([*schema, *added]), pieces


def tables_in(files: Sequence[Place]) -> Iterator[pa.Table]:
    """The rows of some files in one schema, a piece at a time."""
    schema, pieces = pieces_of(files)
    return (piece.read(schema, threads=True) for piece in pieces)


def write_parts(tables: Iterable[pa.Table], folder: Place) -> list[Place]:
    """Write each table to a file of its own, and return the files."""
    for number, table in enumerate(tables):
        write_part(table, folder, number, [])
    return [folder / name for name in folder.names()]


def write_part(
    table: pa.Table, folder: Place, number: int, partition_by: Sequence[str], format_: str = "parquet"
) -> None:
    """Write a table as the numbered part of a folder. Only a partitioned folder can have another format."""
    folder.fs.makedirs(folder.path, exist_ok=True)
    if not partition_by:
        pq.write_table(table, (folder / f"part-{number:06d}.parquet").path, filesystem=folder.fs)
        return
    import pyarrow.dataset

    for name in partition_by:
        _check_folder_names(name, table[name])
    if (count := len(table.group_by(list(partition_by)).aggregate([]))) > _MOST_PARTITIONS:
        raise InvalidValueError(f"--partition-by would make {count:,} folders. The limit is {_MOST_PARTITIONS:,}.")
    pyarrow.dataset.write_dataset(
        table,
        folder.path,
        filesystem=folder.fs,
        format=format_,
        partitioning=list(partition_by),
        partitioning_flavor="hive",
        basename_template=f"part-{number:06d}-{{i}}.{format_}",
        existing_data_behavior="overwrite_or_ignore",
        max_partitions=_MOST_PARTITIONS,
        max_open_files=200,
        use_threads=False,  # keeps the rows' sequence
    )


def _check_folder_names(name: str, column: pa.ChunkedArray) -> None:
    if kind_of(column.type) in ("text", "bytes"):
        unfit = pa.array(["", NULL_FOLDER]).cast(category_type(column.type))
        distinct = pc.unique(decoded(column)).cast(unfit.type)
        if refused := distinct.filter(pc.is_in(distinct, unfit)).to_pylist():
            raise unfit_for_folder(name, refused[0])


def _row_groups_by_piece(sizes: list[int]) -> list[list[int]]:
    """The numbers of the row groups in each piece of a file, given each group's rows."""
    pieces: list[list[int]] = [[]]
    rows = 0
    for number, size in enumerate(sizes):
        if rows and rows + size > ROWS_PER_PIECE:
            pieces.append([])
            rows = 0
        pieces[-1].append(number)
        rows += size
    return pieces
