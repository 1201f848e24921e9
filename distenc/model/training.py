"""Training values from statistics, for each scheme.

Folds and in-sample encoding need no scan. All rows of a *cell* (a category, and a fold if there
are folds) see the same rows, so their training values are a lookup by cell.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from distenc import errors, kernels
from distenc.kernels.arrays import Floats
from distenc.model import warning_signs
from distenc.model.lookup import Lookup, Refusal, StoredLookup
from distenc.model.model import Model
from distenc.model.outputs import Baseline, Rule, baseline_of, visible_parts
from distenc.model.overall import Fitting
from distenc.model.scoring import as_columns
from distenc.spec.layout import Term
from distenc.spec.recipe import Recipe, label
from distenc.spec.schemes import Folded
from distenc.stats.categories import Key
from distenc.stats.formulas import NUMPY, Operations, Sums
from distenc.stats.statistics import Statistics, channels_of, group
from distenc.storage.parquet_tables import Stored, Table

#: The name under which a backend offers each row's fold, as if it were a column.
FOLD = "\0fold"


def cell_key(recipe: Recipe, key: Key) -> Key:
    return (*key, FOLD) if isinstance(recipe.scheme, Folded) else key


def cell_keys(recipe: Recipe) -> list[Key]:
    """The cells of each key. With folds, the folds themselves come last."""
    return [*(cell_key(recipe, key) for key in recipe.keys), *[(FOLD,)] * isinstance(recipe.scheme, Folded)]


@dataclass(frozen=True)
class CellRules:
    """How the statistics of cells become training values."""

    fitting: Fitting
    #: Each fold's `visible_parts`, if the folds' baselines differ.
    baselines: Lookup | None

    @classmethod
    def of(cls, fitting: Fitting, folds: Statistics | None = None) -> CellRules:
        if folds is not None and isinstance(scheme := fitting.recipe.scheme, Folded):
            if np.any(folds.counts.sum(axis=0) != fitting.moments.counts):
                raise errors.lost_file("The statistics of the folds")
            warning_signs.check_folds(scheme, folds)
        if folds is None or not (parts := visible_parts(fitting.recipe)):
            return cls(fitting, None)
        others = kernels.sum_others(np.zeros(len(folds), np.int32), folds.sums, 1)
        values = as_columns(list(baseline_of(parts, channels_of(others)).values()), len(folds))
        return cls(fitting, Lookup((FOLD,), folds.categories, values, (math.nan,) * len(parts)))

    def lookup_of(self, model: Model, position: int, cells: Table) -> Lookup | StoredLookup:
        """A key's training values. Each file of stored cells must have all the cells of its categories."""
        build = partial(self.lookup, model.recipe.keys[position], self.fitting.rule(position, model.fitted[position]))
        return StoredLookup(cells, build) if isinstance(cells, Stored) else build(cells)

    def lookup(self, key: Key, rule: Rule, cells: Statistics) -> Lookup:
        recipe = self.fitting.recipe
        values = self.values(rule, cells, totals_and_seen(recipe, cells)[1])
        return Lookup(cell_key(recipe, key), cells.categories, values, Refusal(errors.new_category(label(key))))

    def values(self, rule: Rule, cells: Statistics, seen: Floats) -> Floats:
        recipe, baseline = self.fitting.recipe, dict[Term, Any](self.fitting.baseline)
        if self.baselines is not None:
            folds, values = self.baselines.matched(cells.types[-1:])
            index = kernels.Index(cells.types[-1:])
            by_code = np.full((len(values) + 2, values.shape[1]), np.nan)
            by_code[index.add(folds, len(values))] = values
            codes = index.find(cells.categories[-1:], len(cells))
            baseline.update(zip(visible_parts(recipe), (column.take(codes) for column in by_code.T), strict=True))
        members = len(cells.categories) - isinstance(recipe.scheme, Folded)
        missing = cells.is_missing(members) if overrides_missing(recipe) else None
        return as_columns(training_values(recipe, rule, channels_of(seen), baseline, missing), len(cells))


def fit_cells(fitting: Fitting, cells: Sequence[Any], totals: dict[int, Stored]) -> tuple[Model, CellRules]:
    """Fit from the statistics of the `cell_keys`. Where those are not in memory, `totals` has their categories'."""
    recipe = fitting.recipe
    by_key = (totals.get(at) or totals_and_seen(recipe, cells[at])[0] for at in range(len(recipe.keys)))
    return Model.of(fitting, list(by_key)), CellRules.of(fitting, *cells[len(recipe.keys) :])


def totals_and_seen(recipe: Recipe, cells: Statistics) -> tuple[Statistics, Floats]:
    """The statistics of the cells' categories, and the sums that the rows of each cell see."""
    if not isinstance(recipe.scheme, Folded):
        return cells, cells.sums
    codes, totals = group(cells.categories[:-1], cells.sums)
    return totals, kernels.sum_others(codes, cells.sums, len(totals))


def scanned_keys(recipe: Recipe) -> list[Key]:
    """The keys of an ordered scan. Any `visible_parts` add one without columns, which all rows share."""
    return [*recipe.keys, ()] if visible_parts(recipe) else list(recipe.keys)


def scanned_tables(model: Model) -> list[Table]:
    """The fitted statistics of the `scanned_keys`, from which the scan of a later batch starts."""
    overall = Statistics((), model.fitting.moments.sums[None, :, : model.recipe.shape[1]].copy())
    return [*model.tables, overall][: len(scanned_keys(model.recipe))]


@dataclass(frozen=True)
class OrderedRules:
    """All that a scan needs to know of the model. It is small, so every task can have a copy."""

    recipe: Recipe
    baseline: dict[Term, float]
    rules: tuple[Rule, ...]

    @classmethod
    def of(cls, model: Model) -> OrderedRules:
        rules = (model.fitting.rule(at, fitted, ordered=True) for at, fitted in enumerate(model.fitted))
        return cls(model.recipe, model.fitting.baseline, tuple(rules))


def training_values(
    recipe: Recipe, rule: Rule, seen: Sequence[Sums], baseline: Baseline, missing: Any, operations: Operations = NUMPY
) -> list[Any]:
    """The terms of rows that see these sums. `missing` is read if it `overrides_missing`."""
    values = rule.values(seen, baseline, operations)
    if not overrides_missing(recipe):
        return values
    instead = rule.fallback(recipe.missing, baseline, operations)
    return [operations.where(missing, *both) for both in zip(instead, values, strict=True)]


def overrides_missing(recipe: Recipe) -> bool:
    """Whether training rows with a missing value get something else than their category's value."""
    return recipe.missing in ("prior", "null")
