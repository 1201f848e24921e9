"""Parquet in and out for pandas and Dask, through Arrow, so that columns keep their types."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass

import pyarrow as pa
import pyarrow.parquet as pq

from distenc import keys
from distenc.errors import InvalidTypeError, InvalidValueError
from distenc.files import Place

#: A file's row groups are read together up to about so many rows.
ROWS_PER_PIECE = 1_000_000
#: The most folders that --partition-by may make of one piece.
_MOST_PARTITIONS = 10_000


@dataclass(frozen=True)
class Piece:
    """Some row groups of a file."""

    file: Place
    row_groups: list[int]
    #: The columns that its folder names hold.
    constants: dict[str, pa.Scalar]

    def read(self, schema: pa.Schema, *, threads: bool) -> pa.Table:
        with _open(self.file) as file:
            stored = [name for name in schema.names if name in file.schema_arrow.names]
            table = file.read_row_groups(self.row_groups, stored, use_threads=threads)
        columns = (
            table[field.name]
            if field.name in stored
            else pa.repeat(self.constants.get(field.name, pa.scalar(None, field.type)), len(table))
            for field in schema
        )
        return pa.table(
            [column.cast(type_) for column, type_ in zip(columns, schema.types, strict=True)], schema=schema
        )


def pieces_of(files: Sequence[Place], from_folders: pa.Table | None = None) -> tuple[pa.Schema, list[Piece]]:
    """A schema that holds the columns of all files, and their pieces. `from_folders` has a row for each file."""
    with ThreadPoolExecutor() as pool:
        schemas, sizes = zip(*pool.map(_footer, files), strict=True)
    try:
        schema = pa.unify_schemas(schemas, promote_options="permissive")
    except pa.ArrowException as error:
        raise InvalidTypeError(f"The files' columns cannot be read as one table: {error}. Rewrite some.") from error
    _check_spelling(schemas)
    from_folders = pa.table({}) if from_folders is None else from_folders
    added = [field for field in from_folders.schema if field.name not in schema.names]
    pieces = []
    for at, (file, own) in enumerate(zip(files, sizes, strict=True)):
        constants = {name: from_folders[name][at] for name in from_folders.column_names}
        pieces += [Piece(file, row_groups, constants) for row_groups in _gathered(own)]
    return pa.schema([*(pa.field(field.name, field.type) for field in schema), *added]), pieces


def tables_in(files: Sequence[Place]) -> Iterator[pa.Table]:
    schema, pieces = pieces_of(files)
    return (piece.read(schema, threads=True) for piece in pieces)


def write_parts(tables: Iterable[pa.Table], folder: Place) -> list[Place]:
    for number, table in enumerate(tables):
        write_part(table, folder, number, [])
    return [folder / name for name in folder.names()]


def write_part(
    table: pa.Table, folder: Place, number: int, partition_by: Sequence[str], format_: str = "parquet"
) -> None:
    folder.fs.makedirs(folder.path, exist_ok=True)
    if not partition_by:
        pq.write_table(table, (folder / f"part-{number:06d}.parquet").path, filesystem=folder.fs)
        return
    import pyarrow.dataset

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


def _check_spelling(schemas: Sequence[pa.Schema]) -> None:
    headers = {frozenset(schema.names) for schema in schemas}
    names = frozenset().union(*headers)
    for own in headers:
        spelt = {name.casefold(): name for name in own}
        for name in names - own:
            if other := spelt.get(name.casefold()):
                raise InvalidValueError(f"Some files have the column {name!r}, and others {other!r}. Rename one.")


def _open(file: Place) -> pq.ParquetFile:
    try:
        return pq.ParquetFile(file.path, filesystem=file.fs, coerce_int96_timestamp_unit="us")
    except pa.ArrowInvalid as error:
        raise InvalidValueError(f"{file.url!r} is damaged, or is not Parquet. Mend it, or move it away.") from error


def _footer(file: Place) -> tuple[pa.Schema, list[int]]:
    with _open(file) as opened:
        instants = {column.path for column in opened.schema if column.physical_type == "INT96"}  # as Spark means them
        schema = pa.schema(f.with_type(keys.ZONED) if f.name in instants else f for f in opened.schema_arrow)
        return schema, [opened.metadata.row_group(at).num_rows for at in range(opened.num_row_groups)]


def _gathered(sizes: list[int]) -> list[list[int]]:
    groups: list[list[int]] = [[]]
    rows = 0
    for at, size in enumerate(sizes):
        if rows and rows + size > ROWS_PER_PIECE:
            groups, rows = [*groups, []], 0
        groups[-1].append(at)
        rows += size
    return groups
