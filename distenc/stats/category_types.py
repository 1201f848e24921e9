"""The types that categories have.

Every key column is brought to a *category type*: one Arrow type for each kind of value. For example, all integers
up to 64 bits become int64, and all text becomes large_string.
"""

from __future__ import annotations

import re
from functools import cache

import pyarrow as pa

from distenc.errors import InvalidTypeError
from distenc.stats.foreign_types import is_foreign

TEXT = pa.large_string()
BYTES = pa.large_binary()
ZONED = pa.timestamp("us", "UTC")
NAIVE = pa.timestamp("us")
DURATION = pa.duration("us")
TIME = pa.time64("us")
#: For each type of float, the power of two up to which it holds every integer.
FLOAT_BITS = {pa.float64(): 53, pa.float32(): 24}

_KINDS = {
    TEXT: "text",
    BYTES: "bytes",
    ZONED: "zoned timestamps",
    NAIVE: "naive timestamps",
    pa.date32(): "dates",
    DURATION: "durations",
    TIME: "times of day",
    pa.bool_(): "booleans",
    pa.int64(): "integers",
    pa.uint64(): "integers",
    pa.float32(): "floats",
    pa.float64(): "floats",
    pa.null(): "nulls",
}
_BY_NAME = {
    **{str(type_): type_ for type_ in _KINDS},
    **dict.fromkeys(["int8", "int16", "int32", "uint8", "uint16", "uint32"], pa.int64()),
    **dict.fromkeys(["string", "string_view"], TEXT),
    **dict.fromkeys(["binary", "binary_view"], BYTES),
    "halffloat": pa.float32(),
    "date64[ms]": pa.date32(),
}


def category_type(type_: pa.DataType) -> pa.DataType | None:
    """The type that stands for all types of this kind, or None if they cannot be keys."""
    return TEXT if is_foreign(type_) else _category_type(type_)  # not every release can hash an extension type


@cache
def _category_type(type_: pa.DataType) -> pa.DataType | None:
    if pa.types.is_dictionary(type_):
        return category_type(type_.value_type)
    if pa.types.is_timestamp(type_):
        return ZONED if type_.tz else NAIVE
    if pa.types.is_duration(type_):
        return DURATION
    if pa.types.is_time(type_):
        return TIME
    if pa.types.is_decimal(type_):
        return pa.decimal128(38, max(type_.scale, 0)) if type_.precision <= 38 else None
    if pa.types.is_fixed_size_binary(type_):
        return BYTES
    return _BY_NAME.get(str(type_))


def required_category_type(name: object, type_: pa.DataType) -> pa.DataType:
    """The category type of a column that must have one. `name` is the column's, for the error."""
    required = category_type(type_)
    if required is None:
        raise InvalidTypeError(
            f"Column {name!r} holds {kind_of(type_)}, which distenc cannot compare. Cast it to text, integers, "
            "floats, booleans, dates, times, durations, bytes or decimals of up to 38 digits."
        )
    return required


def type_named(name: str) -> pa.DataType:
    """The category type that prints as `name`."""
    decimal = re.fullmatch(r"decimal128\(38, (\d+)\)", name)
    return pa.decimal128(38, int(decimal[1])) if decimal else _BY_NAME[name]


def kind_of(type_: pa.DataType) -> str:
    """A type in the words of an error message, such as "integers" or "text"."""
    if category_type(type_) is not None:
        return _KINDS.get(category_type(type_), "decimals")
    return f"values of type {type_.value_type if pa.types.is_dictionary(type_) else type_}"


def is_view(type_: pa.DataType) -> bool:
    """Whether a type is one of Arrow's views, which many of Arrow's functions do not take."""
    return str(type_) in ("string_view", "binary_view")
