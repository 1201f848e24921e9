"""Scoring one row of Python values. A lookup becomes a dict, so no kernel is loaded."""

from __future__ import annotations

import math
import threading
from bisect import bisect_right
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from datetime import date, datetime, timedelta, timezone
from decimal import Decimal
from functools import cache
from typing import Any

import numpy as np
import pyarrow as pa

from distenc import errors
from distenc.errors import InexactKeyError, InvalidTypeError, InvalidValueError
from distenc.kernels.arrays import Floats
from distenc.model.lookup import Lookup, Refusal
from distenc.model.outputs import finish
from distenc.spec import keys as bins
from distenc.spec import schema
from distenc.spec.keys import Binned, Member
from distenc.spec.recipe import Recipe
from distenc.stats import categories as keys
from distenc.stats import physical as plain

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
    """Threads can share it."""

    def __init__(self, recipe: Recipe, lookups: Sequence[Lookup]) -> None:
        self._recipe, self._keys = recipe, list(map(_KeyScorer, lookups))

    def outputs(self, row: Mapping[str, Any]) -> dict[str, float]:
        recipe, values = self._recipe, [term for key in self._keys for term in key.terms(row)]
        if recipe.layout.has_parents or recipe.dtype != "float64":
            values = np.array(finish(recipe.layout, values), recipe.dtype).tolist()
        return dict(zip(recipe.outputs, values, strict=True))


@dataclass(frozen=True)
class _Table:
    """A lookup for scored values of given types."""

    rows: dict[Any, int]
    values: Floats
    #: The members that are floats against fitted integers.
    float_bits: list[tuple[Member, int]]


class _KeyScorer:
    def __init__(self, lookup: Lookup) -> None:
        self._lookup = lookup
        fitted = (str(member.type) for member in lookup.categories)
        self._members = list(zip(lookup.key, map(bins.source, lookup.key), fitted, strict=True))
        self._tables: dict[tuple[str, ...], _Table] = {}
        self._building = threading.Lock()

    def terms(self, row: Mapping[str, Any]) -> Sequence[float]:
        lookup, types, category = self._lookup, [], []
        for member, name, fitted in self._members:
            if name not in row:
                schema.check_present(list(row), [name], ignore_case=False, holder="row")
            type_, value = _reader(row[name].__class__, name)(row[name])
            if type_ and isinstance(member, Binned):
                schema.check_numbers("binned", name, keys.named(type_))
                type_, value = _SIGNED, bisect_right(member.edges, float(value))
            # Python compares decimals by value, so the fitted scale serves for all.
            types.append(fitted if type_ is None or (type_ == _DECIMAL and fitted.startswith("decimal")) else type_)
            category.append(value)
        table = self._tables.get(tuple(types)) or self._build(tuple(types))
        for member, bits in table.float_bits:
            if abs(category[lookup.key.index(member)] or 0) >= 2.0**bits:
                raise InexactKeyError(errors.inexact_floats(member, bits))
        if lookup.missing and None in category:
            found = lookup.missing[category.index(None)]
        else:
            at = table.rows.get(category[0] if len(category) == 1 else tuple(category))
            found = lookup.unseen if at is None else table.values[at].tolist()
        if isinstance(found, Refusal):
            raise InvalidValueError(found.message)
        return found

    def _build(self, names: tuple[str, ...]) -> _Table:
        with self._building:
            if names not in self._tables:
                types = list(map(keys.named, names))
                categories, values = self._lookup.matched(types)
                members = [_listed(plain.to_plain(member)) for member in categories]
                listed = members[0] if len(members) == 1 else zip(*members, strict=True)
                rows = dict(zip(listed, range(len(values)), strict=True))
                self._tables[names] = _Table(rows, values, self._lookup.float_bits(types))
            return self._tables[names]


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
