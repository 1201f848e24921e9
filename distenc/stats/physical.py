"""Categories in their *physical* form, in which files hold them and Spark compares them.

In that form dates, timestamps and booleans are 64-bit integers, and all floats have 64 bits. So no reader's time zone
or calendar can change a category.
"""

from __future__ import annotations

import pyarrow as pa

from distenc.stats.category_types import BYTES, TEXT, category_type


def physical_type(type_: pa.DataType) -> pa.DataType:
    """The physical form of a category type. A physical type gives itself."""
    if pa.types.is_decimal(type_) or type_ == pa.uint64():
        return type_
    if pa.types.is_floating(type_):
        return pa.float64()
    return {TEXT: pa.string(), BYTES: pa.binary()}.get(category_type(type_), pa.int64())


def to_physical(categories: pa.Array) -> pa.Array:
    """Categories in their physical form."""
    wanted = physical_type(categories.type)
    if categories.type == pa.date32():
        categories = categories.cast(pa.int32())
    return categories.cast(wanted)


def from_physical(values: pa.Array | pa.ChunkedArray, type_: pa.DataType) -> pa.Array:
    """Physical values as categories of the given type."""
    if type_ == pa.null():
        return pa.nulls(len(values))
    if type_ == pa.date32():
        values = values.cast(pa.int32())
    values = values.cast(type_)
    return values.combine_chunks() if isinstance(values, pa.ChunkedArray) else values
