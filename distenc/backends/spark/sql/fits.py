"""Fits that need no scan: the model alone, and lookups of out-of-fold or in-sample training values."""

from __future__ import annotations

from dataclasses import replace

from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from distenc.backends.spark import query_plans
from distenc.backends.spark.columns import Columns
from distenc.backends.spark.ordered_frame import OrderedFrame
from distenc.backends.spark.sql import late_labels, second_read
from distenc.backends.spark.sql.aggregation import Aggregation
from distenc.backends.spark.sql.gather import gather
from distenc.backends.spark.sql.join import JoinedLookup
from distenc.model import folds
from distenc.model.folds import CellRules
from distenc.model.lookup import Lookup
from distenc.model.model import Model
from distenc.spec.order_ranges import OrderRange
from distenc.storage.budget import Budget


def fit(frame: OrderedFrame, budget: Budget) -> Model:
    """The model of a frame whose labels do not fade."""
    recipe = frame.recipe
    # This is a query of its own. Among the sums, the least and greatest text would make Spark sort them all.
    order_range = frame.survey().order_range if recipe.scheme.has_clock else OrderRange()
    aggregation = Aggregation.of(frame.passed, frame.columns, recipe, recipe.keys)
    if recipe.timing.delays:
        aggregation = late_labels.arrived_by(aggregation, recipe.clock_of(order_range))
    gathered = gather(aggregation, aggregation.cells(), budget)
    waiting = late_labels.waiting(frame, order_range, budget)
    return Model.of(replace(gathered.overall, order_range=order_range, waiting=waiting), gathered.totals())


def fit_by_cell(frame: OrderedFrame, budget: Budget) -> tuple[Model, DataFrame, list[Lookup | JoinedLookup]]:
    """The model of a frame, the rows that are to get training values, and for each key the lookup of those."""
    recipe = frame.recipe
    keys = folds.cell_keys(recipe)
    frame.columns.add_folds(recipe.scheme)
    needs_check = folds.FOLDS in keys and not query_plans.gives_same_rows(frame.original)
    rows = frame.rows.withColumn("shard", second_read.shard_of(F.col("digest"))) if needs_check else frame.passed
    aggregation = Aggregation.of(rows, frame.columns, recipe, keys, by_shard=needs_check)
    gathered = gather(aggregation, aggregation.cells(), budget)
    model = Model.of(gathered.overall, gathered.totals())
    rules = CellRules.of(model.overall, gathered.cells[keys.index(folds.FOLDS)] if folds.FOLDS in keys else None)
    lookups: list[Lookup | JoinedLookup] = []
    for position, fitted in enumerate(model.fitted_keys):
        lookup = rules.lookup_table(model, position, gathered.cells[position]).whole
        if position in gathered.large:  # that lookup is then empty
            rule = model.overall.training_rule(position, fitted)
            lookups.append(JoinedLookup.for_training(gathered.large[position].cells, rules, rule, lookup))
        else:
            lookups.append(lookup)
    if not needs_check:
        return model, frame.original, lookups
    digest = Columns(frame.original).digest(recipe)
    return model, second_read.checked(frame.original, digest, aggregation.checksums(gathered.rows)), lookups
