"""The values of training rows, from the sums that each may see."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from distenc import errors, kernels
from distenc.kernels.arrays import Floats
from distenc.spec.blueprint import Blueprint
from distenc.spec.keys import as_written
from distenc.spec.layout import Term
from distenc.stats.formulas import NUMPY, Operations, Sums
from distenc.stats.statistics import Statistics
from distenc.values.lookup import Lookup, Refusal
from distenc.values.outputs import Baseline, Rule
from distenc.values.scoring import as_columns


@dataclass(frozen=True)
class TrainingRules:
    """All that the encoding of training rows needs to know of the model. It is small, so every task has a copy."""

    blueprint: Blueprint
    #: The baseline of all rows, apart from the blueprint's `visible_terms`.
    baseline: dict[Term, float]
    #: By fold, those terms. None if there are no folds, or no such terms.
    fold_baselines: Lookup | None = None
    #: The rule of each key. It is empty while the keys are still being fitted.
    by_key: Sequence[Rule] = ()

    def values(
        self, rule: Rule, seen: Sequence[Sums], baseline: Baseline, is_missing: Any, operations: Operations = NUMPY
    ) -> list[Any]:
        """One key's terms for rows that see these sums. `is_missing` is read only if a policy overrides such rows."""
        values = rule.values(seen, baseline, operations)
        if not self.blueprint.overrides_missing:
            return values
        fallbacks = rule.fallback(self.blueprint.missing, baseline, operations)
        return [operations.where(is_missing, *pair) for pair in zip(fallbacks, values, strict=True)]

    def cell_values(self, position: int, rule: Rule, seen: Statistics) -> Floats:
        """By cell and term, the values of a key that needs no scan, given what the rows of each cell see."""
        members = len(self.blueprint.keys[position])
        is_missing = seen.is_missing(members) if self.blueprint.overrides_missing else None
        return as_columns(self.values(rule, seen.channels, self._cell_baseline(seen), is_missing), len(seen))

    def cell_lookup(self, position: int, seen: Statistics) -> Lookup:
        """The `cell_values` as a lookup. A row that has no cell in it is refused."""
        values = self.cell_values(position, self.by_key[position], seen)
        uncounted = Refusal(errors.new_category(as_written(self.blueprint.keys[position])))
        return Lookup(self.blueprint.tallied_keys[position], seen.categories, values, uncounted)

    def _cell_baseline(self, cells: Statistics) -> Baseline:
        """The baseline of each cell, which is that of its fold."""
        if self.fold_baselines is None:
            return self.baseline
        fold_type = cells.types[-1:]
        folds, values = self.fold_baselines.matched(fold_type)
        index = kernels.Index(fold_type)
        by_code = np.full((len(values) + 2, values.shape[1]), np.nan)  # with room for the codes 0 and -1
        by_code[index.add(folds, len(values))] = values
        codes = index.find(cells.categories[-1:], len(cells))
        by_term = zip(self.blueprint.visible_terms, by_code.T, strict=True)
        return {**self.baseline, **{term: by_fold.take(codes) for term, by_fold in by_term}}
