"""When a label becomes visible, and how it fades.

Times are compared as *ticks*: numbers as they are, and dates and timestamps as microseconds since
1970. So no time zone or calendar has a part.
"""

from __future__ import annotations

import datetime
import re
from dataclasses import dataclass
from fractions import Fraction
from numbers import Integral
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from distenc import checks as parameters
from distenc.errors import InvalidTypeError, InvalidValueError
from distenc.kernels.arrays import Floats
from distenc.kernels.pooling import ERA_LENGTH
from distenc.stats import categories as keys
from distenc.stats import physical as plain
from distenc.stats.formulas import NUMPY, Operations

#: A number, or a duration in the form "7d".
Length = int | float | str
#: Of int64 or float64.
Ticks = NDArray[Any]

DAY = 86_400_000_000
_LATEST = 2**63 - 1
_UNITS = {"d": DAY, "h": 3_600_000_000, "min": 60_000_000, "s": 1_000_000, "ms": 1000, "us": 1}
_WORDS = dict(zip(["day", "hour", "minute", "second", "millisecond", "microsecond"], _UNITS.values(), strict=True))
_SPELLINGS = {**_WORDS, "nanosecond": Fraction(1, 1000), "w": 7 * DAY, "week": 7 * DAY}
_PART = re.compile(r"(\d+\.?\d*) *([a-zA-Z]+) *")
#: Which kinds of column can be compared. A date is its midnight, by the wall clock.
_SCALES = {
    **dict.fromkeys(["integers", "floats"], "numbers"),
    **dict.fromkeys(["dates", "naive timestamps"], "wall time"),
    "zoned timestamps": "instants",
}


