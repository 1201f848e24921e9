"""The part of a fit that holds for all keys, and how it fits each key."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from distenc import errors
from distenc.errors import InvalidValueError, NotFittedError, NotLaterError
from distenc.kernels.arrays import Floats
from distenc.spec import moments, targets
from distenc.spec.layout import Term
from distenc.spec.order_ranges import OrderRange
from distenc.spec.recipe import Recipe
from distenc.spec.targets import Target
from distenc.spec.timing import growth, scale_of
from distenc.stats.formulas import Growth, Sums, faded_channels
from distenc.stats.key_signal import choose_smoothing
from distenc.stats.labels import GrandTotal
from distenc.stats.sigmoid import Sigmoid
from distenc.stats.statistics import Table
from distenc.values.histories import HistoryRule
from distenc.values.outputs import Rule, baseline_of


@dataclass(frozen=True)
class FittedKey:
    """What was learned of one key."""

    #: The statistics of its categories that have a label.
    table: Table
    #: For each channel, the given smoothing or the one that "auto" chose.
    smoothing: tuple[float | Sigmoid, ...]


class _TargetTotal(NamedTuple):
    """One target's labels in all rows."""

    target: Target
    #: The sums of its first channel, over the labels that have arrived.
    sums: Sums
    #: Whether it has any label, arrived or waiting.
    has_labels: bool


