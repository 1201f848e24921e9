"""A fitted model as lookup tables, and a query that joins them."""

from __future__ import annotations

import os
import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any
from urllib.parse import quote

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from distenc import checks as parameters
from distenc.errors import InvalidTypeError, InvalidValueError
from distenc.export.sql_text import SQL, Sql, number
from distenc.model.lookup import Fallback, Lookup, Refusal
from distenc.model.model import Model
from distenc.model.outputs import finish
from distenc.spec import keys as bins
from distenc.spec.keys import Binned, Member
from distenc.stats import categories as keys
from distenc.storage.places import Place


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


@dataclass(frozen=True)
class _Dialect:
    quote: str
    double: str
    #: Makes the expression that fails with a message. Standard SQL has none.
    failure: Callable[[str], str] | None = None
    #: For each category type, a pattern for what `typeof` calls its columns.
    types: dict[pa.DataType, str] = field(default_factory=dict)
    #: How a column is written to be compared as distenc compares, by the kind that was fitted.
    compared: dict[str, str] = field(default_factory=dict)

    def name(self, *parts: str) -> str:
        if self.quote == "`" and any("${" in part for part in parts):
            raise InvalidValueError(f"Spark SQL would take the ${{...}} in {parts[-1]!r} for a variable. Rename it.")
        return ".".join(self.quote + part.replace(self.quote, 2 * self.quote) + self.quote for part in parts)


_WITHOUT_NAN = {
    **dict.fromkeys(["integers", "floats"], "NULLIF({0}, CAST('NaN' AS DOUBLE))"),
    "nulls": "CASE WHEN lower(typeof({0}) || CAST({0} AS STRING)) NOT IN ('floatnan', 'doublenan') THEN {0} END",
}
#: DuckDB's own cast does not round down.
_DUCKDB_MICROSECONDS = (
    "CASE WHEN typeof({0}) = 'TIMESTAMP_NS'"
    " THEN make_timestamp(epoch_ns({0}) // 1000 - (epoch_ns({0}) % 1000 < 0)::INT)"
    " ELSE CAST({0} AS TIMESTAMP) END"
)
_DIALECTS = {
    "ansi": _Dialect('"', "DOUBLE PRECISION"),
    "duckdb": _Dialect(
        '"',
        "DOUBLE",
        lambda message: "error('" + message.replace("'", "''") + "')",
        {
            keys.TEXT: "VARCHAR|ENUM.*", keys.BYTES: "BLOB", pa.bool_(): "BOOLEAN", pa.date32(): "DATE",
            pa.int64(): "U?(TINY|SMALL|BIG|HUGE)INT|U?INTEGER", pa.float32(): "FLOAT", pa.float64(): "DOUBLE",
            keys.ZONED: "TIMESTAMP WITH TIME ZONE", keys.NAIVE: "TIMESTAMP(_[MN]?S)?",
            pa.null(): '"?NULL"?',
        },
        {**_WITHOUT_NAN, "text": 'CAST({} AS VARCHAR) COLLATE "binary"', "naive timestamps": _DUCKDB_MICROSECONDS},
    ),
    "spark": _Dialect(
        "`",
        "DOUBLE",
        lambda message: "raise_error('" + re.sub(r"[\\']", r"\\\g<0>", message) + "')",
        {
            keys.TEXT: "string|(var)?char.[0-9]+.", keys.BYTES: "binary", pa.bool_(): "boolean", pa.date32(): "date",
            pa.int64(): "(tiny|small|big)?int", pa.float32(): "float", pa.float64(): "double",
            keys.ZONED: "timestamp", keys.NAIVE: "timestamp_ntz", pa.null(): "void",
        },
        _WITHOUT_NAN,
    ),
}  # fmt: skip


def export(model: Model, source: str | Sequence[str], dialect: str, name: str | Sequence[str]) -> SqlExport:
    spoken = _DIALECTS[parameters.choice("dialect", dialect, *_DIALECTS)]
    *schema, stem = _parts("name", name)
    recipe, terms, joins, tables = model.recipe, list[Sql](), [], {}
    for at in range(len(recipe.keys)):
        key = _Key(model.lookup_in_memory(at), spoken, f"l{at}")
        if len(key.table):
            tables[f"{stem}_{at}"] = key.table
            joins.append(f"LEFT JOIN {spoken.name(*schema, f'{stem}_{at}')} AS l{at} ON {key.condition()}")
        terms += key.terms()
    type_ = "REAL" if recipe.dtype == "float32" else spoken.double
    values = zip(finish(recipe.layout, terms, SQL), recipe.outputs, strict=True)
    outputs = [f"  CAST({value} AS {type_}) AS {spoken.name(output)}" for value, output in values]
    selected = ",\n".join(["SELECT\n  s.*", *outputs])
    return SqlExport("\n".join([selected, f"FROM {spoken.name(*_parts('source', source))} AS s", *joins]), tables)


