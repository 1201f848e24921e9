"""Values from a lookup, for rows in memory."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from distenc import kernels
from distenc.errors import InvalidValueError
from distenc.model.lookup import Fallback, Lookup, Refusal, StoredLookup
from distenc.rows.rows import Rows
from distenc.rows.terms import Terms
from distenc.spec.recipe import Recipe
from distenc.stats import categories as keys
from distenc.stats.hashing import hash_columns


class _Prepared:
    """A lookup's hash table for columns of given types. Only reading it, threads can share it."""

    def __init__(self, lookup: Lookup, types: Sequence[pa.DataType]) -> None:
        categories, values = lookup.matched(types)
        self.index = kernels.Index(types)
        codes = self.index.add(categories, len(values))
        # The last entry is for code -1. Code 0, all nulls, is in every index but not in every lookup.
        self.values = np.tile(lookup.padding, (len(self.index) + 1, 1))
        self.values[codes] = values
        self.lowest_known = 0 if (codes == 0).any() else 1
        self.float_bits = lookup.float_bits(types)


def look_up(rows: Rows, lookups: Sequence[Lookup | StoredLookup], recipe: Recipe) -> NDArray[Any]:
    terms = Terms(recipe, rows.size)
    rows.each(lambda rows, at: _look_up(rows, lookups[at], terms[at]), [lookup.key for lookup in lookups])
    return terms.outputs()


class Wanted:
    """The hashes of some rows' categories. Equal values have one hash whatever their types, so
    these pick a stored table's matches out of it, and the lookup proper sorts out the rest."""

    def __init__(self, hashes: NDArray[np.int64]) -> None:
        self._index = kernels.Index([pa.int64()])
        self._index.add([pa.array(hashes)], len(hashes))

    def among(self, hashes: NDArray[np.int64]) -> NDArray[np.int64]:
        return np.flatnonzero(self._index.find([pa.array(hashes)], len(hashes)) > 0)


def _scanned(rows: Rows, lookup: StoredLookup) -> Lookup:
    """The part of a stored lookup that these rows need, read one file at a time."""
    wanted = Wanted(rows.hashes(lookup.key, 0))
    parts = map(lookup.part, range(len(lookup.table.files) if rows.size else 0))
    return lookup.empty.joined([part.take(wanted.among(hash_columns(part.categories, 0))) for part in parts])


def _look_up(rows: Rows, lookup: Lookup | StoredLookup, out: NDArray[Any]) -> None:
    lookup = _scanned(rows, lookup) if isinstance(lookup, StoredLookup) else lookup
    columns = [_fitting(*pair) for pair in zip(rows.key(lookup.key), lookup.categories, strict=True)]
    types = tuple(keys.category_type(column.type) for column in columns)
    if types not in lookup.prepared:
        lookup.prepared[types] = _Prepared(lookup, types)
    prepared: _Prepared = lookup.prepared[types]
    for name, bits in prepared.float_bits:
        keys.check_exact(name, columns[lookup.key.index(name)], bits)

    codes = prepared.index.find(columns, rows.size)
    kernels.gather(prepared.values, codes, out)
    if lookup.missing or isinstance(lookup.unseen, Refusal):
        unseen = codes < prepared.lowest_known
        for column, fallback in zip(columns, lookup.missing, strict=False):
            missing = keys.is_missing(column)
            _fall_back(out, missing, fallback)
            unseen &= ~missing
        _fall_back(out, unseen, lookup.unseen)


def _fitting(column: pa.ChunkedArray, categories: pa.Array) -> pa.ChunkedArray:
    """pandas gives a column without values an arbitrary type, which must not count as a mismatch."""
    if keys.category_type(column.type) != categories.type and keys.is_missing(column).all():
        return pa.chunked_array([pa.nulls(len(column), categories.type)])
    return column


def _fall_back(out: NDArray[Any], where: NDArray[np.bool_], fallback: Fallback) -> None:
    if not isinstance(fallback, Refusal):
        out[:, where] = np.array(fallback)[:, None]
    elif where.any():
        raise InvalidValueError(fallback.message)
