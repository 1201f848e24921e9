"""When a label becomes visible, and how it fades.

Times are compared as *ticks*: numbers as they are, and dates and timestamps as microseconds since 1970. So no time
zone or calendar has a part.

A `refresh` cuts time into *periods*, and a row sees a label only if that is known in an earlier period. So rows and
arrivals are then compared by the starts of their periods, and all else stays as it is: the rows of a period tie. Only
a label's age still counts from its row's own time.
"""

from __future__ import annotations

import math
import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from distenc import checks
from distenc.errors import InvalidTypeError, InvalidValueError
from distenc.kernels.pooling import ERA_LENGTH
from distenc.spec.durations import DAY, LARGEST_INT64, Duration, in_ticks
from distenc.stats.arrow_columns import canonical, decoded
from distenc.stats.category_types import kind_of
from distenc.stats.formulas import NUMPY, Growth, Operations
from distenc.stats.physical import to_physical

#: Times, as int64 or float64.
Ticks = NDArray[Any]

#: A half-life so short that any later row fades all earlier ones to nothing. As a power of two, it rounds no time.
INSTANT = 2.0**-206
#: After this number of half-lives, a thousandth of a label's weight is left.
_HALF_LIVES_TO_FORGET = 10
#: Under a half-life, a time without rows is unusual from this share of the time that the rows before it took. A
#: schedule's own gaps are shorter by the time that its batches are few beside the history.
UNUSUAL_GAP_SHARE = 0.1
#: The outputs that need `INSTANT`.
_LATEST_OUTPUTS = ("last", "since")
#: From this time on, its eras would be too large for a float.
_LARGEST_TIME = 1e200
#: The growth of this number of times stays in the cache, while it is written a half-life at a time.
_TIMES_AT_ONCE = 8000

#: Two columns can be compared if their kinds have the same scale. A date is its midnight, by the wall clock.
_SCALES = {
    "integers": "numbers",
    "floats": "numbers",
    "dates": "wall time",
    "naive timestamps": "wall time",
    "zoned timestamps": "instants",
}
#: A month, a date, or a date and an hour with any minutes and seconds.
_DATE_OF_DIGITS = re.compile(r"(19|20)\d\d(0[1-9]|1[0-2])((0[1-9]|[12]\d|3[01])(([01]\d|2[0-3])([0-5]\d){0,2})?)?")


def _round_down(times: Ticks, step: float, are_floats: bool) -> Ticks:
    """The largest multiple of a step that is not above each time."""
    return np.floor(times / step) * step if are_floats else times // step * step


