"""Fits that need no scan: the model alone, and out-of-fold or in-sample training values."""

from __future__ import annotations

from dataclasses import replace

from pyspark.sql import functions as F

from distenc.backends.spark.columns import Columns
from distenc.backends.spark.job_frame import JobFrame
from distenc.backends.spark.sql import late_labels, lookup, second_read
from distenc.backends.spark.sql.aggregation import Aggregation
from distenc.backends.spark.sql.gather import gather
from distenc.backends.spark.sql.join import JoinedLookup
from distenc.model.model import Model
from distenc.model.training import Training, rules_of
from distenc.spec.order_ranges import OrderRange
from distenc.storage.budget import Budget
from distenc.values.lookup import Lookup


def fit(frame: JobFrame, budget: Budget) -> Model:
    """The model of a frame whose labels do not fade."""
    recipe = frame.recipe
    # This is a query of its own. Among the sums, the least and greatest text would make Spark sort them all.
    order_range = frame.survey().order_range if recipe.visibility.has_clock else OrderRange()
    aggregation = Aggregation.of(frame.passed, frame.columns, recipe, recipe.keys)
    if recipe.timing.delays:
        aggregation = late_labels.arrived_by(aggregation, recipe.clock_of(order_range))
    gathered = gather(aggregation, aggregation.cells(), budget)
    waiting = late_labels.waiting(frame, order_range, budget)
    return Model.of(replace(gathered.overall, order_range=order_range, waiting=waiting), gathered.totals())


def train(frame: JobFrame, budget: Budget) -> Training:
    """The model of a frame, and that frame with its out-of-fold or in-sample training values."""
    recipe = frame.recipe
    blueprint = recipe.blueprint
    frame.columns.add_folds(recipe.visibility)
    needs_check = blueprint.has_folds and not second_read.gives_same_rows(frame.original)
    rows = frame.rows.withColumn("shard", second_read.shard_of(F.col("digest"))) if needs_check else frame.passed
    aggregation = Aggregation.of(rows, frame.columns, recipe, blueprint.tallied_keys, by_shard=needs_check)
    gathered = gather(aggregation, aggregation.cells(), budget)
    model = Model.of(gathered.overall, gathered.totals())
    rules = rules_of(model, folds=gathered.cells[len(recipe.keys)] if blueprint.has_folds else None)

    lookups: list[Lookup | JoinedLookup] = []
    for position, cells in enumerate(gathered.cells[: len(recipe.keys)]):
        _, seen = recipe.visibility.totals_and_seen(cells)
        by_cell = rules.cell_lookup(position, cells.with_rows(cells.categories, seen))
        if position in gathered.large:  # that lookup is then empty
            lookups.append(JoinedLookup.for_training(gathered.large[position].cells, model, rules, position, by_cell))
        else:
            lookups.append(by_cell)

    columns = Columns(frame.original)
    columns.add_folds(recipe.visibility)
    rows = frame.original
    if needs_check:
        rows = second_read.checked(rows, columns.digest(recipe.inputs), aggregation.checksums(gathered.rows))
    return Training([model], lookup.look_up(rows, columns, recipe, lookups, model.token))
