"""The sums of all keys, as one distributed aggregation: each row is stacked into one row for each key.

Up to two further keys check the rows in the same pass:

    the key of faults      has as its category the number of a row's first fault, or null. Its sums are the grand total
    the key of checksums   has the shard as its category, and adds up digests in place of labels
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pyspark.sql import Column, DataFrame
from pyspark.sql import functions as F

from distenc import errors
from distenc.backends.spark.columns import Columns, PhysicalColumn
from distenc.backends.spark.expressions import aliased, struct
from distenc.backends.spark.shards import Checksums
from distenc.backends.spark.sql import sums
from distenc.backends.spark.sql.stacking import Stacking
from distenc.errors import InvalidValueError
from distenc.kernels.pooling import SUM
from distenc.spec.keys import CellKey
from distenc.spec.recipe import Recipe
from distenc.stats.category_types import kind_of
from distenc.stats.labels import GrandTotal


class _Fault(NamedTuple):
    """Something that no training row may be."""

    condition: Column
    message: str


@dataclass(frozen=True)
class Aggregation:
    """Some keys of a frame, and the expressions that add up their labels."""

    frame: DataFrame
    recipe: Recipe
    #: What `Columns.labels` gives.
    labels: dict[str, Column]
    #: For each key, and then for those that check the rows, its members by the names that they have in `rows`.
    keys: list[dict[str, PhysicalColumn]]
    #: The position of the key of faults. Any key of checksums comes after it.
    faults_key: int
    fault_messages: list[str]
    #: What `sums.may_drift` gives.
    drifts: list[list[bool]]

    @classmethod
    def of(
        cls, frame: DataFrame, columns: Columns, recipe: Recipe, keys: Sequence[CellKey], *, by_shard: bool = False
    ) -> Aggregation:
        """The aggregation of a frame's labels by each of some keys.

        With `by_shard`, the frame has the columns "shard" and "digest", and there is a key of checksums.
        """
        members = dict.fromkeys(member for key in keys for member in key)
        names = {member: f"member_{position}" for position, member in enumerate(members)}
        named_keys = [{names[member]: columns.physical(member) for member in key} for key in keys]
        labels = columns.labels(recipe)
        faults = _faults(columns, recipe, labels)
        first_fault = F.coalesce(*(F.when(fault.condition, number) for number, fault in enumerate(faults)), F.lit(None))
        named_keys.append({"fault": PhysicalColumn(first_fault.cast("long"), pa.int64())})
        if by_shard:
            named_keys.append({"shard": PhysicalColumn(F.col("shard"), pa.int64())})
        messages = [fault.message for fault in faults]
        return cls(frame, recipe, labels, named_keys, len(keys), messages, sums.may_drift(columns, recipe))

    @cached_property
    def stacking(self) -> Stacking:
        return Stacking.of([[member.type for member in key.values()] for key in self.keys], self.recipe.shape)

    def rows(self) -> DataFrame:
        """All that the aggregation reads of the frame, as named columns."""
        columns = {name: member.value for key in self.keys for name, member in key.items()} | self.labels
        if self._is_by_shard:
            columns["digest"] = F.col("digest")
        return self.frame.select(*aliased(columns))

    def over(self, rows: DataFrame) -> Aggregation:
        """This aggregation for other rows, which have the columns that `rows` gives."""
        keys = [{name: PhysicalColumn(F.col(name), member.type) for name, member in key.items()} for key in self.keys]
        return replace(self, frame=rows, labels={name: F.col(name) for name in self.labels}, keys=keys)

    def cells(self, *by: str) -> DataFrame:
        """A lazy frame with the columns `by`, the stacking's `category_names`, and sums in the `total_shape`."""
        added = sums.of_rows(self.recipe, self.recipe.total_shape[1])
        by_channel = zip(added, self.recipe.layout.label_names, strict=True)
        squares = [fields[SUM] * F.col(label_name) for fields, label_name in by_channel]
        unstacked = list(by)
        if self._is_by_shard:
            is_checksum = F.col("key") == self.faults_key + 1
            pairs = zip(sums.of_row(F.col("digest"), None, len(added[0])), added[0], strict=True)
            added[0] = [F.when(is_checksum, of_digest).otherwise(of_label) for of_digest, of_label in pairs]
            unstacked.append("digest")
        entries = [
            struct(self.stacking.entry(position, [member.value for member in key.values()]))
            for position, key in enumerate(self.keys)
        ]
        # Spark would compute a column that stands beside the generator once for each stacked row.
        rows = self.frame.select(*unstacked, *aliased(self.labels), F.array(*entries).alias("entries"))
        # For `inline`, Spark adds a filter that repeats it all.
        stacked = rows.select(*unstacked, *self.labels, F.inline_outer("entries"))
        return stacked.groupBy(*by, *self.stacking.category_names).agg(
            *self._added_up(added, self.drifts), *self._squares_about_zero(squares)
        )

    def over_all_shards(self, cells: DataFrame) -> DataFrame:
        """What `cells()` gives, from what `cells("shard")` does."""
        added = sums.read(self.recipe.total_shape)
        return cells.groupBy(*self.stacking.category_names).agg(
            *self._added_up(added, ()), *self._squares_about_zero(list(map(F.col, self._square_names)))
        )

    def grand_total(self, cells: pa.Table) -> GrandTotal:
        """The total of all labels, from the collected cells. It raises if a row has a fault."""
        rows, faults = self._cells_of_check(cells, self.faults_key)
        if faults.null_count < len(faults):
            raise InvalidValueError(self.fault_messages[pc.min(faults).as_py()])
        shape = self.recipe.total_shape
        squares = np.column_stack([rows[name].fill_null(0).to_numpy() for name in self._square_names])
        return GrandTotal.together(map(GrandTotal, sums.of_table(rows, shape), squares), shape)

    def checksums(self, cells: pa.Table) -> Checksums:
        """Each shard's checksum, from the collected cells."""
        rows, shards = self._cells_of_check(cells, self.faults_key + 1)
        checksums = zip(rows["count"].to_pylist(), rows["sum"].to_pylist(), strict=True)
        return dict(zip(shards.to_pylist(), checksums, strict=True))

    @property
    def _is_by_shard(self) -> bool:
        return len(self.keys) > self.faults_key + 1

    @property
    def _square_names(self) -> list[str]:
        return [f"about_zero_{channel}" for channel in range(self.recipe.shape[0])]

    def _squares_about_zero(self, parts: Sequence[Column]) -> list[Column]:
        """The aggregates of the grand total's field of that name, given each channel's squares."""
        return [F.sum(part).alias(name) for part, name in zip(parts, self._square_names, strict=True)]

    def _cells_of_check(self, cells: pa.Table, position: int) -> tuple[pa.Table, pa.ChunkedArray]:
        """The cells of a key that checks the rows, and their categories."""
        rows = cells.filter(pc.equal(cells["key"], position))
        return rows, rows[self.stacking.names_of(position)[0]]

    def _added_up(self, parts: sums.Fields, drifts: Sequence[Sequence[bool]]) -> list[Column]:
        """The aggregates of some sums. A field that only the grand total needs is 0 for the other keys."""
        common = self.recipe.shape[1]
        is_total = F.col("key") == self.faults_key
        narrowed = [[*fields[:common], *(F.when(is_total, field) for field in fields[common:])] for fields in parts]
        return aliased(sums.named(sums.together(narrowed, drifts=drifts)))


