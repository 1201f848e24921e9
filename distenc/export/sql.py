"""A fitted model as lookup tables, and a query that joins them."""

from __future__ import annotations

import itertools
import os
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any
from urllib.parse import quote

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from distenc import checks
from distenc.errors import InvalidTypeError, InvalidValueError
from distenc.export.own_columns import own_row
from distenc.export.sql_dialects import DIALECTS, Dialect
from distenc.export.sql_text import SQL, Sql, number
from distenc.model.sets import ModelSet
from distenc.spec.keys import Binned, Key, Member, column_of
from distenc.stats import matching
from distenc.stats.arrow_columns import is_missing
from distenc.stats.category_types import kind_of
from distenc.storage.places import Place
from distenc.values.lookup import Fallback, Lookup, Refusal
from distenc.values.outputs import finish

#: A branch of a CASE expression: its condition, and its value.
_Case = tuple[str, str]


@dataclass(frozen=True)
class SqlExport:
    """What `to_sql` returns. The query holds the prior, so replace it and the tables together."""

    query: str
    #: Arrow tables, by the name under which the query expects each.
    tables: dict[str, pa.Table] = field(repr=False)

    def write(self, path: str | os.PathLike[str]) -> None:
        """Write `query.sql`, and a Parquet file for each table, to a local folder or any fsspec URL."""
        folder = Place.of(path)
        for name, table in self.tables.items():
            content = pa.BufferOutputStream()
            pq.write_table(table, content)
            (folder / f"{quote(name, safe='')}.parquet").write(content.getvalue().to_pybytes())
        (folder / "query.sql").write(self.query.encode())


def export(models: ModelSet, source: str | Sequence[str], dialect_name: str, name: str | Sequence[str]) -> SqlExport:
    """The tables and the query that score `source`. The arguments are those of an encoder's `to_sql`."""
    dialect = DIALECTS[checks.choice("dialect", dialect_name, DIALECTS)]
    *schema, stem = _name_parts("name", name)
    output_type = "REAL" if models.blueprints.dtype == "float32" else dialect.double

    tables = {}
    joins = []
    filters = []
    outputs = []
    numbers = itertools.count()
    for model in models:
        terms: list[Sql] = []
        for position, key in enumerate(model.recipe.keys):
            key_number = next(numbers)
            alias = f"l{key_number}"
            join = _Join(key, model.lookup_in_memory(position), dialect, alias)
            if len(join.table):
                table_name = f"{stem}_{key_number}"
                tables[table_name] = join.table
                table = dialect.name(*schema, table_name)
                joins.append(f"LEFT JOIN {table} AS {alias} ON {join.condition(alias)}")
                if join.has_lookalikes:  # of several matches, only the one without an earlier one stays
                    earlier = f"e{key_number}"
                    is_earlier = f"{earlier}.ordinal < {alias}.ordinal"
                    joins.append(f"LEFT JOIN {table} AS {earlier} ON {join.condition(earlier)} AND {is_earlier}")
                    filters.append(f"{earlier}.ordinal IS NULL")
            terms += join.terms()
        values = finish(model.recipe.layout, terms, SQL, own_row(model.blueprint, dialect))
        for value, output in zip(values, model.recipe.outputs, strict=True):
            outputs.append(f"  CAST({value} AS {output_type}) AS {dialect.name(output)}")

    selected = ",\n".join(["SELECT\n  s.*", *outputs])
    lines = [selected, f"FROM {dialect.name(*_name_parts('source', source))} AS s", *joins]
    if filters:
        lines.append(f"WHERE {' AND '.join(filters)}")
    return SqlExport("\n".join(lines), tables)


class _Join:
    """One key's table, and the expressions that join it and read its terms. The source's alias is `s`."""

    def __init__(self, key: Key, lookup: Lookup, dialect: Dialect, alias: str) -> None:
        self._key = key
        self._dialect = dialect
        self._alias = alias
        self._columns = [f"s.{dialect.name(column_of(member))}" for member in key]
        self._compared = list(map(self._as_compared, key, self._columns, lookup.categories))
        self._missing = lookup.missing
        is_null = is_missing(lookup.categories[0])
        if len(key) == 1 and is_null.any():
            # Some warehouses can only run a null-safe join as a nested loop. So the query holds the null's values.
            self._missing = tuple(map(tuple, lookup.values[is_null]))
            lookup = lookup.take(np.flatnonzero(~is_null))
        self._lookup = lookup
        self._term_names = [f"encoding_{term}" if term else "encoding" for term in range(lookup.values.shape[1])]
        members = {
            f"key_{index}": dialect.stored(member)
            for index, member in enumerate(lookup.categories)
            if member.type != pa.null()
        }
        values = (pa.array(column, from_pandas=True) for column in lookup.values.T)
        self.table = pa.table(members | dict(zip(self._term_names, values, strict=True)))
        #: Whether the warehouse may match a row with several categories. The table then numbers its rows.
        self.has_lookalikes = not dialect.compares_exactly and _has_lookalikes(members)
        if self.has_lookalikes:
            self.table = self.table.append_column("ordinal", pa.array(np.arange(len(self.table))))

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
            if len(self.table):  # a term is null only where that of an unseen category is
                cases.append((f"{self._alias}.{name} IS NOT NULL", f"{self._alias}.{name}"))
            unseen = self._literal(self._lookup.unseen, term)
            lines = ["CASE", *(f"WHEN {test} THEN {value}" for test, value in cases), f"ELSE {unseen} END"]
            yield Sql("\n    ".join(lines) if cases else unseen)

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
        fitted = self._lookup.categories[position]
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


def _name_parts(parameter: str, name: Any) -> list[str]:
    expected = "a table's name, or a tuple such as (schema, name)"
    return [checks.text(parameter, part, expected) for part in checks.as_list(name) or [name]]


def _matches(name: str, fitted: pa.Array, type_: pa.DataType) -> bool:
    """Whether a column of this type can be compared with the fitted categories without rounding any."""
    if kind_of(type_) == kind_of(fitted.type) and not pa.types.is_floating(type_):
        return True
    try:
        converted = matching.convert(name, fitted, type_)
    except InvalidTypeError:
        return False
    return not pa.types.is_floating(type_) or converted.null_count == fitted.null_count
