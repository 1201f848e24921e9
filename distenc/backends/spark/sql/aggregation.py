"""Sums and counts of all keys, as one distributed aggregation: each row is stacked into one for each key."""

from __future__ import annotations

import copy
import math
from collections.abc import Sequence

import pyarrow as pa
import pyarrow.compute as pc
from pyspark.sql import Column, DataFrame
from pyspark.sql import functions as F

from distenc import errors
from distenc.backends.spark.columns import Columns, Member, aliased, struct
from distenc.backends.spark.sql import sums
from distenc.backends.spark.sql.stacking import Slots
from distenc.errors import InvalidValueError
from distenc.spec.recipe import Recipe
from distenc.spec.targets import Target, class_name
from distenc.stats import categories as keys
from distenc.stats.categories import Key
from distenc.stats.labels import Moments
from distenc.storage import parquet_tables as stored

#: For each share of the rows, their number and the sum of their digests.
Counted = dict[int, tuple[float, float]]


class Aggregation:
    """The cells of some keys, and of up to two more that check the rows in the same pass.

    The *audit* has a row's fault as its category, or null. With `shares`, the frame has the
    columns `share` and `digest`, and the *tally* adds up the digests of each share in place of labels.
    """

    def __init__(
        self, frame: DataFrame, columns: Columns, recipe: Recipe, keys: Sequence[Key], *, shares: bool = False
    ) -> None:
        self.frame, self.recipe, self.labels = frame, recipe, columns.labels(recipe)
        self.drifts, self._faults = sums.may_drift(columns, recipe), _faults(columns, recipe, self.labels)
        fault = F.coalesce(*(F.when(found, number) for number, (found, _) in enumerate(self._faults)))
        checks = [fault.cast("long"), *[F.col("share")] * shares]
        self.keys = [*map(columns.key, keys), *([Member(check, pa.int64())] for check in checks)]
        self.audit, self.tally = len(keys), len(keys) + 1
        self.slots = Slots.of(self.keys, recipe.shape)
        members = dict.fromkeys(member for key in keys for member in key)
        names = {member: f"member_{at}" for at, member in enumerate(members)}
        #: For each key, the columns of its members in `rows`.
        self.names = [*([names[member] for member in key] for key in keys), ["fault"], *[["share"]] * shares]

    def rows(self) -> DataFrame:
        """All that it reads, as plain columns."""
        members = {name: member.plain for pairs in map(zip, self.names, self.keys) for name, member in pairs}
        return self.frame.select(*aliased(members | self.labels), *["digest"] * ("share" in members))

    def over(self, rows: DataFrame) -> Aggregation:
        """The same aggregation of other `rows`."""
        other = copy.copy(self)
        other.frame, other.labels = rows, {name: F.col(name) for name in self.labels}
        other.keys = [[Member(F.col(name), own.type) for name, own in key] for key in map(zip, self.names, self.keys)]
        return other

    def cells(self, *by: str) -> DataFrame:
        """A lazy frame with the columns `by`, key, the slots, and sums in the recipe's `overall_shape`."""
        added, beside = sums.of_rows(self.recipe, self.recipe.overall_shape[1]), list(by)
        if len(self.keys) > self.tally:
            tallied = zip(sums.of_row(F.col("digest"), None, len(added[0])), added[0], strict=True)
            added[0] = [F.when(F.col("key") == self.tally, digest).otherwise(own) for digest, own in tallied]
            beside.append("digest")
        entries = F.array(*map(struct, self.slots.entries(self.keys)))
        # Spark would compute a column that stands beside the generator once for each stacked row.
        rows = self.frame.select(*beside, *aliased(self.labels), entries.alias("all"))
        # For `inline`, Spark adds a filter that repeats it all.
        stacked = rows.select(*beside, *self.labels, F.inline_outer("all"))
        return stacked.groupBy(*by, *self.slots.category).agg(*self._together(added, self.drifts))

    def totals(self, cells: DataFrame) -> DataFrame:
        """From `cells("share")`."""
        return cells.groupBy(*self.slots.category).agg(*self._together(sums.read(self.recipe.overall_shape), ()))

    def moments(self, totals: pa.Table) -> Moments:
        """Those of all labels. It raises if a row has a fault."""
        audited = totals.filter(pc.equal(totals["key"], self.audit))
        for fault in audited[self.slots.names(self.audit)[0]].drop_null().to_pylist():
            raise InvalidValueError(self._faults[fault][1])
        parts = stored.sums_in(audited, self.recipe.overall_shape) if len(audited) else ()
        return Moments.together(map(Moments, parts), self.recipe)

    def counted(self, totals: pa.Table) -> Counted:
        slot, cells = self.slots.names(self.tally)[0], totals.filter(pc.equal(totals["key"], self.tally))
        return {cell[slot]: (cell["count"], cell["sum"]) for cell in cells.to_pylist()}

    def _together(self, parts: sums.Fields, drifts: Sequence[Sequence[bool]]) -> list[Column]:
        """Fields that only the moments need are 0 for the other keys."""
        own, audited = self.recipe.shape[1], F.col("key") == self.audit
        narrowed = [[*fields[:own], *(F.when(audited, field) for field in fields[own:])] for fields in parts]
        return aliased(sums.named(sums.together(narrowed, drifts=drifts)))


def classes(frame: DataFrame, member: Member, target: Target) -> list[str]:
    """The first rows may be enough to tell that there are too many."""
    values, most = frame.select(member.plain.alias("class")).dropna(), target.most_classes
    found = values.limit(10_000).distinct().limit(most + 1).collect() if target.is_multiclass else []
    found = found if len(found) > most else values.distinct().limit(most + 1).collect()
    return [class_name(target.name, bool(value) if member.type == pa.bool_() else value) for (value,) in found]


def _faults(columns: Columns, recipe: Recipe, labels: dict[str, Column]) -> list[tuple[Column, str]]:
    """What no training row may be, each with its message."""
    faults, labelled = [], []
    for target, own in zip(recipe.targets, recipe.layout.by_target, strict=True):
        label = labels[recipe.layout.label_names[own[0]]]
        labelled.append(label)
        faults.append((F.abs(label) == math.inf, errors.infinite_target(target.name)))
        if "woe" in recipe.kinds:
            faults.append((~label.isin(0.0, 1.0), errors.not_two_classes(target.name)))
        if target.known and not target.has_classes(keys.kind(columns.type_of(target.name))):
            faults.append((label.isNotNull(), errors.not_text(target.name)))
    if recipe.weight is not None:
        weight = labels["row_weight"]
        is_bad = weight.isNull() | (weight < 0) | (weight == math.inf)
        faults.append((F.coalesce(*labelled).isNotNull() & is_bad, errors.bad_weight(recipe.weight)))
    for name in recipe.scheme.required:
        faults.append((columns.member(name).plain.isNull(), errors.null_in(name, recipe.scheme.role)))
    if recipe.timing.label_time is not None:
        early = errors.early_label(recipe.timing.label_time, recipe.scheme.columns[0])
        faults.append((labels["arrival"] < labels["time"], early))
    for name in recipe.members if recipe.missing == "error" else ():
        faults.append((columns.member(name).plain.isNull(), errors.missing_value(name)))
    return faults
