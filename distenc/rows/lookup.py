"""Values from lookups, for rows in memory."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from distenc import kernels
from distenc.errors import InvalidValueError
from distenc.rows.rows import Rows
from distenc.rows.terms import Outputs, TermSet
from distenc.rows.threads import for_each_key
from distenc.spec.blueprint_sets import BlueprintSet
from distenc.stats import matching
from distenc.stats.arrow_columns import is_missing
from distenc.stats.category_types import category_type
from distenc.stats.hashing import hash_columns
from distenc.values.lookup import Fallback, Lookup, LookupTable, Refusal


def look_up(
    rows: Rows, blueprints: BlueprintSet, tables: Sequence[LookupTable], fetched: dict[int, Lookup] | None = None
) -> Outputs:
    """The rows' outputs, from a table for each key of each encoder.

    A table in files is read through for the rows' categories, unless `fetched` has those already, by its position.
    """
    terms = TermSet(blueprints, rows)
    by_encoder = zip(blueprints, terms.by_encoder, strict=True)
    terms_by_table = [own.of_key(position) for blueprint, own in by_encoder for position in range(len(blueprint.keys))]

    def write_key(rows: Rows, position: int) -> None:
        lookup = fetched[position] if fetched and position in fetched else _needed_by(rows, tables[position])
        _write_terms(rows, lookup, terms_by_table[position])

    for_each_key(rows, [key for blueprint in blueprints for key in blueprint.keys], write_key)
    return terms.outputs()


def _needed_by(rows: Rows, table: LookupTable) -> Lookup:
    """A lookup that has at least these rows' categories. A table in files is read one file at a time."""
    if table.is_in_memory:
        return table.whole
    if not rows.size:
        return table.empty
    # Equal values have one hash whatever their types, so hashes pick out the matches. The lookup sorts out the rest.
    wanted = kernels.Index([pa.int64()])
    wanted.add([pa.array(rows.hashes(table.key))], rows.size)
    matches = []
    for part in map(table.build, table.table.parts()):
        codes = wanted.find([pa.array(hash_columns(part.categories))], len(part))
        matches.append(part.take(np.flatnonzero(codes > 0)))
    return table.empty.joined(matches)


class _SearchableLookup:
    """A lookup's hash table for columns of certain types. Threads can share it, since they only read it."""

    def __init__(self, lookup: Lookup, types: Sequence[pa.DataType]) -> None:
        categories, values = lookup.matched(types)
        self.index = kernels.Index(types)
        codes = self.index.add(categories, len(values))
        #: By code and term. The last row is for the code -1, of a category that is not in the index.
        self.values = np.tile(lookup.unseen_values, (len(self.index) + 1, 1))
        self.values[codes] = values
        #: The code 0, for the all-null category, is in every index but not in every lookup.
        self.lowest_seen_code = 0 if (codes == 0).any() else 1
        self.float_limits = lookup.float_limits(types)


def _write_terms(rows: Rows, lookup: Lookup, out: NDArray[Any]) -> None:
    """Write one key's terms to an array by term and row."""
    columns = list(map(_typed_if_blank, rows.key(lookup.key), lookup.categories))
    types = tuple(category_type(column.type) for column in columns)
    if types not in lookup.prepared:
        lookup.prepared[types] = _SearchableLookup(lookup, types)
    searchable: _SearchableLookup = lookup.prepared[types]
    for member, bits in searchable.float_limits.items():
        matching.check_exact(lookup.key[member], columns[member], bits)

    codes = searchable.index.find(columns, rows.size)
    kernels.gather(searchable.values, codes, out)
    if lookup.missing or isinstance(lookup.unseen, Refusal):
        unseen = codes < searchable.lowest_seen_code
        for column, fallback in zip(columns, lookup.missing, strict=False):
            missing = is_missing(column)
            _fall_back(out, missing, fallback)
            unseen &= ~missing
        _fall_back(out, unseen, lookup.unseen)


def _typed_if_blank(column: pa.ChunkedArray, categories: pa.Array) -> pa.ChunkedArray:
    """The column, in the categories' type if it has no value. pandas gives such a column an arbitrary type."""
    if category_type(column.type) != categories.type and is_missing(column).all():
        return pa.chunked_array([pa.nulls(len(column), categories.type)])
    return column


def _fall_back(out: NDArray[Any], applies: NDArray[np.bool_], fallback: Fallback) -> None:
    if not isinstance(fallback, Refusal):
        out[:, applies] = np.array(fallback)[:, None]
    elif applies.any():
        raise InvalidValueError(fallback.message)
