"""A frame that is to be scanned, with the columns that a scan derives from it."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray
from pyspark.sql import Column, DataFrame
from pyspark.sql import functions as F

from distenc.backends.spark import transfer
from distenc.backends.spark.columns import Columns, Member, flagged
from distenc.backends.spark.literals import literal, struct_of, structs_of
from distenc.model.model import Model
from distenc.spec import order_ranges as spans
from distenc.spec.order_ranges import Span
from distenc.spec.recipe import Recipe
from distenc.spec.timing import ticks
from distenc.stats import physical as plain

MOST_TASKS = 4096
_MOST_ROWS_PER_TASK = 1_000_000
_MOST_VALUES_PER_TASK = 32_000_000


@dataclass(frozen=True)
class Survey:
    #: For each group of rows, the first of the values that make it, and its size.
    groups: NDArray[np.int64]
    sizes: NDArray[np.int64]
    #: The plain order values of each group's first row, and then of each one's last.
    ends: pa.Table
    span: Span


@dataclass(frozen=True)
class Source:
    """A frame to be scanned. Its own columns travel under new names, as theirs may repeat or hold dots."""

    frame: DataFrame
    recipe: Recipe
    #: The model that the scan continues from.
    history: Model | None = None

    @cached_property
    def passed(self) -> list[str]:
        return [f"passed_{position}" for position in range(len(self.frame.columns))]

    @cached_property
    def columns(self) -> Columns:
        return self.columns_in("")

    def columns_in(self, prefix: str) -> Columns:
        """With a prefix such as "row.", the passed columns are read from that struct."""
        renamed = dict(zip(self.frame.columns, self.passed, strict=True))
        return Columns(self.frame, lambda name: F.col(prefix + renamed[name]))

    @cached_property
    def order(self) -> list[str]:
        return [f"order_{at}" for at in range(len(self._order))]

    @cached_property
    def rows(self) -> DataFrame:
        """The passed columns, the `order` columns, and a `digest` of all that the fit reads of a row.

        A digest has 24 bits, so that a share's add up exactly in a double.
        """
        order = [member.plain for member in self._order]
        read = [member.plain for member in self.columns.key(self.recipe.inputs)]
        hashed = F.xxhash64(*flagged(read))
        named = (value.alias(name) for value, name in zip(order, self.order, strict=True))
        return self.frame.toDF(*self.passed).select(
            "*", *named, F.shiftright(hashed, 40).cast("double").alias("digest")
        )

    @property
    def rows_per_task(self) -> int:
        return min(_MOST_ROWS_PER_TASK, _MOST_VALUES_PER_TASK // (len(self.passed) + len(self.recipe.outputs)))

    def tasks_for(self, rows: int) -> int:
        return min(max(math.ceil(rows / self.rows_per_task), 1), MOST_TASKS)

    def survey(self, *by: Column, most: int | None = None) -> Survey:
        """A query of the order columns alone. It looks at each partition, or at its groups `by` some columns."""
        names, ends = self.order, ("first", "last")
        place = F.struct(*names) if len(names) > 1 else F.col(names[0])  # Spark sorts the rows to find the least struct
        groups = [group.alias(f"group_{at}") for at, group in enumerate((*by, F.spark_partition_id()))]
        rows = self.rows.select(*groups, place.alias("place"))
        found = rows.groupBy(*rows.columns[:-1]).agg(
            F.count("group_0").alias("rows"), F.min("place").alias("first"), F.max("place").alias("last")
        )
        flat = (F.col(f"{end}.{name}" if len(names) > 1 else end).alias(end + name) for end in ends for name in names)
        found = found.select("group_0", "rows", *flat)
        table = transfer.collect(found if most is None else found.limit(most))
        both = pa.concat_tables(table.select([end + name for name in names]).rename_columns(names) for end in ends)
        values = map(plain.from_plain, both.drop_null().columns, (member.type for member in self._order))
        span = spans.covering(self.recipe.scheme, [list(values)]) if self.recipe.scheme.has_clock else ()
        if (timing := self.recipe.timing) and span:
            floats = any(pa.types.is_floating(self.columns.type_of(name)) for name in timing.columns)
            timing.check_range(name := self.recipe.scheme.columns[0], ticks(name, span[0]), beside_floats=floats)
        return Survey(table["group_0"].to_numpy(), table["rows"].to_numpy(), both, span)

    def with_blocks(self, starts: pa.Table, after: Sequence[bool]) -> DataFrame:
        """Add each row's `block`. From the second on, each starts at an order value, or just `after` it.

        The starts are constants of the plan, so every read agrees on them.
        """
        cuts = structs_of([*(column.combine_chunks() for column in starts.columns), pa.array(after, pa.bool_())])
        return with_rank(self.rows, "block", struct_of([*map(F.col, self.order), F.lit(0).cast("long")]), cuts)

    def restore(self, scanned: DataFrame) -> DataFrame:
        """Give the passed columns their names back, and the outputs after them theirs."""
        return scanned.toDF(*self.frame.columns, *self.recipe.outputs)

    @cached_property
    def _order(self) -> list[Member]:
        return self.columns.order(self.recipe)


def with_rank(rows: DataFrame, name: str, place: Column, cuts: pa.Array) -> DataFrame:
    """Add a column: how many of the sorted `cuts` each row's place has reached."""
    rows, rank, steps = rows.withColumn(name, F.lit(0)), F.col(name), len(cuts).bit_length()
    for step in reversed(range(steps)):  # a binary search, each step of which has only the cuts that it may meet
        met = cuts.take(np.minimum(np.arange(1 << step, 1 << steps, 2 << step), len(cuts)) - 1)
        rows = rows.withColumn(name, rank * 2 + (place >= literal(met)[rank]).cast("int"))
    return rows.withColumn(name, F.least(rank, F.lit(len(cuts))))
