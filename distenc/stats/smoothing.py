"""How far a category's own labels count against a prior."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

from distenc import checks as parameters
from distenc.errors import InvalidValueError
from distenc.stats.formulas import NUMPY, Operations, Sums, quiet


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


@quiet
def shrunk(smoothing: Any, min_count: int, sums: Sums, total: Any, prior: Any, operations: Operations = NUMPY) -> Any:
    """`total` for each unit of weight, drawn toward the prior. `smoothing` is a `Sigmoid` or m."""
    if isinstance(smoothing, Sigmoid):
        trust = 1.0 / (1.0 + operations.exp((smoothing.midpoint - sums.weight) / smoothing.width))
        value = trust * (total / sums.weight) + (1.0 - trust) * prior
    else:
        value = (total + prior * smoothing) / (sums.weight + smoothing)
    enough = sums.count >= max(min_count, 1)
    return operations.where(enough if sums.weight is sums.count else enough & (sums.weight > 0), value, prior)
