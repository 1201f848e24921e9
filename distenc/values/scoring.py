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
from distenc.spec.blueprint import Blueprint
from distenc.spec.keys import Key, as_written
from distenc.spec.layout import Term
from distenc.stats.formulas import NUMPY, Growth, Operations, Sums, faded_channels
from distenc.stats.statistics import Statistics
from distenc.values.lookup import Fallback, Lookup, Refusal
from distenc.values.outputs import Rule


@dataclass(frozen=True)
class Scoring:
    """How one key of a model is scored. A category is unseen for each target of which it had no label."""

    blueprint: Blueprint
    key: Key
    #: What an unseen category gets.
    unseen_policy: str
    rule: Rule
    baseline: dict[Term, float]
    #: For each channel, the time to which its labels fade. It is empty if none do.
    growths: Sequence[Growth]

    def faded(self, fitted: Sequence[Sums], operations: Operations = NUMPY) -> Sequence[Sums]:
        """Each channel's fitted sums as they count at the model's clock."""
        return faded_channels(fitted, self.growths, operations)

    def values(self, fitted: Sequence[Sums], operations: Operations = NUMPY) -> list[Any]:
        """The terms of categories that have these fitted sums."""
        baseline = {term: operations.constant(value) for term, value in self.baseline.items()}
        return self.rule.values(self.faded(fitted, operations), baseline, operations)

    def is_seen_by_all_targets(self, fitted: Sequence[Sums]) -> Any:
        """For each category, whether it has a label in every target. The policy "error" refuses the others."""
        by_target = (fitted[channels[0]].count > 0 for channels in self.blueprint.layout.channels_by_target)
        return reduce(operator.and_, by_target)

    def scored(self, statistics: Statistics) -> tuple[Statistics, Floats]:
        """The categories that are scored by their statistics and not by the policy `missing`, and their terms."""
        if self.blueprint.missing != "category":
            statistics = statistics.select(~statistics.is_missing(len(statistics.categories)))
        return statistics, as_columns(self.values(statistics.channels), len(statistics))

    def lookup(self, statistics: Statistics) -> Lookup:
        """The lookup of all or some of the key's categories."""
        key = self.key
        if self.unseen_policy == "error":
            statistics = statistics.select(self.is_seen_by_all_targets(statistics.channels))
        statistics, values = self.scored(statistics)
        unseen = self._fallback(self.unseen_policy, errors.unseen_category(as_written(key)))
        missing: tuple[Fallback, ...] = ()
        if self.blueprint.missing != "category":
            missing = tuple(self._fallback(self.blueprint.missing, errors.missing_value(member)) for member in key)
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
