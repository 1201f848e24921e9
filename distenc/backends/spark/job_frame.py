"""A frame and the recipes that fit it, with the columns that the plans derive from it."""

from __future__ import annotations

import math
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import pyarrow as pa
from pyspark.sql import DataFrame, SparkSession
from pyspark.sql import functions as F
from pyspark.sql import types as T

from distenc.backends.spark import transfer
from distenc.backends.spark.columns import Columns, PhysicalColumn
from distenc.backends.spark.expressions import aliased, output_type, struct
from distenc.backends.spark.lazy import MOST_TASKS
from distenc.spec.order_ranges import OrderRange
from distenc.spec.recipe import Recipe
from distenc.spec.recipe_sets import RecipeSet
from distenc.spec.timing import ticks
from distenc.stats.physical import from_physical

_MOST_ROWS_PER_TASK = 1_000_000
_MOST_VALUES_PER_TASK = 32_000_000


class Survey(NamedTuple):
    """What a query of a frame's order columns tells."""

    #: The number of rows, and that of the partitions that have any.
    size: int
    partitions: int
    order_range: OrderRange


@dataclass(frozen=True)
class JobFrame:
    """A user's frame and its recipes. Its columns are *passed* under new names, as theirs may repeat or hold dots."""

    original: DataFrame
    recipes: RecipeSet

    @property
    def recipe(self) -> Recipe:
        """The recipe that decides the order. The SQL plan is given no other."""
        return self.recipes.lead

    @property
    def session(self) -> SparkSession:
        return self.original.sparkSession

    @cached_property
    def passed_names(self) -> list[str]:
        return [f"passed_{position}" for position in range(len(self.original.columns))]

    @cached_property
    def passed_name_of(self) -> dict[str, str]:
        """For each column that the recipes read, the name under which it is passed."""
        names = dict(zip(self.original.columns, self.passed_names, strict=True))
        return {name: names[name] for name in self.recipes.inputs}

    @cached_property
    def order_names(self) -> list[str]:
        """The names of the columns of `rows` that hold the physical order values, by period."""
        return [f"order_{position}" for position in range(len(self._order))]

    @cached_property
    def columns(self) -> Columns:
        """The expressions that read `rows`."""
        return self.columns_within("")

    def columns_within(self, prefix: str) -> Columns:
        """The expressions that read the passed columns from a struct, given a prefix such as "row."."""
        return Columns(self.original, lambda name: F.col(prefix + self.passed_name_of[name]))

    @cached_property
    def passed(self) -> DataFrame:
        """The original's rows, with only the names changed."""
        return self.original.toDF(*self.passed_names)

    @cached_property
    def rows(self) -> DataFrame:
        """The passed columns, the order columns, and each row's "digest"."""
        order = aliased(dict(zip(self.order_names, self.columns.order_by_period(self.recipe.visibility), strict=True)))
        return self.passed.select("*", *order, self.columns.digest(self.recipes.inputs).alias("digest"))

    @property
    def rows_per_task(self) -> int:
        """How many rows a task should hold at most."""
        values_per_row = len(self.passed_names) + len(self.recipes.outputs)
        return min(_MOST_ROWS_PER_TASK, _MOST_VALUES_PER_TASK // values_per_row)

    def tasks_for(self, rows: int) -> int:
        return min(max(math.ceil(rows / self.rows_per_task), 1), MOST_TASKS)

    def survey(self) -> Survey:
        """Query the order columns."""
        names = self.order_names
        if not names:
            return Survey(self.passed.count(), 1, OrderRange())
        # A single column stays bare, because Spark sorts the rows to find the least struct.
        exact = {name: physical.value for name, physical in zip(names, self._order, strict=True)}
        order = struct(exact) if len(names) > 1 else exact[names[0]]
        rows = self.passed.select(F.spark_partition_id().alias("partition"), order.alias("order"))
        by_partition = rows.groupBy("partition").agg(
            F.count("partition").alias("rows"), F.min("order").alias("first"), F.max("order").alias("last")
        )
        ends = ("first", "last")
        flat = (F.col(f"{end}.{name}" if len(names) > 1 else end).alias(end + name) for end in ends for name in names)
        table = transfer.collect(by_partition.select("rows", *flat))
        values = pa.concat_tables(table.select([end + name for name in names]).rename_columns(names) for end in ends)
        return Survey(sum(table["rows"].to_pylist()), len(table), self._checked_range(values))

    @staticmethod
    def output_names(count: int) -> list[str]:
        """The names under which this number of outputs are passed."""
        return [f"output_{position}" for position in range(count)]

    @property
    def result_schema(self) -> T.StructType:
        """The passed columns, and then the outputs."""
        passed = [
            T.StructField(name, field.dataType, field.nullable, field.metadata)
            for name, field in zip(self.passed_names, self.original.schema, strict=True)
        ]
        outputs = [
            T.StructField(name, output_type(self.recipe)) for name in self.output_names(len(self.recipes.outputs))
        ]
        return T.StructType([*passed, *outputs])

    def with_names_restored(self, encoded: DataFrame) -> DataFrame:
        """Give the passed columns their names back, and the outputs after them theirs."""
        return encoded.toDF(*self.original.columns, *self.recipes.outputs)

    @cached_property
    def _order(self) -> list[PhysicalColumn]:
        return self.columns.order(self.recipe.visibility)

    def _checked_range(self, values: pa.Table) -> OrderRange:
        """The range that some physical order values cover. It raises if times in that range would lose digits."""
        visibility = self.recipe.visibility
        timing = self.recipe.timing
        if not visibility.has_clock:
            return OrderRange()
        columns = map(from_physical, values.drop_null().columns, (physical.type for physical in self._order))
        order_range = OrderRange.of(visibility.columns, list(columns))
        if timing and order_range:
            (name,) = visibility.columns
            are_floats = any(pa.types.is_floating(self.columns.type_of(column)) for column in timing.columns)
            timing.check_range(name, ticks(name, order_range.ends[0]), label_times_are_floats=are_floats)
        return order_range