def _faults(columns: Columns, recipe: Recipe, labels: dict[str, Column]) -> list[_Fault]:
    """What `rows.validation` and `rows.targets` refuse, as conditions."""
    faults = []
    label_by_target = [labels[recipe.layout.label_names[channels[0]]] for _, channels in recipe.targets_with_channels]
    for target, label in zip(recipe.targets, label_by_target, strict=True):
        faults.append(_Fault(F.abs(label) == math.inf, errors.infinite_target(target.name)))
        if "woe" in recipe.kinds:
            faults.append(_Fault(~label.isin(0.0, 1.0), errors.not_two_classes(target.name)))
        if target.known and not target.has_classes(kind_of(columns.type_of(target.name))):
            faults.append(_Fault(label.isNotNull(), errors.not_text(target.name)))
    is_labelled = F.coalesce(*label_by_target, F.lit(None)).isNotNull()
    if recipe.weight is not None:
        weight = labels["row_weight"]
        is_unusable = weight.isNull() | (weight < 0) | (weight == math.inf)
        faults.append(_Fault(is_labelled & is_unusable, errors.bad_weight(recipe.weight)))
    for name in recipe.visibility.non_null_columns:
        faults.append(_Fault(columns.physical(name).value.isNull(), errors.null_in(name, recipe.visibility.role)))
    if (label_time := recipe.timing.label_time) is not None:
        (order,) = recipe.visibility.columns
        known = columns.ticks(label_time)
        faults.append(_Fault(is_labelled & known.isNull(), errors.label_without_time(label_time, order)))
        faults.append(_Fault(known < labels["time"], errors.early_label(label_time, order)))
    if recipe.missing == "error":
        for name in recipe.key_columns:
            faults.append(_Fault(columns.physical(name).value.isNull(), errors.missing_value(name)))
    return faults