@dataclass(frozen=True)
class Overall:
    """What is known once all labels are added up, whatever their categories."""

    recipe: Recipe
    #: The sums of the labels that have arrived.
    total: GrandTotal
    order_range: OrderRange = field(default_factory=OrderRange)
    #: The labels that have not arrived, in the form that `late_labels` describes. A model has at most one such table.
    waiting: tuple[Table, ...] = ()
    #: The start of the latest period that an `until` has closed, if one was given.
    closed_period: float | None = None
    #: By a key's position, each channel's number of labels in the categories that were forgotten or pruned.
    dropped: Mapping[int, Floats] = field(default_factory=dict)

    def __post_init__(self) -> None:
        for target, _, has_labels in self._target_totals():
            if has_labels:
                target.with_classes(target.known)  # a batch's classes were checked only as far as it had any
        for (target, *_), sums in zip(self.recipe.layout.channels, self.total.channels, strict=True):
            if not all(map(math.isfinite, (sums.total, sums.weight, sums.squares))):
                raise InvalidValueError(errors.too_large_to_add(target.name))

    def __add__(self, other: Overall) -> Overall:
        """What holds for the rows of both, whose parameters must be equal. It has the waiting tables of both."""
        merged_targets = []
        for sides in zip(self._target_totals(), other._target_totals(), strict=True):
            labelled = [side.target for side in sides if side.has_labels]
            merged_targets.append(targets.merged(labelled or [sides[0].target]))
        closed_periods = [side.closed_period for side in (self, other) if side.closed_period is not None]
        return Overall(
            replace(self.recipe, targets=tuple(merged_targets)),
            GrandTotal.together([self.total, other.total], self.recipe.total_shape),
            OrderRange.covering([self.order_range, other.order_range]),
            self.waiting + other.waiting,
            max(closed_periods, default=None),
            {**self.dropped, **{key: counts + self.dropped.get(key, 0) for key, counts in other.dropped.items()}},
        )

    @property
    def clock(self) -> float:
        """The latest arrival that the statistics hold: the time of the latest row.

        With a refresh, it is the start of the latest period that rows or an `until` have closed. Without a timing it is
        0, since the order then need not be one of times.
        """
        clocks = [] if self.closed_period is None else [self.closed_period]
        if self.recipe.timing and self.order_range:
            clocks.append(self.recipe.clock_of(self.order_range))
        return max(clocks, default=0)

    @property
    def has_begun(self) -> bool:
        """Whether rows or an `until` have set the clock."""
        return bool(self.order_range) or self.closed_period is not None

    @property
    def scoring_time(self) -> float:
        """The time as of which the model scores. With a refresh it is the end of the clock's period."""
        return self.clock + self.recipe.timing.period_length

    @property
    def scoring_time_shown(self) -> str:
        """The `scoring_time` as a message shows it."""
        if self.order_range:
            scale = scale_of(self.order_range.ends[0].type)
        else:
            scale = "wall time" if isinstance(self.recipe.timing.refresh, str) else "numbers"
        return moments.shown(self.scoring_time, scale)

    @cached_property
    def scoring_growths(self) -> list[Growth]:
        """For each channel, the time to which its labels fade for scoring. It is empty if none do."""
        if not (self.recipe.timing.fades and self.order_range):
            return []
        half_lives = [channel.half_life for channel in self.recipe.layout.channels]
        eras, factors = growth(np.array([self.scoring_time]), half_lives)
        return list(map(Growth, eras[0].tolist(), factors[0].tolist()))

    @cached_property
    def waiting_counts(self) -> Floats:
        """For each channel, the number of labels that have not arrived."""
        return sum((table.label_counts for table in self.waiting), np.zeros(self.recipe.shape[0]))

    @cached_property
    def baseline(self) -> dict[Term, float]:
        """The baseline at scoring, with NaN where it lacks the labels. Training rows have all but its visible terms."""
        channels = range(self.recipe.shape[0])
        terms = [Term(kind, channel) for kind in ("mean", "variance", "count", "weight") for channel in channels]
        baseline = self.baseline_of(terms, self.total.channels, self.scoring_growths)
        return {term: float(value) for term, value in baseline.items()}

    def baseline_of(self, terms: Sequence[Term], totals: Sequence[Sums], growths: Sequence[Growth]) -> dict[Term, Any]:
        """Some terms of the baseline of rows that are scored at some times, given the sums over all categories.

        Only the weight is taken from the faded sums. The others would not change, except to 0 / 0.
        """
        blueprint = self.recipe.blueprint
        baseline = baseline_of(blueprint, [term for term in terms if term.kind != "weight"], totals)
        if weights := [term for term in terms if term.kind == "weight"]:
            baseline |= baseline_of(blueprint, weights, faded_channels(totals, growths))
        if isinstance(self.recipe.prior, float):
            baseline |= {term: self.recipe.prior for term in terms if term.kind == "mean"}
        return baseline

    @property
    def priors(self) -> list[float]:
        """For each channel, the prior at scoring."""
        return [value for term, value in self.baseline.items() if term.kind == "mean"]

    def fit_key(self, position: int, table: Table) -> FittedKey:
        """What a model keeps of the key at a position, given its statistics over all rows."""
        table = table.fitted()
        smoothing: list[float | Sigmoid] = []
        for target_number, channels in enumerate(self.recipe.layout.channels_by_target):
            chosen = self.recipe.smoothing_of(position, target_number)
            if isinstance(chosen, str):  # "auto"
                chosen = choose_smoothing(table.parts(), self.total, channels)
            smoothing += [chosen] * len(channels)
        return FittedKey(table, tuple(smoothing))

    def scoring_rule(self, position: int, fitted: FittedKey) -> Rule:
        """How a key's fitted sums become its terms. Only with several targets can a category lack one's labels."""
        nulls_unseen = self.recipe.unseen == "null" and len(self.recipe.targets) > 1
        return self._rule(position, fitted, self.recipe.min_count, nulls_unseen)

    def training_rule(self, position: int, fitted: FittedKey) -> Rule:
        """How the sums that a training row sees become a key's terms. With a refresh, `unseen` holds too."""
        nulls_unseen = self.recipe.timing.refreshes and self.recipe.unseen == "null"
        return self._rule(position, fitted, self.recipe.training_min_count, nulls_unseen)

    def check_precedes(self, batch: OrderRange) -> None:
        """Refuse training values for a batch with this range, if its rows could see labels that they may not."""
        timing = self.recipe.timing
        remedy = (
            "Encode it with a version of the model from before it and replay the batches in order, or add it without "
            "training values (partial_fit, or a store's update with late_rows='count')."
        )
        if not batch.is_later_than(self.order_range):
            raise NotLaterError(
                f"The batch starts at {batch.first_shown}, which is not later than {self.order_range.last_shown}, the "
                f"latest that the model has seen, so its rows would see labels that are not earlier. {remedy}"
            )
        if timing.refreshes and batch and self.has_begun and timing.period_start(batch.first_time) <= self.clock:
            raise NotLaterError(
                f"The batch starts at {batch.first_shown}, in a period that the model has closed: its clock is at "
                f"{self.scoring_time_shown}. Those rows would see labels that the served model did not have. Give each "
                f"period's rows in one batch. {remedy}"
            )

    def warn_if_all_tie(self) -> None:
        """Warn if all rows of a frame that gets ordered training values tie."""
        order_range = self.order_range
        timing = self.recipe.timing
        if self.total.counts.max() <= 1:
            return
        if order_range.is_one_value:
            errors.warn(
                f"All rows tie at {order_range.first_shown}, so none sees a label. Order by a finer "
                "time, unless these rows are only the start of a schedule."
            )
        elif timing.refreshes and timing.period_start(order_range.first_time) == self.clock:
            errors.warn(
                f"All rows lie in the period before the update at {self.scoring_time_shown}, so none sees a label. "
                "Give a longer history, unless these rows are only the start of a schedule."
            )

    def check_time_is_even(self) -> None:
        """Refuse a new model that measures time in dates of digits, whose steps are uneven."""
        if self.recipe.timing and self.order_range:
            self.recipe.timing.check_counts_no_digits(self.order_range.names[0], self.order_range.ends[0])

    def check_labelled(self) -> None:
        """Refuse a whole fit in which some target has no label to score with."""
        if not (self.recipe.targets or self.total.counts.any()):
            if self.recipe.values and self.order_range:
                raise InvalidValueError(f"No row has a value in {self.recipe.values[0]!r}, so there is nothing to fit.")
            raise InvalidValueError("The frame has no rows, so there is nothing to count.")
        for target, sums, has_labels in self._target_totals():
            if has_labels and not sums.count:
                raise InvalidValueError(
                    f"No label in the target {target.name!r} is known yet at {self.order_range.last_shown}, the latest "
                    "row, so there is nothing to score with. Fit on a longer history, or check label_delay or "
                    "label_time. In Python, partial_fit accepts such rows."
                )
            if not sums.weight:
                needed = f" and a weight above zero in {self.recipe.weight!r}" if sums.count else ""
                raise InvalidValueError(
                    f"No row has a label in the target {target.name!r}{needed}, so there is nothing to fit."
                )

    def check_can_score(self) -> None:
        """Refuse to score with batches that have given no prior yet."""
        by_channel = zip(self.recipe.layout.channels, self.priors, self.waiting_counts, strict=True)
        for (target, *_), prior, waiting_count in by_channel:
            if math.isnan(prior):
                advice = "Its labels are not known yet: add later rows" if waiting_count else "Add one that has"
                raise NotFittedError(
                    f"No batch so far had a label to score with in the target {target.name!r}, so there is no prior. "
                    f"{advice}, then score."
                )

    def _rule(self, position: int, fitted: FittedKey, min_count: int, nulls_unseen: bool) -> Rule:
        class_ = HistoryRule if self.recipe.values else Rule
        return class_(self.recipe.layout.terms[position], fitted.smoothing, min_count, nulls_unseen)

    def _target_totals(self) -> list[_TargetTotal]:
        label_counts = self.total.counts + self.waiting_counts
        sums = self.total.channels
        return [
            _TargetTotal(target, sums[channels[0]], bool(label_counts[channels[0]]))
            for target, channels in self.recipe.targets_with_channels
        ]
