"""The message in which rows move between pieces. It stays cheap when a piece is divided among hundreds of others.

Text that came as a dictionary stays one. Each part keeps no more values than it has rows.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from distenc import kernels
from distenc.pieces.messages import Divisible
from distenc.pieces.plan import concatenated
from distenc.rows.rows import Rows
from distenc.stats import matching
from distenc.stats.arrow_columns import as_categories, canonical, decoded, is_blank
from distenc.stats.category_types import category_type, is_view, kind_of
from distenc.stats.factorizing import factorize
from distenc.stats.foreign_types import is_foreign


@dataclass(frozen=True)
class MovingRows(Divisible):
    """The job's columns of some rows, and each row's origin."""

    table: pa.Table
    origins: NDArray[Any]

    @classmethod
    def of(cls, rows: Rows, columns: Sequence[str], origins: NDArray[Any]) -> MovingRows:
        return cls(pa.table({name: _joinable(rows.read(name)) for name in columns}), origins)

    @classmethod
    def join(cls, parts: Sequence[MovingRows]) -> MovingRows:
        tables = [part.table for part in parts]
        origins = np.concatenate([part.origins for part in parts])
        if all(table.schema == tables[0].schema for table in tables):
            return cls(pa.concat_tables(tables), origins)
        columns = {name: _in_one_type(name, [table[name] for table in tables]) for name in tables[0].column_names}
        return cls(pa.table(columns), origins)

    def __len__(self) -> int:
        return len(self.origins)

    def __sizeof__(self) -> int:
        return int(self.table.nbytes + self.origins.nbytes)

    def __reduce__(self) -> tuple[Any, ...]:
        """The table travels as an Arrow stream. Its own pickle is slow, and holds all that a slice was cut from."""
        stream = pa.BufferOutputStream()
        with pa.ipc.new_stream(stream, self.table.schema) as writer:
            writer.write_table(self.table)
        has_extensions = any(isinstance(type_, pa.BaseExtensionType) for type_ in self.table.schema.types)
        return _from_stream, (stream.getvalue(), self.table.schema if has_extensions else None, self.origins)

    def take(self, rows: NDArray[np.int64]) -> MovingRows:
        indices = pa.array(rows)
        columns = [column.take(indices) for column in self.with_one_dictionary().table.columns]
        return MovingRows(pa.table(columns, names=self.table.column_names), self.origins.take(rows))

    def divided(self, groups: Sequence[NDArray[np.int64]]) -> list[MovingRows]:
        sequence = np.concatenate(groups)
        is_grouped = (sequence[1:] > sequence[:-1]).all() and len(sequence) == len(self)
        grouped = self.with_one_dictionary() if is_grouped else self.take(sequence)
        ends = np.cumsum([0, *map(len, groups)])
        by_column = [_cut(column, ends) for column in grouped.table.columns]
        tables = (pa.Table.from_arrays(columns, schema=self.table.schema) for columns in zip(*by_column, strict=True))
        return list(map(MovingRows, tables, np.split(grouped.origins, ends[1:-1])))

    def with_one_dictionary(self) -> MovingRows:
        """The rows with each column in one chunk and any dictionaries merged, so that a pass hashes each value once."""
        columns = list(map(_with_one_dictionary, self.table.columns))
        return MovingRows(pa.table(columns, names=self.table.column_names).combine_chunks(), self.origins)

    def as_rows(self) -> Rows:
        return Rows.of_table(self.table)


def _from_stream(stream: pa.Buffer, schema: pa.Schema | None, origins: NDArray[Any]) -> MovingRows:
    """Unpickle some rows. A stream loses the extension types that this process has not registered."""
    table = pa.ipc.open_stream(stream, options=pa.ipc.IpcReadOptions(use_threads=False)).read_all()
    return MovingRows(table if schema is None else table.cast(schema), origins)


def _joinable(column: pa.ChunkedArray) -> pa.ChunkedArray:
    """A column in a form that can be cut, and joined with other pieces'. Only text keeps a dictionary."""
    if is_view(column.type):
        return decoded(column)
    if not pa.types.is_dictionary(column.type):
        return column
    value_type = column.type.value_type
    if kind_of(value_type) in ("text", "bytes") and not is_foreign(value_type):
        return column.cast(pa.dictionary(pa.int32(), category_type(value_type)))
    return pa.chunked_array([chunk.dictionary.take(chunk.indices) for chunk in column.chunks], value_type)


