"""Sums as Spark columns: those of a single row, and of many rows or cells together."""

from __future__ import annotations

from collections.abc import Sequence

from pyspark.sql import Column, WindowSpec
from pyspark.sql import functions as F

from distenc.backends.spark.columns import Columns
from distenc.kernels.pooling import SQUARES, WEIGHT
from distenc.spec.recipe import Recipe
from distenc.stats import categories as keys
from distenc.stats.formulas import Sums
from distenc.storage import parquet_tables as stored

#: By channel and field.
Fields = Sequence[Sequence[Column]]


def read(shape: Sequence[int], prefix: str = "") -> list[list[Column]]:
    return [[F.col(prefix + name) for name in names] for names in stored.sum_names(shape)]


def named(sums: Fields, prefix: str = "") -> dict[str, Column]:
    by_channel = zip(stored.sum_names((len(sums), len(sums[0]))), sums, strict=True)
    return {prefix + name: column for names, own in by_channel for name, column in zip(names, own, strict=True)}


def names(shape: Sequence[int]) -> list[str]:
    return [name for own in stored.sum_names(shape) for name in own]


def most(shape: Sequence[int]) -> Column:
    """The labelled rows, for the target that has the most."""
    counts = [fields[0] for fields in read(shape)]
    return F.greatest(*counts) if len(counts) > 1 else counts[0]


def of_row(label: Column, weight: Column | None, fields: int) -> list[Column]:
    """They are null without a label."""
    one = F.when(label.isNotNull(), 1.0)
    own = [one, label, one] if weight is None else [one, label * weight, one * weight]
    return [*own, one * 0.0][:fields]


def of_rows(recipe: Recipe, fields: int) -> list[list[Column]]:
    """From the columns of `Columns.labels`."""
    weight = None if recipe.weight is None else F.col("row_weight")
    return [of_row(F.col(name), weight, fields) for name in recipe.layout.label_names]


def may_drift(columns: Columns, recipe: Recipe) -> list[list[bool]]:
    """By channel and field up to the weight, whether rows add other values than 0 and 1."""
    weighted, kinds = (
        recipe.weight is not None,
        (keys.kind(columns.type_of(c.target.name)) for c in recipe.layout.channels),
    )
    return [
        [False, weighted or not (kind == "booleans" or channel.target.has_classes(kind)), weighted]
        for channel, kind in zip(recipe.layout.channels, kinds, strict=True)
    ]


def together(
    parts: Fields, window: WindowSpec | None = None, drifts: Sequence[Sequence[bool]] = ()
) -> list[list[Column]]:
    """Aggregates over a group or a window, which are 0 for nothing."""

    def over(aggregate: Column) -> Column:
        return F.coalesce(aggregate if window is None else aggregate.over(window), F.lit(0.0))

    def total(values: Column, drifts: bool = False) -> Column:
        """Spark's `sum` drifts on many equal values far from zero, as they all round the same way.

        Cut to 24 bits, such values add up exactly, and the rest is too small for its rounding to matter.
        """
        if not drifts:
            return over(F.sum(values))
        coarse = F.when(F.abs(values) < 1e38, values.cast("float").cast("double")).otherwise(values)
        return over(F.sum(coarse)) + over(F.sum(values - coarse))

    def between(part: Sums, whole: Sums) -> Column:
        """The weighted squares of the parts' means about the whole's mean m.

        Spark has no weighted variance. But with x for a part's mean and w for its weight, they are
        the co-moment of w * (x - m) and x. That is linear in m, and Spark merges co-moments centred.
        """
        mean = F.when(part.weight > 0, part.total / part.weight)
        by_total, by_weight = (over(F.covar_pop(own, mean)) for own in (part.total, part.weight))
        spread = by_total - F.when(whole.weight > 0, whole.total / whole.weight).otherwise(0.0) * by_weight
        return F.greatest(spread * over(F.count(mean)), F.lit(0.0))

    result = []
    for channel, fields in enumerate(parts):
        sums = [total(own, bool(drifts) and drifts[channel][at]) for at, own in enumerate(fields[: WEIGHT + 1])]
        if len(fields) > SQUARES:
            sums.append(total(fields[SQUARES]) + between(Sums.of(fields), Sums.of(sums)))
        result.append(sums)
    return result
