"""The SQL plan: fits, training values and scoring as Spark expressions, for executors that need nothing but Spark.

It is frozen. It scores every model, but fits only what it can today, and `lacks` names the rest. Only this module is
imported from outside.

    fits      a model and values by cell, from one `aggregation` of all keys, which `gather` brings to the driver
    windows   ordered training values. These are the steps of a job over pieces once more, in window functions
    lookup    values from fitted tables: by broadcast, or by the `join` of a table in files
"""

from __future__ import annotations

from pyspark.sql import DataFrame

from distenc.backends.spark.columns import Columns
from distenc.backends.spark.job_frame import JobFrame
from distenc.backends.spark.sql import fits, lookup, windows
from distenc.backends.spark.sql.fits import fit
from distenc.backends.spark.sql.join import JoinedLookup
from distenc.model.model import Model
from distenc.model.rewriting import Rewriter
from distenc.model.training import Training
from distenc.spec.recipe import Recipe
from distenc.stats.aggregates import Moments
from distenc.storage.budget import Budget

__all__ = ["fit", "lacks", "score", "train"]


def lacks(recipe: Recipe) -> str | None:
    """What the plan cannot fit of a recipe, as an error names it. None if it can fit all of it."""
    if recipe.values:
        return "A HistoryEncoder"
    if recipe.timing.fades:
        return "half_life"
    if not isinstance(recipe.aggregate, Moments):
        return "This encoder"
    return None


def train(frame: JobFrame, history: Model | None, budget: Budget, rewriter: Rewriter, keeps_batch: bool) -> Training:
    """The model of any history and of a frame, and that frame with its training values."""
    if frame.recipe.blueprint.scans:
        return windows.train(frame, history, budget, rewriter, keeps_batch)
    return fits.train(frame, budget)


def score(frame: DataFrame, columns: Columns, model: Model, token: str) -> DataFrame:
    """A frame with the values of a model whose tables are placed by the budget. `token` is that of the model before."""
    lookups = [
        table.whole if table.is_in_memory else JoinedLookup.for_scoring(frame.sparkSession, columns, model, position)
        for position, table in enumerate(model.lookups)
    ]
    return lookup.look_up(frame, columns, model.recipe, lookups, token)
