"""The half-lives and the smoothings that a search tries."""

from __future__ import annotations

import math

import numpy as np
import pyarrow as pa

from distenc.spec.durations import DAY, Duration, checked_duration, in_ticks
from distenc.spec.order_ranges import OrderRange
from distenc.spec.timing import Timing, are_dates_of_digits, scale_of

#: Each half-life costs about as much as a plain fit, less the reading and the hashing.
_MOST_HALF_LIVES = 5
_ROUND_DURATIONS = ["1s", "10s", "1min", "5min", "30min", "2h", "8h", "1d", "3d", "7d", "30d", "90d", "365d", "1825d"]
#: The shortest and the longest half-life, as fractions of the time from the first row to the last.
_SHORTEST_SHARE = 1 / 20_000
_LONGEST_SHARE = 1 / 5
#: A label that has passed more half-lives than this before any row sees it is all but lost.
_MOST_HALF_LIVES_UNSEEN = 7
#: In labels that have just arrived.
_SMOOTHINGS = (0.3, 1, 3, 10, 30, 100, 300, 1000)


def half_lives(timing: Timing, order_range: OrderRange) -> tuple[Duration | None, ...]:
    """None, and then from the longest: an encoder's own half-lives, and round ones that suit a range of the order."""
    tried = {half_life for half_life in timing.half_lives if half_life is not None}
    if len(order_range.ends) == 1 and not are_dates_of_digits(order_range.ends[0]):
        suitable = _suitable(timing, order_range)
        room = max(_MOST_HALF_LIVES - len(tried), 0)
        tried.update(suitable[round(place)] for place in np.linspace(0, len(suitable) - 1, min(len(suitable), room)))
    return None, *sorted(tried, key=in_ticks, reverse=True)


def smoothings(half_life: Duration | None, lag: float, weight: float) -> list[float]:
    """The smoothings for labels that have a typical weight, and are first seen a `lag` in ticks after their rows.

    By then a label has faded, and the prior must weigh less by as much.
    """
    half_lives_passed = 0 if half_life is None else min(lag / in_ticks(half_life), 100)
    return [float(f"{labels * weight * 0.5**half_lives_passed:.2g}") for labels in _SMOOTHINGS]


def _suitable(timing: Timing, order_range: OrderRange) -> list[Duration]:
    """The round half-lives that are neither too short nor too long to tell anything, from the shortest."""
    type_ = order_range.ends[0].type
    if scale_of(type_) is None:
        return []
    span = order_range.last_time - order_range.first_time
    if not 0 < span < math.inf:
        return []
    step = DAY if type_ == pa.date32() else int(pa.types.is_integer(type_))
    wait = in_ticks(timing.label_delay or 0) / _MOST_HALF_LIVES_UNSEEN
    shortest = max(span * _SHORTEST_SHARE, step, timing.period_length, wait)
    ladder: list[Duration] = list(_ROUND_DURATIONS)
    if scale_of(type_) == "numbers":
        exponents = range(math.floor(math.log10(shortest)), math.ceil(math.log10(span)))
        ladder = [checked_duration("half_life", float(f"{digit}e{power}")) for power in exponents for digit in (1, 3)]
    return [half_life for half_life in ladder if shortest <= in_ticks(half_life) <= span * _LONGEST_SHARE]
