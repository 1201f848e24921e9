"""Noticing that a batch moves a model's clock across a long time without rows, as a wrongly dated row does."""

from __future__ import annotations

import math
from dataclasses import dataclass

from distenc.cli.encoder_flags import number_or_word
from distenc.cli.engines.queries import Queries
from distenc.errors import InvalidValueError
from distenc.model.overall import Overall
from distenc.spec import moments
from distenc.spec.durations import checked_duration, in_ticks
from distenc.spec.timing import scale_of

#: The rows after a gap are *few* if they are at most so many, or at most this share of the batch.
_FEW_ROWS = 3
_FEW_SHARE = 0.01
#: A gap is long if it lasts so many half-lives, after which a thousandth of a label's weight is left.
_HALF_LIVES = 10
#: It is also long if it outlasts all earlier rows. With fewer rows than this, it must do so ten times over.
_ROWS_THAT_SET_A_PACE = 100
#: The search for a long gap cuts the batch's time into so many stretches.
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
    """How one batch moves the clock."""

    before: Overall
    after: Overall
    #: About the batch's rows.
    queries: Queries

    def check_max_gap(self, flag_value: str) -> None:
        """Refuse a gap that is longer than --max-gap: before a row, or up to an --until."""
        most = self._checked_gap(flag_value)
        if self.after.order_range.last_time - self._old_clock > most:
            gaps = self._gaps(most)
            if (gap := max(gaps, key=lambda gap: gap.length)).length > most:
                raise InvalidValueError(
                    f"{self._described(gap)} That is more than --max-gap {flag_value} allows, and nothing was "
                    "published. Correct the times or, if they are right, raise --max-gap for this batch."
                )
        if self._idle_time > most:
            raise InvalidValueError(
                f"--until moves the clock to {self.after.scoring_time_shown}, further than --max-gap {flag_value} "
                "allows. Nothing was published."
            )

    def warning(self) -> str | None:
        """The warning that is due if few rows lie beyond a long gap. An ordinary batch is not read for this."""
        if not self._measures_time:
            return None
        distance = self.after.order_range.last_time - self._old_clock
        has_history = self._old_clock > self._first_row
        if has_history and self._idle_time > self._long_gap(self._old_clock, math.inf):
            return (
                f"--until moves the clock far beyond the last row, to {self.after.scoring_time_shown}. If that is "
                "wrong, run this update again with the right time and --replace."
            )
        if distance <= 0 or (has_history and distance <= self._long_gap(self._old_clock, math.inf)):
            return None
        gaps = self._gaps(distance / _STRETCHES)
        batch_rows = gaps[0].later_rows
        history_rows = self.before.total.counts.max() + self.before.waiting_counts.max()
        for gap in gaps:
            earlier_rows = history_rows + batch_rows - gap.later_rows
            are_few = gap.later_rows <= max(_FEW_ROWS, _FEW_SHARE * batch_rows) and gap.later_rows < earlier_rows
            if are_few and gap.start > self._first_row and gap.length > self._long_gap(gap.start, earlier_rows):
                fading = " All labels have faded by that much." if self.after.recipe.timing.fades else ""
                return (
                    f"{self._described(gap)}{fading} If the times are wrong, correct them and run this update again "
                    "with --replace. --max-gap refuses such a batch."
                )
        return None

    @property
    def _idle_time(self) -> float:
        """How far an --until has moved the clock beyond both the batch's rows and the clock before."""
        if self.after.closed_period is None or not self.after.order_range:
            return 0
        reached = self.after.recipe.clock_of(self.after.order_range)
        return self.after.closed_period - max(reached, self.before.clock if self.before.has_begun else reached)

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
        if not self.before.has_begun:
            return self._first_row
        return self.before.scoring_time if self.before.recipe.timing.refreshes else self.before.order_range.last_time

    def _long_gap(self, start: float, earlier_rows: float) -> float:
        """The length from which a gap is long, given when it starts and how many rows come before it."""
        timing = self.after.recipe.timing
        length = (start - self._first_row) * (1 if earlier_rows >= _ROWS_THAT_SET_A_PACE else 10)
        if half_lives := [in_ticks(half_life) for half_life in timing.half_lives if half_life is not None]:
            length = min(length, _HALF_LIVES * max(half_lives))
        return length + timing.period_length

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

    def _checked_gap(self, flag_value: str) -> float:
        """The value of --max-gap, in ticks."""
        gap = checked_duration("--max-gap", number_or_word(flag_value))
        if not in_ticks(gap):
            raise InvalidValueError("--max-gap must be above 0.")
        if not self.after.recipe.scheme.has_clock or (self.after.order_range and not self._measures_time):
            raise InvalidValueError("--max-gap needs a model that is ordered by numbers, dates or timestamps.")
        if self._measures_time and isinstance(gap, str) == (self._scale == "numbers"):
            wanted = "a number, like the order column's values" if isinstance(gap, str) else "a duration, such as 3d"
            raise InvalidValueError(f"--max-gap must be {wanted}, not {flag_value!r}.")
        return in_ticks(gap)

    @property
    def _scale(self) -> str | None:
        return scale_of(self.after.order_range.ends[0].type)

    def _described(self, gap: _Gap) -> str:
        start, stop = (moments.shown(time, self._scale) for time in (gap.start, gap.stop))
        rows = "1 row moves" if gap.later_rows == 1 else f"{gap.later_rows:,} rows move"
        return f"There is no row between {start} and {stop}, and {rows} the clock across that gap."
