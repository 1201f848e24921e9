"""What Parquet files say of themselves, and the one schema in which several are read."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass

import pyarrow as pa
import pyarrow.parquet as pq

from distenc.errors import InvalidTypeError, InvalidValueError
from distenc.stats.category_types import ZONED
from distenc.storage.places import Place


@dataclass(frozen=True)
class Footer:
    """One file's columns and sizes."""

    file: Place
    schema: pa.Schema
    #: The rows of each row group.
    sizes: list[int]
    #: The columns without any value. Their types say little, since a writer such as pandas has to guess them.
    blank: frozenset[str]


def opened(file: Place) -> pq.ParquetFile:
    """A file, open for reading. It raises if that is not Parquet."""
    try:
        return pq.ParquetFile(file.path, filesystem=file.fs, coerce_int96_timestamp_unit="us")
    except pa.ArrowInvalid as error:
        raise InvalidValueError(f"{file.url!r} is damaged, or is not Parquet. Mend it, or move it away.") from error


def read(file: Place) -> Footer:
    with opened(file) as parquet:
        instants = {column.path for column in parquet.schema if column.physical_type == "INT96"}  # as Spark means them
        schema = pa.schema(
            (field.name, ZONED if field.name in instants else field.type) for field in parquet.schema_arrow
        )
        groups = [parquet.metadata.row_group(number) for number in range(parquet.num_row_groups)]
        positions = {column.path: position for position, column in enumerate(parquet.schema)}
        blank = (field.name for field in schema if _is_blank(field, positions.get(field.name), groups))
        return Footer(file, schema, [group.num_rows for group in groups], frozenset(blank))


def read_all(files: Sequence[Place]) -> list[Footer]:
    with ThreadPoolExecutor() as pool:
        return list(pool.map(read, files))


def count_rows(files: Sequence[Place]) -> int:
    return sum(sum(footer.sizes) for footer in read_all(files))


def common_schema(footers: Sequence[Footer], type_of_blank: Callable[[pa.Field], pa.DataType]) -> pa.Schema:
    """A schema that holds the columns of all files. `type_of_blank` decides for those that are blank in all."""
    try:
        schema = pa.unify_schemas(list(map(_without_guesses, footers)), promote_options="permissive")
    except pa.ArrowException as error:
        raise InvalidTypeError(f"The files' columns cannot be read as one table: {error}. Rewrite some.") from error
    _check_spelling([footer.schema for footer in footers])
    guesses = {name: footer.schema.field(name) for footer in reversed(footers) for name in footer.blank}
    return pa.schema(
        (field.name, type_of_blank(guesses[field.name]) if field.type == pa.null() else field.type) for field in schema
    )


def _is_blank(field: pa.Field, position: int | None, groups: Sequence[pq.RowGroupMetaData]) -> bool:
    """Whether the footer shows that a column has no value. A nested one has no `position`."""

    def has_only_nulls(group: pq.RowGroupMetaData) -> bool:
        statistics = None if position is None else group.column(position).statistics
        return statistics is not None and statistics.null_count == group.num_rows

    return field.type == pa.null() or all(has_only_nulls(group) for group in groups if group.num_rows)


def _without_guesses(footer: Footer) -> pa.Schema:
    """A file's schema, with the null type for each blank column."""
    return pa.schema(field.with_type(pa.null()) if field.name in footer.blank else field for field in footer.schema)


def _check_spelling(schemas: Sequence[pa.Schema]) -> None:
    """Refuse files that have one column in different letter case, which would be read as two half-empty ones."""
    headers = {frozenset(schema.names) for schema in schemas}
    names = frozenset().union(*headers)
    for header in headers:
        spelt = {name.casefold(): name for name in header}
        for name in names - header:
            if other := spelt.get(name.casefold()):
                raise InvalidValueError(f"Some files have the column {name!r}, and others {other!r}. Rename one.")
