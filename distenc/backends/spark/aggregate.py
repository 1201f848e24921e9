"""Sums and counts of all keys, as one distributed aggregation: each row is stacked into one for each key."""

from __future__ import annotations

from collections.abc import Sequence

import pyarrow as pa
import pyarrow.compute as pc
from pyspark.sql import Column, DataFrame, WindowSpec
from pyspark.sql import functions as F

from distenc import errors, keys
from distenc.backends.spark.columns import Columns, Member, struct
from distenc.backends.spark.slots import Slots
from distenc.errors import InvalidValueError
from distenc.keys import Key
from distenc.recipe import Recipe
from distenc.statistics import Moments

#: For each share of the rows, their number and the sum of their digests.
Counted = dict[int, tuple[float, float]]


def label_sum(labels: Column, target: Member, window: WindowSpec | None = None) -> Column:
    """Spark's `sum` drifts on many equal values far from zero, as they all round the same way.

    Cut to 24 bits, such values add up exactly, and the rest is too small for its rounding to matter.
    """
    parts = [labels]
    if keys.kind(target.type) not in ("booleans", "text"):
        coarse = F.when(F.abs(labels) < 1e38, labels.cast("float").cast("double")).otherwise(labels)
        parts = [coarse, labels - coarse]
    first, *rest = (F.sum(part) if window is None else F.sum(part).over(window) for part in parts)
    return sum(rest, first)


class Aggregation:
    """The cells of some keys, and of up to two more that check the rows in the same pass.

    The *audit* has a row's fault as its category, or null. With `shares`, the frame has the
    columns `share` and `digest`, and the *tally* adds up the digests of each share in place of labels.
    """

    def __init__(
        self, frame: DataFrame, columns: Columns, recipe: Recipe, keys: Sequence[Key], *, shares: bool = False
    ) -> None:
        self.frame, self.recipe, self.label = frame, recipe, columns.label(recipe)
        self._target, self._faults = columns.member(recipe.target), _faults(columns, recipe)
        fault = F.coalesce(*(F.when(found, number) for number, (found, _) in enumerate(self._faults)))
        checks = [fault.cast("long"), *[F.col("share")] * shares]
        self.keys = [*map(columns.key, keys), *([Member(check, pa.int64())] for check in checks)]
        self.audit, self.tally = len(keys), len(keys) + 1
        self.slots = Slots.of(self.keys)

    def cells(self, *by: str) -> DataFrame:
        """A lazy frame with the columns `by`, key, the slots, count, sum, and for "auto" variance."""
        label, beside = F.col("label"), list(by)
        if len(self.keys) > self.tally:
            label, beside = F.when(F.col("key") == self.tally, F.col("digest")).otherwise(label), [*by, "digest"]
        entries = F.array(*map(struct, self.slots.entries(self.keys)))
        # Spark would compute a column that stands beside the generator once for each stacked row.
        rows = self.frame.select(*beside, self.label.alias("label"), entries.alias("all"))
        stacked = rows.select(
            *beside, "label", F.inline_outer("all")
        )  # for `inline`, Spark adds a filter that repeats it all
        total = F.coalesce(label_sum(label, self._target), F.lit(0.0))
        sums = [F.count(label).cast("double").alias("count"), total.alias("sum")]
        if self.recipe.smoothing == "auto":
            sums.append(F.var_pop(F.when(F.col("key") == self.audit, label)).alias("variance"))
        return stacked.groupBy(*by, *self.slots.category).agg(*sums)

    def totals(self, cells: DataFrame) -> DataFrame:
        """From `cells("share")`. Variances do not add, so the audit keeps a row for each share."""
        apart = F.when(F.col("key") == self.audit, F.col("share")).alias("apart")
        sums = (F.sum(name).alias(name) for name in cells.columns if name in ("count", "sum", "variance"))
        return cells.groupBy(apart, *self.slots.category).agg(*sums).drop("apart")

    def moments(self, totals: pa.Table) -> Moments:
        """Those of all labels. It raises if a row has a fault."""
        moments, slot = Moments(), self.slots.names(self.audit)[0]
        for cell in totals.filter(pc.equal(totals["key"], self.audit)).to_pylist():
            if cell[slot] is not None:
                raise InvalidValueError(self._faults[cell[slot]][1])
            moments += Moments(cell["count"], cell["sum"], (cell.get("variance") or 0.0) * cell["count"])
        return moments

    def counted(self, totals: pa.Table) -> Counted:
        slot, cells = self.slots.names(self.tally)[0], totals.filter(pc.equal(totals["key"], self.tally))
        return {cell[slot]: (cell["count"], cell["sum"]) for cell in cells.to_pylist()}


def classes(frame: DataFrame, target: Member) -> list[str]:
    return [row[0] for row in frame.select(target.plain.alias("class")).dropna().distinct().limit(3).collect()]


def _faults(columns: Columns, recipe: Recipe) -> list[tuple[Column, str]]:
    """What no training row may be, each with its message."""
    faults = [(F.abs(columns.label(recipe)) == float("inf"), errors.infinite_target(recipe.target))]
    for name in recipe.scheme.required:
        faults.append((columns.member(name).plain.isNull(), errors.null_in(name, recipe.scheme.role)))
    for name in recipe.members if recipe.missing == "error" else ():
        faults.append((columns.member(name).plain.isNull(), errors.missing_value(name)))
    return faults
