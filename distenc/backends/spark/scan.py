"""Ordered training values, block by block.

    blocks   each row's block, from boundaries that are fixed once
    cells    block, key, slots, count, sum      one aggregation for all keys
    carries  block, key, slots, count, sum      a window over the blocks: the totals before each
    scan     rows and carries meet in their block's task, where one of two plans walks them

Rows move once, whatever the number of keys, and a hot category is spread over all blocks.

The fit and the lazy carries each run the aggregation. If the cells are few, the Arrow plan saves
the second run: the driver gathers them, and derives both the totals and the carries.
"""

from __future__ import annotations

import numpy as np
import pyarrow as pa
from pyspark.sql import DataFrame, Window
from pyspark.sql import functions as F

from distenc import kernels
from distenc.backends.spark import arrow_plan, plans, sql_plan, transfer
from distenc.backends.spark.aggregate import Aggregation
from distenc.backends.spark.blocks import Blocks
from distenc.backends.spark.columns import Columns
from distenc.backends.spark.job import Job
from distenc.model import Fitting, Model
from distenc.recipe import Recipe
from distenc.statistics import Floats, Moments, group
from distenc.training import OrderedRules, scanned_keys

# The attempt to gather is lost if there are too many cells, so large jobs do not make it.
_MOST_GATHERED_BLOCKS = 32
_MOST_GATHERED_CELLS = 3_000_000
_MOST_GATHERED_BYTES = 64 << 20  # the carries become part of the plan, which Connect limits to 128 MiB


def scan(frame: DataFrame, columns: Columns, recipe: Recipe) -> tuple[Model, DataFrame]:
    with_arrow = plans.takes_arrow_plan(frame)
    blocks = Blocks.of(frame, columns.order(recipe))
    aggregation = Aggregation(frame, columns, recipe, scanned_keys(recipe), blocks.number)
    cells = _gather(aggregation) if with_arrow and len(blocks.routes) <= _MOST_GATHERED_BLOCKS else None
    if cells is None:
        totals, gathered = transfer.collect(aggregation.cells()), None
        moments = aggregation.audit(totals)
    else:
        totals, gathered = _totals_and_carries(cells, ["key", *aggregation.slots.types])
        moments = aggregation.audit(cells)

    statistics = aggregation.slots.statistics(totals)[: len(recipe.keys)]
    model = Fitting(recipe, sum(moments.values(), Moments())).model(statistics)
    by_block = (moments.get(block, Moments()) for block in range(len(blocks.routes)))
    job = Job(frame, columns, OrderedRules.of(model), blocks, [[m.count, m.total] for m in by_block], aggregation.slots)
    if gathered is not None and gathered.nbytes <= _MOST_GATHERED_BYTES:
        return model, arrow_plan.scan(job, gathered)
    return model, (arrow_plan if with_arrow else sql_plan).scan(job, _carries(aggregation))


def _carries(aggregation: Aggregation) -> DataFrame:
    category = ["key", *aggregation.slots.types]
    earlier = Window.partitionBy(*category).orderBy("block").rowsBetween(Window.unboundedPreceding, -1)
    before = (F.sum(name).over(earlier).alias(name) for name in ("count", "sum"))
    return aggregation.cells(by_block=True).select("block", *category, *before).where(F.col("count") > 0)


def _gather(aggregation: Aggregation) -> pa.Table | None:
    cells = transfer.collect(aggregation.cells(by_block=True).limit(_MOST_GATHERED_CELLS + 1))
    return cells if len(cells) <= _MOST_GATHERED_CELLS else None


def _totals_and_carries(cells: pa.Table, category: list[str]) -> tuple[pa.Table, pa.Table]:
    def table(columns: dict[str, pa.Array], sums: Floats) -> pa.Table:
        return pa.table({**columns, "count": sums[:, 0], "sum": sums[:, 1]}).filter(sums[:, 0] > 0)

    cells = cells.take(np.argsort(cells["block"].to_numpy(), kind="stable"))
    sums = np.column_stack([cells["count"], cells["sum"]])
    codes, totals = group([cells["key"].cast(pa.int64()), *cells.select(category[1:]).columns], sums)
    return (
        table(dict(zip(category, totals.categories, strict=True)), totals.sums),
        table({name: cells[name] for name in ("block", *category)}, kernels.sum_earlier(codes, sums, len(totals))),
    )