@dataclass(frozen=True)
class Timing:
    """The parameters of these names. It is false if none is given."""

    label_delay: Length | None = None
    label_time: str | None = None
    half_life: Length | None = None

    @classmethod
    def of(cls, label_delay: Any, label_time: Any, half_life: Any) -> Timing:
        if label_delay is not None and label_time is not None:
            raise InvalidValueError("label_delay and label_time each say when a label is known. Give only one.")
        timing = cls(
            None if label_delay is None else length_of("label_delay", label_delay),
            None if label_time is None else parameters.text("label_time", label_time),
            None if half_life is None else length_of("half_life", half_life),
        )
        if timing.half_life is not None and not _in_ticks(timing.half_life):
            raise InvalidValueError(f"half_life must be above 0, not {half_life!r}.")
        return timing

    def __bool__(self) -> bool:
        return self.delays or self.fades

    @property
    def delays(self) -> bool:
        return self.label_delay is not None or self.label_time is not None

    @property
    def fades(self) -> bool:
        return self.half_life is not None

    @property
    def columns(self) -> tuple[str, ...]:
        return () if self.label_time is None else (self.label_time,)

    @property
    def given(self) -> dict[str, Length]:
        return {name: value for name, value in vars(self).items() if value is not None}

    def check_types(self, order: str, types: list[pa.DataType]) -> None:
        """The types are those of the order column and of the `columns`."""
        kinds = dict(zip((order, *self.columns), map(keys.kind, types), strict=True))
        for name, kind in kinds.items():
            if kind not in (*_SCALES, "nulls"):
                raise InvalidTypeError(
                    f"Column {name!r} holds {kind}, but {' and '.join(self.given)} must measure time in it. "
                    "Cast it to integers, floats, dates or timestamps."
                )
        if kinds[order] == "nulls":
            return
        if len({_SCALES[kind] for kind in kinds.values() if kind != "nulls"}) > 1:
            raise InvalidTypeError(
                f"The label_time column {self.label_time!r} holds {kinds[self.columns[0]]}, and the order column "
                f"{order!r} holds {kinds[order]}. Cast one to the type of the other."
            )
        counts = _SCALES[kinds[order]] == "numbers"
        for parameter, length in (("label_delay", self.label_delay), ("half_life", self.half_life)):
            if length is not None and isinstance(length, str) == counts:
                remedy = "a number, in that column's unit" if counts else "a duration, such as '7d'"
                raise InvalidTypeError(
                    f"{parameter} is {length!r}, but the order column {order!r} holds {kinds[order]}. Give {remedy}."
                )

    def check_range(self, order: str, times: Ticks, *, beside_floats: bool) -> None:
        """Refuse times that would lose digits. `beside_floats` says that `label_time` holds floats."""
        largest = max(abs(times.min().item()), abs(times.max().item())) if len(times) else 0
        has_fraction = any(isinstance(length, float) for length in (self.label_delay, self.half_life))
        if times.dtype.kind == "i" and largest >= 2**53 and (beside_floats or has_fraction):
            raise InvalidValueError(
                f"The order column {order!r} holds integers of 2**53 or more, which floats cannot tell apart. Give "
                f"{' and '.join(self.given)} in whole numbers (in pandas, a column with nulls as 'Int64')."
            )
        if self.half_life is not None and largest / _in_ticks(self.half_life) >= 2**53:
            raise InvalidValueError(
                f"The order column {order!r} holds a value that is 2**53 times half_life or more. "
                "Correct it, or lengthen half_life."
            )

    def arrivals(self, times: Any, *, floats: bool, operations: Operations = NUMPY) -> Any:
        """Under `label_delay`, when the labels of rows at these times are known. Integers stop at the largest."""
        delay = _in_ticks(self.label_delay or 0)
        if isinstance(delay, float) or floats:
            return times + delay
        return operations.where(times > _LATEST - delay, _LATEST - delay, times) + delay

    def growth(self, times: Ticks) -> tuple[Floats, Floats]:
        """``2 ** (times / half_life)``, as an era and a factor within it. `kernels.pooling` says why."""
        half_life = _in_ticks(self.half_life or 0)
        era = half_life * ERA_LENGTH
        if times.dtype.kind == "i" and isinstance(era, int) and era <= _LATEST:
            within = times - (eras := times // era) * era  # `divmod` takes five times as long
        else:
            eras, within = np.divmod(times, float(era))
        return eras.astype(np.float64), np.exp2(within / half_life)


def ticks(name: str, column: pa.ChunkedArray | pa.Array) -> Ticks:
    """A missing value becomes 0."""
    column = keys.decoded(keys.canonical(name, pa.chunked_array([column]) if isinstance(column, pa.Array) else column))
    values = plain.to_plain(column) if column.null_count < len(column) else pa.nulls(len(column), pa.int64())
    values = (values.fill_null(0) if values.null_count else values).to_numpy()
    if values.dtype == np.uint64 and values.max() > _LATEST:
        raise InvalidValueError(f"Column {name!r} holds integers of 2**63 or more. Count time from a later start.")
    if values.dtype.kind == "f":
        return np.zeros(len(values), np.int64) if np.isnan(values).all() else np.where(np.isnan(values), 0.0, values)
    return np.asarray(values * DAY if column.type == pa.date32() else values, np.int64)


def length_of(parameter: str, value: Any) -> Length:
    """In one form for each length: a whole number as an int, and a duration in the largest unit that divides it."""
    expected = "a number, a timedelta, or a duration such as '7d', '36h' or '1h 30min'"
    if isinstance(value, np.timedelta64):  # which passes for an integer
        return length_of(parameter, str(value))
    if isinstance(value, datetime.timedelta):
        microseconds = Fraction(value // datetime.timedelta(microseconds=1))
    elif isinstance(value, str) and value.strip() and not _PART.sub("", value.strip()):
        parts = (Fraction(count) * _unit(parameter, unit) for count, unit in _PART.findall(value))
        microseconds = sum(parts, Fraction())
    else:
        number = parameters.number(parameter, value, least=0, expected=expected)
        whole = int(value) if isinstance(value, Integral) else int(number)
        return whole if float(whole) == number and whole <= _LATEST else number
    if microseconds.denominator > 1 or not 0 <= microseconds <= _LATEST:
        raise InvalidValueError(f"{parameter} must be whole microseconds from 0 up, not {value!r}.")
    return next(f"{microseconds // size}{unit}" for unit, size in _UNITS.items() if not microseconds % size)


def _unit(parameter: str, unit: str) -> Any:
    size = _UNITS.get(unit.lower()) or _SPELLINGS.get(unit.lower().removesuffix("s"))
    if size is None or unit == "MS":  # which in pandas is the start of a month
        raise InvalidValueError(
            f"{parameter} has the unit {unit!r}. The units are w, {', '.join(_UNITS)}. Months and years vary in "
            "length, so give those in days."
        )
    return size


def _in_ticks(length: Length) -> int | float:
    if not isinstance(length, str):
        return length
    count, unit = _PART.findall(length)[0]
    return int(count) * _UNITS[unit]
