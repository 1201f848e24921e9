"""Arrow's lists, maps and structs, and the plain types in them, which are their *leaves*."""

from __future__ import annotations

from collections.abc import Callable, Iterator

import pyarrow as pa
import pyarrow.compute as pc


def with_leaves(type_: pa.DataType, replaced: Callable[[pa.DataType], pa.DataType]) -> pa.DataType:
    """A type with each leaf replaced, in the sequence of Parquet's columns. Every kind of list becomes a plain one."""
    if pa.types.is_struct(type_):
        return pa.struct([field.with_type(with_leaves(field.type, replaced)) for field in type_])
    if pa.types.is_map(type_):
        return pa.map_(with_leaves(type_.key_type, replaced), with_leaves(type_.item_type, replaced))
    if type_.num_fields == 1:
        return pa.list_(type_.value_field.with_type(with_leaves(type_.value_type, replaced)))
    return replaced(type_)


def leaves_of(column: pa.ChunkedArray) -> Iterator[pa.ChunkedArray]:
    """The values of each leaf of a column."""
    if pa.types.is_struct(column.type):
        for child in column.flatten():
            yield from leaves_of(child)
    elif pa.types.is_map(column.type):
        yield from leaves_of(pa.chunked_array([chunk.values for chunk in column.chunks], column.type.field(0).type))
    elif column.type.num_fields == 1:
        yield from leaves_of(pc.list_flatten(column))
    else:
        yield column
