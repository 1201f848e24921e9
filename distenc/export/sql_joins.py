"""One key's lookup as a table of a warehouse, and the SQL that joins it."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from distenc.errors import InvalidTypeError, InvalidValueError
from distenc.export.sql_dialects import Dialect
from distenc.export.sql_text import Sql, number
from distenc.spec.keys import Binned, Key, Member, column_of
from distenc.stats import matching
from distenc.stats.arrow_columns import is_missing
from distenc.stats.category_types import kind_of
from distenc.values.lookup import Fallback, Lookup, LookupTable, Refusal

#: A branch of a CASE expression: its condition, and its value.
_Case = tuple[str, str]


class Join:
    """One key's table, and the expressions that join it and read its terms. The source's alias is `s`."""

    def __init__(self, key: Key, lookups: LookupTable, dialect: Dialect, alias: str) -> None:
        self._key = key
        self._lookups = lookups
        self._dialect = dialect
        self._alias = alias
        # The query is made from this, which for a large key has only a few of the rows.
        lookup = lookups.whole if lookups.is_in_memory else _outline(lookups)
        self._columns = [f"s.{dialect.name(column_of(member))}" for member in key]
        self._compared = list(map(self._as_compared, key, self._columns, lookup.categories))
        self._missing = lookup.missing
        if (is_null := _is_lone_null(lookup)).any():
            self._missing = tuple(map(tuple, lookup.values[is_null]))
        self._lookup = _without_lone_null(lookup)
        self._term_names = [f"encoding_{term}" if term else "encoding" for term in range(lookup.values.shape[1])]
        self.has_rows = len(self._lookup) > 0
        #: Whether the warehouse may match a row with several categories. The table then numbers its rows.
        self.has_lookalikes = not dialect.compares_exactly and (
            not lookups.is_in_memory or _has_lookalikes(self._members(self._lookup))
        )

    @property
    def schema(self) -> pa.Schema:
        return self._table(self._lookup.take(np.arange(0)), 0).schema

    def parts(self) -> Iterator[pa.Table]:
        """The table, a part at a time."""
        rows = 0
        for lookup in map(_without_lone_null, self._lookups.parts()):
            yield self._table(lookup, rows)
            rows += len(lookup)

    def condition(self, alias: str) -> str:
        """What follows ON, where the table has this alias."""
        tests = []
        for position, (column, member) in enumerate(zip(self._compared, self._lookup.categories, strict=True)):
            if member.type == pa.null():
                tests.append(f"{column} IS NULL")
            else:
                equals = "IS NOT DISTINCT FROM" if member.null_count else "="
                tests.append(f"({column} {equals} {alias}.key_{position})")
        return " AND ".join(tests)

    def terms(self) -> Iterator[Sql]:
        """An expression for each of the key's terms."""
        guards = [case for position in range(len(self._key)) for case in self._type_guard(position)]
        for term, name in enumerate(self._term_names):
            cases = list(guards)
            for column, fallback in zip(self._compared, self._missing, strict=False):
                cases.append((f"{column} IS NULL", self._literal(fallback, term)))
            if self.has_rows:  # a term is null only where that of an unseen category is
                cases.append((f"{self._alias}.{name} IS NOT NULL", f"{self._alias}.{name}"))
            unseen = self._literal(self._lookup.unseen, term)
            lines = ["CASE", *(f"WHEN {test} THEN {value}" for test, value in cases), f"ELSE {unseen} END"]
            yield Sql("\n    ".join(lines) if cases else unseen)

    def _members(self, lookup: Lookup) -> dict[str, pa.Array]:
        """The table's columns of categories. A member that is always null has none."""
        by_index = enumerate(lookup.categories)
        return {f"key_{index}": self._dialect.stored(member) for index, member in by_index if member.type != pa.null()}

    def _table(self, lookup: Lookup, earlier_rows: int) -> pa.Table:
        values = (pa.array(column, from_pandas=True) for column in lookup.values.T)
        columns = self._members(lookup) | dict(zip(self._term_names, values, strict=True))
        if self.has_lookalikes:
            columns["ordinal"] = pa.array(earlier_rows + np.arange(len(lookup)))
        return pa.table(columns)

    def _as_compared(self, member: Member, column: str, fitted: pa.Array) -> str:
        """A member's value in a row of the source, as it is compared with the fitted categories."""
        if not isinstance(member, Binned):
            return self._dialect.compared(column, kind_of(fitted.type))
        value = self._dialect.as_float(column)
        below_edges = (f"WHEN {value} < {number(edge)} THEN {bin_}" for bin_, edge in enumerate(member.edges))
        return f"(CASE {' '.join(below_edges)} WHEN {value} IS NOT NULL THEN {len(member.edges)} END)"

    def _type_guard(self, position: int) -> list[_Case]:
        """A case that fails for a column of another type. A warehouse would cast it, and match 7 to '7' and '007'."""
        member = self._key[position]
        fitted = (self._lookup.sample or self._lookup.categories)[position]
        patterns = self._dialect.type_patterns
        if isinstance(member, Binned):  # any number will do, and the cast refuses most else
            return []
        if not self._dialect.compares_exactly or fitted.null_count == len(fitted):
            return []
        accepted = "|".join(pattern for type_, pattern in patterns.items() if _matches(member, fitted, type_))
        if pa.types.is_decimal(fitted.type):  # Spark rounds to compare two scales
            accepted += f"|(decimal|DECIMAL)[(][0-9]+,{fitted.type.scale}[)]"
        message = f"Column {member!r} must hold {kind_of(fitted.type)} ({fitted.type}), as it did at fit. Cast it."
        test = self._dialect.lacks_type(self._columns[position], accepted)
        return [(test, self._literal(Refusal(message), 0))]

    def _literal(self, fallback: Fallback, term: int) -> str:
        if not isinstance(fallback, Refusal):
            return number(fallback[term])
        if self._dialect.failure is None:
            raise InvalidValueError(
                "Standard SQL cannot raise an error, as unseen='error' and missing='error' need. "
                "Take the dialect 'duckdb' or 'spark', or fit with 'null' and look for nulls in the result."
            )
        return self._dialect.failure(fallback.message)


