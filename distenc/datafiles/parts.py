"""Writing Arrow tables to Parquet files."""

from __future__ import annotations

import base64
import os
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from distenc.datafiles import folder_names
from distenc.datafiles.pieces import in_schema
from distenc.errors import InvalidTypeError, InvalidValueError
from distenc.stats.arrow_columns import decoded, taken
from distenc.stats.category_types import TEXT, kind_of
from distenc.storage.places import Place

#: The most folders that `partition_by` may make of one table.
_MOST_FOLDERS = 10_000
#: From Arrow 17 on, a file can declare other types than those that it is written from.
_CAN_DECLARE_TYPES = hasattr(pq.ParquetWriter, "add_key_value_metadata")
_SAMPLED_ROWS = 2000
_PAGE_BYTES = 1 << 20


def write_parts(tables: Iterable[pa.Table], folder: Place) -> list[Place]:
    """Write each table to a file of its own, and return the files."""
    for number, table in enumerate(tables):
        write_part(table, number, table.schema, folder)
    return [folder / name for name in folder.names()]


def write_part(
    table: pa.Table, number: int, schema: pa.Schema, folder: Place, partition_by: Sequence[str] = ()
) -> None:
    """Write a table in a schema, as the numbered part of a folder. Several attempts of one task may do so at once."""
    name = f"part-{number:06d}.parquet"
    if not partition_by:
        _write_from_task(table, schema, folder / name)
        return
    for path, rows in by_folder(in_schema(table, schema), partition_by):
        _write_from_task(rows, rows.schema, folder / path / name)


def _write_from_task(table: pa.Table, schema: pa.Schema, file: Place) -> None:
    if file.is_local:  # a copy in memory would take a tenth of the job's time
        draft = file.new_draft()
        draft.make_folders_above()
        with pa.OSFile(draft.path, "wb") as sink:
            _write(sink, table, schema)
        os.replace(draft.path, file.path)
    else:
        content = pa.BufferOutputStream()
        _write(content, table, schema)
        file.write_from_task(content.getvalue().to_pybytes())


def write_file(tables: Iterable[pa.Table], schema: pa.Schema, file: Place, notes: dict[bytes, bytes]) -> None:
    """Write some tables in a schema to one file, with these further entries in its footer."""
    noted_schema = schema.with_metadata((schema.metadata or {}) | notes)
    with file.opened_for_writing() as sink, pq.ParquetWriter(sink, noted_schema) as writer:
        for table in tables:
            writer.write_table(in_schema(table, schema))


def by_folder(table: pa.Table, partition_by: Sequence[str]) -> Iterator[tuple[str, pa.Table]]:
    """For each value of some columns, the path of its folder, and its rows in their sequence, without those columns."""
    texts = {str(position): as_text(name, table[name]) for position, name in enumerate(partition_by)}
    numbered = pa.table(texts | {"row": np.arange(len(table))})
    folders = numbered.group_by(list(texts), use_threads=False).aggregate([("row", "list")])
    if len(folders) > _MOST_FOLDERS:
        raise InvalidValueError(f"partition_by would make {len(folders):,} folders. The limit is {_MOST_FOLDERS:,}.")
    others = table.drop_columns(list(partition_by))
    rows = pc.list_flatten(folders["row_list"])
    grouped = pa.table([taken(column, rows) for column in others.columns], names=others.column_names)
    sizes = pc.list_value_length(folders["row_list"]).to_pylist()
    start = 0
    for size, values in zip(sizes, folders.select(list(texts)).to_pylist(), strict=True):
        yield "/".join(map(folder_names.name_of, partition_by, values.values())), grouped.slice(start, size)
        start += size


def as_text(name: str, column: pa.ChunkedArray) -> pa.ChunkedArray:
    """A column's values as the names of folders would give them."""
    try:
        return decoded(column).cast(TEXT)
    except (pa.ArrowInvalid, pa.ArrowNotImplementedError) as error:
        raise InvalidTypeError(
            f"Column {name!r} holds {kind_of(column.type)}, which cannot name a folder. Take it out of partition_by."
        ) from error


def _write(sink: Any, table: pa.Table, schema: pa.Schema) -> None:
    """Write a file that has this schema. Text that was read as a dictionary is not decoded for it.

    Such columns are those whose types differ from the schema's. They all have a chunk for each row group that was
    read. Arrow would note their type in the file, and readers would make categoricals, so the schema is noted instead.
    """
    pairs = zip(table.schema, schema, strict=True)
    kept_dictionaries = [table[held.name] for held, wanted in pairs if held.type != wanted.type]
    settings = {"use_dictionary": _columns_that_repeat(table), "write_batch_size": _batch_rows(table)}
    if not (_CAN_DECLARE_TYPES and kept_dictionaries and len(table)):
        pq.write_table(in_schema(table, schema), sink, **settings)
        return
    with pq.ParquetWriter(sink, table.schema, store_schema=False, **settings) as writer:
        start = 0
        for chunk in kept_dictionaries[0].chunks:  # a row group has room for only one dictionary
            writer.write_table(table.slice(start, len(chunk)))
            start += len(chunk)
        writer.add_key_value_metadata({"ARROW:schema": base64.b64encode(schema.serialize())})


def _batch_rows(table: pa.Table) -> int:
    """How many rows Arrow should write at a time. For each batch it works out statistics, and may start a page."""
    largest_column = max((column.get_total_buffer_size() for column in table.columns), default=0)
    return int(min(max(_PAGE_BYTES * len(table) // max(largest_column, 1), 1024), 65_536))


def _columns_that_repeat(table: pa.Table) -> list[str] | bool:
    """The columns that a dictionary may shrink. Trying one on the others would take much of the time of a write.

    It is True, for all, if a column is nested: the writer knows that by the paths of its leaves, not by its name.
    """
    if any(type_.num_fields for type_ in table.schema.types):
        return True

    def may_repeat(column: pa.ChunkedArray) -> bool:
        if not (pa.types.is_floating(column.type) or pa.types.is_integer(column.type)) or column.type == pa.float16():
            return True
        sample = column[-_SAMPLED_ROWS:]
        return bool(4 * len(sample.unique()) <= len(sample))

    return [name for name, column in zip(table.column_names, table.columns, strict=True) if may_repeat(column)]
