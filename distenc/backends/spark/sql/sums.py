"""Sums as Spark columns: those of a single row, and those of many rows or cells together."""

from __future__ import annotations

from collections.abc import Sequence

import pyarrow as pa
from pyspark.sql import Column, WindowSpec
from pyspark.sql import functions as F

from distenc.backends.spark.columns import Columns
from distenc.kernels.arrays import Floats
from distenc.kernels.pooling import COUNT, FIELDS, SQUARES, WEIGHT
from distenc.spec.recipe import Recipe
from distenc.stats.category_types import kind_of
from distenc.stats.formulas import Sums
from distenc.storage.parquet_tables import sum_names, sums_from_columns

#: Sums by channel and field.
Fields = Sequence[Sequence[Column]]


def names(shape: Sequence[int]) -> list[str]:
    """The names of the columns that hold sums of this shape."""
    return [name for of_channel in _names_by_channel(shape) for name in of_channel]


def _names_by_channel(shape: Sequence[int]) -> list[list[str]]:
    channels, fields = shape
    return sum_names(channels, FIELDS[:fields])


def of_table(table: pa.Table, shape: Sequence[int]) -> Floats:
    """The sums that a collected table holds in columns of those names, by row, channel and field."""
    channels, fields = shape
    return sums_from_columns(table, channels, FIELDS[:fields])


def read(shape: Sequence[int], prefix: str = "") -> list[list[Column]]:
    """The sums that a frame holds in columns of those names, with a prefix before each."""
    return [[F.col(prefix + name) for name in of_channel] for of_channel in _names_by_channel(shape)]


def named(sums: Fields, prefix: str = "") -> dict[str, Column]:
    """Some sums, under the names by which `read` finds them."""
    columns = (column for fields in sums for column in fields)
    return {prefix + name: column for name, column in zip(names((len(sums), len(sums[0]))), columns, strict=True)}


def largest_count(shape: Sequence[int]) -> Column:
    """A row's number of labels, in the target of which it has the most."""
    counts = [fields[COUNT] for fields in read(shape)]
    return F.greatest(*counts) if len(counts) > 1 else counts[0]


def of_row(label: Column, weight: Column | None, fields: int) -> list[Column]:
    """The first fields of one channel's sums for a single row. They are null without a label."""
    one = F.when(label.isNotNull(), 1.0)
    total_and_weight = [label, one] if weight is None else [label * weight, one * weight]
    return [one, *total_and_weight, one * 0.0][:fields]


def of_rows(recipe: Recipe, fields: int) -> list[list[Column]]:
    """The sums of a single row in all channels, from the columns of `Columns.labels`."""
    weight = None if recipe.weight is None else F.col("row_weight")
    return [of_row(F.col(name), weight, fields) for name in recipe.layout.label_names]


def may_drift(columns: Columns, recipe: Recipe) -> list[list[bool]]:
    """By channel, for the count, the sum and the weight: whether rows add other values than 0 and 1."""
    has_weights = recipe.weight is not None
    drifts = []
    for target, *_ in recipe.layout.channels:
        kind = kind_of(columns.type_of(target.name)) if recipe.targets else "booleans"
        has_any_numbers = not (kind == "booleans" or target.has_classes(kind))
        drifts.append([False, has_weights or has_any_numbers, has_weights])
    return drifts


def together(
    parts: Fields, window: WindowSpec | None = None, drifts: Sequence[Sequence[bool]] = ()
) -> list[list[Column]]:
    """The aggregates that add up sums over a group or a window. They are 0 for nothing. `drifts` is of `may_drift`."""

    def over(aggregate: Column) -> Column:
        return F.coalesce(aggregate if window is None else aggregate.over(window), F.lit(0.0))

    def added_up(values: Column, may_drift: bool = False) -> Column:
        if not may_drift:
            return over(F.sum(values))
        # Spark's `sum` drifts on many equal values far from zero, as they all round the same way. Cut to 24 bits, such
        # values add up exactly, and the rest is too small for its rounding to matter.
        coarse = F.when(F.abs(values) < 1e38, values.cast("float").cast("double")).otherwise(values)
        return over(F.sum(coarse)) + over(F.sum(values - coarse))

    def squares_between(part: Sums, whole: Sums) -> Column:
        """The weighted squares of the parts' means about the whole's mean m.

        Spark has no weighted variance. But with x for a part's mean and w for its weight, these squares are the sum of
        the centred products of w * (x - m) and x. That is linear in m, and Spark's covariance adds up such products.
        """
        mean = F.when(part.weight > 0, part.total / part.weight)
        whole_mean = F.when(whole.weight > 0, whole.total / whole.weight).otherwise(0.0)
        covariance = over(F.covar_pop(part.total, mean)) - whole_mean * over(F.covar_pop(part.weight, mean))
        return F.greatest(covariance * over(F.count(mean)), F.lit(0.0))

    result = []
    for channel, fields in enumerate(parts):
        sums = [
            added_up(values, bool(drifts) and drifts[channel][field])
            for field, values in enumerate(fields[: WEIGHT + 1])
        ]
        if len(fields) > SQUARES:
            sums.append(added_up(fields[SQUARES]) + squares_between(Sums.of(fields), Sums.of(sums)))
        result.append(sums)
    return result
