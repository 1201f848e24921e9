"""Late labels as Spark expressions. `pieces.summarize` states the rules.

Here every label that has arrived counts toward the rowless part of its block, even if that is the block of its row.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
from pyspark.sql import Column, DataFrame
from pyspark.sql import functions as F

from distenc import errors
from distenc.backends.spark import transfer
from distenc.backends.spark.expressions import aliased
from distenc.backends.spark.job_frame import JobFrame
from distenc.backends.spark.literals import literal, with_rank
from distenc.backends.spark.shards import Blocks
from distenc.backends.spark.sql import sums, tables
from distenc.backends.spark.sql.aggregation import Aggregation
from distenc.errors import InvalidTypeError
from distenc.model.model import Model
from distenc.pieces.shards import BEFORE_ALL, ROWLESS_PART, BlockTimes, block_of, shard_of
from distenc.spec.order_ranges import OrderRange
from distenc.spec.recipe import Recipe
from distenc.stats import matching, statistics
from distenc.stats.category_types import kind_of
from distenc.stats.formulas import Sums
from distenc.stats.physical import from_physical
from distenc.stats.statistics import Statistics, Table
from distenc.storage.budget import Budget
from distenc.storage.parquet_tables import member_names, sums_from_columns
from distenc.values.late_labels import WAITING


@dataclass(frozen=True)
class PlacedLabels:
    """Late labels, each with the block in which it arrives."""

    #: The `rows` of an aggregation, and any history's waiting labels, whose "shard" is null. Two columns are added.
    #: "label_shard" is where the label counts, or null if it does not arrive. "travels" is whether it arrives among
    #: the rows of that block, so that only some of them see it.
    rows: DataFrame
    recipe: Recipe

    @classmethod
    def of(cls, aggregation: Aggregation, blocks: Blocks, history: Model | None) -> PlacedLabels:
        """Place the labels of an aggregation's rows, and those that wait in any history."""
        recipe = aggregation.recipe
        rows = aggregation.rows()
        if history:
            for table in history.overall.waiting:
                rows = rows.unionByName(_waiting_as_rows(blocks.frame, table), allowMissingColumns=True)
        times = BlockTimes.of(recipe.clock_of(blocks.order_range), blocks.times())
        has_arrived = _is_labelled(recipe) & (F.col("arrival") <= times.clock) if len(times.shards) else F.lit(False)

        # An arrival that has passed an odd number of the blocks' first and last times lies within a block.
        passed = F.col("passed")
        rows = with_rank(
            rows, "passed", F.col("arrival"), pa.array(np.column_stack([times.firsts, times.lasts]).ravel())
        )
        label_shards = pa.array([BEFORE_ALL, *shard_of(block_of(times.shards), ROWLESS_PART).tolist()], pa.int64())
        added = {
            "label_shard": F.when(has_arrived, literal(label_shards)[F.shiftright(passed + 1, 1)]),
            "travels": has_arrived & (passed % 2 == 1),
        }
        return cls(rows.withColumns(added).drop("passed"), recipe)

    def apart_from_rows(self) -> DataFrame:
        """What the aggregation adds up: the rows without their labels, and the labels in the shards they count in."""
        no_labels = dict.fromkeys(self.recipe.layout.label_names, F.lit(None).cast("double"))
        rows = self.rows.where(F.col("shard").isNotNull()).withColumns(no_labels)
        labels = self.rows.where(F.col("label_shard").isNotNull()).drop("shard", "digest", "fault")
        return rows.unionByName(labels.withColumn("shard", F.col("label_shard")), allowMissingColumns=True)


def arrived_by(aggregation: Aggregation, clock: float) -> Aggregation:
    """An aggregation without the labels that arrive after a time."""
    has_arrived = F.col("arrival") <= clock
    labels = {name: F.when(has_arrived, F.col(name)) for name in aggregation.recipe.layout.label_names}
    return aggregation.over(aggregation.rows().withColumns(labels))


