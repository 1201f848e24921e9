"""Frames in memory. Each key is fitted and encoded in one go, so that its column is hashed once."""

from __future__ import annotations

from abc import abstractmethod
from collections.abc import Callable
from functools import cached_property
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from distenc import kernels
from distenc.backends import Backend
from distenc.backends.local.aggregate import aggregate
from distenc.backends.local.lookup import look_up
from distenc.backends.local.order import Order, span_of
from distenc.backends.local.rows import Rows
from distenc.backends.local.sample import groups_of, kept
from distenc.backends.local.scan import Scan, Start, carry_from
from distenc.backends.local.terms import Terms
from distenc.backends.local.tiles import fit_tiles
from distenc.labels import Labels, Moments
from distenc.merging import merged_table
from distenc.model import FittedKey, Fitting, Model
from distenc.recipe import Recipe
from distenc.sampling import Sample, chance_of
from distenc.statistics import Statistics
from distenc.targets import Target
from distenc.training import CellRules, cell_keys, scanned_keys, scanned_tables, totals_and_seen


class LocalBackend(Backend):
    @abstractmethod
    def _read(self, threads: int) -> Rows:
        """The frame's columns."""

    @abstractmethod
    def _attach(self, recipe: Recipe, outputs: NDArray[Any], *, nulls: bool = True) -> Any:
        """A new frame, with each row of `outputs` as a column. If they may have `nulls`, NaN stands for those."""

    @cached_property
    def rows(self) -> Rows:
        return self._read(1 if self.in_task else pa.cpu_count())

    def type_of(self, name: str) -> pa.DataType:
        return pa.null()

    def classes(self, target: Target) -> list[str]:
        return self.rows.classes(target)

    def aggregate(self, recipe: Recipe) -> Model:
        labels, fitting = self._labels(recipe)

        def fit(rows: Rows, position: int) -> FittedKey:
            return fitting.fit(aggregate(rows.key(recipe.keys[position]), labels)[1])

        return _fit(self.rows, fitting, fit, fit_tiles(self.rows, fitting, labels, None))

    def scan(self, recipe: Recipe, history: Model | None) -> tuple[Model, Any]:
        rows = self.rows
        labels, fitting = self._labels(recipe)
        fitting, past = fitting.after(history), scanned_tables(history) if history else []
        scan = Scan(recipe, Order.of(rows, recipe.scheme), labels, fitting.baseline)
        if () in scanned_keys(recipe):
            carry = carry_from(past[-1], (), Statistics((), np.zeros((1, *recipe.shape)))) if past else None
            scan.set_baseline(Start(np.zeros(rows.size, np.int32), 1, carry))
        terms = Terms(recipe, rows.size)

        def encode(rows: Rows, position: int) -> FittedKey:
            key, columns = recipe.keys[position], rows.key(recipe.keys[position])
            codes, statistics = aggregate(columns, labels)
            if past:
                fitted = fitting.fit(merged_table(key, past[position], statistics.labelled(), self.work_folder))
                carry = carry_from(past[position], key, statistics)
            else:
                fitted, carry = fitting.fit(statistics), None
            rule = fitting.rule(position, fitted, ordered=True)
            scan.write(columns, Start(codes, len(statistics), carry), rule, terms[position])
            return fitted

        return _fit(rows, fitting, encode, {}), self._attach(recipe, terms.outputs())

    def look_up_cells(self, recipe: Recipe) -> tuple[Model, Any]:
        labels, fitting = self._labels(recipe)
        rows = self.rows.with_folds(recipe.scheme)
        terms, keys = Terms(recipe, rows.size), cell_keys(recipe)
        rules = CellRules.of(fitting, *(aggregate(rows.key(key), labels)[1] for key in keys[len(recipe.keys) :]))

        def encode(rows: Rows, position: int) -> FittedKey:
            codes, cells = aggregate(rows.key(keys[position]), labels)
            totals, seen = totals_and_seen(recipe, cells)
            fitted = fitting.fit(totals)
            kernels.gather(rules.values(fitting.rule(position, fitted), cells, seen), codes, terms[position])
            return fitted

        tiled = fit_tiles(rows, fitting, labels, terms.values) if rows.folds is None else {}
        return _fit(rows, fitting, encode, tiled), self._attach(recipe, terms.outputs())

    def look_up(self, model: Model) -> Any:
        recipe = model.recipe
        outputs = look_up(self.rows, model.lookups, recipe)
        return self._attach(
            recipe, outputs, nulls="null" in (recipe.unseen, recipe.missing) or "variance" in recipe.kinds
        )

    def sample(self, recipe: Recipe, wanted: int) -> Sample:
        groups = groups_of(self.rows, recipe)
        chance = chance_of(wanted, int(groups["rows"].sum()))
        return Sample.of(kept(groups, chance), chance, recipe)

    def _labels(self, recipe: Recipe) -> tuple[Labels, Fitting]:
        labels = self.rows.labels(recipe)
        self.rows.check(recipe)
        return labels, Fitting(recipe, Moments.of(labels, recipe), span_of(self.rows, recipe.scheme))


def _fit(rows: Rows, fitting: Fitting, fit_key: Callable[[Rows, int], FittedKey], done: dict[int, FittedKey]) -> Model:
    """Fit the keys that are not `done` yet."""
    keys = fitting.recipe.keys
    left = [at for at in range(len(keys)) if at not in done]
    fitted = done | dict(
        zip(left, rows.each(lambda rows, at: fit_key(rows, left[at]), [keys[at] for at in left]), strict=True)
    )
    return Model(fitting, tuple(fitted[at] for at in range(len(keys))))
