"""Reading a row's time, and refusing one so far ahead that all labels would fade by it, or arrive."""

from __future__ import annotations

import math
import time as wall_clock
from collections.abc import Iterable
from dataclasses import dataclass, field
from functools import cached_property

import pyarrow as pa

from distenc import errors
from distenc.errors import InvalidTypeError, InvalidValueError
from distenc.export import row_values
from distenc.export.row_values import Row
from distenc.model.sets import ModelSet
from distenc.spec import moments, schema
from distenc.spec.durations import DAY, LARGEST_INT64, Duration, in_ticks
from distenc.spec.timing import UNUSUAL_GAP_SHARE, scale_of
from distenc.stats.category_types import kind_of, type_named

#: A row is far ahead if it comes this many times as long after all rows so far as those took.
_SPANS_AHEAD = 10
#: Takes the place of `_SPANS_AHEAD` if no value depends on time, or the model has too few labels to set a pace.
_SPANS_AHEAD_AT_MOST = 1000
_LABELS_THAT_SET_A_PACE = 100
#: How far the clocks of two machines may differ, in ticks.
_SKEW = 600e6


@dataclass(frozen=True)
class Timeline:
    """The first column of a model's order, which holds times."""

    column: str
    type: pa.DataType
    #: The times of the model's first and last rows, in ticks.
    first: float
    last: float
    #: Whether values depend on time, and the model has enough labels to tell a long gap.
    has_pace: bool
    #: The time after which labels have faded to nothing under the shortest half-life.
    memory: float
    _checked_type_names: set[str] = field(default_factory=set)

    @classmethod
    def of(cls, models: ModelSet, type: str, first: float, last: float) -> Timeline:
        lead = models.lead
        has_pace = bool(lead.recipe.timing and lead.overall.total.counts.max() >= _LABELS_THAT_SET_A_PACE)
        memory = min(recipe.timing.memory for recipe in models.recipes)
        return cls(lead.recipe.visibility.columns[0], type_named(type), first, last, has_pace, memory)

    @cached_property
    def scale(self) -> str | None:
        return scale_of(self.type)

    def time_of(self, row: Row) -> float:
        """A row's own time in ticks, which it must have."""
        time = self.time_in(row, self.column)
        if time is None:
            raise InvalidValueError(errors.null_in(self.column, "order"))
        return time

    def time_in(self, row: Row, name: str) -> float | None:
        """A row's time in a column, in ticks. None if it is null."""
        type_name, time = row_values.read_ticks(row, name)
        if type_name is None:
            return None
        if type_name not in self._checked_type_names:
            self._check_type(name, type_named(type_name))
            self._checked_type_names.add(type_name)
        if math.isinf(time) or (isinstance(time, int) and time > LARGEST_INT64):
            raise InvalidValueError(f"The time column {name!r} holds {time}, which is too large. Correct it.")
        return time

    def check_are_near(
        self, times: Iterable[float], clock: float | None, max_gap: Duration | None, *, moves_clock: bool
    ) -> None:
        """Refuse times that leave a long gap after the model's last row and the latest observed one, the `clock`."""
        if max_gap is not None and isinstance(max_gap, str) == (self.scale == "numbers"):
            wanted = (
                "a number, like the order column's values" if self.scale == "numbers" else "a duration, such as '3d'"
            )
            raise InvalidValueError(f"max_gap must be {wanted}, not {max_gap!r}.")
        latest = self.last if clock is None else max(self.last, clock)
        for time in sorted(times):
            is_near = (
                self._is_near(time, latest, moves_clock) if max_gap is None else time <= latest + in_ticks(max_gap)
            )
            if not is_near:
                shown, latest_shown = (moments.shown(one, self.scale) for one in (time, latest))
                raise InvalidValueError(
                    f"The time {shown} in {self.column!r} is far ahead of {latest_shown}, the latest so far, and "
                    "nothing has changed. Correct it. If the gap is real, give Live a max_gap that is longer."
                )
            latest = max(latest, time)

    def _is_near(self, time: float, latest: float, moves_clock: bool) -> bool:
        """Whether a row may have a time by default. One that moves the clock must not fade all other labels."""
        if self.scale != "numbers":
            now = wall_clock.time() * 1e6
            is_zoned = self.scale == "instants"
            local_now = now if is_zoned else now + wall_clock.localtime().tm_gmtoff * 1e6
            if min(abs(time - now), abs(time - local_now)) <= _SKEW:
                return True
            future = now + (_SKEW if is_zoned else DAY)  # a wall time may be that of any zone
            if self.last <= future < time:
                return False
        span = max(latest - self.first, 1 if self.scale == "numbers" else DAY)
        longest_gap = span * (_SPANS_AHEAD if self.has_pace else _SPANS_AHEAD_AT_MOST)
        if self.has_pace and moves_clock:
            longest_gap = min(longest_gap, max(self.memory, span * UNUSUAL_GAP_SHARE))
        return time <= latest + longest_gap

    def _check_type(self, name: str, type_: pa.DataType) -> None:
        if scale_of(type_) is None:
            raise InvalidTypeError(
                f"The time column {name!r} holds {kind_of(type_)}, but the encoder was fitted on {kind_of(self.type)}. "
                "Read or cast it as those."
            )
        schema.check_time(name, type_, self.type)
