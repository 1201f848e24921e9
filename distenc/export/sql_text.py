"""SQL expressions that the formulas can run on."""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from distenc.stats.formulas import Operations


def number(value: float) -> str:
    """With an exponent, so that it is read as a double."""
    return "NULL" if math.isnan(value) else np.format_float_scientific(value, trim="0")


def _operator(symbol: str, *, reflected: bool = False) -> Callable[[Sql, Sql | float], Sql]:
    def apply(own: Sql, other: Sql | float) -> Sql:
        return Sql(f"({_text(other)} {symbol} {own})" if reflected else f"({own} {symbol} {_text(other)})")

    return apply


@dataclass(frozen=True)
class Sql:
    text: str

    __add__, __sub__, __mul__, __truediv__, __lt__, __gt__ = map(_operator, "+-*/<>")
    __rsub__ = _operator("-", reflected=True)

    def __str__(self) -> str:
        return self.text


def _text(value: Sql | float) -> str:
    return value.text if isinstance(value, Sql) else number(value)


SQL = Operations(
    lambda test, then, otherwise: Sql(f"CASE WHEN {test} THEN {_text(then)} ELSE {_text(otherwise)} END"),
    lambda value: Sql(f"EXP({value})"),
    lambda value: Sql(f"LN({value})"),
    lambda value: Sql(number(value)),
)
