"""The backend of a Spark frame."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import pyarrow as pa
from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from distenc.backends import Backend
from distenc.backends.queries import Cutoff
from distenc.backends.spark import arrow_plan, heap, plans, sample
from distenc.backends.spark.columns import Columns
from distenc.backends.spark.expressions import column
from distenc.backends.spark.ordered_frame import OrderedFrame
from distenc.backends.spark.queries import SparkQueries
from distenc.backends.spark.rewriting import rewriter_of
from distenc.backends.spark.session import budget_of
from distenc.backends.spark.sql import fits, lookup, windows
from distenc.backends.spark.sql.join import JoinedLookup
from distenc.backends.spark.writer import SparkWriter
from distenc.datafiles.writers import Writer
from distenc.errors import InvalidValueError
from distenc.model import text_order
from distenc.model.lookup import Lookup
from distenc.model.model import Model
from distenc.model.rewriting import Rewriter
from distenc.model.training import OrderedFit
from distenc.rows.sampling import Sample
from distenc.spec import schema
from distenc.spec.recipe import Recipe
from distenc.spec.schemes import Folded, Ordered
from distenc.spec.targets import Target, class_name
from distenc.stats.category_types import TEXT, kind_of
from distenc.storage.budget import Budget

#: So many rows may be enough to tell that a target has too many classes.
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
        return rewriter_of(self._session, self.budget)

    def type_of(self, name: str) -> pa.DataType:
        return self._columns.type_of(name)

    def check(self, recipe: Recipe, *, training_values: bool) -> None:
        if self.frame.isStreaming:
            raise InvalidValueError("A streaming frame cannot be fitted. Fit on a table, then transform the stream.")
        schema.check_scheme(recipe.scheme, self.type_of)
        if not training_values or recipe.scheme.columns:
            return
        if isinstance(recipe.scheme, Ordered):
            raise InvalidValueError(
                "A Spark frame has no row order, so fit_transform needs order_by. Give a time column "
                "(order_by='time'), or a random order from an id (order_by=distenc.Shuffled('id'))."
            )
        if isinstance(recipe.scheme, Folded):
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

    def fit(self, recipe: Recipe) -> Model:
        inputs = self.frame.select(*map(column, recipe.inputs))
        # SQL cannot add up labels that fade. For those, the choice of plan raises unless it is the Arrow plan.
        plan = arrow_plan if recipe.timing.fades and plans.takes_arrow_plan(inputs, recipe) else fits
        model = plan.fit(OrderedFrame(inputs, recipe), heap.lowered(self.budget, self._session))
        return self.budget.applied_to(model)

    def fit_ordered(self, recipe: Recipe, history: Model | None, *, keeps_batch: bool = False) -> OrderedFit:
        plan = arrow_plan if plans.takes_arrow_plan(self.frame, recipe) else windows
        frame = OrderedFrame(self.frame, recipe)
        budget = heap.lowered(self.budget, self._session)
        fit = plan.fit_ordered(frame, history and budget.applied_to(history), budget, keeps_batch)
        return fit._replace(model=self.budget.applied_to(fit.model), encoded=frame.with_names_restored(fit.encoded))

    def fit_by_cell(self, recipe: Recipe) -> tuple[Model, DataFrame]:
        budget = heap.lowered(self.budget, self._session)
        model, rows, lookups = fits.fit_by_cell(OrderedFrame(self.frame, recipe), budget)
        model = self.budget.applied_to(model)
        self._columns.add_folds(recipe.scheme)
        return model, self._looked_up(rows, model, lookups)

    def score(self, model: Model) -> DataFrame:
        footprint = sum(table.footprint for table in model.tables)
        placed = heap.lowered(self.budget, self._session, footprint, model.token).applied_to(model)
        lookups = [
            table.whole
            if table.is_in_memory
            else JoinedLookup.for_scoring(self._session, self._columns, placed, position)
            for position, table in enumerate(placed.lookups)
        ]
        return self._looked_up(self.frame, model, lookups)

    def sample(self, recipe: Recipe, wanted: int) -> Sample:
        return sample.sample(self.frame, self._columns, recipe, wanted)

    def queries(self) -> SparkQueries:
        return SparkQueries(self.frame)

    def blank_late(self, cutoff: Cutoff, names: Sequence[str]) -> Any:
        return self.queries().blank_late(cutoff, names)

    def writer(self) -> Writer:
        return SparkWriter(self.frame)

    def _looked_up(self, rows: DataFrame, model: Model, lookups: Sequence[Lookup | JoinedLookup]) -> DataFrame:
        result = lookup.look_up(rows, self._columns, model.recipe, lookups)
        footprint = sum(table.footprint for table in lookups if isinstance(table, Lookup))
        return heap.with_reservation(result, footprint, model.token)


BACKEND = SparkBackend
