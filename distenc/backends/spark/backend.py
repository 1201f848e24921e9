"""The backend of a Spark frame."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import pyarrow as pa
from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from distenc.backends import Backend
from distenc.backends.queries import Cutoff
from distenc.backends.spark import heap, plans, sql, transfer, unstaged
from distenc.backends.spark.columns import Columns
from distenc.backends.spark.expressions import SPARK, aliased, column
from distenc.backends.spark.job_frame import JobFrame
from distenc.backends.spark.queries import SparkQueries
from distenc.backends.spark.runner import SparkRunner
from distenc.backends.spark.session import budget_of
from distenc.backends.spark.staging import staged
from distenc.backends.spark.writer import SparkWriter
from distenc.datafiles.writers import Writer
from distenc.errors import InvalidValueError, NoWorkDirError
from distenc.model.model import Model
from distenc.model.rewriting import Rewriter
from distenc.model.sets import ModelSet, with_histories
from distenc.model.training import Training
from distenc.routes import pieces as job
from distenc.routes.rewriting import TaskRewriter
from distenc.rows.sampling import SEED, Sample, chance_of, hashed_keys, rows_skipped
from distenc.rows.thinning import Thinned
from distenc.spec import schema, text_order
from distenc.spec.recipe import Recipe
from distenc.spec.recipe_sets import RecipeSet
from distenc.spec.targets import Target, class_name
from distenc.spec.visibility import Earlier, OtherFolds
from distenc.stats.category_types import TEXT, kind_of
from distenc.storage.budget import Budget

#: This number of rows may be enough to tell that a target has too many classes.
_FIRST_ROWS = 10_000


class SparkBackend(Backend):
    """A Spark frame, in a classic session or through Connect.

    Each job runs under the budget that the JVM's heap has room for. Its model is then placed by the usual one.
    """

    ignores_case = True
    writes_any_format = True

    def __init__(self, frame: DataFrame, *, in_task: bool = False) -> None:
        super().__init__(frame, in_task=in_task)
        self._session = frame.sparkSession
        self._columns = Columns(frame)

    @property
    def budget(self) -> Budget:
        return budget_of(self._session)

    @property
    def rewriter(self) -> Rewriter:
        return self._rewriter(self.budget)

    def type_of(self, name: str) -> pa.DataType:
        return self._columns.type_of(name)

    def check(self, recipe: Recipe, *, training_values: bool) -> None:
        if self.frame.isStreaming:
            raise InvalidValueError("A streaming frame cannot be fitted. Fit on a table, then transform the stream.")
        schema.check_visibility(recipe.visibility, self.type_of)
        if not training_values or recipe.visibility.columns:
            return
        if isinstance(recipe.visibility, Earlier):
            raise InvalidValueError(
                "A Spark frame has no row order, so fit_transform needs order_by. Give a time column "
                "(order_by='time'), or a random order from an id (order_by=distenc.Shuffled('id'))."
            )
        if isinstance(recipe.visibility, OtherFolds):
            raise InvalidValueError(
                "A Spark frame has no row positions to make folds from. Give fit_transform an id to hash "
                "(fold_by='id'), or a column of folds (fold_column='fold')."
            )

    def text_examples(self, name: str) -> list[str]:
        if self.type_of(name) != TEXT:
            return []
        text = F.col("text")
        texts = self.frame.select(self._columns.physical(name).value.alias("text")).dropna()
        form = F.concat(F.translate(text, "123456789", "0" * 9), F.regexp_extract(text, text_order.ZONE, 1))
        by_form = texts.groupBy(F.when(text.rlike(text_order.ISO), form)).agg(F.min(text), F.max(text))
        return [example for _, *ends in by_form.collect() for example in ends]

    def classes(self, target: Target) -> list[str]:
        labels = self._columns.physical(target.name)
        if not target.has_classes(kind_of(labels.type)):
            return []
        values = self.frame.select(labels.value.alias("class")).dropna()
        too_many = target.most_classes + 1
        rows = values.limit(_FIRST_ROWS).distinct().limit(too_many).collect() if target.is_multiclass else []
        if len(rows) < too_many:
            rows = values.distinct().limit(too_many).collect()
        return [class_name(target.name, bool(value) if labels.type == pa.bool_() else value) for (value,) in rows]

    def fit(self, recipes: RecipeSet) -> list[Model]:
        narrow = self.frame.select(*map(column, recipes.inputs))
        budget = heap.lowered(self.budget, self._session)
        lacked = _lacked(recipes)
        if (lacked or len(recipes) > 1) and plans.takes_arrow_plan(narrow, lacked):
            models = unstaged.fit(JobFrame(narrow, recipes), budget)
        else:
            models = [sql.fit(JobFrame(narrow, RecipeSet((recipe,))), budget) for recipe in recipes]
        return list(map(self.budget.applied_to, models))

    def train(self, recipes: RecipeSet, history: ModelSet | None = None, *, keeps_batch: bool = False) -> Training:
        frame = JobFrame(self.frame, recipes)
        budget = heap.lowered(self.budget, self._session)
        history = history and history.with_each(budget.applied_to)
        if not self._takes_arrow_plan(recipes, budget):
            training = self._train_in_turn(recipes, history, budget, keeps_batch)
        elif not budget.has_folder:
            training = unstaged.train(frame, history, budget, keeps_batch)
        else:
            with staged(frame, budget) as pieces:
                training = job.train(pieces, recipes, budget, history, keeps_batch)
        return training._replace(models=list(map(self.budget.applied_to, training.models)))

    def train_thinned(self, recipes: RecipeSet, wanted: int) -> tuple[Sequence[Model], Thinned | None]:
        narrow = self.frame.select(*map(column, recipes.inputs))
        budget = heap.lowered(self.budget, self._session)
        plans.takes_arrow_plan(narrow, "tune")  # which raises otherwise
        if not budget.has_folder:
            raise NoWorkDirError(
                "tune keeps the frame's columns in a work folder while it runs. Call distenc.set_options(work_dir=...) "
                "with a folder or URL that the driver and all workers can reach."
            )
        with staged(JobFrame(narrow, recipes), budget) as pieces:
            return job.train_thinned(pieces, recipes, budget, wanted)

    def score(self, model: ModelSet) -> DataFrame:
        scored = self.frame
        for one in model:
            footprint = sum(table.footprint for table in one.tables)
            placed = heap.lowered(self.budget, self._session, footprint, one.token).applied_to(one)
            scored = sql.score(scored, self._columns, placed, one.token)
        return scored

    def sample(self, recipe: Recipe, wanted: int) -> Sample:
        """About the `wanted` number of labelled rows, by the method of `rows.sampling`. Only hashes and labels move."""
        labels = self._columns.labels(recipe)
        hashes = {name: self._columns.hash(key, SEED) for name, key in hashed_keys(recipe.blueprint).items()}
        rows = self.frame.select(*aliased(hashes | labels)).dropna("all", subset=list(labels))
        chance = chance_of(wanted, rows.count())
        groups = rows.groupBy(*rows.columns).agg(F.count("digest").alias("rows"))
        kept = groups.where(rows_skipped(F.col("digest"), chance, SPARK) < F.col("rows"))
        return Sample.of(transfer.collect(kept).to_pandas(), chance, recipe.blueprint)

    def queries(self) -> SparkQueries:
        return SparkQueries(self.frame)

    def blank_late(self, cutoff: Cutoff, names: Sequence[str]) -> Any:
        return self.queries().blank_late(cutoff, names)

    def writer(self) -> Writer:
        return SparkWriter(self.frame)

    def _takes_arrow_plan(self, recipes: RecipeSet, budget: Budget) -> bool:
        """Whether training values come from the kernels. One encoder's in-sample ones are a join, which is faster."""
        lacked = _lacked(recipes)
        lead = recipes.lead.blueprint
        gains_by_staging = budget.has_folder and (lead.has_folds or len(recipes) > 1)
        if lacked or lead.scans or gains_by_staging:
            return plans.takes_arrow_plan(self.frame, lacked)
        return False

    def _train_in_turn(
        self, recipes: RecipeSet, history: ModelSet | None, budget: Budget, keeps_batch: bool
    ) -> Training:
        """Give the frame to the SQL plan, which takes one recipe, and then its result with the next recipe."""
        encoded = self.frame
        trainings = []
        for recipe, earlier in with_histories(recipes, history):
            frame = JobFrame(encoded, RecipeSet((recipe,)))
            trainings.append(sql.train(frame, earlier, budget, self._rewriter(budget), keeps_batch))
            encoded = trainings[-1].encoded
        models = [model for training in trainings for model in training.models]
        batches = [batch for training in trainings for batch in training.batches or ()]
        return Training(models, encoded, trainings[0].rows, batches if len(batches) == len(models) else None)

    def _rewriter(self, budget: Budget) -> Rewriter:
        """The executors, unless they lack distenc or the options keep them to SQL. Then it is the driver."""
        session = self._session
        return TaskRewriter(lambda: SparkRunner(session) if plans.may_use_kernels(session) else None, budget)


def _lacked(recipes: RecipeSet) -> str | None:
    """What the SQL plan cannot fit of some recipes, if anything."""
    return next(filter(None, map(sql.lacks, recipes)), None)


BACKEND = SparkBackend