def waiting(frame: JobFrame, order_range: OrderRange, budget: Budget) -> tuple[Table, ...]:
    """The table of a frame's labels that arrive after its last row, or no table if there are none."""
    if not (frame.recipe.timing.delays and order_range):
        return ()
    rows, types = _waiting_rows(frame, frame.recipe.clock_of(order_range))
    least_footprint = max(8 * len(rows.columns) // statistics.BYTES_PER_ROW, 1)  # of one row
    table: Table
    if budget.has_folder:
        table = tables.write(rows, types, statistics.ROWS_PER_PART // least_footprint, budget.new_folder() / "waiting")
        if not budget.on_this_machine and table.size != rows.count():  # no other figure would show their loss
            raise errors.lost_file("The labels that are waiting")
        table = budget.place(table, in_memory=table.footprint <= budget.rows)
    else:
        collected = transfer.collect(rows.limit(min(budget.rows // least_footprint + 1, 2**31 - 1)))
        if len(collected) * least_footprint > budget.rows:
            budget.check_has_folder()
        by_label = sums_from_columns(collected, frame.recipe.shape[0], WAITING.fields)
        table = Statistics(tuple(map(from_physical, collected.columns, types)), by_label, WAITING)
    return (table.fitted(),) if table.footprint else ()


def _waiting_rows(frame: JobFrame, clock: float) -> tuple[DataFrame, list[pa.DataType]]:
    """The labels that arrive after a time, with the columns of the model's table of them, and their category types."""
    recipe = frame.recipe
    *members, time, arrival = member_names(len(recipe.members) + 2)
    member_columns = dict(zip(members, frame.columns.values(recipe.members), strict=True))
    rows = frame.passed.select(*aliased(member_columns | frame.columns.labels(recipe)))
    rows = rows.where((F.col("arrival") > clock) & _is_labelled(recipe))
    row_sums = sums.named(sums.of_rows(recipe, len(WAITING.fields)))
    columns = {time: F.col("time"), arrival: F.col("arrival")}
    columns |= {name: F.coalesce(value, F.lit(0.0)) for name, value in row_sums.items()}
    rows = rows.select(*members, *aliased(columns))
    time_types = [pa.float64() if dict(rows.dtypes)[name] == "double" else pa.int64() for name in (time, arrival)]
    return rows, [*frame.columns.types(recipe.members), *time_types]


def _waiting_as_rows(frame: JobFrame, table: Table) -> DataFrame:
    """A history's waiting labels, with the columns that `Aggregation.rows` gives a frame's."""
    recipe = frame.recipe
    types = (*frame.columns.types(recipe.members), *table.types[-2:])
    if types != table.types:
        _check_types_hold(recipe, table, types)
    rows = tables.as_frame(frame.session, recipe.blueprint.waiting_key, table, types)
    names = [*(f"member_{position}" for position in range(len(recipe.members))), "time", "arrival"]
    columns = dict(zip(names, map(F.col, member_names(len(names))), strict=True))
    channels = list(map(Sums.of, sums.read((recipe.shape[0], len(WAITING.fields)))))
    for name, label in zip(recipe.layout.label_names, channels, strict=True):
        columns[name] = F.when(label.weight > 0, label.total / label.weight).when(label.count > 0, 0.0)
    if recipe.weight is not None:
        columns["row_weight"] = F.greatest(F.lit(0.0), *(label.weight for label in channels))
    return rows.select(*aliased(columns))


def _check_types_hold(recipe: Recipe, table: Table, types: Sequence[pa.DataType]) -> None:
    """Refuse a frame whose columns cannot hold the categories of all waiting labels, which would then be lost."""
    for part in table.parts():
        for name, categories, type_ in zip(recipe.blueprint.waiting_key, part.categories, types, strict=True):
            if matching.convert(name, categories, type_).null_count > categories.null_count:
                raise InvalidTypeError(
                    f"Column {name!r} holds {kind_of(type_)}, but labels that are still waiting have categories "
                    f"that only {kind_of(categories.type)} ({categories.type}) can hold. Cast it to that type."
                )


def _is_labelled(recipe: Recipe) -> Column:
    return F.coalesce(*recipe.layout.label_names).isNotNull()
