"""The two ends of scoring one row: reading its Python values as a column's would be read, and naming its outputs."""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping, Sequence
from datetime import date, datetime, time, timedelta, timezone
from decimal import Decimal
from functools import cache, partial
from typing import Any

import numpy as np
import pyarrow as pa

from distenc.errors import InvalidTypeError
from distenc.spec import schema
from distenc.spec.blueprint import Blueprint
from distenc.spec.durations import DAY
from distenc.stats import category_types
from distenc.stats.category_types import type_named
from distenc.stats.foreign_types import as_text, stand_in_for
from distenc.values.outputs import finish
from distenc.values.own_rows import OwnRow

#: By the name of a column, a Python value.
Row = Mapping[str, Any]
#: The name of a value's category type, and the value in its physical form. A missing value has neither.
#: Types go by name here, because Arrow's own take far longer to hash.
TypedValue = tuple[str | None, Any]

_MISSING: TypedValue = None, None
_TEXT = str(category_types.TEXT)
_BYTES = str(category_types.BYTES)
_ZONED = str(category_types.ZONED)
_NAIVE = str(category_types.NAIVE)
_DURATION = str(category_types.DURATION)
_TIME = str(category_types.TIME)
_DATE = str(pa.date32())
_BOOLEAN = str(pa.bool_())
SIGNED = str(pa.int64())
_UNSIGNED = str(pa.uint64())
_FLOAT32 = str(pa.float32())
_FLOAT64 = str(pa.float64())
DECIMAL = str(pa.decimal128(38, 0))

_NAIVE_EPOCH = datetime(1970, 1, 1)
_ZONED_EPOCH = _NAIVE_EPOCH.replace(tzinfo=timezone.utc)
_EPOCH_DAY = _NAIVE_EPOCH.toordinal()
_MICROSECOND = timedelta(microseconds=1)


def finished(blueprint: Blueprint, terms: Sequence[float], row: Row) -> dict[str, float]:
    """A row's outputs by name, from the terms of all its keys."""
    if blueprint.layout.needs_finish or blueprint.dtype != "float64":
        own = OwnRow.of(blueprint, partial(read_value, row), partial(read_time, row))
        terms = np.array(finish(blueprint.layout, terms, own=own), blueprint.dtype).tolist()
    return dict(zip(blueprint.outputs, terms, strict=True))


def read_value(row: Row, name: str) -> np.float64:
    """A row's number in a column, or NaN. Unlike Python's float, it may be divided by 0."""
    type_, value = read_column(row, name)
    if type_ is None:
        return np.float64(math.nan)
    schema.check_values(name, type_named(type_))
    return np.float64(value)


def read_time(row: Row, name: str) -> tuple[Any, pa.DataType]:
    """A row's time in ticks, or NaN, and its type."""
    type_, ticks = read_ticks(row, name)
    return (math.nan, pa.null()) if type_ is None else (ticks, type_named(type_))


def read_ticks(row: Row, name: str) -> TypedValue:
    """A row's value in a column of times, as ticks."""
    type_, value = read_column(row, name)
    return type_, value * DAY if type_ == _DATE else value


def read_column(row: Row, name: str) -> TypedValue:
    """A row's value in a column, which it must have."""
    if name not in row:
        schema.check_present(list(row), [name], ignore_case=False, holder="row")
    value = row[name]
    return _reader(value.__class__, name)(value)


def python_values(values: pa.Array) -> Sequence[Any]:
    """What `to_pylist` gives, without making an Arrow scalar of each value on the way."""
    objects = np.full(len(values), None)
    objects[np.asarray(values.is_valid())] = values.drop_null().to_numpy(zero_copy_only=False)
    return objects.tolist()


@cache
def _reader(class_: Any, name: str) -> Callable[[Any], TypedValue]:
    """The function that reads values of a class. `name` is the column's, for the error if there is none."""
    if class_.__name__ in ("NoneType", "NAType", "NaTType"):  # by name, since pandas may not be loaded
        return lambda _: _MISSING
    readers: list[tuple[Any, Callable[[Any], TypedValue]]] = [
        (str, lambda value: (_TEXT, value)),
        (bool | np.bool_, lambda value: (_BOOLEAN, int(value))),
        (np.timedelta64, _read_numpy_duration),  # before the integers, among which NumPy counts it
        (timedelta, lambda value: (_DURATION, timedelta.__floordiv__(value, _MICROSECOND))),
        (time, lambda value: (_TIME, _read_timestamp(datetime.combine(_NAIVE_EPOCH, value, None))[1])),
        (int | np.integer, _read_integer),
        (float, lambda value: _MISSING if math.isnan(value) else (_FLOAT64, value)),
        (np.float32 | np.float16, lambda value: _MISSING if math.isnan(value) else (_FLOAT32, float(value))),
        (Decimal, lambda value: _MISSING if value.is_nan() else (DECIMAL, value)),
        (bytes | bytearray, lambda value: (_BYTES, bytes(value))),
        (datetime, _read_timestamp),
        (date, lambda value: (_DATE, value.toordinal() - _EPOCH_DAY)),
        (np.datetime64, _read_numpy_time),
    ]
    reader = next((reader for classes, reader in readers if issubclass(class_, classes)), None)
    if reader is None and class_.__name__ in ("Period", "Interval"):
        return _read_period_or_interval
    if reader is None and (stand_in := stand_in_for(class_)):
        return lambda value: _read(stand_in(value), name)
    if reader is None:
        raise InvalidTypeError(
            f"Column {name!r} holds a {class_.__name__}, which distenc cannot compare. Give one row, with text, a "
            "number, a boolean, a date, a time, a duration, bytes or None in each column."
        )
    return reader


def _read(value: Any, name: str) -> TypedValue:
    return _reader(value.__class__, name)(value)


def _read_integer(value: Any) -> TypedValue:
    number = int(value)
    if -(2**63) <= number < 2**63:
        return SIGNED, number
    return (_UNSIGNED, number) if 0 < number < 2**64 else (_TEXT, str(number))


def _read_timestamp(value: datetime) -> TypedValue:
    type_, epoch = (_NAIVE, _NAIVE_EPOCH) if value.utcoffset() is None else (_ZONED, _ZONED_EPOCH)
    return type_, datetime.__sub__(value, epoch) // _MICROSECOND  # pandas' own subtraction is ten times slower


def _read_numpy_time(value: np.datetime64) -> TypedValue:
    if np.isnat(value):
        return _MISSING
    type_, unit = (_DATE, "D") if np.datetime_data(value.dtype)[0] == "D" else (_NAIVE, "us")
    return type_, int(value.astype(f"datetime64[{unit}]").astype(np.int64))


def _read_numpy_duration(value: np.timedelta64) -> TypedValue:
    return _MISSING if np.isnat(value) else (_DURATION, int(value // np.timedelta64(1, "us")))


def _read_period_or_interval(value: Any) -> TypedValue:
    import pandas as pd

    return _TEXT, as_text(pa.chunked_array([pa.array(pd.array([value]))]))[0].as_py()
