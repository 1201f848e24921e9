"""Noticing that rows move a model's clock across a long time without any, as a wrongly dated row does."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

from distenc.backends.queries import Queries
from distenc.errors import InvalidValueError
from distenc.model.overall import Overall
from distenc.model.sets import ModelSet
from distenc.spec import moments
from distenc.spec.durations import checked_duration, in_ticks
from distenc.spec.timing import INSTANT, UNUSUAL_GAP_SHARE, scale_of
from distenc.stats.formulas import faded_channels

#: The rows after a gap are *few* if they are at most this number, or at most this share of the rows before it.
_FEW_ROWS = 10
_FEW_SHARE = 0.05
#: Up to this number of rows are an example, in which any gap passes.
_SMALL_EXAMPLE = 9
#: From this number on, rows set a pace. After fewer, a gap must be `_WITHOUT_A_PACE` times as long to be unusual.
_ROWS_THAT_SET_A_PACE = 100
_WITHOUT_A_PACE = 10
#: A new model whose labels weigh more than this at its clock has kept its memory, and its rows are not read for gaps.
_WEIGHT_OF_A_MEMORY = 1000
#: The search for a long gap cuts the rows' time into this number of stretches.
_STRETCHES = 1000


@dataclass(frozen=True)
class _Gap:
    """A time without rows, in ticks."""

    start: float
    stop: float
    #: How many of the batch's rows come after it.
    later_rows: int

    @property
    def length(self) -> float:
        return self.stop - self.start


@dataclass(frozen=True)
class ClockMove:
    """How a fit or a batch moves the clock. Ordinary rows are not read to judge that."""

    #: None for a fit, or for the first batch.
    before: Overall | None
    after: Overall
    #: About the new rows.
    queries: Queries

    def check(self, max_gap: Any) -> None:
        """Refuse a gap that wipes the model's memory and is not within `max_gap`. In a batch, refuse any beyond it."""
        allowed = 0 if max_gap is None else self._checked(max_gap)
        if not self._measures_time:
            return
        if allowed and self.before:
            self._check_within(allowed, max_gap)
        elif self._may_have_wiped() and (gap := self._unusual_gap(max(self._memory, allowed), UNUSUAL_GAP_SHARE)):
            raise InvalidValueError(
                f"{self._described(gap)} All earlier labels would fade to nothing. Correct the times or drop those "
                "rows. If the gap is real, give max_gap a longer time than it lasts."
            )

    def warning(self) -> str | None:
        """The warning that is due if a batch that `check` passed has rows, or an `until`, far ahead."""
        if not self._measures_time:
            return None
        earlier_time = self._old_clock - self._first_row
        long_time = earlier_time + self.after.recipe.timing.period_length
        if earlier_time > 0 and self._idle_time > min(long_time, self._memory):
            return (
                f"until moves the clock far beyond the last row, to {self.after.scoring_time_shown}. If that is "
                "wrong, run this update again with the right time and replace=True."
            )
        if self._distance <= long_time:
            return None
        gap = self._unusual_gap(self.after.recipe.timing.period_length, 1) or self._wiping_gap(long_time)
        if gap:
            return (
                f"{self._described(gap)} If the times are wrong, correct them and run this update again with "
                "replace=True. max_gap refuses such a batch."
            )
        return None

    def _check_within(self, allowed: float, max_gap: Any) -> None:
        if self._distance > allowed:
            gap = max(self._gaps(allowed), key=lambda gap: gap.length)
            if gap.length > allowed:
                raise InvalidValueError(
                    f"{self._described(gap)} That is more than max_gap {max_gap} allows, and nothing has changed. "
                    "Correct the times or, if they are right, raise max_gap for this batch."
                )
        if self._idle_time > allowed:
            raise InvalidValueError(
                f"until moves the clock to {self.after.scoring_time_shown}, further than max_gap {max_gap} allows. "
                "Nothing has changed."
            )

    def _may_have_wiped(self) -> bool:
        """Whether the statistics alone leave it open that a gap has faded all earlier labels."""
        if self._distance <= max(self._memory, UNUSUAL_GAP_SHARE * (self._old_clock - self._first_row)):
            return False
        if self.before or self.after.recipe.weight is not None:
            return True
        faded = faded_channels(self.after.total.channels, self.after.scoring_growths)
        by_channel = zip(self.after.recipe.layout.channels, faded, strict=True)
        weight = min(sums.weight for channel, sums in by_channel if channel.half_life not in (None, INSTANT))
        return bool(weight <= min(_most_few(_count_labels(self.after)), _WEIGHT_OF_A_MEMORY))

    def _wiping_gap(self, least_length: float) -> _Gap | None:
        """A gap that outlasts a length and the model's memory, however many rows come after it."""
        length = max(least_length, self._memory)
        if self._distance <= length or not (self.before and _count_labels(self.before) >= _ROWS_THAT_SET_A_PACE):
            return None
        return next((gap for gap in self._gaps(length) if gap.length > length), None)

    def _unusual_gap(self, least_length: float, least_share: float) -> _Gap | None:
        """The first gap with few rows after it that outlasts a length, and a share of the earlier rows' time."""
        gaps = self._gaps(self._distance / _STRETCHES)
        all_rows = gaps[0].later_rows + (_count_labels(self.before) if self.before else 0)
        for gap in gaps:
            earlier_rows = all_rows - gap.later_rows
            are_few = earlier_rows > max(_SMALL_EXAMPLE, gap.later_rows) and gap.later_rows <= _most_few(earlier_rows)
            share = least_share if earlier_rows >= _ROWS_THAT_SET_A_PACE else least_share * _WITHOUT_A_PACE
            if are_few and gap.length > max(least_length, share * (gap.start - self._first_row)):
                return gap
        return None

    @property
    def _memory(self) -> float:
        return self.after.recipe.timing.memory

    @property
    def _distance(self) -> float:
        """How far the new rows reach beyond the clock before them."""
        return self.after.order_range.last_time - self._old_clock

    @property
    def _idle_time(self) -> float:
        """How far an `until` has moved the clock beyond both the batch's rows and the clock before."""
        if self.after.closed_period is None or not self.after.order_range:
            return 0
        reached = self.after.recipe.clock_of(self.after.order_range)
        return self.after.closed_period - max(
            reached, self.before.clock if self.before and self.before.has_begun else reached
        )

    @property
    def _measures_time(self) -> bool:
        order_range = self.after.order_range
        return bool(order_range) and scale_of(order_range.ends[0].type) is not None

    @property
    def _first_row(self) -> float:
        return self.after.order_range.first_time

    @property
    def _old_clock(self) -> float:
        """The time up to which the model reached before the batch."""
        if not (self.before and self.before.has_begun):
            return self._first_row
        return self.before.scoring_time if self.before.recipe.timing else self.before.order_range.last_time

    def _gaps(self, shortest: float) -> list[_Gap]:
        """The batch's gaps after the start, from the earliest. Those below the `shortest` length may be missed."""
        stretches = sorted(self.queries.stretches(self.after.order_range.names[0], self._old_clock, shortest))
        later_rows = sum(stretch.rows for stretch in stretches)
        reached = self._old_clock
        gaps = []
        for stretch in stretches:
            gaps.append(_Gap(reached, max(stretch.first, reached), later_rows))
            reached = max(reached, stretch.last)
            later_rows -= stretch.rows
        return gaps

    def _checked(self, max_gap: Any) -> float:
        """The user's `max_gap`, in ticks."""
        gap = checked_duration("max_gap", max_gap)
        if not in_ticks(gap):
            raise InvalidValueError("max_gap must be above 0.")
        if not self.after.recipe.visibility.has_clock or (self.after.order_range and not self._measures_time):
            raise InvalidValueError("max_gap needs a model that is ordered by numbers, dates or timestamps.")
        if self._measures_time and isinstance(gap, str) == (self._scale == "numbers"):
            wanted = "a number, like the order column's values" if isinstance(gap, str) else "a duration, such as 3d"
            raise InvalidValueError(f"max_gap must be {wanted}, not {max_gap!r}.")
        return in_ticks(gap)

    @property
    def _scale(self) -> str | None:
        return scale_of(self.after.order_range.ends[0].type)

    def _described(self, gap: _Gap) -> str:
        start, stop = (moments.shown(time, self._scale) for time in (gap.start, gap.stop))
        rows = "1 row moves" if gap.later_rows == 1 else f"{gap.later_rows:,} rows move"
        return f"There is no row between {start} and {stop}, and {rows} the clock across that gap."


def clock_moves(before: ModelSet | None, after: ModelSet, queries: Queries) -> list[ClockMove]:
    """How some rows move the clock of each model that has one. If none has, it is the lead, which refuses `max_gap`."""
    earlier = [model.overall for model in before] if before else [None] * len(after.models)
    return [
        ClockMove(overall, model.overall, queries)
        for overall, model in zip(earlier, after, strict=True)
        if model is after.lead or model.recipe.visibility.has_clock
    ]


def _count_labels(overall: Overall) -> float:
    return float(overall.total.counts.max() + overall.waiting_counts.max())


def _most_few(earlier_rows: float) -> float:
    """The most rows that are few beside those before them."""
    return max(_FEW_ROWS, _FEW_SHARE * earlier_rows)
