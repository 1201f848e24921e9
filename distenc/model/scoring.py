"""One key's values at scoring, where a row sees every label of the fit."""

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
from distenc.spec.keys import as_written
from distenc.spec.layout import Term
from distenc.spec.recipe import Recipe
from distenc.stats.formulas import NUMPY, Growth, Operations, Sums, channels_of, faded_channels
from distenc.stats.statistics import Statistics


@dataclass(frozen=True)
class Scoring:
    """How one key of a model is scored. A category is unseen for each target of which it had no label."""

    recipe: Recipe
    #: The key's position in the recipe.
    position: int
    rule: Rule
    baseline: dict[Term, float]
    #: For each channel, the time to which its labels fade. It is empty if none do.
    growths: Sequence[Growth]

    @property
    def unseen_policy(self) -> str:
        """What an unseen category gets. A key with a parent always falls back on that."""
        return self.recipe.unseen if self.recipe.parent_positions[self.position] is None else "prior"

    def faded(self, fitted: Sequence[Sums], operations: Operations = NUMPY) -> Sequence[Sums]:
        """Each channel's fitted sums as they count at the model's clock."""
        return faded_channels(fitted, self.growths, operations)

    def values(self, fitted: Sequence[Sums], operations: Operations = NUMPY) -> list[Any]:
        """The terms of categories that have these fitted sums."""
        baseline = {term: operations.constant(value) for term, value in self.baseline.items()}
        return self.rule.values(self.faded(fitted, operations), baseline, operations)

    def is_seen_by_all_targets(self, fitted: Sequence[Sums]) -> Any:
        """For each category, whether it has a label in every target. The policy "error" refuses the others."""
        by_target = (fitted[channels[0]].count > 0 for channels in self.recipe.layout.channels_by_target)
        return reduce(operator.and_, by_target)

    def scored(self, statistics: Statistics) -> tuple[Statistics, Floats]:
        """The categories that are scored by their statistics and not by the policy `missing`, and their terms."""
        if self.recipe.missing != "category":
            statistics = statistics.select(~statistics.is_missing(len(statistics.categories)))
        return statistics, as_columns(self.values(channels_of(statistics.sums)), len(statistics))

    def lookup(self, statistics: Statistics) -> Lookup:
        """The lookup of all or some of the key's categories."""
        key = self.recipe.keys[self.position]
        if self.unseen_policy == "error":
            statistics = statistics.select(self.is_seen_by_all_targets(channels_of(statistics.sums)))
        statistics, values = self.scored(statistics)
        unseen = self._fallback(
            self.unseen_policy,
            f"Key {as_written(key)!r} holds a category that had no labelled row at fit, and unseen='error'. "
            "Fit on rows that have it, or choose another policy.",
        )
        missing: tuple[Fallback, ...] = ()
        if self.recipe.missing != "category":
            missing = tuple(self._fallback(self.recipe.missing, errors.missing_value(member)) for member in key)
        return Lookup(key, statistics.categories, values, unseen, missing)

    def _fallback(self, policy: str, message: str) -> Fallback:
        if policy == "error":
            return Refusal(message)
        return tuple(map(float, self.rule.fallback(policy, self.baseline)))


def as_columns(values: Sequence[Any], rows: int) -> Floats:
    """A matrix with a column for each value, which is an array or one number for all rows."""
    matrix = np.empty((rows, len(values)))
    for column, value in enumerate(values):
        matrix[:, column] = value
    return matrix
