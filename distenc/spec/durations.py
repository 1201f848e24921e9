"""Lengths of time, as `label_delay`, `half_life` and `refresh` take them."""

from __future__ import annotations

import datetime
import re
from fractions import Fraction
from numbers import Integral
from typing import Any

from distenc import checks
from distenc.errors import InvalidValueError

#: A number in the unit of the order column, or text of the form "7d".
Duration = int | float | str

DAY = 86_400_000_000
LARGEST_INT64 = 2**63 - 1

#: In microseconds, from the longest.
_UNITS = {"d": DAY, "h": 3_600_000_000, "min": 60_000_000, "s": 1_000_000, "ms": 1000, "us": 1}
_OTHER_SPELLINGS = {
    **dict(zip(["day", "hour", "minute", "second", "millisecond", "microsecond"], _UNITS.values(), strict=True)),
    "nanosecond": Fraction(1, 1000),
    "w": 7 * DAY,
    "week": 7 * DAY,
}
_COUNT_AND_UNIT = re.compile(r"(\d+\.?\d*) *([a-zA-Z]+) *")


def checked_duration(parameter: str, value: Any) -> Duration:
    """A duration in its one form: a whole number as an int, and a time in the longest unit that divides it."""
    if type(value).__name__ == "timedelta64":  # NumPy's, which would pass for an integer
        return checked_duration(parameter, str(value))
    if isinstance(value, datetime.timedelta):
        microseconds = Fraction(value // datetime.timedelta(microseconds=1))
    elif isinstance(value, str) and value.strip() and not _COUNT_AND_UNIT.sub("", value.strip()):
        parts = (Fraction(count) * _unit(parameter, unit) for count, unit in _COUNT_AND_UNIT.findall(value))
        microseconds = sum(parts, Fraction())
    else:
        return _checked_number(parameter, value)
    if microseconds.denominator > 1 or not 0 <= microseconds <= LARGEST_INT64:
        raise InvalidValueError(f"{parameter} must be whole microseconds from 0 up, not {value!r}.")
    return next(f"{microseconds // size}{unit}" for unit, size in _UNITS.items() if not microseconds % size)


def in_ticks(duration: Duration) -> int | float:
    """A checked duration as a number. One with a unit gives microseconds."""
    if not isinstance(duration, str):
        return duration
    count, unit = _COUNT_AND_UNIT.findall(duration)[0]
    return int(count) * _UNITS[unit]


def _checked_number(parameter: str, value: Any) -> int | float:
    expected = "a number, a timedelta, or a duration such as '7d', '36h' or '1h 30min'"
    number = checks.number(parameter, value, least=0, expected=expected)
    whole = int(value) if isinstance(value, Integral) else int(number)
    return whole if float(whole) == number and whole <= LARGEST_INT64 else number


def _unit(parameter: str, unit: str) -> Any:
    """The microseconds in a unit, however it is spelt."""
    size = _UNITS.get(unit.lower()) or _OTHER_SPELLINGS.get(unit.lower().removesuffix("s"))
    if size is None or unit == "MS":  # which in pandas is the start of a month
        raise InvalidValueError(
            f"{parameter} has the unit {unit!r}. The units are w, {', '.join(_UNITS)}. Months and years vary in "
            "length, so give those in days."
        )
    return size
