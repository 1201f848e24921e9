"""The SQL by which an exported query reads a row's own value and time, for the outputs that compare them."""

from __future__ import annotations

import pyarrow as pa

from distenc.export.sql_dialects import Dialect
from distenc.export.sql_text import Sql
from distenc.spec.blueprint import Blueprint
from distenc.spec.timing import scale_of
from distenc.stats.category_types import kind_of
from distenc.values.own_rows import OwnRow


def own_row(blueprint: Blueprint, dialect: Dialect) -> OwnRow:
    """What a model's outputs read of the rows of the source, whose alias is `s`."""
    fitted = blueprint.fitted_time_type

    def read_values(name: str) -> Sql:
        return Sql(dialect.as_float(f"s.{dialect.name(name)}"))

    def read_time(name: str) -> tuple[Sql, pa.DataType]:
        column = f"s.{dialect.name(name)}"
        scale = scale_of(fitted)
        ticks = dialect.ticks[scale].format(column) if scale in dialect.ticks else dialect.as_float(column)
        if dialect.failure is None or scale is None:
            return Sql(ticks), fitted
        patterns = (pattern for type_, pattern in dialect.type_patterns.items() if scale_of(type_) == scale)
        failure = dialect.failure(f"The time column {name!r} must hold {kind_of(fitted)}, as it did at fit. Cast it.")
        return Sql(
            f"CASE WHEN {dialect.lacks_type(column, '|'.join(patterns))} THEN {failure} ELSE {ticks} END"
        ), fitted

    return OwnRow.of(blueprint, read_values, read_time)
