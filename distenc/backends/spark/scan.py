"""Ordered training values, block by block.

    blocks   each row's share of a block, from boundaries that are fixed once
    cells    share, key, slots, sums      one pass for all keys
    carries  share, key, slots, sums      the totals of all earlier blocks
    scan     rows and carries meet in their task, and are walked in order

Rows move at most once, whatever the number of keys, and a hot category is spread over all blocks.

With a work folder, the fit leaves the cells or carries there. Without one, the lazy result
computes them again.
"""

from __future__ import annotations

from pyspark.sql import DataFrame

from distenc.backends.spark import arrow_plan, files, plans, sql_plan
from distenc.backends.spark.source import Source
from distenc.model import Model
from distenc.recipe import Recipe


def scan(frame: DataFrame, recipe: Recipe, history: Model | None) -> tuple[Model, DataFrame]:
    plan, source = arrow_plan if plans.takes_arrow_plan(frame) else sql_plan, Source(frame, recipe, history)
    model, scanned = plan.scan(source, files.optional_work_folder(frame.sparkSession))
    return model, source.restore(scanned)
