"""Small Spark expressions that the other modules share."""

from __future__ import annotations

import math
import operator
from collections.abc import Sequence
from functools import reduce

import pyarrow as pa
from pyspark.sql import Column
from pyspark.sql import functions as F
from pyspark.sql import types as T

from distenc.spec.recipe import Recipe
from distenc.stats.category_types import BYTES, TEXT, category_type
from distenc.stats.formulas import Operations


def column(name: str) -> Column:
    """The column of exactly this name. This is the one place where a user's name is quoted."""
    return F.col("`" + name.replace("`", "``") + "`")


def physical_type_name(type_: pa.DataType) -> str:
    """Spark's name for the physical form of a category type."""
    if pa.types.is_decimal(type_):
        return f"decimal(38,{type_.scale})"
    if pa.types.is_floating(type_):
        return "double"
    return {TEXT: "string", BYTES: "binary"}.get(category_type(type_), "long")


def output_type(recipe: Recipe) -> T.DataType:
    return T.FloatType() if recipe.dtype == "float32" else T.DoubleType()


def struct(fields: dict[str, Column]) -> Column:
    """A struct of named fields. PySpark takes ten times as long for an `alias`, which adds up over hundreds of keys."""
    return F.named_struct(*(part for name, value in fields.items() for part in (F.lit(name), value)))


def aliased(columns: dict[str, Column]) -> list[Column]:
    """Each column under its name, for a `select`."""
    return [value.alias(name) for name, value in columns.items()]


def with_null_flags(columns: Sequence[Column]) -> list[Column]:
    """Arguments for a hash. Spark's hashes skip nulls, so a flag before each column tells (a, null) from (null, a)."""
    return [part for value in columns for part in (F.isnull(value), value)]


def any_null(columns: Sequence[Column]) -> Column:
    return reduce(operator.or_, (value.isNull() for value in columns))


def all_null(columns: Sequence[Column]) -> Column:
    return reduce(operator.and_, (value.isNull() for value in columns))


def number_or_null(number: float) -> Column:
    """A constant double, with null for NaN."""
    return F.lit(None if math.isnan(number) else number).cast("double")


#: With these, a formula runs on Spark columns.
SPARK = Operations(lambda test, then, otherwise: F.when(test, then).otherwise(otherwise), F.exp, F.log, number_or_null)
