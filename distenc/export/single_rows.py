"""Scoring one row of Python values. Each lookup becomes a dict, so no kernel is loaded."""

from __future__ import annotations

import math
import threading
from bisect import bisect_right
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from datetime import date, datetime, time, timedelta, timezone
from decimal import Decimal
from functools import cache, partial
from typing import Any

import numpy as np
import pyarrow as pa

from distenc import errors
from distenc.errors import InexactKeyError, InvalidTypeError, InvalidValueError
from distenc.kernels.arrays import Floats
from distenc.model.model import Model
from distenc.spec import schema
from distenc.spec.durations import DAY
from distenc.spec.keys import Binned, Key, column_of
from distenc.stats import category_types
from distenc.stats.category_types import type_named
from distenc.stats.foreign_types import as_text, stand_in_for
from distenc.stats.physical import to_physical
from distenc.values.lookup import Fallback, Lookup, Refusal
from distenc.values.outputs import finish
from distenc.values.own_rows import OwnRow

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
_SIGNED = str(pa.int64())
_UNSIGNED = str(pa.uint64())
_FLOAT32 = str(pa.float32())
_FLOAT64 = str(pa.float64())
_DECIMAL = str(pa.decimal128(38, 0))

_NAIVE_EPOCH = datetime(1970, 1, 1)
_ZONED_EPOCH = _NAIVE_EPOCH.replace(tzinfo=timezone.utc)
_EPOCH_DAY = _NAIVE_EPOCH.toordinal()
_MICROSECOND = timedelta(microseconds=1)


class RowScorer:
    """Gives single rows the outputs that `transform` would. Threads can share it."""

    def __init__(self, model: Model) -> None:
        self._blueprint = model.blueprint
        self._keys = [_KeyScorer(key, model.lookup_in_memory(index)) for index, key in enumerate(model.recipe.keys)]

    def outputs(self, row: Mapping[str, Any]) -> dict[str, float]:
        blueprint = self._blueprint
        values = [term for key in self._keys for term in key.terms(row)]
        if blueprint.layout.needs_finish or blueprint.dtype != "float64":
            own = OwnRow.of(blueprint, partial(_own_value, row), partial(_own_time, row))
            values = np.array(finish(blueprint.layout, values, own=own), blueprint.dtype).tolist()
        return dict(zip(blueprint.outputs, values, strict=True))


def _own_value(row: Mapping[str, Any], name: str) -> np.float64:
    """A row's number in a column, or NaN. Unlike Python's float, it may be divided by 0."""
    type_, value = _read_column(row, name)
    if type_ is None:
        return np.float64(math.nan)
    schema.check_values(name, type_named(type_))
    return np.float64(value)


def _own_time(row: Mapping[str, Any], name: str) -> tuple[Any, pa.DataType]:
    """A row's time in ticks, or NaN, and its type."""
    type_, value = _read_column(row, name)
    if type_ is None:
        return math.nan, pa.null()
    return value * DAY if type_ == _DATE else value, type_named(type_)


def _read_column(row: Mapping[str, Any], name: str) -> TypedValue:
    if name not in row:
        schema.check_present(list(row), [name], ignore_case=False, holder="row")
    value = row[name]
    return _reader(value.__class__, name)(value)


@dataclass(frozen=True)
class _Dictionary:
    """A lookup for scored values of certain types."""

    #: Each category's row in `values`.
    positions: dict[Any, int]
    values: Floats
    #: The lookup's `float_limits` for these types.
    float_limits: list[tuple[int, int]]


class _KeyScorer:
    """Gives single rows the terms of one key."""

    def __init__(self, key: Key, lookup: Lookup) -> None:
        self._key = key
        self._lookup = lookup
        fitted_types = (str(member.type) for member in lookup.categories)
        self._members = list(zip(key, map(column_of, key), fitted_types, strict=True))
        self._dictionaries: dict[tuple[str, ...], _Dictionary] = {}
        self._building = threading.Lock()

    def terms(self, row: Mapping[str, Any]) -> Sequence[float]:
        types, category = self._read(row)
        dictionary = self._dictionaries.get(types) or self._build(types)
        for member, bits in dictionary.float_limits:
            if abs(category[member] or 0) >= 2.0**bits:
                raise InexactKeyError(errors.inexact_floats(self._key[member], bits))
        if self._lookup.missing and None in category:
            return _values_of(self._lookup.missing[category.index(None)])
        position = dictionary.positions.get(category[0] if len(category) == 1 else tuple(category))
        return _values_of(self._lookup.unseen) if position is None else dictionary.values[position].tolist()

    def _read(self, row: Mapping[str, Any]) -> tuple[tuple[str, ...], list[Any]]:
        """For each member, the name of its type in this row, and its physical value."""
        types = []
        category = []
        for member, name, fitted_type in self._members:
            type_, value = _read_column(row, name)
            if type_ and isinstance(member, Binned):
                schema.check_numbers("binned", name, type_named(type_))
                type_ = _SIGNED
                value = bisect_right(member.edges, float(value))
            # Python compares decimals by value, so the fitted scale serves for all.
            if type_ is None or (type_ == _DECIMAL and fitted_type.startswith("decimal")):
                type_ = fitted_type
            types.append(type_)
            category.append(value)
        return tuple(types), category

    def _build(self, type_names: tuple[str, ...]) -> _Dictionary:
        with self._building:
            if type_names not in self._dictionaries:
                types = list(map(type_named, type_names))
                categories, values = self._lookup.matched(types)
                members = [_as_list(to_physical(member)) for member in categories]
                listed = members[0] if len(members) == 1 else zip(*members, strict=True)
                positions = dict(zip(listed, range(len(values)), strict=True))
                float_limits = list(self._lookup.float_limits(types).items())
                self._dictionaries[type_names] = _Dictionary(positions, values, float_limits)
            return self._dictionaries[type_names]


def _values_of(fallback: Fallback) -> Sequence[float]:
    if isinstance(fallback, Refusal):
        raise InvalidValueError(fallback.message)
    return fallback


def _as_list(values: pa.Array) -> Sequence[Any]:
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
        (Decimal, lambda value: _MISSING if value.is_nan() else (_DECIMAL, value)),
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
        return _SIGNED, number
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
