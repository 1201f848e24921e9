"""From the sums that a row sees to its outputs. `layout` says which those are."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from distenc.spec.layout import COUNTS, Layout, Term
from distenc.spec.recipe import Recipe
from distenc.stats.formulas import NUMPY, Operations, Sums, quiet
from distenc.stats.smoothing import Sigmoid, shrunk

_CLIP = 1e-6

#: What a row's outputs need to know of the labels of all categories together. By channel: the prior
#: "mean", the prior "variance", and as "count" what divides a share.
Baseline = Mapping[Term, Any]


def baseline_of(parts: Sequence[Term], seen: Sequence[Sums], operations: Operations = NUMPY) -> dict[Term, Any]:
    """Some parts of a baseline, from the sums of all rows that may be seen."""

    def part(kind: str, sums: Sums) -> Any:
        if kind == "count":
            return operations.where(sums.count > 0, sums.count, 1.0)
        return sums.per_weight(sums.total if kind == "mean" else sums.squares, operations)

    return {term: part(term.kind, seen[term.channel]) for term in parts}


def fitted_baseline(recipe: Recipe, moments: Sequence[Sums]) -> dict[Term, float]:
    """The baseline at scoring. NaN where it needs labels, and there are none."""
    parts = [Term(kind, at) for kind in ("mean", "variance", "count") for at in range(len(moments))]
    fixed = {} if isinstance(recipe.prior, str) else {term: recipe.prior for term in parts if term.kind == "mean"}
    return {term: float(value) for term, value in baseline_of(parts, moments).items()} | fixed


def visible_parts(recipe: Recipe) -> list[Term]:
    """The parts of a training row's baseline that come from the rows that it may see."""
    layout, visible = recipe.layout, recipe.prior == "visible"
    parts = [Term("mean", channel) for channel in range(len(layout.channels)) if visible]
    # A number as the prior promises that no hidden label moves a value, and says nothing of the variance.
    parts += [term for term in layout.outputs if term.kind == "variance" and recipe.prior != "mean"]
    return parts + [Term("count", channel) for kind, channel in layout.outputs if kind == "share"]


@dataclass(frozen=True)
class Rule:
    """How one key's sums become its terms."""

    terms: Sequence[Term]
    #: For each channel, a `Sigmoid` or m. To serve several keys at once, m may be a column.
    smoothing: Sequence[float | Sigmoid | Any]
    min_count: int = 1

    @quiet
    def values(self, seen: Sequence[Sums], baseline: Baseline, operations: Operations = NUMPY) -> list[Any]:
        return [self._value(*term, seen[term.channel], baseline, operations) for term in self.terms]

    def fallback(self, policy: str, baseline: Baseline, operations: Operations = NUMPY) -> list[Any]:
        """The values of a row that has no category, under the policy "prior" or "null". Its counts are 0 in both."""

        def value(kind: str, channel: int) -> Any:
            prior = baseline[Term("variance" if kind == "variance" else "mean", channel)]
            if policy == "null" and kind not in COUNTS:
                return operations.constant(math.nan)
            if kind in ("mean", "variance", "prior"):
                return prior
            return prior - prior if kind == "woe" else operations.constant(float(kind == "lean"))

        return [value(*term) for term in self.terms]

    def _value(self, kind: str, channel: int, sums: Sums, baseline: Baseline, operations: Operations) -> Any:
        if kind in COUNTS:
            return sums.count if kind == "count" else sums.count / baseline[Term("count", channel)]
        mean = baseline[Term("mean", channel)]
        if kind == "prior":
            return mean
        total, prior = {
            "variance": (sums.squares, baseline[Term("variance", channel)]),
            "own mean": (sums.total, 0.0),
            "own variance": (sums.squares, 0.0),
            "lean": (0.0, 1.0),
        }.get(kind, (sums.total, mean))
        value = shrunk(self.smoothing[channel], self.min_count, sums, total, prior, operations)
        return _evidence(value, mean, operations) if kind == "woe" else value


@quiet
def finish(layout: Layout, terms: Sequence[Any], operations: Operations = NUMPY) -> list[Any]:
    """The outputs of all keys, from the terms of all."""
    if not layout.has_parents:
        return list(terms)
    known = [dict(zip(own, terms[place], strict=True)) for own, place in zip(layout.terms, layout.places, strict=True)]

    def value(position: int, term: Term) -> Any:
        own, parent, (kind, channel) = known[position], layout.parents[position], term
        if term not in own:
            assert parent is not None
            if kind == "woe":
                mean, prior = (value(position, Term(needed, channel)) for needed in ("mean", "prior"))
                own[term] = _evidence(mean, prior, operations)
            elif kind == "prior":
                own[term] = value(parent, term)
            else:
                own[term] = own[Term(f"own {kind}", channel)] + own[layout.lean(channel)] * value(parent, term)
        return own[term]

    return [value(position, term) for position in range(len(known)) for term in layout.outputs]


def _evidence(mean: Any, prior: Any, operations: Operations) -> Any:
    def log_odds(share: Any) -> Any:
        clipped = operations.where(share < _CLIP, _CLIP, operations.where(share > 1 - _CLIP, 1 - _CLIP, share))
        return operations.log(clipped / (1.0 - clipped))

    return log_odds(mean) - log_odds(prior)
