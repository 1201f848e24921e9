"""Spark frames."""

from __future__ import annotations

import pyarrow as pa
from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from distenc.backends import Backend
from distenc.backends.spark import files, heap, sample, scan
from distenc.backends.spark.columns import Columns
from distenc.backends.spark.source import Source
from distenc.backends.spark.sql import aggregation as aggregate
from distenc.backends.spark.sql import lookup
from distenc.backends.spark.sql.aggregation import Aggregation
from distenc.backends.spark.sql.gather import cells_of, gather
from distenc.backends.spark.sql.join import Joined
from distenc.errors import InvalidValueError
from distenc.model.lookup import Lookup, StoredLookup
from distenc.model.model import Model
from distenc.model.training import cell_keys, fit_cells
from distenc.model.warning_signs import SAMPLED_TEXTS
from distenc.rows.sampling import Sample
from distenc.spec import schema
from distenc.spec.recipe import Recipe
from distenc.spec.schemes import Folded, Ordered
from distenc.spec.targets import Target
from distenc.spec.timing import Timing
from distenc.stats import categories as keys
from distenc.stats.statistics import Statistics
from distenc.storage import parquet_tables as stored
from distenc.storage.places import Place


class SparkBackend(Backend):
    """A Spark frame, in a classic session or through Connect."""

    ignores_case = True

    def __init__(self, frame: DataFrame, *, in_task: bool = False) -> None:
        super().__init__(frame, in_task=in_task)
        self._columns = Columns(frame)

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

    def work_folder(self) -> Place:
        return files.work_folder(self.frame.sparkSession)

    def some_text(self, name: str) -> list[str]:
        if self.type_of(name) != keys.TEXT:
            return []
        texts = self.frame.select(self._columns.member(name).plain.alias("text")).dropna()
        return [row.text for row in texts.take(SAMPLED_TEXTS)]

    def count_dropped_labels(self, recipe: Recipe) -> int:
        (label_time,) = self._columns.key(recipe.timing.columns)
        targets = self._columns.key([target.name for target in recipe.targets])
        is_labelled = F.coalesce(*(F.when(target.plain.isNotNull(), True) for target in targets))
        return self.frame.where(label_time.plain.isNull() & is_labelled).count()

    def classes(self, target: Target, timing: Timing) -> list[str]:
        member = self._columns.where_known(timing, target.name)
        return aggregate.classes(self.frame, member, target) if target.has_classes(keys.kind(member.type)) else []

    def aggregate(self, recipe: Recipe) -> Model:
        with heap.making_room(self.frame.sparkSession) as is_crowded:
            model = self._aggregate(recipe)
        return self._finished(model, is_crowded)

    def scan(self, recipe: Recipe, history: Model | None) -> tuple[Model, DataFrame]:
        with heap.making_room(self.frame.sparkSession) as is_crowded:
            model, scanned = scan.scan(self.frame, recipe, history and history.for_broadcast(self.work_folder))
        return self._finished(model, is_crowded), scanned

    def look_up_cells(self, recipe: Recipe) -> tuple[Model, DataFrame]:
        self._columns.add_folds(recipe)
        aggregation = Aggregation(self.frame, self._columns, recipe, cell_keys(recipe))
        with heap.making_room(self.frame.sparkSession):
            found = gather(aggregation, aggregation.cells())
        model, rules = fit_cells(found.fitting, found.statistics[: aggregation.audit], found.totals)
        lookups: list[Lookup | Joined] = []
        for at, (key, fitted) in enumerate(zip(recipe.keys, model.fitted, strict=True)):
            rule = model.fitting.rule(at, fitted)
            lookups.append(held := rules.lookup(key, rule, found.statistics[at]))
            if found.cells is not None and at in found.totals:
                lookups[at] = Joined.to_train(cells_of(found.cells, aggregation.slots, at), rules, rule, held)
        model = model.for_broadcast(self.work_folder)
        return model, self._looked_up(model, lookups)

    def look_up(self, model: Model) -> DataFrame:
        weight = sum(stored.weight(table) for table in model.tables if isinstance(table, Statistics))
        with heap.making_room(self.frame.sparkSession, weight, model.token):
            sent = model.for_broadcast(self.work_folder)
        lookups: list[Lookup | Joined] = []
        for position, table in enumerate(sent.lookups):
            if isinstance(table, StoredLookup):
                types = [member.type for member in self._columns.key(table.key)]
                lookups.append(Joined.to_score(self.frame.sparkSession, sent, position, table, types))
            else:
                lookups.append(table)
        return self._looked_up(model, lookups)

    def sample(self, recipe: Recipe, wanted: int) -> Sample:
        return sample.sample(self.frame, self._columns, recipe, wanted)

    def _aggregate(self, recipe: Recipe) -> Model:
        if recipe.timing:
            return scan.fit_as_of_clock(self.frame, recipe)
        aggregation = Aggregation(self.frame, self._columns, recipe, recipe.keys)
        model = gather(aggregation, aggregation.cells()).model()
        if recipe.scheme.has_clock:  # among the sums, the least and greatest text would make Spark sort them all
            model = model.over(Source(self.frame, recipe).survey().span)
        return model

    def _finished(self, model: Model, was_crowded: bool) -> Model:
        """The model with those keys in memory that `broadcast_rows` admits, whatever room the JVM's heap had."""
        if was_crowded:
            model = Model.of(model.fitting, model.tables)
        return model.for_broadcast(self.work_folder)

    def _looked_up(self, model: Model, lookups: list[Lookup | Joined]) -> DataFrame:
        result = lookup.look_up(self.frame, self._columns, model.recipe, lookups)
        weight = sum(stored.weight(table) for table in lookups if isinstance(table, Lookup))
        return heap.with_reservation(result, weight, model.token)


BACKEND = SparkBackend
