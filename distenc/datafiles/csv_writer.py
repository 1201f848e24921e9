"""CSV output. The driver writes it, so that every engine gives the same text."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

import pyarrow as pa
import pyarrow.csv
from fsspec.utils import infer_compression

from distenc.datafiles import parts
from distenc.errors import InvalidValueError
from distenc.stats.arrow_columns import decoded
from distenc.stats.category_types import kind_of
from distenc.storage.places import Place


def write(tables: Iterator[pa.Table], place: Place, name: str, partition_by: Sequence[str]) -> None:
    """Write one file, whose separator and compression follow `name`, or a partitioned folder."""
    tables = map(_writable, tables)
    if partition_by:
        for number, table in enumerate(tables):
            for path, rows in parts.by_folder(table, partition_by):
                (place / f"{path}/part-{number:06d}.csv").write(_text(rows, ",", with_header=True))
        return
    delimiter = "\t" if ".tsv" in name.lower() else ","
    with place.opened_for_writing(infer_compression(name)) as file:
        for number, table in enumerate(tables):
            file.write(_text(table, delimiter, with_header=not number))


def _text(table: pa.Table, delimiter: str, *, with_header: bool) -> bytes:
    text = pa.BufferOutputStream()
    pyarrow.csv.write_csv(table, text, pyarrow.csv.WriteOptions(include_header=with_header, delimiter=delimiter))
    return bytes(text.getvalue())


def _writable(table: pa.Table) -> pa.Table:
    """The table in layouts that Arrow writes as CSV. Its own error would not name a column that CSV cannot hold."""
    table = pa.table(list(map(decoded, table.columns)), names=table.column_names)
    for field, column in zip(table.schema, table.columns, strict=True):
        may_fail_by_value = kind_of(field.type) == "bytes"
        try:
            (column if may_fail_by_value else column[:1]).cast(pa.large_string())
        except (pa.ArrowInvalid, pa.ArrowNotImplementedError) as error:
            raise InvalidValueError(
                f"Column {field.name!r} holds {kind_of(field.type)}, which CSV cannot hold. Write it as Parquet."
            ) from error
    return table
