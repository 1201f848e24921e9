"""*Foreign* types: those that only some libraries have. Here they become values that every engine can compare.

type                  as a key                      as an order
pandas' period        its text, such as 2025-03     its start
pandas' interval      its text, such as (0, 1.5]    its left end
UUID                  its text                      the same
duration, time        itself                        the timestamp that long after 1970

Python objects that Arrow has no type for at all, such as fractions, first get a plain value as their *stand-in*.
"""

from __future__ import annotations

import enum
import ipaddress
import pathlib
import uuid
from collections.abc import Callable
from fractions import Fraction
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

_PERIOD = "pandas.period"
_INTERVAL = "pandas.interval"
_UUID = "arrow.uuid"
#: By class, what makes a value's stand-in. A complex number becomes bytes, because those are refused as an order.
_STAND_INS: list[tuple[Any, Callable[[Any], Any]]] = [
    (uuid.UUID | pathlib.PurePath | ipaddress.IPv4Address | ipaddress.IPv6Address, str),
    (Fraction, float),
    (complex | np.complexfloating, lambda value: None if value != value else str(complex(value) + 0j).encode()),
    (enum.Enum, lambda member: member.value),
]


def is_foreign(type_: pa.DataType) -> bool:
    """Whether a type, or that of a dictionary's values, is a key only as text."""
    return _extension_name(type_) in (_PERIOD, _INTERVAL, _UUID)


def as_text(column: pa.ChunkedArray) -> pa.ChunkedArray:
    """A column of a foreign type as text."""
    return _converted(column, _text_of, pa.large_string())


def order_type(type_: pa.DataType) -> pa.DataType:
    """The type that `as_order` gives."""
    return as_order(pa.chunked_array([], type_)).type


def as_order(column: pa.ChunkedArray) -> pa.ChunkedArray:
    """A column as numbers or timestamps, if it has a natural order and is neither. Any other stays as it is."""
    type_ = _value_type(column.type)
    if _extension_name(type_) == _INTERVAL:
        left_ends = _converted(column, lambda values: _end(values, 0), type_.storage_type[0].type)
        return as_order(left_ends)
    if _extension_name(type_) == _PERIOD:
        return _converted(column, lambda values: pa.array(_periods(values).start_time), pa.timestamp("us"))
    if pa.types.is_duration(type_) or pa.types.is_time(type_):
        return _converted(column, _since_1970, pa.timestamp(type_.unit))
    return column


def stand_in_for(class_: type) -> Callable[[Any], Any] | None:
    """What makes a plain value of a Python scalar that Arrow has no type for. None for any other class."""
    return next((stand_in for classes, stand_in in _STAND_INS if issubclass(class_, classes)), None)


def _value_type(type_: pa.DataType) -> pa.DataType:
    return type_.value_type if pa.types.is_dictionary(type_) else type_


def _extension_name(type_: pa.DataType) -> str | None:
    return getattr(_value_type(type_), "extension_name", None)


def _converted(column: pa.ChunkedArray, convert: Callable[[pa.Array], pa.Array], type_: pa.DataType) -> pa.ChunkedArray:
    """A column's converted values, in a type. Of a dictionary, each value is converted once."""

    def of_chunk(chunk: pa.Array) -> pa.Array:
        if pa.types.is_dictionary(chunk.type):
            return of_chunk(chunk.dictionary).take(chunk.indices)
        return convert(chunk).cast(type_, safe=False)

    return pa.chunked_array(list(map(of_chunk, column.chunks)), type_)


def _text_of(values: pa.ExtensionArray) -> pa.Array:
    if values.type.extension_name == _INTERVAL:
        closed = values.type.closed
        opening = "[" if closed in ("left", "both") else "("
        closing = "]" if closed in ("right", "both") else ")"
        left, right = (_text_of_ends(_end(values, position)) for position in (0, 1))
        return pc.binary_join_element_wise(opening, left, ", ", right, closing, "")
    encoded = values.storage.dictionary_encode()
    if values.type.extension_name == _PERIOD:
        texts = list(map(str, _periods(pa.ExtensionArray.from_storage(values.type, encoded.dictionary))))
    else:
        texts = [str(uuid.UUID(bytes=value)) for value in encoded.dictionary.to_pylist()]
    return pa.array(texts, pa.string()).take(encoded.indices)


def _end(intervals: pa.ExtensionArray, position: int) -> pa.Array:
    return pc.struct_field(intervals.storage, [position])


def _text_of_ends(ends: pa.Array) -> pa.Array:
    """Text that is the same for equal ends, whatever their unit or zone. 1.0 is written as 1."""
    if pa.types.is_timestamp(ends.type):
        ends = ends.cast(pa.timestamp("us", ends.type.tz and "UTC"), safe=False)
    elif pa.types.is_duration(ends.type):
        ends = ends.cast(pa.duration("us"), safe=False).cast(pa.int64())
    elif pa.types.is_floating(ends.type):
        is_whole = pc.and_(pc.equal(ends, pc.floor(ends)), pc.less(pc.abs(ends), 2.0**63))
        whole_numbers = pc.if_else(is_whole, ends, None).cast(pa.int64(), safe=False)
        return pc.coalesce(whole_numbers.cast(pa.string()), ends.cast(pa.string()))
    return ends.cast(pa.string())


def _periods(values: pa.ExtensionArray) -> Any:
    """Some periods as pandas has them."""
    return values.type.to_pandas_dtype().__from_arrow__(values)


def _since_1970(values: pa.Array) -> pa.Array:
    whole_numbers = values.cast(pa.int32() if values.type.bit_width == 32 else pa.int64())
    return whole_numbers.cast(pa.int64())