@dataclass(frozen=True)
class Timing:
    """The parameters that measure time in the order column. It is false if none of them is given."""

    label_delay: Duration | None = None
    label_time: str | None = None
    #: One half-life, or several, among which None stands for no fading.
    half_life: Duration | tuple[Duration | None, ...] | None = None
    refresh: Duration | None = None
    refresh_offset: Duration | None = None
    #: The outputs that depend on which row is the latest. They measure time too, but this is no parameter.
    latest_outputs: tuple[str, ...] = ()

    def __post_init__(self) -> None:
        if self.label_delay is not None and self.label_time is not None:
            raise InvalidValueError("label_delay and label_time each say when a label is known. Give only one.")
        if self.refresh_offset is not None and self.refresh is None:
            raise InvalidValueError("refresh_offset needs refresh: the time between two updates, such as '1d'.")

    @classmethod
    def of(cls, checked: Mapping[str, Any]) -> Timing:
        """The timing of an encoder with these checked parameters."""
        latest_outputs = tuple(kind for kind in checks.as_list(checked["outputs"]) if kind in _LATEST_OUTPUTS)
        return cls(**{name: checked[name] for name in cls().parameters}, latest_outputs=latest_outputs)

    def __bool__(self) -> bool:
        return self.delays or self.fades or self.refreshes or bool(self.latest_outputs)

    @property
    def delays(self) -> bool:
        """Whether labels arrive later than their rows."""
        return self.label_delay is not None or self.label_time is not None

    @property
    def fades(self) -> bool:
        """Whether labels lose weight with time."""
        return self.half_life is not None

    @property
    def refreshes(self) -> bool:
        """Whether labels become visible a period at a time."""
        return self.refresh is not None

    @property
    def has_units(self) -> bool:
        """Whether a duration has a unit, such as days, so that the order must be one of dates or timestamps."""
        return any(isinstance(duration, str) for _, duration in self._durations())

    @property
    def half_lives(self) -> tuple[Duration | None, ...]:
        """Each half-life that labels are added up under. There is at least one, which may be None."""
        return self.half_life if isinstance(self.half_life, tuple) else (self.half_life,)

    @property
    def memory(self) -> float:
        """The ticks after which labels have faded to nothing under the shortest half-life. Infinite without one."""
        half_lives = [in_ticks(half_life) for half_life in self.half_lives if half_life is not None]
        return _HALF_LIVES_TO_FORGET * min(half_lives, default=math.inf) + self.period_length

    @property
    def columns(self) -> tuple[str, ...]:
        """The columns that it reads, besides the order."""
        return () if self.label_time is None else (self.label_time,)

    @property
    def parameters(self) -> dict[str, Any]:
        values = {name: value for name, value in vars(self).items() if name != "latest_outputs"}
        return {name: list(value) if isinstance(value, tuple) else value for name, value in values.items()}

    @property
    def given_names(self) -> list[str]:
        """The names of the parameters that are given, and then of the outputs that measure time."""
        names = [name for name, value in self.parameters.items() if value is not None]
        return names + [f"outputs={kind!r}" for kind in self.latest_outputs]

    def check_types(self, order: str, types: Sequence[pa.DataType]) -> None:
        """Refuse columns in which time cannot be measured. The types are of the order column and of the `columns`."""
        kinds = dict(zip((order, *self.columns), map(kind_of, types), strict=True))
        for name, kind in kinds.items():
            if kind not in (*_SCALES, "nulls"):
                raise InvalidTypeError(
                    f"Column {name!r} holds {kind}, but {' and '.join(self.given_names)} must measure time in it. "
                    "Cast it to integers, floats, dates or timestamps."
                )
        if kinds[order] == "nulls":
            return
        if len({_SCALES[kind] for kind in kinds.values() if kind != "nulls"}) > 1:
            raise InvalidTypeError(
                f"The label_time column {self.label_time!r} holds {kinds[self.columns[0]]}, and the order column "
                f"{order!r} holds {kinds[order]}. Cast one to the type of the other."
            )
        holds_numbers = _SCALES[kinds[order]] == "numbers"
        for parameter, duration in self._durations():
            if isinstance(duration, str) == holds_numbers:
                remedy = "a duration, such as '7d'"
                if holds_numbers:
                    remedy = (
                        f"a number, in that column's unit. But if it holds dates such as 20240130, {_as_dates(order)}"
                    )
                raise InvalidTypeError(
                    f"{parameter} is {duration!r}, but the order column {order!r} holds {kinds[order]}. Give {remedy}."
                )

    def check_counts_no_digits(self, order: str, ends: pa.Array) -> None:
        """Refuse to measure time in an order whose first and last values are dates of digits, such as 20240130."""
        if not are_dates_of_digits(ends):
            return
        counting = [name for name, duration in self._durations() if duration and (name, duration) != ("refresh", 1)]
        if "since" in self.latest_outputs:
            counting.append("outputs='since'")
        if counting:
            raise InvalidValueError(
                f"The order column {order!r} seems to hold dates such as {ends[0]}, in which {counting[0]} would "
                "count 70 days from 20240131 to 20240201. Give a duration such as '7d', and "
                f"{_as_dates(order, has_hours=len(str(ends[0])) > 8)}. If they are plain numbers, cast them to "
                "floats."
            )

    def check_range(self, order: str, times: Ticks, *, label_times_are_floats: bool) -> None:
        """Refuse times in the order column that would lose digits."""
        largest = max(abs(times.min().item()), abs(times.max().item())) if len(times) else 0
        has_fraction = any(isinstance(duration, float) for _, duration in self._durations())
        if times.dtype.kind == "i" and largest >= 2**53 and (label_times_are_floats or has_fraction):
            raise InvalidValueError(
                f"The order column {order!r} holds integers of 2**53 or more, which floats cannot tell apart. Give "
                f"{' and '.join(self.given_names)} in whole numbers (in pandas, a column with nulls as 'Int64')."
            )
        if self.latest_outputs and largest >= (2**53 if times.dtype.kind == "i" else _LARGEST_TIME):
            raise InvalidValueError(
                f"The order column {order!r} holds a time that outputs={self.latest_outputs[0]!r} cannot keep exactly: "
                "an integer from 2**53, a float from 1e200, or a date outside 1685 to 2254. Correct it, count in a "
                "coarser unit, or cast nanoseconds to timestamps."
            )
        for parameter, duration in self._durations():
            if parameter in ("half_life", "refresh") and largest / in_ticks(duration) >= 2**53:
                raise InvalidValueError(
                    f"The order column {order!r} holds a value that is 2**53 times {parameter} or more. "
                    f"Correct it, or lengthen {parameter}."
                )
        if self.refresh is not None and times.dtype.kind == "i" and largest + 2 * self.period_length > LARGEST_INT64:
            raise InvalidValueError(
                f"The order column {order!r} holds integers whose periods reach 2**63. Count time from a later start."
            )

    def delayed(self, times: Any, *, are_floats: bool, operations: Operations = NUMPY) -> Any:
        """When the labels of rows at these times arrive, under `label_delay`. Integers stop at the largest one."""
        delay = in_ticks(self.label_delay or 0)
        if are_floats or isinstance(delay, float):
            return times + delay
        latest = LARGEST_INT64 - delay
        return operations.where(times > latest, latest, times) + delay

    @property
    def period_length(self) -> float:
        """The ticks from one refresh to the next. It is 0 without `refresh`, where each time is a period."""
        return in_ticks(self.refresh or 0)

    def period_starts(self, times: Ticks) -> Ticks:
        """For each time, the last refresh at or before it. Without `refresh`, it is the time itself."""
        starts: Ticks = self.period_starts_of(times, times.dtype.kind == "f", _round_down)
        return starts

    def period_starts_of(self, times: Any, are_floats: bool, round_down: Callable[[Any, float, bool], Any]) -> Any:
        """`period_starts` for any engine's column, given its way to round floats or integers down to a multiple."""
        if self.refresh is None:
            return times
        offset = in_ticks(self.refresh_offset or 0) % self.period_length
        are_floats = are_floats or isinstance(offset, float) or isinstance(self.period_length, float)
        if not offset:
            return round_down(times, self.period_length, are_floats)
        return round_down(times - offset, self.period_length, are_floats) + offset

    def period_start(self, time: float) -> float:
        """`period_starts` for a single time."""
        start: float = self.period_starts(np.array([time])).item()
        return start

    def period_before(self, time: float) -> float:
        """The start of the last period that has ended by a time."""
        start = self.period_start(time)
        return self.period_start(start - (1 if isinstance(start, int) else self.period_length / 2))

    def _durations(self) -> list[tuple[str, Duration]]:
        """Each length of time that is given, with the name of its parameter."""
        named = [("label_delay", self.label_delay), ("refresh", self.refresh), ("refresh_offset", self.refresh_offset)]
        named += [("half_life", half_life) for half_life in self.half_lives]
        return [(name, duration) for name, duration in named if duration is not None]


