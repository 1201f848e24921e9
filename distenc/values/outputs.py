"""From the sums that a row sees to its outputs. `spec.layout` says which terms and outputs there are."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import cycle
from typing import Any

from distenc.spec.blueprint import Blueprint
from distenc.spec.layout import COUNTING_KINDS, Layout, Term
from distenc.stats.formulas import NUMPY, Operations, Sums, without_float_warnings
from distenc.stats.sigmoid import Sigmoid
from distenc.stats.smoothing import shrunk
from distenc.values.own_rows import OwnRow

#: For the log odds, a mean is kept this far from 0 and from 1.
_CLIP = 1e-6
#: Rows that together have faded to less count as none. Floats so small begin to lose their digits.
_LEAST_WEIGHT = 1e-200
#: The kinds of term that stand for a mean or a variance in themselves, without a parent's value.
_WHOLE_KINDS = ("mean", "variance", "woe", "prior")

#: What a row's outputs need to know of the labels of all categories together. For each channel it has the prior
#: "mean", the prior "variance", as "count" what a share is divided by, and as "weight" what a frequency is.
Baseline = Mapping[Term, Any]


def baseline_of(
    blueprint: Blueprint, terms: Sequence[Term], seen: Sequence[Sums], operations: Operations = NUMPY
) -> dict[Term, Any]:
    """Some terms of a baseline, from each channel's sums over all rows that may be seen."""

    def value(kind: str, sums: Sums) -> Any:
        if kind == "count":
            return operations.where(sums.count > 0, sums.count, 1.0)
        if kind == "weight":
            return sums.weight
        per_weight = sums.per_weight(sums.squares if kind == "variance" else sums.total, operations)
        if blueprint.prior_fallback is None:
            return per_weight
        return operations.where(sums.weight > 0, per_weight, 0.0 if kind == "variance" else blueprint.prior_fallback)

    return {term: value(term.kind, seen[term.channel]) for term in terms}


@dataclass(frozen=True)
class Rule:
    """How one key's sums become its terms."""

    terms: Sequence[Term]
    #: For each channel, a `Sigmoid` or the prior's weight. To serve several keys at once, that may be a column.
    smoothing: Sequence[float | Sigmoid | Any]
    min_count: int = 1
    #: Whether a category without a label in a channel gets null there, and not the prior.
    nulls_unseen: bool = False

    @without_float_warnings
    def values(self, seen: Sequence[Sums], baseline: Baseline, operations: Operations = NUMPY) -> list[Any]:
        """The terms of rows that see these sums of their category, one `Sums` for each channel."""
        values = []
        for term in self.terms:
            sums = seen[term.channel]
            value = self._value(term, sums, baseline, operations)
            if self.nulls_unseen and term.kind in _WHOLE_KINDS:
                value = operations.where(sums.count > 0, value, operations.constant(math.nan))
            values.append(value)
        return values

    def fallback(self, policy: str, baseline: Baseline, operations: Operations = NUMPY) -> list[Any]:
        """The terms of a row that has no category, under the policy "prior" or "null". A target's counts are 0."""

        def value(kind: str, channel: int) -> Any:
            if policy == "null" and kind not in COUNTING_KINDS:
                return operations.constant(math.nan)
            prior = baseline[Term("variance" if kind == "variance" else "mean", channel)]
            if kind in ("mean", "variance", "prior"):
                return prior
            if kind == "woe":
                return prior - prior  # 0, or null where the prior is
            return operations.constant(1.0 if kind == "slope" else 0.0)

        return [value(*term) for term in self.terms]

    def _value(self, term: Term, sums: Sums, baseline: Baseline, operations: Operations) -> Any:
        """One term, from the sums that a row sees in the term's channel."""
        kind, channel = term
        if kind == "count":
            return sums.count
        if kind == "share":
            return sums.count / baseline[Term("count", channel)]
        if kind == "rows":
            return sums.weight
        if kind == "total":
            return sums.total
        if kind == "frequency":
            all_rows = baseline[Term("weight", channel)]
            return operations.where(all_rows > _LEAST_WEIGHT, sums.weight / all_rows, 0.0)
        prior_mean = baseline[Term("mean", channel)]
        if kind == "prior":
            return prior_mean
        amount, prior = {
            "mean": (sums.total, prior_mean),
            "woe": (sums.total, prior_mean),
            "variance": (sums.squares, baseline[Term("variance", channel)]),
            "mean intercept": (sums.total, 0.0),
            "variance intercept": (sums.squares, 0.0),
            "slope": (0.0, 1.0),
        }[kind]
        value = shrunk(self.smoothing[channel], self.min_count, sums, amount, prior, operations)
        return _weight_of_evidence(value, prior_mean, operations) if kind == "woe" else value


@without_float_warnings
def finish(
    layout: Layout, terms: Sequence[Any], operations: Operations = NUMPY, own: OwnRow | None = None
) -> list[Any]:
    """The outputs of all keys, from the terms of all keys. This is where they take in a parent's value, or `own`."""
    if not layout.needs_finish:
        return list(terms)
    if not layout.has_parents:
        assert own is not None
        by_term = zip(cycle(layout.outputs), terms, strict=False)
        return [own.output(layout, term, of_category, operations) for term, of_category in by_term]
    known_by_key = [
        dict(zip(key_terms, terms[key_slice], strict=True))
        for key_terms, key_slice in zip(layout.terms, layout.term_slices, strict=True)
    ]

    def value(position: int, term: Term) -> Any:
        known = known_by_key[position]
        if term not in known:
            known[term] = from_parent(position, term)
        return known[term]

    def from_parent(position: int, term: Term) -> Any:
        parent = layout.parents[position]
        assert parent is not None
        kind, channel = term
        if kind == "prior":
            return value(parent, term)
        if kind == "woe":
            mean = value(position, Term("mean", channel))
            return _weight_of_evidence(mean, value(position, Term("prior", channel)), operations)
        intercept = value(position, Term(f"{kind} intercept", channel))
        return intercept + value(position, layout.slope(channel)) * value(parent, term)

    return [value(position, term) for position in range(len(known_by_key)) for term in layout.outputs]


def _weight_of_evidence(mean: Any, prior: Any, operations: Operations) -> Any:
    def log_odds(rate: Any) -> Any:
        clipped = operations.where(rate < _CLIP, _CLIP, operations.where(rate > 1 - _CLIP, 1 - _CLIP, rate))
        return operations.log(clipped / (1.0 - clipped))

    return log_odds(mean) - log_odds(prior)
