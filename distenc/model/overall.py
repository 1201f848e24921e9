"""The part of a fit that holds for all keys, and how it fits each."""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import cast

import numpy as np

from distenc import errors
from distenc.errors import InvalidValueError, NotFittedError
from distenc.kernels.arrays import Floats
from distenc.model import late_labels as arrivals
from distenc.model.outputs import Rule, fitted_baseline
from distenc.spec import order_ranges as spans
from distenc.spec.layout import Term
from distenc.spec.order_ranges import Span
from distenc.spec.recipe import Recipe
from distenc.spec.targets import Target, merged
from distenc.stats import categories as keys
from distenc.stats.auto_smoothing import choose_smoothing
from distenc.stats.formulas import Sums
from distenc.stats.labels import Moments
from distenc.stats.smoothing import Sigmoid
from distenc.stats.statistics import Statistics
from distenc.storage import parquet_tables as stored
from distenc.storage.parquet_tables import Table
from distenc.storage.places import Place

_LIGHT_WEIGHT = 0.75


@dataclass(frozen=True)
class FittedKey:
    """A key's categories that have a label, and the smoothing that holds for each channel."""

    statistics: Table
    smoothing: tuple[float | Sigmoid, ...]


@dataclass(frozen=True)
class Fitting:
    """What is known once the labels are added up, and holds for all keys."""

    recipe: Recipe
    moments: Moments
    span: Span = ()
    #: Labels that have not arrived. `arrivals` describes these tables. A model's has at most one.
    waiting: tuple[Table, ...] = ()

    def __post_init__(self) -> None:
        for (target, _), sums, count in zip(
            self.recipe.layout.channels, self.moments.channels, self._labels, strict=True
        ):
            if count:
                target.with_classes(target.known)  # a batch's may have been left open
            if not all(map(math.isfinite, (sums.total, sums.weight, sums.squares))):
                raise InvalidValueError(
                    f"The labels in the target {target.name!r} are too large to add up. Scale them down."
                )

    def __add__(self, other: Fitting) -> Fitting:
        """For the rows of both, whose parameters must be the same."""
        sides = zip(self._targets(), other._targets(), strict=True)
        targets = (merged([target for target, _, labels in both if labels] or [both[0][0]]) for both in sides)
        recipe = replace(self.recipe, targets=tuple(targets))
        moments = Moments.together([self.moments, other.moments], recipe)
        return Fitting(
            recipe, moments, spans.covering(recipe.scheme, [self.span, other.span]), self.waiting + other.waiting
        )

    def after(self, history: Fitting | None) -> Fitting:
        """For the rows of any history and then these, which must be later."""
        if history is None:
            return self
        spans.check_later(self.recipe.scheme, history.span, self.span)
        return history + self

    def with_remaining(self, work_folder: Callable[[], Place]) -> Fitting:
        """Without the waiting labels that have arrived. They must have been added to the statistics."""
        return replace(self, waiting=arrivals.remaining(self.recipe, self.waiting, self.clock, work_folder))

    def check_labelled(self) -> None:
        for target, sums, labels in self._targets():
            if labels and not sums.count:
                latest = spans.shown(self.recipe.scheme, self.span, 1)
                raise InvalidValueError(
                    f"No label in the target {target.name!r} is known yet at {latest}, the latest row, so there is "
                    "nothing to score with. Fit on a longer history, or check label_delay or label_time. In Python, "
                    "partial_fit accepts such rows."
                )
            if not sums.weight:
                lack = f" and a weight above zero in {self.recipe.weight!r}" if sums.count else ""
                lack += "".join(f" and a time in {name!r}" for name in self.recipe.timing.columns)
                raise InvalidValueError(
                    f"No row has a label in the target {target.name!r}{lack}, so there is nothing to fit."
                )

    def check_scores(self) -> None:
        by_channel = zip(self.recipe.layout.channels, self.priors, self.waiting_counts, strict=True)
        for (target, _), prior, waiting in by_channel:
            if math.isnan(prior):
                advice = "Its labels are not known yet: add later rows" if waiting else "Add one that has"
                raise NotFittedError(
                    f"No batch so far had a label to score with in the target {target.name!r}, so there is no prior. "
                    f"{advice}, then score."
                )

    def warn_of_light_weights(self) -> None:
        for _, sums, _ in self._targets() if self.recipe.smoothing == "auto" else ():
            if 0 < sums.weight < _LIGHT_WEIGHT * sums.count:
                return errors.warn(
                    f"The weights in {self.recipe.weight!r} average {sums.weight / sums.count:.2g}. smoothing='auto' "
                    "takes them for numbers of rows, and so draws the values too far toward the prior. Scale the "
                    "weights to a mean of 1, or give a number as smoothing."
                )
        return None

    @property
    def clock(self) -> float:
        """Only under a timing must the order be one of times."""
        return spans.clock(self.recipe.scheme, self.span) if self.recipe.timing else 0

    @property
    def moment(self) -> tuple[float, float] | None:
        """If labels fade, the era and the growth of the clock."""
        if not (self.recipe.timing.fades and self.span):
            return None
        eras, growth = self.recipe.timing.growth(np.array([self.clock]))
        return eras.item(), growth.item()

    @cached_property
    def waiting_counts(self) -> Floats:
        """By channel."""
        return sum((table.counts.sum(axis=0) for table in self.waiting), np.zeros(self.recipe.shape[0]))

    @cached_property
    def baseline(self) -> dict[Term, float]:
        """At scoring, and in training apart from its `visible_parts`."""
        return fitted_baseline(self.recipe, self.moments.channels)

    @property
    def priors(self) -> list[float]:
        """By channel."""
        return [value for term, value in self.baseline.items() if term.kind == "mean"]

    def fit(self, statistics: Table) -> FittedKey:
        """Stored statistics must have no category without a label."""
        if isinstance(statistics, Statistics):
            labelled = statistics.labelled()
            statistics = Statistics(tuple(map(keys.untyped_if_null, labelled.categories)), labelled.sums)
        given, smoothing = self.recipe.smoothing, list[float | Sigmoid]()
        for own in self.recipe.layout.by_target:
            chosen = choose_smoothing(stored.parts_of(statistics), self.moments, own) if given == "auto" else given
            smoothing += [cast(float | Sigmoid, chosen)] * len(own)
        return FittedKey(statistics, tuple(smoothing))

    def rule(self, position: int, fitted: FittedKey, *, ordered: bool = False) -> Rule:
        """How a key's sums become its terms: by lookup, or in an `ordered` scan."""
        return Rule(self.recipe.layout.terms[position], fitted.smoothing, 1 if ordered else self.recipe.min_count)

    @property
    def _labels(self) -> Floats:
        """By channel, how many there are, known or not."""
        return self.moments.counts + self.waiting_counts

    def _targets(self) -> list[tuple[Target, Sums, float]]:
        by_target = zip(self.recipe.targets, self.recipe.layout.by_target, strict=True)
        return [(target, self.moments.channels[own[0]], self._labels[own[0]]) for target, own in by_target]
