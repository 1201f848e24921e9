"""The answers to a job's `Queries` for a Spark frame."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

from pyspark.sql import Column, DataFrame
from pyspark.sql import functions as F

from distenc.backends.queries import Counts, Cutoff, Queries, Stretch
from distenc.backends.spark.columns import Columns
from distenc.backends.spark.expressions import column
from distenc.backends.spark.job_frame import JobFrame
from distenc.spec.order_ranges import OrderRange
from distenc.spec.recipe import Recipe
from distenc.spec.recipe_sets import RecipeSet


@dataclass(frozen=True)
class SparkQueries(Queries):
    """Answers in SQL, so the executors need no distenc."""

    frame: DataFrame

    def count_rows(self, names: Sequence[str]) -> int:
        return self.frame.count()

    def count(self, names: list[str]) -> Counts:
        tests = (test for name in names for test in (column(name).isNull(), column(name) == 0))
        rows, *counts = self.frame.agg(F.count("*"), *map(F.count_if, tests)).collect()[0]
        return Counts(rows, dict(zip(names, counts[::2], strict=True)), dict(zip(names, counts[1::2], strict=True)))

    def stretches(self, name: str, start: float, width: float) -> list[Stretch]:
        time = F.col("time")
        times = self.frame.select(Columns(self.frame).ticks(name).alias("time")).where(time >= start)
        groups = times.groupBy(F.floor((time - start) / float(width))).agg(F.min(time), F.max(time), F.count(time))
        return [Stretch(*row[1:]) for row in groups.collect()]

    def count_late(self, cutoff: Cutoff) -> int:
        return self.frame.where(self._is_late(cutoff)).count()

    def order_range(self, recipe: Recipe) -> OrderRange:
        return JobFrame(self.frame, RecipeSet((recipe,))).survey().order_range

    def blank_late(self, cutoff: Cutoff, names: Sequence[str]) -> DataFrame:
        """The frame with null in some columns of its late rows."""
        is_on_time = ~self._is_late(cutoff)
        return self.frame.withColumns({name: F.when(is_on_time, column(name)) for name in names})

    def _is_late(self, cutoff: Cutoff) -> Column:
        columns = Columns(self.frame)
        if cutoff.timing:
            values = [columns.period_starts(cutoff.timing, name) for name in cutoff.names]
        else:
            values = columns.values(cutoff.names)
        is_late: Column = cutoff.is_late(values)
        return is_late