def _outline(lookups: LookupTable) -> Lookup:
    """A few rows of a large key's lookup: from each part and for each member, one that is null and one that is not."""
    outlines = []
    for part in filter(len, lookups.parts()):
        are_null = list(map(is_missing, part.categories))
        outlines.append(part.take(np.union1d(np.argmax(are_null, axis=1), np.argmin(are_null, axis=1))))
    return lookups.empty.joined(outlines)


def _is_lone_null(lookup: Lookup) -> NDArray[np.bool_]:
    """For each category, whether it is the null of a key that has one member."""
    return is_missing(lookup.categories[0]) & (len(lookup.key) == 1)


def _without_lone_null(lookup: Lookup) -> Lookup:
    """The rows of a table. Some warehouses run a null-safe join as a nested loop, so the query has a null's values."""
    is_null = _is_lone_null(lookup)
    return lookup.take(np.flatnonzero(~is_null)) if is_null.any() else lookup


def _has_lookalikes(members: dict[str, pa.Array]) -> bool:
    """Whether a lenient collation, or a comparison of numbers as floats, makes two of these categories equal."""
    blurred = pa.table({name: _blurred(member) for name, member in members.items()})
    return bool(members) and len(blurred.group_by(list(members)).aggregate([])) < len(blurred)


def _blurred(categories: pa.Array) -> pa.Array:
    """Text without its letter case, accents and trailing spaces, and numbers as floats."""
    kind = kind_of(categories.type)
    if kind == "text":
        without_accents = pc.replace_substring_regex(pc.utf8_normalize(categories, "NFKD"), r"\p{Mn}", "")
        return pc.utf8_lower(pc.utf8_rtrim_whitespace(without_accents))
    return categories.cast(pa.float64(), safe=False) if kind in ("integers", "decimals") else categories


def _matches(name: str, fitted: pa.Array, type_: pa.DataType) -> bool:
    """Whether a column of this type can be compared with the fitted categories without rounding any."""
    if kind_of(type_) == kind_of(fitted.type) and not pa.types.is_floating(type_):
        return True
    try:
        converted = matching.convert(name, fitted, type_)
    except InvalidTypeError:
        return False
    return not pa.types.is_floating(type_) or converted.null_count == fitted.null_count
