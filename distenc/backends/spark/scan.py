"""Ordered training values, block by block.

    blocks   each row's share of a block, from boundaries that are fixed once
    cells    share, key, slots, sums      one pass for all keys
    carries  share, key, slots, sums      the totals of all earlier blocks
    scan     rows and carries meet in their task, and are walked in order

Rows move at most once, whatever the number of keys, and a hot category is spread over all blocks.

Labels that arrive late are counted apart from their rows. `arrivals` says where.

With a work folder, the fit leaves the cells or carries there. Without one, the lazy result
computes them again.
"""

from __future__ import annotations

from pyspark.sql import DataFrame

from distenc.backends.spark import arrow_fit, arrow_plan, files, plans
from distenc.backends.spark.columns import column
from distenc.backends.spark.shards import Dealt
from distenc.backends.spark.source import Source
from distenc.backends.spark.sql import late_labels as arrivals
from distenc.backends.spark.sql import windows as sql_plan
from distenc.backends.spark.sql.aggregation import Aggregation
from distenc.backends.spark.sql.gather import gather
from distenc.model.model import Model
from distenc.spec import order_ranges as spans
from distenc.spec.recipe import Recipe


def scan(frame: DataFrame, recipe: Recipe, history: Model | None) -> tuple[Model, DataFrame]:
    plan, source = arrow_plan if plans.takes_arrow_plan(frame, recipe) else sql_plan, Source(frame, recipe, history)
    model, scanned = plan.scan(source, files.optional_work_folder(frame.sparkSession))
    return model, source.restore(scanned)


def fit_as_of_clock(frame: DataFrame, recipe: Recipe) -> Model:
    """The model alone, for labels that arrive late or fade. Only the kernels add up fading ones."""
    source, fades = Source(frame.select(*map(column, recipe.inputs)), recipe), recipe.timing.fades
    by_kernels = fades and plans.takes_arrow_plan(source.frame, recipe)
    block = Dealt.whole(source, source.survey())
    aggregation = Aggregation(block.rows, source.columns, recipe, recipe.keys, shares=by_kernels)
    if recipe.timing.delays:
        aggregation = arrivals.arrived(aggregation, spans.clock(recipe.scheme, block.span))
    if by_kernels:
        folder, tasks = files.optional_work_folder(frame.sparkSession), source.tasks_for(block.size)
        model = arrow_fit.fit(aggregation, aggregation.rows(), None, tasks, source.rows_per_task, folder).model
    else:
        model = gather(aggregation, aggregation.cells()).model()
    return arrivals.fitted(source, model, block.span)
