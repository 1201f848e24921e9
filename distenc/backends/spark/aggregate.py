"""Sums and counts of all keys, as one distributed aggregation.

Each row is stacked into one row for each key: the key's number, and its members in *slots*, which
are columns that keys share by type. The plan's shape does not depend on the number of keys.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
from pyspark.sql import Column, DataFrame
from pyspark.sql import functions as F

from distenc import errors
from distenc.backends.spark import transfer
from distenc.backends.spark.columns import Columns, Member, plain_type
from distenc.errors import InvalidValueError
from distenc.keys import Key
from distenc.recipe import Recipe
from distenc.statistics import Moments, Statistics

_AUDIT_TYPE = pa.int64()


@dataclass(frozen=True)
class Slots:
    """Where each key's members lie in the stacked rows. It holds no Spark object, so tasks can have it."""

    #: The Spark type of each slot, by name.
    types: dict[str, str]
    #: For each key and member, its slot and its category type.
    members: list[list[tuple[str, pa.DataType]]]

    @classmethod
    def of(cls, keys: Sequence[Sequence[Member]]) -> Slots:
        names: dict[tuple[str, int], str] = {}
        placed = []
        for key in keys:
            used: Counter[str] = Counter()
            slots = []
            for member in key:
                type_ = plain_type(member.type)
                used[type_] += 1
                slots.append((names.setdefault((type_, used[type_]), f"slot_{len(names)}"), member.type))
            placed.append(slots)
        return cls({name: type_ for (type_, _), name in names.items()}, placed)

    def statistics(self, cells: pa.Table) -> list[Statistics]:
        """Split rows with the columns key, the slots, count and sum."""
        numbers = cells["key"].to_numpy()
        sequence = np.argsort(numbers, kind="stable")
        edges = np.searchsorted(numbers[sequence], np.arange(len(self.members) + 1))
        sums = np.column_stack([cells["count"].to_numpy(), cells["sum"].to_numpy()])
        slots = {name: cells[name].combine_chunks() for name in self.types}
        return [
            Statistics(tuple(transfer.from_plain(slots[name].take(rows), type_) for name, type_ in members), sums[rows])
            for members, rows in zip(self.members, np.split(sequence, edges[1:-1]), strict=True)
        ]


def sum_by_category(
    frame: DataFrame, keys: Sequence[Sequence[Member]], label: Column, *by: Column, also: Sequence[Column] = ()
) -> tuple[Slots, DataFrame]:
    """A lazy frame with the columns: those of `by`, key, the slots, count, sum, and those of `also`."""
    slots = Slots.of(keys)
    nulls = {name: F.lit(None).cast(type_).alias(name) for name, type_ in slots.types.items()}
    entries = []
    for number, (key, placed) in enumerate(zip(keys, slots.members, strict=True)):
        filled = {name: member.plain.alias(name) for member, (name, _) in zip(key, placed, strict=True)}
        entries.append(F.struct(F.lit(number).alias("key"), *(nulls | filled).values()))
    groups = [f"by_{position}" for position in range(len(by))]
    named = (column.alias(name) for column, name in zip(by, groups, strict=True))
    # Spark would compute a column that stands beside the generator once for each stacked row.
    stacked = frame.select(*named, label.alias("label"), F.array(*entries).alias("entries"))
    stacked = stacked.select(*groups, "label", F.inline("entries"))
    sums = [F.count("label").cast("double").alias("count"), F.coalesce(F.sum("label"), F.lit(0.0)).alias("sum")]
    return slots, stacked.groupBy(*groups, "key", *slots.types).agg(*sums, *also)


def aggregate(
    frame: DataFrame, columns: Columns, recipe: Recipe, keys: Sequence[Key]
) -> tuple[Moments, list[Statistics]]:
    """The labels' moments and each key's statistics. One more key finds faults in the same pass."""
    label = columns.label(recipe)
    faults = _faults(columns, recipe)
    audit = F.coalesce(*(F.when(found, number + 1) for number, (found, _) in enumerate(faults)), F.lit(0))
    stacked = [*map(columns.key, keys), [Member(audit.cast("long"), _AUDIT_TYPE)]]
    spread = F.var_pop(F.when(F.col("key") == len(keys), F.col("label"))).alias("variance")
    slots, cells = sum_by_category(frame, stacked, label, also=[spread] if recipe.smoothing == "auto" else [])
    table = transfer.collect(cells)
    *statistics, audited = slots.statistics(table)
    if worst := max(audited.categories[0].to_pylist(), default=0):
        raise InvalidValueError(faults[worst - 1][1])
    count, total = audited.sums.sum(axis=0).tolist()
    variance = sum(table["variance"].drop_null().to_pylist()) if recipe.smoothing == "auto" else 0.0
    return Moments(count, total, variance * count), statistics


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