def _in_one_type(name: str, columns: Sequence[pa.ChunkedArray]) -> pa.ChunkedArray:
    """A column of several pieces end to end. Each may store it in its own way, or have no value in it."""
    if len({column.type for column in columns}) > 1:
        filled_type = next((column.type for column in columns if not is_blank(column)), pa.null())
        columns = [pa.chunked_array([pa.nulls(len(one), filled_type)]) if is_blank(one) else one for one in columns]
    if len({column.type for column in columns}) == 1:
        return pa.chunked_array([chunk for column in columns for chunk in column.chunks], columns[0].type)
    if all(pa.types.is_timestamp(column.type) for column in columns):  # categories have no nanoseconds, and orders do
        return concatenated([pa.table({name: column}) for column in columns])[name]
    return pa.chunked_array([matching.concatenate(name, [as_categories(canonical(name, one)) for one in columns])])


def _with_one_dictionary(column: pa.ChunkedArray) -> pa.ChunkedArray:
    """A dictionary column as one chunk. A null becomes a value of its dictionary, so only `is_missing` finds it."""
    if not pa.types.is_dictionary(column.type) or (column.num_chunks == 1 and not column.null_count):
        return column
    chunks = column.chunks
    all_values = pa.concat_arrays([*(chunk.dictionary for chunk in chunks), pa.nulls(1, column.type.value_type)])
    merged = factorize([all_values], len(all_values))
    codes = np.empty(len(column), np.int32)
    start = 0
    later_codes = merged.codes  # those of this chunk's values, of the later ones', and at last of the null
    for chunk in chunks:
        indices = chunk.indices.fill_null(len(later_codes) - 1) if chunk.null_count else chunk.indices
        kernels.translate(later_codes, indices.to_numpy(), codes[start : start + len(chunk)])
        start += len(chunk)
        later_codes = later_codes[len(chunk.dictionary) :]
    return pa.chunked_array([pa.DictionaryArray.from_arrays(codes, *merged.categories, safe=False)])


def _cut(column: pa.ChunkedArray, ends: NDArray[np.int64]) -> list[pa.Array | pa.ChunkedArray]:
    """A column's rows from each of some ends to the next. If it has a dictionary, it has only one."""
    sizes = np.diff(ends)
    if not pa.types.is_dictionary(column.type) or len(column.chunk(0).dictionary) <= sizes.min():
        return [column.slice(start, stop - start) for start, stop in pairwise(ends.tolist())]

    # The values that each part uses are listed part after part, and its indices count from its own first.
    (chunk,) = column.chunks
    part_of_row = np.repeat(np.arange(len(sizes)), sizes)
    codes = chunk.indices.to_numpy(zero_copy_only=False, writable=True)
    places, used, part_of_value = kernels.number_cells(codes, len(chunk.dictionary), np.arange(len(codes)), part_of_row)
    value_ends = np.searchsorted(part_of_value, np.arange(len(ends)))
    indices = pa.array(places - np.repeat(value_ends[:-1].astype(np.int32), sizes))
    values = chunk.dictionary.take(used)
    return [
        pa.DictionaryArray.from_arrays(indices[start:stop], values[first_value:value_stop], safe=False)
        for (start, stop), (first_value, value_stop) in zip(
            pairwise(ends.tolist()), pairwise(value_ends.tolist()), strict=True
        )
    ]
