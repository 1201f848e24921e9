"""What every formula is written in: `Sums`, Python's operators, and `Operations`.

A formula that uses only these is written once, and runs on NumPy arrays, Spark columns and SQL text alike.
"""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import accumulate
from typing import Any, NamedTuple, TypeVar, cast

import numpy as np
from numpy.typing import NDArray

from distenc import kernels
from distenc.kernels.arrays import Floats
from distenc.kernels.pooling import ERA, SQUARES, SUM, WEIGHT, between, fade

Function = TypeVar("Function", bound=Callable[..., Any])


@dataclass(frozen=True)
class Operations:
    """What the formulas need beyond operators, for one kind of operand."""

    #: Takes a condition, the value where it holds, and the value elsewhere.
    where: Callable[[Any, Any, Any], Any]
    exp: Callable[[Any], Any]
    log: Callable[[Any], Any]
    #: Makes a number into an operand. NaN stands for null.
    constant: Callable[[float], Any]


NUMPY = Operations(np.where, np.exp, np.log, np.float64)


def without_float_warnings(formula: Function) -> Function:
    """Silence NumPy in a formula. Where one divides by 0 its `where` takes the other branch, but NumPy runs both."""

    @functools.wraps(formula)
    def call(*arguments: Any, **keywords: Any) -> Any:
        with np.errstate(all="ignore"):
            return formula(*arguments, **keywords)

    return cast(Function, call)


class Growth(NamedTuple):
    """A time under a half-life, as the weight that a label gets at that time. `kernels.pooling` explains eras."""

    era: Any
    #: The weight within that era.
    factor: Any


@dataclass(frozen=True)
class Sums:
    """The sums of one channel's labels. Each field is a number, an array or an engine's column."""

    count: Any
    #: The labels times their weights.
    total: Any
    weight: Any
    #: The weighted squares of the labels' deviations from their mean.
    squares: Any = 0.0
    era: Any = 0.0
    #: If these are what `faded_to` gave, the sums that it started from.
    unfaded: Sums | None = None

    @classmethod
    def of(cls, fields: Sequence[Any] | NDArray[Any]) -> Sums:
        """The sums that have the first two or more fields. Without a third, each label weighs 1."""
        count, total, *rest = fields
        return cls(count, total, *(rest or [count]))

    @without_float_warnings
    def faded_to(self, time: Growth, operations: Operations = NUMPY) -> Sums:
        """The sums as they count at a time that is no earlier than any of the labels."""
        scale = operations.where(self.weight > 0, fade(time.era - self.era) / time.factor, 0.0)
        return Sums(self.count, self.total * scale, self.weight * scale, self.squares * scale, unfaded=self)

    @without_float_warnings
    def per_weight(self, amount: Any, operations: Operations = NUMPY) -> Any:
        """The mean if the amount is `total`, or the variance if it is `squares`. It is null without any weight."""
        return operations.where(self.weight > 0, amount / self.weight, operations.constant(np.nan))


def faded_channels(
    channels: Sequence[Sums], growths: Sequence[Growth], operations: Operations = NUMPY
) -> Sequence[Sums]:
    """Each channel's sums, faded to its own time. Without any such times they stay as they are."""
    if not growths:
        return channels
    return [sums.faded_to(growth, operations) for sums, growth in zip(channels, growths, strict=True)]


@without_float_warnings
def plus(first_fields: Sequence[Any], second_fields: Sequence[Any], operations: Operations = NUMPY) -> list[Any]:
    """The fields of one channel for two groups of rows together. The labels must not fade."""
    both = [left + right for left, right in zip(first_fields, second_fields, strict=True)]
    if len(both) > SQUARES:
        first = Sums.of(first_fields)
        second = Sums.of(second_fields)
        gained = between(first.weight, first.total, second.weight, second.total)
        both[SQUARES] = both[SQUARES] + operations.where((first.weight > 0) & (second.weight > 0), gained, 0.0)
    return both


def pooled(first: Floats, second: Floats) -> Floats:
    """The sums of two groups of rows together, as arrays by category, channel and field."""
    both = first.copy()
    kernels.add_sums(np.arange(len(both), dtype=np.int32), np.ascontiguousarray(second), both)
    return both


@without_float_warnings
def pooled_groups(sums: Floats, sizes: Sequence[int]) -> Floats:
    """The sums of each group of neighbours, as arrays by row, channel and field. It needs no Numba."""
    if len(sums) == len(sizes):
        return sums
    starts = np.fromiter(accumulate(sizes, initial=0), np.intp, len(sizes))
    if sums.shape[2] <= SQUARES:
        return np.asarray(np.add.reduceat(sums, starts))
    has_weight = sums[:, :, WEIGHT] > 0
    means = sums[:, :, SUM] / sums[:, :, WEIGHT]
    has_eras = sums.shape[2] > ERA
    if has_eras:
        eras = np.where(has_weight, sums[:, :, ERA], -np.inf)
        latest_eras = np.maximum.reduceat(eras, starts)
        scales = np.where(has_weight, fade(latest_eras.repeat(sizes, axis=0) - eras), 0.0)
        sums = sums.copy()
        sums[:, :, SUM:ERA] *= scales[:, :, np.newaxis]
    by_group: Floats = np.add.reduceat(sums, starts)
    gaps = means - (by_group[:, :, SUM] / by_group[:, :, WEIGHT]).repeat(sizes, axis=0)
    by_group[:, :, SQUARES] += np.add.reduceat(np.where(has_weight, sums[:, :, WEIGHT] * gaps * gaps, 0.0), starts)
    if has_eras:
        by_group[:, :, ERA] = np.where(by_group[:, :, WEIGHT] > 0, latest_eras, 0.0)
    return by_group
