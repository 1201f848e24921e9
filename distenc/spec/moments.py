"""Single points in time: the one that `until` gives, and those that messages show."""

from __future__ import annotations

import datetime
from contextlib import suppress
from dataclasses import dataclass
from numbers import Integral
from typing import Any

import numpy as np
import pyarrow as pa

from distenc import checks
from distenc.errors import InvalidTypeError, InvalidValueError
from distenc.spec.order_ranges import OrderRange
from distenc.spec.timing import Timing, scale_of, ticks
from distenc.stats.category_types import kind_of

#: By scale, what an `until` must be.
_EXAMPLES = {
    "numbers": "a number, in that column's unit",
    "wall time": "a date or a time without a zone, such as '2025-03-02'",
    "instants": "a time with its zone, such as '2025-03-02T00:00Z'",
}


@dataclass(frozen=True)
class Moment:
    """The checked value of `until`."""

    #: In ticks.
    time: float
    #: What `scale_of` gives for its type.
    scale: str | None

    def check_suits(self, order_range: OrderRange) -> None:
        """Refuse a moment that cannot be compared with the times of some rows."""
        if order_range and (scale := scale_of(order_range.ends[0].type)) and scale != self.scale:
            raise InvalidTypeError(
                f"until must be {_EXAMPLES[scale]}, because the order column {order_range.names[0]!r} holds "
                f"{kind_of(order_range.ends[0].type)}."
            )


def checked_until(value: Any, timing: Timing) -> Moment | None:
    """The moment that a user has given as `until`, if any."""
    if value is None:
        return None
    if not timing.refreshes:
        raise InvalidValueError("until needs refresh, which says when the model is updated. Fit with that, or drop it.")
    array = pa.array([_as_time(value) if isinstance(timing.refresh, str) else _as_number(value)])
    times = ticks("until", array)
    timing.check_range("until", times, label_times_are_floats=False)
    return Moment(times.item(), scale_of(array.type))


def shown(time: float, scale: str | None) -> str:
    """A time in ticks, as a value of a column for which `scale_of` gives this scale."""
    if scale == "numbers":
        return str(time)
    text = str(np.datetime64(int(time), "us")).replace("T", " ").removesuffix(".000000")
    return f"{text} UTC" if scale == "instants" else text


def _as_number(value: Any) -> float:
    number = checks.number("until", value, expected="a number, like the order column's values")
    return checks.integer("until", value) if isinstance(value, Integral) else number


def _as_time(value: Any) -> datetime.date:
    time = value
    if isinstance(value, np.datetime64):
        time = value.astype("datetime64[us]").item()
    elif isinstance(value, str):
        with suppress(ValueError):  # before Python 3.11, this does not take a Z
            time = datetime.datetime.fromisoformat(value.strip().upper().replace("Z", "+00:00"))
    if not isinstance(time, datetime.date) or time != time:  # pandas' NaT passes for a datetime
        raise InvalidValueError(f"until must be a date or a time, such as '2025-03-02T05:00', not {value!r}.")
    return time