def growth(times: Ticks, half_lives: Sequence[Duration | None]) -> Growth:
    """``2 ** (times / half_life)``, which is too large for a float, as an era and a factor within it.

    Both are arrays by time and half-life.
    """
    shape = (len(times), len(half_lives))
    result = Growth(np.empty(shape), np.empty(shape))
    for start in range(0, len(times), _TIMES_AT_ONCE):
        stretch = slice(start, start + _TIMES_AT_ONCE)
        for column, half_life in enumerate(half_lives):
            result.era[stretch, column], result.factor[stretch, column] = _era_and_factor(times[stretch], half_life)
    return result


def time_of_instant(era: Any) -> Any:
    """The time in ticks that has an era under the half-life `INSTANT`."""
    return era * (INSTANT * ERA_LENGTH)


def are_dates_of_digits(values: pa.Array) -> bool:
    """Whether some values are integers such as 20240130, between which time does not pass evenly."""
    return pa.types.is_integer(values.type) and all(_DATE_OF_DIGITS.fullmatch(str(one)) for one in values.to_pylist())


def _as_dates(order: str, *, has_hours: bool = False) -> str:
    """How to make dates of a column of digits."""
    return f"cast it to dates (in Files, types={ {order: 'timestamp' if has_hours else 'date'} })"


def _era_and_factor(times: Ticks, half_life: Duration | None) -> tuple[Ticks | float, Ticks | float]:
    """For each time, its era, and how far a weight has grown within that."""
    if half_life is None:
        return 0.0, 1.0
    length = in_ticks(half_life)
    era_length = length * ERA_LENGTH
    if half_life == INSTANT:
        return times / era_length, 1.0
    if times.dtype.kind == "i" and isinstance(era_length, int) and era_length <= LARGEST_INT64:
        eras = times // era_length
        within = times - eras * era_length  # `divmod` takes five times as long
    else:
        eras, within = np.divmod(times, float(era_length))
    return eras, np.exp2(within / length)


def scale_of(type_: pa.DataType) -> str | None:
    """What a type measures time in: "numbers", "wall time" or "instants". None if it cannot."""
    return _SCALES.get(kind_of(type_))


def ticks(name: str, column: pa.ChunkedArray | pa.Array) -> Ticks:
    """A column of times as ticks. A missing value becomes 0."""
    if isinstance(column, pa.Array):
        column = pa.chunked_array([column])
    column = decoded(canonical(name, column))
    if column.null_count == len(column):
        return np.zeros(len(column), np.int64)
    physical = to_physical(column)
    values = (physical.fill_null(0) if physical.null_count else physical).to_numpy()
    if values.dtype.kind == "f":
        is_nan = np.isnan(values)
        return np.zeros(len(values), np.int64) if is_nan.all() else np.where(is_nan, 0.0, values)
    if values.dtype == np.uint64 and values.max() > LARGEST_INT64:
        raise InvalidValueError(f"Column {name!r} holds integers of 2**63 or more. Count time from a later start.")
    return np.asarray(values * DAY if column.type == pa.date32() else values, np.int64)
