"""Giving the rows of each key their codes once, for all encoders that have that key."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cache
from typing import Any, Generic, TypeVar

import numpy as np
import pyarrow as pa

from distenc import errors, kernels
from distenc.errors import InvalidValueError
from distenc.kernels.arrays import Codes, Floats
from distenc.rows.rows import Rows
from distenc.rows.threads import for_each_key
from distenc.spec.keys import CellKey, Derived, as_written
from distenc.stats import matching
from distenc.stats.arrow_columns import as_categories, is_missing
from distenc.stats.category_types import category_type
from distenc.stats.factorizing import Factorized, index_for
from distenc.stats.matching import Selection
from distenc.values.late_labels import LateLabels

Result = TypeVar("Result")


@dataclass(frozen=True)
class CodedKey:
    """One key of some rows, hashed."""

    key: CellKey
    columns: Sequence[pa.ChunkedArray]
    index: kernels.Index
    #: For each row, the code of its category in the index.
    codes: Codes
    #: Gives the codes with their categories. Only its first call copies those out of the index.
    factorized: Callable[[], Factorized]

    @classmethod
    def of(cls, rows: Rows, key: CellKey) -> CodedKey:
        columns = rows.key(key)
        index = index_for(columns)
        codes = index.add(columns, rows.size)
        return cls(key, columns, index, codes, cache(lambda: Factorized(codes, index.categories(), len(index))))

    def by_code(self, categories: Sequence[pa.Array], values: Floats) -> Floats:
        """Some values by category, as an array by code. It raises if some row's category is not among those."""
        converted, kept = self._in_own_types(categories)
        kept_values = values[kept]
        codes = self.index.find(converted, len(kept_values))
        by_code = np.zeros((len(self.index) + 1, *values.shape[1:]))  # the last row takes the categories of the code -1
        by_code[codes] = kept_values
        is_given = np.zeros(len(by_code), bool)
        is_given[codes] = True
        # The index may hold more than the rows do: the null category, and a dictionary's unused values.
        first_code = min(self.codes.min(initial=1), 1)
        if not is_given[first_code:-1].all() and not is_given.take(self.codes).all():
            members = tuple(member for member in self.key if member is not Derived.FOLD)
            raise InvalidValueError(errors.new_category(as_written(members)))
        return by_code[:-1]

    def codes_of(self, foreign: LateLabels) -> Codes:
        """The codes of other rows' labels. A category that no row here has gets the first code that is free."""
        columns, kept = self._in_own_types(foreign.key(self.key))
        codes = np.full(len(foreign), -1, np.int32)
        codes[kept] = self.index.find(columns, len(codes[kept]))
        return np.where(codes < 0, np.int32(len(self.index)), codes)

    def _in_own_types(self, others: Sequence[pa.Array]) -> tuple[Sequence[pa.Array], Selection]:
        """Other rows' categories in these columns' types, without any that those cannot hold, and the rows kept."""
        types = [category_type(column.type) for column in self.columns]
        if types == [category_type(other.type) for other in others]:
            return others, slice(None)
        by_member = zip(self.columns, types, strict=True)
        types = [pa.null() if is_missing(column).all() else type_ for column, type_ in by_member]
        return matching.convert_key(self.key, list(map(as_categories, others)), types)


@dataclass(frozen=True)
class KeyWork(Generic[Result]):
    """What one encoder does with some rows, a key at a time."""

    #: By position, the keys that it needs.
    keys: Mapping[int, CellKey]
    #: Takes a coded key and its position. Several threads call it at once.
    on_key: Callable[[CodedKey, int], Any]
    #: Takes what that gave for each position.
    finish: Callable[[dict[int, Any]], Result]
    #: Each row's fold, if the keys have that as a member.
    folds: pa.ChunkedArray | None = None


def run_together(rows: Rows, works: Sequence[KeyWork[Result]]) -> list[Result]:
    """The result of each encoder's work. A key is hashed once, unless it has a fold, which is an encoder's own."""
    users: defaultdict[tuple[CellKey, int | None], list[tuple[int, int]]] = defaultdict(list)
    for number, work in enumerate(works):
        for position, key in work.keys.items():
            users[key, number if Derived.FOLD in key else None].append((number, position))
    distinct = list(users)
    results: list[dict[int, Any]] = [dict.fromkeys(work.keys) for work in works]

    def run_key(rows: Rows, place: int) -> None:
        key, owner = distinct[place]
        coded = CodedKey.of(rows if owner is None else replace(rows, folds=works[owner].folds), key)
        for number, position in users[key, owner]:
            results[number][position] = works[number].on_key(coded, position)

    for_each_key(rows, [key for key, _ in distinct], run_key)
    return [work.finish(by_position) for work, by_position in zip(works, results, strict=True)]
