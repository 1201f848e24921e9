"""What differs between the dialects of SQL that a model can be exported to."""

from __future__ import annotations

import re
from collections.abc import Callable
from dataclasses import dataclass, field

import pyarrow as pa

from distenc.errors import InvalidValueError
from distenc.stats.category_types import BYTES, DURATION, NAIVE, TEXT, TIME, ZONED


@dataclass(frozen=True)
class Dialect:
    """One dialect of SQL."""

    #: The mark around a name.
    quote: str
    #: The name of the 64-bit float type.
    double: str
    #: Makes the expression that fails with a message. Standard SQL has none.
    failure: Callable[[str], str] | None = None
    #: For each category type, a pattern for what `typeof` calls its columns.
    type_patterns: dict[pa.DataType, str] = field(default_factory=dict)
    #: By the kind of category that was fitted, how a column is written so that it compares as it does in distenc.
    comparisons: dict[str, str] = field(default_factory=dict)
    #: By the scale of a column of dates or timestamps, how it is written as microseconds since 1970.
    ticks: dict[str | None, str] = field(default_factory=dict)

    @property
    def compares_exactly(self) -> bool:
        """Whether the query refuses a column of another type, and is free of the warehouse's collation."""
        return bool(self.type_patterns)

    def stored(self, categories: pa.Array) -> pa.Array:
        """Categories as a lookup table holds them. Parquet has no durations, so those may become microseconds."""
        are_compared_as_numbers = categories.type == DURATION and "durations" in self.comparisons
        return categories.cast(pa.int64()) if are_compared_as_numbers else categories

    def name(self, *parts: str) -> str:
        """A quoted name, of one part or of several, such as a schema and a table."""
        if self.quote == "`" and any("${" in part for part in parts):
            raise InvalidValueError(f"Spark SQL would take the ${{...}} in {parts[-1]!r} for a variable. Rename it.")
        return ".".join(self.quote + part.replace(self.quote, 2 * self.quote) + self.quote for part in parts)

    def compared(self, column: str, kind: str) -> str:
        """A column as it is compared with categories of this kind."""
        return self.comparisons.get(kind, "{}").format(column)

    def as_float(self, column: str) -> str:
        """A column of numbers as floats."""
        return self.compared(f"CAST({column} AS {self.double})", "floats")

    def lacks_type(self, column: str, pattern: str) -> str:
        """The condition that the name of a column's type does not match a pattern."""
        return f"regexp_extract(typeof({column}), '^({pattern})$', 0) = ''"


_NAN_AS_NULL = {
    **dict.fromkeys(["integers", "floats"], "NULLIF({0}, CAST('NaN' AS DOUBLE))"),
    "nulls": "CASE WHEN lower(typeof({0}) || CAST({0} AS STRING)) NOT IN ('floatnan', 'doublenan') THEN {0} END",
}
#: DuckDB's own cast does not round down.
_DUCKDB_MICROSECONDS = (
    "CASE WHEN typeof({0}) = 'TIMESTAMP_NS'"
    " THEN make_timestamp(epoch_ns({0}) // 1000 - (epoch_ns({0}) % 1000 < 0)::INT)"
    " ELSE CAST({0} AS TIMESTAMP) END"
)

#: By its fields, since Spark subtracts timestamps through the session's zone.
_SPARK_WALL_TICKS = (
    "(((CAST(unix_date(CAST({0} AS DATE)) AS BIGINT) * 24 + hour({0})) * 60 + minute({0})) * 60000000"
    " + CAST(date_part('SECONDS', {0}) * 1000000 AS BIGINT))"
).replace("{0}", "CAST({0} AS TIMESTAMP_NTZ)")

DIALECTS = {
    # Left as they are, numbers would be compared with text as numbers, and 7 would match both '7' and '007'.
    "ansi": Dialect(
        quote='"',
        double="DOUBLE PRECISION",
        comparisons={"text": "({} || '')"},
        ticks=dict.fromkeys(["wall time", "instants"], "ROUND(EXTRACT(EPOCH FROM {}) * 1000000)"),
    ),
    "duckdb": Dialect(
        quote='"',
        double="DOUBLE",
        failure=lambda message: "error('" + message.replace("'", "''") + "')",
        type_patterns={
            TEXT: "VARCHAR|UUID|ENUM.*",
            BYTES: "BLOB",
            pa.bool_(): "BOOLEAN",
            pa.date32(): "DATE",
            pa.int64(): "U?(TINY|SMALL|BIG|HUGE)INT|U?INTEGER",
            pa.float32(): "FLOAT",
            pa.float64(): "DOUBLE",
            ZONED: "TIMESTAMP WITH TIME ZONE",
            NAIVE: "TIMESTAMP(_[MN]?S)?",
            DURATION: "INTERVAL",
            TIME: "TIME(_NS)?",
            pa.null(): '"?NULL"?',
        },
        comparisons={
            **_NAN_AS_NULL,
            "text": 'CAST({} AS VARCHAR) COLLATE "binary"',
            "naive timestamps": _DUCKDB_MICROSECONDS,
            "durations": "epoch_us(CAST({} AS INTERVAL))",
            "times of day": "CAST({} AS TIME)",
        },
        ticks={"wall time": f"epoch_us({_DUCKDB_MICROSECONDS})", "instants": "epoch_us({})"},
    ),
    "spark": Dialect(
        quote="`",
        double="DOUBLE",
        failure=lambda message: "raise_error('" + re.sub(r"[\\']", r"\\\g<0>", message) + "')",
        type_patterns={
            TEXT: "string|(var)?char.[0-9]+.",
            BYTES: "binary",
            pa.bool_(): "boolean",
            pa.date32(): "date",
            pa.int64(): "(tiny|small|big)?int",
            pa.float32(): "float",
            pa.float64(): "double",
            ZONED: "timestamp",
            NAIVE: "timestamp_ntz",
            pa.null(): "void",
        },
        comparisons=_NAN_AS_NULL,
        ticks={"wall time": _SPARK_WALL_TICKS, "instants": "unix_micros(CAST({} AS TIMESTAMP))"},
    ),
}
