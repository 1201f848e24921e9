"""The formula that draws a category's mean toward a prior."""

from __future__ import annotations

from typing import Any

from distenc.stats.formulas import NUMPY, Operations, Sums, without_float_warnings
from distenc.stats.sigmoid import Sigmoid


@without_float_warnings
def shrunk(smoothing: Any, min_count: int, sums: Sums, amount: Any, prior: Any, operations: Operations = NUMPY) -> Any:
    """`amount` for each unit of weight, drawn toward the prior. With too few labels, it is the prior.

    The amount is `sums.total` for a mean, and `sums.squares` for a variance. `smoothing` is a `Sigmoid`, or the
    prior's weight.
    """
    if isinstance(smoothing, Sigmoid):
        trust = 1.0 / (1.0 + operations.exp((smoothing.midpoint - sums.weight) / smoothing.width))
        value = trust * (amount / sums.weight) + (1.0 - trust) * prior
    else:
        value = (amount + prior * smoothing) / (sums.weight + smoothing)
    has_enough = sums.count >= max(min_count, 1)
    if sums.weight is not sums.count:
        has_enough = has_enough & (sums.weight > 0)
    return operations.where(has_enough, value, prior)
