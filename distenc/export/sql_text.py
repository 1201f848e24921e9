"""SQL expressions that the formulas can run on."""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from distenc.stats.formulas import Operations


def number(value: float) -> str:
    """A number as SQL text. It has an exponent, so that it is read as a double, and NaN is NULL."""
    return "NULL" if math.isnan(value) else np.format_float_scientific(value, trim="0")


def _operator(symbol: str) -> Callable[[Sql | float, Sql | float], Sql]:
    return lambda left, right: Sql(f"({_text(left)} {symbol} {_text(right)})")


@dataclass(frozen=True)
class Sql:
    """The text of an expression. Python's operators make longer ones of it."""

    text: str

    __add__ = _operator("+")
    __sub__ = _operator("-")
    __mul__ = _operator("*")
    __truediv__ = _operator("/")
    __lt__ = _operator("<")
    __gt__ = _operator(">")
    __or__ = _operator("OR")

    def __rsub__(self, left: float) -> Sql:
        return _operator("-")(left, self)

    def __str__(self) -> str:
        return self.text


def _text(value: Sql | float) -> str:
    return value.text if isinstance(value, Sql) else number(value)


SQL = Operations(
    where=lambda test, then, otherwise: Sql(f"CASE WHEN {test} THEN {_text(then)} ELSE {_text(otherwise)} END"),
    exp=lambda value: Sql(f"EXP({value})"),
    log=lambda value: Sql(f"LN({value})"),
    constant=lambda value: Sql(number(value)),
)
