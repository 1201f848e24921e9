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
import pyarrow.compute as pc
from pyspark.sql import Column, DataFrame, WindowSpec
from pyspark.sql import functions as F

from distenc import errors
from distenc.backends.spark import transfer
from distenc.backends.spark.columns import Columns, Member, plain_type
from distenc.errors import InvalidValueError
from distenc.keys import Key
from distenc.recipe import Recipe
from distenc.statistics import Moments, Statistics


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


def precise_sum(values: Column, window: WindowSpec | None = None) -> Column:
    """Spark's `sum` drifts on many equal values far from zero, as they all round the same way.

    Cut to 24 bits, such values add up exactly, and the rest is too small for its rounding to matter.
    """
    coarse = F.when(F.abs(values) < 1e38, values.cast("float").cast("double")).otherwise(values)
    first, second = (F.sum(part) if window is None else F.sum(part).over(window) for part in (coarse, values - coarse))
    return first + second


class Aggregation:
    """The cells of some keys, and of one more that audits the rows in the same pass.

    The audit's category is a row's block, or below 0 the fault that it has.
    """

    def __init__(
        self, frame: DataFrame, columns: Columns, recipe: Recipe, keys: Sequence[Key], block: Column | None = None
    ) -> None:
        self._frame, self._label = frame, columns.label(recipe)
        self._block = F.lit(0) if block is None else block
        self._faults = _faults(columns, recipe)
        codes = (F.when(found, -1 - number) for number, (found, _) in enumerate(self._faults))
        audit = F.coalesce(*codes, self._block).cast("long")
        self._keys = [*map(columns.key, keys), [Member(audit, pa.int64())]]
        spread = F.var_pop(F.when(F.col("key") == len(keys), F.col("label"))).alias("variance")
        self._also = [spread] if recipe.smoothing == "auto" else []
        self.slots = Slots.of(self._keys)

    def cells(self, *, by_block: bool = False) -> DataFrame:
        """A lazy frame with the columns: block if asked for, key, the slots, count, sum, and for "auto" variance."""
        nulls = {name: F.lit(None).cast(type_).alias(name) for name, type_ in self.slots.types.items()}
        entries = []
        for number, (key, placed) in enumerate(zip(self._keys, self.slots.members, strict=True)):
            filled = {name: member.plain.alias(name) for member, (name, _) in zip(key, placed, strict=True)}
            entries.append(F.struct(F.lit(number).alias("key"), *(nulls | filled).values()))
        # Spark would compute a column that stands beside the generator once for each stacked row.
        rows = self._frame.select(
            self._block.alias("block"), self._label.alias("label"), F.array(*entries).alias("all")
        )
        stacked = rows.select("block", "label", F.inline("all"))
        total = F.coalesce(precise_sum(F.col("label")), F.lit(0.0))
        sums = [F.count("label").cast("double").alias("count"), total.alias("sum")]
        return stacked.groupBy(*["block"] * by_block, "key", *self.slots.types).agg(*sums, *self._also)

    def audit(self, cells: pa.Table) -> dict[int, Moments]:
        """The labels' moments in each block that has rows. It raises if a row has a fault."""
        blocks = {}
        for cell in cells.filter(pc.equal(cells["key"], len(self._keys) - 1)).to_pylist():
            code = cell[self.slots.members[-1][0][0]]
            if code < 0:
                raise InvalidValueError(self._faults[-1 - code][1])
            blocks[code] = Moments(cell["count"], cell["sum"], (cell.get("variance") or 0.0) * cell["count"])
        return blocks


def aggregate(
    frame: DataFrame, columns: Columns, recipe: Recipe, keys: Sequence[Key]
) -> tuple[Moments, list[Statistics]]:
    aggregation = Aggregation(frame, columns, recipe, keys)
    cells = transfer.collect(aggregation.cells())
    return aggregation.audit(cells).get(0, Moments()), aggregation.slots.statistics(cells)[:-1]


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
