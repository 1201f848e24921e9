"""One key's values at scoring."""

from __future__ import annotations

import operator
from collections.abc import Sequence
from dataclasses import dataclass
from functools import reduce
from typing import Any

import numpy as np

from distenc import errors
from distenc.kernels.arrays import Floats
from distenc.model.lookup import Fallback, Lookup, Refusal
from distenc.model.outputs import Rule
from distenc.spec.layout import Term
from distenc.spec.recipe import Recipe, label
from distenc.stats.formulas import NUMPY, Operations, Sums
from distenc.stats.statistics import Statistics, channels_of


@dataclass(frozen=True)
class Scoring:
    """With several targets, a category is unseen for those of which it had no label."""

    recipe: Recipe
    position: int
    rule: Rule
    baseline: dict[Term, float]
    #: That of the `Fitting`.
    moment: tuple[float, float] | None

    @property
    def unseen(self) -> str:
        """The policy. A child always falls back on its parent."""
        return self.recipe.unseen if self.recipe.parents[self.position] is None else "prior"

    def faded(self, seen: Sequence[Sums], operations: Operations = NUMPY) -> Sequence[Sums]:
        return seen if self.moment is None else [sums.at(*self.moment, operations) for sums in seen]

    def values(self, seen: Sequence[Sums], operations: Operations = NUMPY) -> list[Any]:
        baseline = {term: operations.constant(value) for term, value in self.baseline.items()}
        values = self.rule.values(self.faded(seen, operations), baseline, operations)
        if self.unseen != "null" or len(self.recipe.targets) == 1:
            return values
        by_term = zip(self.rule.terms, values, self.rule.fallback("null", baseline, operations), strict=True)
        return [operations.where(seen[term.channel].count > 0, value, null) for term, value, null in by_term]

    def is_known(self, seen: Sequence[Sums]) -> Any:
        """Under "error", which categories are not refused."""
        return reduce(operator.and_, (seen[own[0]].count > 0 for own in self.recipe.layout.by_target))

    def scored(self, statistics: Statistics) -> tuple[Statistics, Floats]:
        """The categories that have values of their own, and those values."""
        if self.recipe.missing != "category":
            statistics = statistics.select(~statistics.is_missing(len(statistics.categories)))
        return statistics, as_columns(self.values(channels_of(statistics.sums)), len(statistics))

    def lookup(self, statistics: Statistics) -> Lookup:
        key = self.recipe.keys[self.position]
        if self.unseen == "error":
            statistics = statistics.select(self.is_known(channels_of(statistics.sums)))
        statistics, values = self.scored(statistics)
        unseen = self._fallback(
            self.unseen,
            f"Key {label(key)!r} holds a category that had no labelled row at fit, and unseen='error'. "
            "Fit on rows that have it, or choose another policy.",
        )
        members = () if self.recipe.missing == "category" else key
        missing = tuple(self._fallback(self.recipe.missing, errors.missing_value(name)) for name in members)
        return Lookup(key, statistics.categories, values, unseen, missing)

    def _fallback(self, policy: str, message: str) -> Fallback:
        return Refusal(message) if policy == "error" else tuple(map(float, self.rule.fallback(policy, self.baseline)))


def as_columns(values: Sequence[Any], rows: int) -> Floats:
    """Some of the values may be the same for all rows."""
    columns = np.empty((rows, len(values)))
    for at, own in enumerate(values):
        columns[:, at] = own
    return columns
