"""The formulas that turn a count, a sum and a prior into a value.

Each is written once, with operators and an `Operations`, and so runs on NumPy arrays and on Spark
columns alike.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Any

import numpy as np

from distenc import parameters
from distenc.errors import InvalidValueError
from distenc.statistics import Moments, Statistics

#: Labels whose spread is below this share of their mean are all equal, but for rounding.
_ROUNDING = 1e-13


@dataclass(frozen=True)
class Sigmoid:
    """Smoothing that gives a category's own mean the weight ``1 / (1 + exp((midpoint - count) / width))``.

    Parameters
    ----------
    midpoint : float
        The count at which the category's mean and the prior weigh the same.
    width : float
        Above 0. The larger it is, the more gradually the weight passes from the prior to the mean.

    Examples
    --------
    >>> import distenc
    >>> encoder = distenc.TargetEncoder(["city"], "price", smoothing=distenc.Sigmoid(20, 10))
    """

    midpoint: float
    width: float

    def __post_init__(self) -> None:
        object.__setattr__(self, "midpoint", parameters.number("Sigmoid's midpoint", self.midpoint))
        object.__setattr__(self, "width", parameters.number("Sigmoid's width", self.width))
        if self.width <= 0:
            raise InvalidValueError(f"Sigmoid's width must be above 0, not {self.width!r}.")


@dataclass(frozen=True)
class Operations:
    """What the formulas need beyond operators."""

    where: Callable[[Any, Any, Any], Any]
    exp: Callable[[Any], Any]
    null: Any


NUMPY = Operations(np.where, np.exp, np.nan)


@dataclass(frozen=True)
class Rule:
    """How one key's statistics become values."""

    #: A `Sigmoid`, or m. To serve several keys at once, m may be an array or a column.
    smoothing: Any
    min_count: int = 1

    def value(self, count: Any, total: Any, prior: Any, operations: Operations = NUMPY) -> Any:
        # Where a count of 0 divides, `where` takes the prior. Spark never evaluates that branch.
        with np.errstate(all="ignore"):
            if isinstance(self.smoothing, Sigmoid):
                weight = 1.0 / (1.0 + operations.exp((self.smoothing.midpoint - count) / self.smoothing.width))
                smoothed = weight * (total / count) + (1.0 - weight) * prior
            else:
                smoothed = (total + prior * self.smoothing) / (count + self.smoothing)
        return operations.where(count >= max(self.min_count, 1), smoothed, prior)


def visible_prior(count: Any, total: Any, operations: Operations = NUMPY) -> Any:
    """The mean of the labels that a row may see, or null (in NumPy, NaN) if there are none."""
    with np.errstate(all="ignore"):
        return operations.where(count > 0, total / count, operations.null)


def choose_smoothing(parts: Iterable[Statistics], moments: Moments) -> float:
    """The m of `smoothing="auto"`: the variance within categories over that of their true means.

    Both come from a one-way analysis of variance. Pooling the first over all categories is what
    shrinks singletons and unanimous categories, whose own variance is 0. The result is at least 1,
    and is the number of labelled rows where the categories show no signal.
    """
    rows, categories, between, squared_counts = moments.count, 0, 0.0, 0.0
    for part in parts:
        categories += len(part)
        between += float(np.sum(part.counts * (part.totals / part.counts - moments.mean) ** 2))
        squared_counts += float(np.sum(part.counts**2))
    if categories in (1, rows) or math.sqrt(moments.squares / rows) <= _ROUNDING * abs(moments.mean):
        return rows
    noise = max(moments.squares - between, 0.0) / (rows - categories)
    signal = (between - (categories - 1) * noise) / (rows - squared_counts / rows)
    return max(noise / signal, 1.0) if signal * rows > noise else rows
