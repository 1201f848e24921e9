"""Scoring one row of Python values. A lookup becomes a dict, so no kernel is loaded."""

from __future__ import annotations

import math
import threading
from collections.abc import Callable, Mapping, Sequence
from datetime import date, datetime, timedelta, timezone
from decimal import Decimal
from functools import cache
from typing import Any

import numpy as np
import pyarrow as pa

from distenc import errors, keys, plain, schema
from distenc.errors import InexactKeyError, InvalidTypeError, InvalidValueError
from distenc.lookup import Lookup, Refusal

#: The name of a value's category type, and the value in its plain form. A missing value has neither.
Read = tuple[str | None, Any]

_MISSING: Read = None, None
_EPOCH, _MICROSECOND = datetime(1970, 1, 1), timedelta(microseconds=1)
_ZONED_EPOCH, _FIRST_DAY = _EPOCH.replace(tzinfo=timezone.utc), _EPOCH.toordinal()
_TEXT, _BYTES, _ZONED, _NAIVE, _DATE, _BOOLEAN, _SIGNED, _UNSIGNED, _FLOAT32, _FLOAT64, _DECIMAL = map(
    str,
    (
        keys.TEXT, keys.BYTES, keys.ZONED, keys.NAIVE, pa.date32(), pa.bool_(),
        pa.int64(), pa.uint64(), pa.float32(), pa.float64(), pa.decimal128(38, 0),
    ),
)  # fmt: skip


class RowScorer:
    """One key's values. Threads can share it."""

    def __init__(self, lookup: Lookup, dtype: str) -> None:
        self._lookup, self._dtype = lookup, dtype
        self._unseen, *self._missing = map(self._rounded, (lookup.unseen, *lookup.missing))
        self._fitted = [str(member.type) for member in lookup.categories]
        #: By the scored types: the values by category, and the members that are floats against fitted integers.
        self._tables: dict[tuple[str, ...], tuple[dict[Any, float], list[tuple[str, int]]]] = {}
        self._building = threading.Lock()

    def value(self, row: Mapping[str, Any]) -> float:
        key, types, category = self._lookup.key, [], []
        for name, fitted in zip(key, self._fitted, strict=True):
            if name not in row:
                schema.check_present(list(row), [name], ignore_case=False, holder="row")
            type_, value = _reader(row[name].__class__, name)(row[name])
            # Python compares decimals by value, so the fitted scale serves for all.
            types.append(fitted if type_ is None or (type_ == _DECIMAL and fitted.startswith("decimal")) else type_)
            category.append(value)
        table, float_bits = self._tables.get(tuple(types)) or self._build(tuple(types))
        for name, bits in float_bits:
            if abs(category[key.index(name)] or 0) >= 2.0**bits:
                raise InexactKeyError(errors.inexact_floats(name, bits))
        if self._missing and None in category:
            found = self._missing[category.index(None)]
        else:
            found = table.get(category[0] if len(key) == 1 else tuple(category), self._unseen)
        if isinstance(found, Refusal):
            raise InvalidValueError(found.message)
        return found

    def _build(self, names: tuple[str, ...]) -> tuple[dict[Any, float], list[tuple[str, int]]]:
        with self._building:
            if names not in self._tables:
                types = list(map(keys.named, names))
                categories, values = self._lookup.matched(types)
                members = [_listed(plain.to_plain(member)) for member in categories]
                listed = members[0] if len(members) == 1 else zip(*members, strict=True)
                table = dict(zip(listed, values.astype(self._dtype).tolist(), strict=True))
                self._tables[names] = table, self._lookup.float_bits(types)
            return self._tables[names]

    def _rounded(self, fallback: float | Refusal) -> float | Refusal:
        return fallback if isinstance(fallback, Refusal) else float(np.dtype(self._dtype).type(fallback))


def _listed(values: pa.Array) -> Sequence[Any]:
    """As `to_pylist`, which makes an Arrow scalar of each value on the way."""
    listed = np.full(len(values), None)
    listed[np.asarray(values.is_valid())] = values.drop_null().to_numpy(zero_copy_only=False)
    return listed.tolist()


@cache
def _reader(class_: Any, name: str) -> Callable[[Any], Read]:
    if class_.__name__ in ("NoneType", "NAType", "NaTType"):  # by name, since pandas may not be loaded
        return lambda _: _MISSING
    readers: list[tuple[Any, Callable[[Any], Read] | None]] = [
        (str, lambda value: (_TEXT, value)),
        (bool | np.bool_, lambda value: (_BOOLEAN, int(value))),
        (np.timedelta64, None),  # NumPy takes it for an integer
        (int | np.integer, lambda value: (_SIGNED if int(value) < 2**63 else _UNSIGNED, int(value))),
        (float, lambda value: _MISSING if math.isnan(value) else (_FLOAT64, value)),
        (np.float32 | np.float16, lambda value: _MISSING if math.isnan(value) else (_FLOAT32, float(value))),
        (Decimal, lambda value: _MISSING if value.is_nan() else (_DECIMAL, value)),
        (bytes | bytearray, lambda value: (_BYTES, bytes(value))),
        (datetime, _read_timestamp),
        (date, lambda value: (_DATE, value.toordinal() - _FIRST_DAY)),
        (np.datetime64, _read_numpy_time),
    ]
    reader = next((reader for classes, reader in readers if issubclass(class_, classes)), None)
    if reader is None:
        raise InvalidTypeError(
            f"Column {name!r} holds a {class_.__name__}, which distenc cannot compare. Give one row, with text, a "
            "number, a boolean, a date, a timestamp, bytes or None in each column."
        )
    return reader


def _read_timestamp(value: datetime) -> Read:
    type_, epoch = (_NAIVE, _EPOCH) if value.utcoffset() is None else (_ZONED, _ZONED_EPOCH)
    return type_, datetime.__sub__(value, epoch) // _MICROSECOND  # pandas' own subtraction is ten times slower


def _read_numpy_time(value: np.datetime64) -> Read:
    if np.isnat(value):
        return _MISSING
    type_, unit = (_DATE, "D") if np.datetime_data(value.dtype)[0] == "D" else (_NAIVE, "us")
    return type_, int(value.astype(f"datetime64[{unit}]").astype(np.int64))
