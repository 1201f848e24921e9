"""pandas. Each key is fitted and encoded in one go, so that its column is hashed once."""

from __future__ import annotations

from collections.abc import Callable
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from distenc import kernels
from distenc.backends import Backend
from distenc.backends.local import frames, results
from distenc.backends.local.aggregate import aggregate
from distenc.backends.local.lookup import look_up
from distenc.backends.local.order import Order
from distenc.backends.local.rows import Rows
from distenc.backends.local.scan import Scan, Start
from distenc.model import FittedKey, Fitting, Model
from distenc.recipe import Recipe
from distenc.smoothing import Rule
from distenc.statistics import Floats, Moments
from distenc.training import cell_key, fit_cells, scanned_keys


class LocalBackend(Backend):
    @cached_property
    def _rows(self) -> Rows:
        return frames.rows_of(self.frame, threads=1 if self.in_task else pa.cpu_count())

    def type_of(self, name: str) -> pa.DataType:
        return pa.null()

    def check(self, recipe: Recipe, *, training_values: bool) -> None:
        frames.check_ordered_categoricals(self.frame, recipe.scheme)

    def classes(self, target: str) -> list[str]:
        return self._rows.classes(target)

    def aggregate(self, recipe: Recipe) -> Model:
        labels, fitting = self._labels(recipe)
        return _fit(self._rows, fitting, lambda rows, at: fitting.fit(aggregate(rows.key(recipe.keys[at]), labels)[1]))

    def scan(self, recipe: Recipe) -> tuple[Model, pd.DataFrame]:
        rows = self._rows
        labels, fitting = self._labels(recipe)
        scan = Scan(recipe, Order.of(rows, recipe.scheme), labels, fitting.prior)
        if () in scanned_keys(recipe):
            scan.set_visible_prior(Start(np.zeros(rows.size, np.int32), np.empty((1, 0))))
        outputs = results.new_outputs(recipe, rows.size)

        def encode(rows: Rows, position: int) -> FittedKey:
            columns = rows.key(recipe.keys[position])
            codes, statistics = aggregate(columns, labels)
            fitted = fitting.fit(statistics)
            scan.write(columns, Start(codes, np.empty((len(statistics), 0))), Rule(fitted.smoothing), outputs[position])
            return fitted

        return _fit(rows, fitting, encode), self._attach(recipe, outputs)

    def look_up_cells(self, recipe: Recipe) -> tuple[Model, pd.DataFrame]:
        labels, fitting = self._labels(recipe)
        rows = self._rows.with_folds(recipe.scheme)
        outputs = results.new_outputs(recipe, rows.size)

        def encode(rows: Rows, position: int) -> FittedKey:
            key = recipe.keys[position]
            codes, cells = aggregate(rows.key(cell_key(recipe, key)), labels)
            fitted, values = fit_cells(fitting, key, cells)
            kernels.gather(values, codes, outputs[position])
            return fitted

        return _fit(rows, fitting, encode), self._attach(recipe, outputs)

    def look_up(self, model: Model) -> pd.DataFrame:
        return self._attach(model.recipe, look_up(self._rows, model.lookups, model.recipe.dtype))

    def _labels(self, recipe: Recipe) -> tuple[Floats, Fitting]:
        labels = self._rows.labels(recipe)
        self._rows.check(recipe)
        return labels, Fitting(recipe, Moments.of(labels))

    def _attach(self, recipe: Recipe, outputs: Any) -> pd.DataFrame:
        return results.attach(self.frame, recipe.outputs, outputs, self._rows.threads)


def _fit(rows: Rows, fitting: Fitting, fit_key: Callable[[Rows, int], FittedKey]) -> Model:
    return Model(fitting, tuple(rows.each(fit_key, fitting.recipe.keys)))


BACKEND = LocalBackend
