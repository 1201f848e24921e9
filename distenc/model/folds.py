"""Training values that need no scan: out-of-fold and in-sample ones.

A *cell* is a category within one fold, or without folds, the whole category. All rows of a cell see the same rows, so
their training values are a lookup by cell.
"""

from __future__ import annotations

import math
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from distenc import errors, kernels
from distenc.errors import InvalidValueError
from distenc.kernels.arrays import Floats
from distenc.model import warning_signs
from distenc.model.lookup import Lookup, LookupTable, Refusal
from distenc.model.model import Model
from distenc.model.outputs import Rule, baseline_of, visible_terms
from distenc.model.overall import Overall
from distenc.model.scoring import as_columns
from distenc.model.training import overrides_missing, training_values
from distenc.spec.keys import CellKey, Derived, Key, as_written
from distenc.spec.layout import Term
from distenc.spec.recipe import Recipe
from distenc.spec.schemes import Folded
from distenc.stats.formulas import channels_of
from distenc.stats.statistics import Statistics, Table, group

#: The key whose categories are the folds themselves.
FOLDS: CellKey = (Derived.FOLD,)
#: Up to this number, folds are an ordinary choice, however few the rows are.
_USUAL_FOLDS = 20
#: By a number of folds, the fewest labels that each must hold on average if there are more folds than that.
_FEWEST_LABELS_PER_FOLD = {_USUAL_FOLDS: 2, 100: 5}


def cell_key(recipe: Recipe, key: Key) -> CellKey:
    """The key whose categories are the cells of another."""
    return (*key, Derived.FOLD) if isinstance(recipe.scheme, Folded) else key


def cell_keys(recipe: Recipe) -> list[CellKey]:
    """The `cell_key` of each of the recipe's keys, and then `FOLDS` if there are folds."""
    keys = [cell_key(recipe, key) for key in recipe.keys]
    if isinstance(recipe.scheme, Folded):
        keys.append(FOLDS)
    return keys


def category_totals(recipe: Recipe, cells: Statistics) -> Statistics:
    """The statistics of the cells' categories, over all folds."""
    return group(cells.categories[:-1], cells.sums)[1] if isinstance(recipe.scheme, Folded) else cells


def totals_and_seen(recipe: Recipe, cells: Statistics) -> tuple[Statistics, Floats]:
    """The `category_totals`, and for each cell the sums that its rows see."""
    if not isinstance(recipe.scheme, Folded):
        return cells, cells.sums
    category_codes, totals = group(cells.categories[:-1], cells.sums)
    return totals, kernels.sum_others(category_codes, cells.sums, len(totals))


@dataclass(frozen=True)
class CellRules:
    """How the statistics of cells become training values."""

    overall: Overall
    #: By fold, the `visible_terms` of its rows' baseline. None if all rows have the same baseline.
    fold_baselines: Lookup | None

    @classmethod
    def of(cls, overall: Overall, folds: Statistics | None = None) -> CellRules:
        """`folds` are the statistics of the key `FOLDS`, if the scheme has folds."""
        scheme = overall.recipe.scheme
        if folds is None or not isinstance(scheme, Folded):
            return cls(overall, None)
        if np.any(folds.label_counts != overall.total.counts):
            raise errors.lost_file("The statistics of the folds")
        _check_not_leave_one_out(scheme, folds)
        warning_signs.check_one_fold(folds)
        terms = visible_terms(overall.recipe)
        if not terms:
            return cls(overall, None)
        other_folds = kernels.sum_others(np.zeros(len(folds), np.int32), folds.sums, 1)
        values = as_columns(list(baseline_of(overall.recipe, terms, channels_of(other_folds)).values()), len(folds))
        return cls(overall, Lookup(FOLDS, folds.categories, values, (math.nan,) * len(terms)))

    def lookup_table(self, model: Model, position: int, cells: Table) -> LookupTable:
        """One key's training values by cell. Each file of a table must have all the cells of its categories."""
        rule = self.overall.training_rule(position, model.fitted_keys[position])
        return LookupTable(cells, partial(self._lookup, model.recipe.keys[position], rule))

    def values(self, rule: Rule, cells: Statistics, seen: Floats) -> Floats:
        """The terms of each cell, whose rows see these sums."""
        recipe = self.overall.recipe
        is_missing = None
        if overrides_missing(recipe):
            members = len(cells.categories) - 1 if isinstance(recipe.scheme, Folded) else len(cells.categories)
            is_missing = cells.is_missing(members)
        terms = training_values(recipe, rule, channels_of(seen), self._baseline(cells), is_missing)
        return as_columns(terms, len(cells))

    def _lookup(self, key: Key, rule: Rule, cells: Statistics) -> Lookup:
        recipe = self.overall.recipe
        _, seen = totals_and_seen(recipe, cells)
        uncounted = Refusal(errors.new_category(as_written(key)))
        return Lookup(cell_key(recipe, key), cells.categories, self.values(rule, cells, seen), uncounted)

    def _baseline(self, cells: Statistics) -> dict[Term, Any]:
        """The baseline of each cell, which is that of its fold."""
        baseline: dict[Term, Any] = dict(self.overall.baseline)
        if self.fold_baselines is None:
            return baseline
        fold_type = cells.types[-1:]
        folds, values = self.fold_baselines.matched(fold_type)
        index = kernels.Index(fold_type)
        by_code = np.full((len(values) + 2, values.shape[1]), np.nan)  # with room for the codes 0 and -1
        by_code[index.add(folds, len(values))] = values
        codes = index.find(cells.categories[-1:], len(cells))
        for term, by_fold in zip(visible_terms(self.overall.recipe), by_code.T, strict=True):
            baseline[term] = by_fold.take(codes)
        return baseline


def _check_not_leave_one_out(scheme: Folded, folds: Statistics) -> None:
    """Refuse folds that hold only a label or a few each. `folds` has the labels of each."""
    if scheme.seed is not None and scheme.folds <= _USUAL_FOLDS:
        return
    fold_count = np.count_nonzero(folds.counts, axis=0).max()
    label_count = folds.label_counts.max()
    has_one_each = fold_count == label_count > 2
    has_few_each = any(
        fold_count > many and label_count < fewest * fold_count for many, fewest in _FEWEST_LABELS_PER_FOLD.items()
    )
    if has_one_each or has_few_each:
        raise InvalidValueError(
            f"There are {fold_count:,} folds for {label_count:,.0f} labelled rows. That leaks as leave-one-out does: a "
            "value falls where the row's own label is high, and a tree reads the label from it. Take a few folds, such "
            "as 5. An id belongs in fold_by, not in fold_column."
        )
