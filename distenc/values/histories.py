"""From the sums that a row sees to the terms of a `HistoryEncoder`. `spec.histories` says what its channels hold."""

from __future__ import annotations

import math
from typing import Any

from distenc.spec.layout import Term
from distenc.spec.timing import time_of_instant
from distenc.stats.formulas import NUMPY, Operations, Sums
from distenc.values.outputs import Baseline, Rule


class HistoryRule(Rule):
    """A rule that shrinks nothing. For "ratio" it gives the mean, and for "since" the latest row's time in ticks."""

    def fallback(self, policy: str, baseline: Baseline, operations: Operations = NUMPY) -> list[Any]:
        has_empty_sum = policy == "prior"
        return [operations.constant(0.0 if has_empty_sum and kind == "sum" else math.nan) for kind, _ in self.terms]

    def _value(self, term: Term, sums: Sums, baseline: Baseline, operations: Operations) -> Any:
        if term.kind == "sum":
            return sums.total
        # Fading changes no ratio, except that after a long time it makes 0 / 0 of it.
        sums = sums.unfaded or sums
        null = operations.constant(math.nan)
        if term.kind == "since":
            return operations.where(sums.count > 0, time_of_instant(sums.era), null)
        if term.kind == "std":
            return operations.where(sums.count > 1, (sums.squares / sums.weight) ** 0.5, null)
        return sums.per_weight(sums.total, operations)
