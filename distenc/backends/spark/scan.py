"""Ordered training values, block by block.

    blocks   each row's block, from boundaries that are fixed once
    cells    block, key, slots, count, sum      one aggregation for all keys
    carries  block, key, slots, count, sum      a window over the blocks: the totals before each
    scan     rows and carries meet in their block's task, where one of two plans walks them

Rows move once, whatever the number of keys, and a hot category is spread over all blocks.
"""

from __future__ import annotations

from pyspark.sql import DataFrame, Window
from pyspark.sql import functions as F

from distenc.backends.spark import plans
from distenc.backends.spark.aggregate import aggregate, sum_by_category
from distenc.backends.spark.blocks import Blocks
from distenc.backends.spark.columns import Columns
from distenc.backends.spark.job import Job
from distenc.model import Fitting, Model
from distenc.recipe import Recipe
from distenc.statistics import Moments
from distenc.training import OrderedRules, scanned_keys


def scan(frame: DataFrame, columns: Columns, recipe: Recipe) -> tuple[Model, DataFrame]:
    plan = plans.choose(frame)
    blocks = Blocks.of(frame, columns.order(recipe))
    totals = aggregate(frame, columns, recipe, recipe.keys, blocks.number)
    model = Fitting(recipe, totals.moments).model(totals.statistics)
    by_block = (totals.blocks.get(block, Moments()) for block in range(len(blocks.routes)))
    counted = [[moments.count, moments.total] for moments in by_block]

    keys = [columns.key(key) for key in scanned_keys(recipe)]
    slots, cells = sum_by_category(frame, keys, columns.label(recipe), blocks.number)
    earlier = Window.partitionBy("key", *slots.types).orderBy("by_0").rowsBetween(Window.unboundedPreceding, -1)
    before = (F.sum(name).over(earlier).alias(name) for name in ("count", "sum"))
    carries = cells.select(F.col("by_0").alias("block"), "key", *slots.types, *before).where(F.col("count") > 0)
    return model, plan(Job(frame, columns, OrderedRules.of(model), blocks, counted, slots, carries))
