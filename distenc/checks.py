"""Checks of single values that a user has given. Each returns the value as a built-in Python type."""

from __future__ import annotations

import math
from collections.abc import Iterable, Mapping, Set
from numbers import Integral, Real
from typing import Any

from distenc.errors import InvalidTypeError, InvalidValueError

RENAME_ADVICE = "In pandas and Dask, rename the columns by frame.rename(columns=str), and write '0' for 0."
_COLUMN_NAME = "a column name, as text"


def number(parameter: str, value: Any, *, least: float = -math.inf, expected: str = "a number") -> float:
    """A finite number. `expected` is what an error says that the parameter takes."""
    if isinstance(value, bool) or not isinstance(value, Real):
        error = InvalidValueError if isinstance(value, str) else InvalidTypeError
        raise error(f"{parameter} must be {expected}, not {value!r}.")
    if not math.isfinite(value) or value < least:
        bound = f" and at least {least:g}" if math.isfinite(least) else ""
        raise InvalidValueError(f"{parameter} must be finite{bound}, not {value!r}.")
    return float(value)


def integer(parameter: str, value: Any, *, least: int = -(2**63)) -> int:
    """An integer that fits 64 bits."""
    if isinstance(value, bool) or not isinstance(value, Integral):
        raise InvalidTypeError(f"{parameter} must be an integer, not {value!r}.")
    if not least <= int(value) < 2**63:
        raise InvalidValueError(f"{parameter} must be at least {least} and below 2**63, not {value!r}.")
    return int(value)


def switch(parameter: str, value: Any) -> bool:
    """True or False. A scheduler's template may give the text "False", which would pass for true."""
    if value not in (True, False):
        raise InvalidTypeError(f"{parameter} must be True or False, not {value!r}.")
    return bool(value)


def choice(parameter: str, value: Any, choices: Iterable[str]) -> str:
    """One of some words."""
    if not isinstance(value, str) or value not in choices:
        raise InvalidValueError(f"{parameter} must be one of {', '.join(map(repr, choices))}, not {value!r}.")
    return value


def text(parameter: str, value: Any, expected: str = _COLUMN_NAME) -> str:
    """Text, which by default is a column's name."""
    if not isinstance(value, str):
        advice = f" {RENAME_ADVICE}" if expected == _COLUMN_NAME and isinstance(value, Integral) else ""
        raise InvalidTypeError(f"{parameter} must be {expected}, not {value!r}.{advice}")
    return str(value)


def names(parameter: str, value: Any) -> tuple[str, ...]:
    """One column name, or several different ones."""
    listed = tuple(text(parameter, name) for name in as_list(value))
    if not listed or len(set(listed)) < len(listed):
        raise InvalidValueError(f"{parameter} must name at least one column and none twice, not {value!r}.")
    return listed


def is_listing(value: Any) -> bool:
    """Whether a value lists things in a fixed order, as a list or a frame's `columns` does."""
    return isinstance(value, Iterable) and not isinstance(value, str | bytes | Set | Mapping)


def as_list(value: Any) -> list[Any]:
    """The items of a listing, or any other value as the only item."""
    return list(value) if is_listing(value) else [value]
