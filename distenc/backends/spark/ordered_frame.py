"""A frame and the recipe that fits it, with the columns that both plans derive from it."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray
from pyspark.sql import Column, DataFrame, SparkSession
from pyspark.sql import functions as F

from distenc.backends.spark import transfer
from distenc.backends.spark.columns import Columns, PhysicalColumn
from distenc.backends.spark.expressions import aliased, struct
from distenc.backends.spark.literals import struct_of, structs_of, with_rank
from distenc.blocks.plan import Cut
from distenc.rows.order import by_period
from distenc.spec.order_ranges import OrderRange
from distenc.spec.recipe import Recipe
from distenc.spec.timing import ticks
from distenc.stats.physical import from_physical

MOST_TASKS = 4096
_MOST_ROWS_PER_TASK = 1_000_000
_MOST_VALUES_PER_TASK = 32_000_000


@dataclass(frozen=True)
class Survey:
    """Where some groups of a frame's rows lie in the order."""

    #: For each group, the value that it was grouped by.
    groups: NDArray[np.int64]
    #: For each group, its number of rows.
    sizes: NDArray[np.int64]
    #: The physical order values of each group's first row, and then those of each one's last, by period.
    ends: pa.Table
    order_range: OrderRange

    @property
    def size(self) -> int:
        """The number of rows in all groups."""
        return int(self.sizes.sum())


@dataclass(frozen=True)
class OrderedFrame:
    """A user's frame and a recipe. Its columns are *passed* under new names, as theirs may repeat or hold dots."""

    original: DataFrame
    recipe: Recipe

    @property
    def session(self) -> SparkSession:
        return self.original.sparkSession

    @cached_property
    def passed_names(self) -> list[str]:
        return [f"passed_{position}" for position in range(len(self.original.columns))]

    @cached_property
    def passed_name_of(self) -> dict[str, str]:
        """For each column that the recipe reads, the name under which it is passed."""
        names = dict(zip(self.original.columns, self.passed_names, strict=True))
        return {name: names[name] for name in self.recipe.inputs}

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
        order = aliased(dict(zip(self.order_names, self.columns.order_by_period(self.recipe.scheme), strict=True)))
        return self.passed.select("*", *order, self.columns.digest(self.recipe).alias("digest"))

    @property
    def rows_per_task(self) -> int:
        """How many rows a task should hold at most."""
        values_per_row = len(self.passed_names) + len(self.recipe.outputs)
        return min(_MOST_ROWS_PER_TASK, _MOST_VALUES_PER_TASK // values_per_row)

    def tasks_for(self, rows: int) -> int:
        return min(max(math.ceil(rows / self.rows_per_task), 1), MOST_TASKS)

    def survey(self, *by: Column, most: int | None = None) -> Survey:
        """Query the order columns, for each partition or for its groups `by` a column. It gives the `most` groups."""
        names = self.order_names
        # A single column stays bare, because Spark sorts the rows to find the least struct.
        exact = {name: physical.value for name, physical in zip(names, self._order, strict=True)}
        order = struct(exact) if len(names) > 1 else exact[names[0]]
        groups = [group.alias(f"group_{position}") for position, group in enumerate((*by, F.spark_partition_id()))]
        rows = self.passed.select(*groups, order.alias("order"))
        by_group = rows.groupBy(*rows.columns[:-1]).agg(
            F.count("group_0").alias("rows"), F.min("order").alias("first"), F.max("order").alias("last")
        )
        ends = ("first", "last")
        flat = (F.col(f"{end}.{name}" if len(names) > 1 else end).alias(end + name) for end in ends for name in names)
        by_group = by_group.select("group_0", "rows", *flat)
        table = transfer.collect(by_group if most is None else by_group.limit(most))
        values = pa.concat_tables(table.select([end + name for name in names]).rename_columns(names) for end in ends)
        order_range = self._checked_range(values)
        if self.recipe.timing.refreshes:
            times = from_physical(values[0], self._order[0].type)
            values = by_period(pa.table([times], names=names), self.recipe.scheme)
        return Survey(table["group_0"].to_numpy(), table["rows"].to_numpy(), values, order_range)

    def with_blocks(self, values: pa.Table, cuts: Sequence[Cut]) -> DataFrame:
        """The `rows` with each one's "block". The cuts refer to a table of physical order values.

        They become constants of the plan, so every read agrees on them.
        """
        starts = values.take(pa.array([cut.position for cut in cuts], pa.int64()))
        is_after = pa.array([cut.is_after for cut in cuts], pa.bool_())
        constants = structs_of([*(column.combine_chunks() for column in starts.columns), is_after])
        # A row has 0 in place of `is_after`, so it reaches a cut at its value, and not one just after it.
        place = struct_of([*map(F.col, self.order_names), F.lit(0).cast("long")])
        return with_rank(self.rows, "block", place, constants)

    def with_names_restored(self, encoded: DataFrame) -> DataFrame:
        """Give the passed columns their names back, and the outputs after them theirs."""
        return encoded.toDF(*self.original.columns, *self.recipe.outputs)

    @cached_property
    def _order(self) -> list[PhysicalColumn]:
        return self.columns.order(self.recipe.scheme)

    def _checked_range(self, values: pa.Table) -> OrderRange:
        """The range that some physical order values cover. It raises if times in that range would lose digits."""
        scheme = self.recipe.scheme
        timing = self.recipe.timing
        if not scheme.has_clock:
            return OrderRange()
        columns = map(from_physical, values.drop_null().columns, (physical.type for physical in self._order))
        order_range = OrderRange.of(scheme.columns, list(columns))
        if timing and order_range:
            (name,) = scheme.columns
            are_floats = any(pa.types.is_floating(self.columns.type_of(column)) for column in timing.columns)
            timing.check_range(name, ticks(name, order_range.ends[0]), label_times_are_floats=are_floats)
        return order_range