def _parts(parameter: str, name: Any) -> list[str]:
    expected = "a table's name, or a tuple such as (schema, name)"
    parts = list(name) if parameters.is_listing(name) else []
    return [parameters.text(parameter, part, expected) for part in parts or [name]]


class _Key:
    """One key's table and expressions."""

    def __init__(self, lookup: Lookup, dialect: _Dialect, alias: str) -> None:
        self._dialect, self._alias = dialect, alias
        self._columns = [f"s.{dialect.name(bins.source(member))}" for member in lookup.key]
        self._compared = list(map(self._as_compared, lookup.key, self._columns, lookup.categories))
        self._missing = lookup.missing
        if len(lookup.key) == 1 and (nulls := keys.is_missing(lookup.categories[0])).any():
            # Some warehouses can only run a null-safe join as a nested loop.
            self._missing, lookup = tuple(map(tuple, lookup.values[nulls])), lookup.take(np.flatnonzero(~nulls))
        self._lookup = lookup
        members = {f"key_{at}": member for at, member in enumerate(lookup.categories) if member.type != pa.null()}
        self._names = [f"encoding_{at}" if at else "encoding" for at in range(len(lookup.padding))]
        values = (pa.array(column, from_pandas=True) for column in lookup.values.T)
        self.table = pa.table(members | dict(zip(self._names, values, strict=True)))

    def _as_compared(self, member: Member, column: str, fitted: pa.Array) -> str:
        if not isinstance(member, Binned):
            return self._dialect.compared.get(keys.kind(fitted.type), "{}").format(column)
        value = self._dialect.compared.get("floats", "{}").format(f"CAST({column} AS {self._dialect.double})")
        before = (f"WHEN {value} < {number(edge)} THEN {at}" for at, edge in enumerate(member.edges))
        return f"(CASE {' '.join(before)} WHEN {value} IS NOT NULL THEN {len(member.edges)} END)"

    def condition(self) -> str:
        return " AND ".join(
            f"{column} IS NULL"
            if member.type == pa.null()
            else f"({column} {'IS NOT DISTINCT FROM' if member.null_count else '='} {self._alias}.key_{at})"
            for at, (column, member) in enumerate(zip(self._compared, self._lookup.categories, strict=True))
        )

    def terms(self) -> Iterator[Sql]:
        guards = [case for at in range(len(self._columns)) for case in self._type_guard(at)]
        for at, name in enumerate(self._names):
            missing = zip(self._compared, self._missing, strict=False)
            cases = [*guards, *((f"{column} IS NULL", self._literal(value, at)) for column, value in missing)]
            if len(self.table):  # a term is null only where that of an unseen category is
                cases.append((f"{self._alias}.{name} IS NOT NULL", f"{self._alias}.{name}"))
            value = self._literal(self._lookup.unseen, at)
            lines = ["CASE", *(f"WHEN {test} THEN {then}" for test, then in cases), f"ELSE {value} END"]
            yield Sql("\n    ".join(lines) if cases else value)

    def _type_guard(self, at: int) -> list[tuple[str, str]]:
        """A warehouse would cast a column of another type by itself, and match 7 to both '7' and '007'."""
        name, fitted = self._lookup.key[at], self._lookup.categories[at]
        if isinstance(name, Binned):  # any number will do, and the cast refuses most else
            return []
        if not self._dialect.types or fitted.null_count == len(fitted):
            return []
        accepted = "|".join(pattern for type_, pattern in self._dialect.types.items() if _matches(name, fitted, type_))
        if pa.types.is_decimal(fitted.type):  # Spark rounds to compare two scales
            accepted += f"|(decimal|DECIMAL)[(][0-9]+,{fitted.type.scale}[)]"
        message = f"Column {name!r} must hold {keys.kind(fitted.type)} ({fitted.type}), as it did at fit. Cast it."
        test = f"regexp_extract(typeof({self._columns[at]}), '^({accepted})$', 0) = ''"
        return [(test, self._literal(Refusal(message), 0))]

    def _literal(self, value: Fallback, term: int) -> str:
        if not isinstance(value, Refusal):
            return number(value[term])
        if self._dialect.failure is None:
            raise InvalidValueError(
                "Standard SQL cannot raise an error, as unseen='error' and missing='error' need. "
                "Take the dialect 'duckdb' or 'spark', or fit with 'null' and look for nulls in the result."
            )
        return self._dialect.failure(value.message)


def _matches(name: str, fitted: pa.Array, type_: pa.DataType) -> bool:
    """Whether a column of this type can be compared with the fitted categories without rounding any."""
    if keys.kind(type_) == keys.kind(fitted.type) and not pa.types.is_floating(type_):
        return True
    try:
        converted = keys.convert(name, fitted, type_)
    except InvalidTypeError:
        return False
    return not pa.types.is_floating(type_) or converted.null_count == fitted.null_count
