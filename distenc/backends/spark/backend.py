"""Spark frames."""

from __future__ import annotations

import pyarrow as pa
from pyspark.sql import DataFrame

from distenc import keys
from distenc.backends import Backend
from distenc.backends.spark import aggregate, lookup, scan
from distenc.backends.spark.columns import Columns
from distenc.errors import InvalidValueError
from distenc.model import Fitting, Model
from distenc.recipe import Recipe
from distenc.schemes import Folded, Ordered
from distenc.training import cell_keys, fit_lookups


class SparkBackend(Backend):
    ignores_case = True

    def __init__(self, frame: DataFrame, *, in_task: bool = False) -> None:
        super().__init__(frame, in_task=in_task)
        self._columns = Columns(frame)

    def type_of(self, name: str) -> pa.DataType:
        return self._columns.type_of(name)

    def check(self, recipe: Recipe, *, training_values: bool) -> None:
        if self.frame.isStreaming:
            raise InvalidValueError("A streaming frame cannot be fitted. Fit on a table, then transform the stream.")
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

    def classes(self, target: str) -> list[str]:
        member = self._columns.member(target)
        return aggregate.classes(self.frame, member) if member.type == keys.TEXT else []

    def aggregate(self, recipe: Recipe) -> Model:
        moments, statistics = aggregate.aggregate(self.frame, self._columns, recipe, recipe.keys)
        return Fitting(recipe, moments).model(statistics)

    def scan(self, recipe: Recipe) -> tuple[Model, DataFrame]:
        return scan.scan(self.frame, self._columns, recipe)

    def look_up_cells(self, recipe: Recipe) -> tuple[Model, DataFrame]:
        self._columns.add_folds(recipe)
        moments, cells = aggregate.aggregate(self.frame, self._columns, recipe, cell_keys(recipe))
        model, lookups = fit_lookups(recipe, moments, cells)
        return model, lookup.look_up(self.frame, self._columns, recipe, lookups)

    def look_up(self, model: Model) -> DataFrame:
        return lookup.look_up(self.frame, self._columns, model.recipe, model.lookups)


BACKEND = SparkBackend
