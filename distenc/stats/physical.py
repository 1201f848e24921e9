"""Categories in their *plain* form, in which Spark compares them and files hold them.

Dates, timestamps and booleans are 64-bit integers there, and all floats are 64-bit. That does not
depend on a time zone or a calendar.
"""

from __future__ import annotations

import pyarrow as pa

from distenc.stats import categories as keys


def arrow_type(type_: pa.DataType) -> pa.DataType:
    """The plain form of a category type, or of a plain one."""
    if pa.types.is_decimal(type_) or type_ == pa.uint64():
        return type_
    if pa.types.is_floating(type_):
        return pa.float64()
    return {keys.TEXT: pa.string(), keys.BYTES: pa.binary()}.get(keys.category_type(type_), pa.int64())


def to_plain(categories: pa.Array) -> pa.Array:
    type_ = categories.type
    return (categories.cast(pa.int32()) if type_ == pa.date32() else categories).cast(arrow_type(type_))


def from_plain(values: pa.Array | pa.ChunkedArray, type_: pa.DataType) -> pa.Array:
    if type_ == pa.null():
        return pa.nulls(len(values))
    values = (values.cast(pa.int32()) if type_ == pa.date32() else values).cast(type_)
    return values.combine_chunks() if isinstance(values, pa.ChunkedArray) else values
