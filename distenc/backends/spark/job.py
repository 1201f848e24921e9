"""What both plans are given, and the one shuffle that they share."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

from pyspark.sql import Column, DataFrame
from pyspark.sql import functions as F

from distenc import errors
from distenc.backends.spark.aggregate import Slots
from distenc.backends.spark.blocks import Blocks
from distenc.backends.spark.columns import Columns
from distenc.training import OrderedRules

CHANGED = errors.changed_input("the labels of a block of the order differ")


def has_changed(counted: Any, count: Any, total: Any, magnitude: Any) -> Any:
    """Whether a block's labels differ from the count and sum that the fit met, in NumPy or in Spark.

    Sums in another sequence round differently, by a share of the labels' total `magnitude`.
    """
    allowed = magnitude * 1e-8
    return (count != counted[0]) | (total - counted[1] > allowed) | (counted[1] - total > allowed)


@dataclass(frozen=True)
class Job:
    frame: DataFrame
    columns: Columns
    rules: OrderedRules
    blocks: Blocks
    #: For each block, the count and the sum of the labels that the fit met.
    counted: list[list[float]]
    slots: Slots

    @property
    def passed(self) -> list[str]:
        """The names under which the frame's own columns travel. Theirs may repeat, or hold dots."""
        return [f"passed_{position}" for position in range(len(self.frame.columns))]

    def shuffle(self, derived: dict[str, Column], carries: DataFrame | None) -> DataFrame:
        """The frame's rows with some derived columns, and any carries, with one task for each `route`."""
        derived = {**derived, "block": self.blocks.number}
        rows = self.frame.select("*", *derived.values()).toDF(*self.passed, *derived)
        both = rows if carries is None else rows.unionByName(carries, allowMissingColumns=True)
        return both.withColumn("route", self.blocks.route(F.col("block"))).repartition(len(self.blocks.routes), "route")

    def restore(self, scanned: DataFrame) -> DataFrame:
        """Give the passed columns their names back, and the outputs after them theirs."""
        return scanned.toDF(*self.frame.columns, *self.rules.recipe.outputs)
