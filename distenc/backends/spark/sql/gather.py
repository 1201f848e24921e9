"""From an aggregation to statistics: on the driver as far as the budget admits, and else in files."""

from __future__ import annotations

import math
import operator
from dataclasses import dataclass, field
from functools import reduce

import pyarrow as pa
from pyspark.sql import Column, DataFrame
from pyspark.sql import functions as F

from distenc.backends.spark import files, heap, transfer
from distenc.backends.spark.expressions import aliased
from distenc.backends.spark.sql import sums, tables
from distenc.backends.spark.sql.aggregation import Aggregation
from distenc.backends.spark.sql.stacking import Stacking
from distenc.model.overall import Overall
from distenc.stats import statistics
from distenc.stats.statistics import BYTES_PER_ROW, Statistics, Table, group
from distenc.storage.budget import Budget
from distenc.storage.parquet_tables import member_names
from distenc.storage.places import Place

#: The driver takes this number of rows beyond the budget, for those that are no categories: the checks, and the folds.
_ALLOWANCE = 20_000
#: A small heap takes the rows in parts of this size.
_ROWS_PER_PART = 250_000
#: The bytes of text with which a row of one target's count and sum still counts once.
_TEXT_PER_ROW = BYTES_PER_ROW - 3 * 8


@dataclass(frozen=True)
class LargeKey:
    """A key whose cells the budget does not admit."""

    #: Its cells, read from files, with the columns of `tables.as_frame`.
    cells: DataFrame
    #: Its statistics by category.
    totals: Table


@dataclass(frozen=True)
class Gathered:
    """The result of an aggregation."""

    #: The rows that the driver has, still stacked.
    rows: pa.Table
    #: Those rows by key. A large key has none.
    cells: list[Statistics]
    overall: Overall
    #: By position.
    large: dict[int, LargeKey] = field(default_factory=dict)

    def totals(self) -> list[Table]:
        """For each of the recipe's keys, its statistics by category."""
        recipe = self.overall.recipe
        totals: list[Table] = []
        for position, key in enumerate(recipe.keys):
            cells = self.cells[position]
            if position in self.large:
                totals.append(self.large[position].totals)
            else:
                totals.append(group(cells, len(key))[1] if len(cells.categories) > len(key) else cells)
        return totals


def gather(aggregation: Aggregation, cells: DataFrame, budget: Budget) -> Gathered:
    """Compute the cells of an aggregation.

    Without a `work_dir`, the driver first tries to take them all, as that is quicker and nearly always works.
    """
    recipe = aggregation.recipe
    stacking = aggregation.stacking
    rows = _collect_within(cells, stacking, budget.rows + _ALLOWANCE) if budget.work_dir is None else None
    if rows is not None:
        return Gathered(rows, stacking.unstacked(rows), Overall(recipe, aggregation.grand_total(rows)))

    folder = budget.new_folder()
    cells = files.materialized(cells, folder / "cells")
    sizes = {key: (count, footprint) for key, count, footprint in _sizes(cells, stacking).collect()}
    footprints = [sizes[position][1] if position in sizes else 0 for position in range(len(recipe.keys))]
    large_positions = [position for position, is_admitted in enumerate(budget.admits(footprints)) if not is_admitted]
    rows = transfer.collect(cells.where(~F.col("key").isin(large_positions)))
    overall = Overall(recipe, aggregation.grand_total(rows))
    large = {}
    for position in large_positions:
        count, footprint = sizes[position]
        rows_per_file = statistics.ROWS_PER_PART * count // footprint
        large[position] = _large_key(aggregation, cells, position, rows_per_file, folder / f"totals-{position}")
    if not large:
        folder.remove()
    return Gathered(rows, stacking.unstacked(rows), overall, large)


def _large_key(
    aggregation: Aggregation, cells: DataFrame, position: int, rows_per_file: int, folder: Place
) -> LargeKey:
    """Pick one key's cells out of all, and write its statistics by category to a folder."""
    stacking = aggregation.stacking
    sum_names = sums.names(stacking.shape)
    cell_members = stacking.names_of(position)
    key_cells = cells.where(F.col("key") == position).select(*cell_members, *sum_names)
    key_cells = key_cells.toDF(*member_names(len(cell_members)), *sum_names)

    members = len(aggregation.recipe.keys[position])
    totals = key_cells
    if members < len(cell_members):  # the last member is the fold
        added_up = sums.together(sums.read(stacking.shape))
        totals = key_cells.groupBy(*member_names(members)).agg(*aliased(sums.named(added_up)))
    labelled = totals.where(sums.largest_count(stacking.shape) > 0)
    return LargeKey(key_cells, tables.write(labelled, stacking.types_of(position)[:members], rows_per_file, folder))


def _row_bytes(stacking: Stacking) -> tuple[int, Column]:
    """The bytes of a cell's numbers, and those of its text."""
    texts = (name for name, type_ in stacking.column_types.items() if type_ in (pa.string(), pa.binary()))
    text_bytes = reduce(operator.add, (F.coalesce(F.octet_length(name), F.lit(0)) for name in texts), F.lit(0))
    return 8 * (1 + math.prod(stacking.shape)), text_bytes


def _sizes(cells: DataFrame, stacking: Stacking) -> DataFrame:
    """Each key's position, its number of cells, and about their footprint."""
    number_bytes, text_bytes = _row_bytes(stacking)
    footprint = F.greatest(F.count("key"), F.floor(F.sum(text_bytes + number_bytes) / BYTES_PER_ROW))
    return cells.groupBy("key").agg(F.count("key"), footprint)


def _collect_within(cells: DataFrame, stacking: Stacking, footprint: int) -> pa.Table | None:
    """All cells, or None if they may have more than this footprint.

    Spark can limit only the number of rows. So a cell with a long text is followed by empty rows, which count for it.
    """
    number_bytes, text_bytes = _row_bytes(stacking)
    bytes_per_row = number_bytes + _TEXT_PER_ROW  # an empty row has room for numbers too
    most_rows = footprint * BYTES_PER_ROW // bytes_per_row
    copy_count = F.greatest(F.floor((text_bytes + number_bytes) / bytes_per_row), F.lit(1))
    copies = cells.select("*", F.explode(F.sequence(F.lit(1), copy_count)).alias("copy"))
    padded = copies.select(*(F.when(F.col("copy") == 1, F.col(name)).alias(name) for name in cells.columns))
    limited = padded.limit(min(most_rows + 1, 2**31 - 1))
    if not heap.is_ample(cells.sparkSession, footprint):
        # Where a query ends in a limit, the driver holds all its rows several times over. This costs two shuffles.
        limited = limited.repartition(most_rows // _ROWS_PER_PART + 1, *stacking.category_names)
    rows = transfer.collect(limited)
    return rows.filter(rows["key"].is_valid()) if len(rows) <= most_rows else None
