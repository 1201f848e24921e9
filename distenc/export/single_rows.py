"""Scoring one row of Python values. Each lookup becomes a dict, so no kernel is loaded."""

from __future__ import annotations

import threading
from bisect import bisect_right
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from distenc import errors
from distenc.errors import InexactKeyError, InvalidValueError
from distenc.export.row_values import DECIMAL, SIGNED, finished, python_values, read_column
from distenc.kernels.arrays import Floats
from distenc.model.model import Model
from distenc.spec import schema
from distenc.spec.keys import Binned, Key, column_of
from distenc.stats.category_types import type_named
from distenc.stats.physical import to_physical
from distenc.values.lookup import Fallback, Lookup, Refusal


class RowScorer:
    """Gives single rows the outputs that `transform` would. Threads can share it."""

    def __init__(self, model: Model) -> None:
        self._blueprint = model.blueprint
        self._keys = [_KeyScorer(key, model.lookup_in_memory(index)) for index, key in enumerate(model.recipe.keys)]

    def outputs(self, row: Mapping[str, Any]) -> dict[str, float]:
        return finished(self._blueprint, [term for key in self._keys for term in key.terms(row)], row)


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
            type_, value = read_column(row, name)
            if type_ and isinstance(member, Binned):
                schema.check_numbers("binned", name, type_named(type_))
                type_ = SIGNED
                value = bisect_right(member.edges, float(value))
            # Python compares decimals by value, so the fitted scale serves for all.
            if type_ is None or (type_ == DECIMAL and fitted_type.startswith("decimal")):
                type_ = fitted_type
            types.append(type_)
            category.append(value)
        return tuple(types), category

    def _build(self, type_names: tuple[str, ...]) -> _Dictionary:
        with self._building:
            if type_names not in self._dictionaries:
                types = list(map(type_named, type_names))
                categories, values = self._lookup.matched(types)
                members = [python_values(to_physical(member)) for member in categories]
                listed = members[0] if len(members) == 1 else zip(*members, strict=True)
                positions = dict(zip(listed, range(len(values)), strict=True))
                float_limits = list(self._lookup.float_limits(types).items())
                self._dictionaries[type_names] = _Dictionary(positions, values, float_limits)
            return self._dictionaries[type_names]


def _values_of(fallback: Fallback) -> Sequence[float]:
    if isinstance(fallback, Refusal):
        raise InvalidValueError(fallback.message)
    return fallback
