"""What every formula is written in: `Sums`, operators, and `Operations`.

So each is written once, and runs on NumPy arrays, Spark columns and SQL text alike.
"""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, TypeVar, cast

import numpy as np
from numpy.typing import NDArray

from distenc import kernels
from distenc.kernels.arrays import Floats
from distenc.kernels.pooling import SQUARES, WEIGHT, between, fade

Function = TypeVar("Function", bound=Callable[..., Any])


@dataclass(frozen=True)
class Operations:
    """What the formulas need beyond operators."""

    where: Callable[[Any, Any, Any], Any]
    exp: Callable[[Any], Any]
    log: Callable[[Any], Any]
    #: A number as an operand. NaN stands for null.
    constant: Callable[[float], Any]


NUMPY = Operations(np.where, np.exp, np.log, np.float64)


def quiet(formula: Function) -> Function:
    """Where a formula divides by 0, its `where` takes the other branch. Only NumPy evaluates both."""

    @functools.wraps(formula)
    def call(*arguments: Any, **keywords: Any) -> Any:
        with np.errstate(all="ignore"):
            return formula(*arguments, **keywords)

    return cast(Function, call)


@dataclass(frozen=True)
class Sums:
    """The fields of one channel."""

    count: Any
    total: Any
    weight: Any
    squares: Any = 0.0
    era: Any = 0.0

    @classmethod
    def of(cls, fields: Sequence[Any] | NDArray[Any]) -> Sums:
        count, total, *rest = fields
        return cls(count, total, *(rest or [count]))

    @quiet
    def at(self, era: float, growth: float, operations: Operations = NUMPY) -> Sums:
        """Faded to a moment that is no earlier than any of the labels."""
        scale = operations.where(self.weight > 0, fade(era - self.era) / growth, 0.0)
        return Sums(self.count, self.total * scale, self.weight * scale, self.squares * scale)

    @quiet
    def per_weight(self, total: Any, operations: Operations = NUMPY) -> Any:
        """The mean from `total`, or the variance from `squares`. It is null without any weight."""
        return operations.where(self.weight > 0, total / self.weight, operations.constant(np.nan))


@quiet
def plus(first: Sequence[Any], second: Sequence[Any], operations: Operations = NUMPY) -> list[Any]:
    """The fields of two groups of rows together, up to the squares."""
    both = [own + other for own, other in zip(first, second, strict=True)]
    if len(both) > SQUARES:
        own, other = Sums.of(first), Sums.of(second)
        gained = between(own.weight, own.total, other.weight, other.total)
        both[SQUARES] = both[SQUARES] + operations.where((first[WEIGHT] > 0) & (second[WEIGHT] > 0), gained, 0.0)
    return both


def pooled(first: Floats, second: Floats) -> Floats:
    """The sums of two groups of rows together, by category, channel and field."""
    both = first.copy()
    kernels.add_sums(np.arange(len(both), dtype=np.int32), np.ascontiguousarray(second), both)
    return both
