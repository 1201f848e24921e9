"""Training values from statistics, for each scheme.

Folds and in-sample encoding need no scan. All rows of a *cell* (a category, and a fold if there
are folds) see the same rows, so their training values are a lookup by cell.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from distenc import errors, kernels
from distenc.keys import Key
from distenc.lookup import Lookup, Refusal
from distenc.model import FittedKey, Fitting, Model
from distenc.recipe import Recipe, label
from distenc.schemes import Folded
from distenc.smoothing import NUMPY, Operations, Rule, visible_prior
from distenc.statistics import Floats, Moments, Statistics, group

#: The name under which a backend offers each row's fold, as if it were a column.
FOLD = "\0fold"


def cell_key(recipe: Recipe, key: Key) -> Key:
    return (*key, FOLD) if isinstance(recipe.scheme, Folded) else key


def cell_keys(recipe: Recipe) -> list[Key]:
    return [cell_key(recipe, key) for key in recipe.keys]


def fit_cells(fitting: Fitting, key: Key, cells: Statistics) -> tuple[FittedKey, Floats]:
    """Fit a key from the statistics of its cells, and give each cell its training value."""
    recipe = fitting.recipe
    prior: Any = fitting.prior
    statistics, seen = cells, cells.sums
    if isinstance(recipe.scheme, Folded):
        codes, statistics = group(cells.categories[:-1], cells.sums)
        seen = kernels.sum_others(codes, cells.sums, len(statistics))
        codes, folds = group(cells.categories[-1:], cells.sums)
        if np.count_nonzero(folds.counts) < 2:
            errors.warn("All labelled rows fall in one fold, so they see no label. Make the folds from more values.")
        if recipe.prior == "visible":
            others = kernels.sum_others(np.zeros(len(folds), np.int32), folds.sums, 1)
            prior = visible_prior(others[:, 0], others[:, 1])[codes]
    fitted = fitting.fit(statistics)
    values = fitting.values(fitted, seen, prior)
    if overrides_missing(recipe):
        values = _override_missing(recipe, cells.is_missing(len(key)), values, prior, NUMPY)
    return fitted, values


def fit_lookups(recipe: Recipe, moments: Moments, cells: Sequence[Statistics]) -> tuple[Model, list[Lookup]]:
    """The model, and the lookups by cell that hold the training values."""
    fitting = Fitting(recipe, moments)
    fitted_keys, lookups = [], []
    for key, statistics in zip(recipe.keys, cells, strict=True):
        fitted, values = fit_cells(fitting, key, statistics)
        fitted_keys.append(fitted)
        changed = Refusal(errors.new_category(label(key)))
        lookups.append(Lookup(cell_key(recipe, key), statistics.categories, values, changed))
    return Model(fitting, tuple(fitted_keys)), lookups


def scanned_keys(recipe: Recipe) -> list[Key]:
    """The keys of an ordered scan. A "visible" prior adds one without columns, which all rows share."""
    return [*recipe.keys, ()] if recipe.prior == "visible" else list(recipe.keys)


@dataclass(frozen=True)
class OrderedRules:
    """All that a scan needs to know of the model. It is small, so every task can have a copy."""

    recipe: Recipe
    prior: float
    rules: tuple[Rule, ...]

    @classmethod
    def of(cls, model: Model) -> OrderedRules:
        return cls(model.recipe, model.fitting.prior, tuple(Rule(fitted.smoothing) for fitted in model.fitted))


def ordered_value(
    recipe: Recipe, rule: Rule, seen: Sequence[Any], prior: Any, missing: Any, operations: Operations = NUMPY
) -> Any:
    """The values of rows that see the count and sum `seen`. `missing` is read if it `overrides_missing`."""
    values = rule.value(seen[0], seen[1], prior, operations)
    return _override_missing(recipe, missing, values, prior, operations) if overrides_missing(recipe) else values


def overrides_missing(recipe: Recipe) -> bool:
    """Whether training rows with a missing value get something else than their category's value."""
    return recipe.missing in ("prior", "null")


def _override_missing(recipe: Recipe, missing: Any, values: Any, prior: Any, operations: Operations) -> Any:
    return operations.where(missing, prior if recipe.missing == "prior" else operations.null, values)
