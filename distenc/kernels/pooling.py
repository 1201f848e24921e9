"""The layout of sums, and the one part of merging them that is more than addition. It needs no Numba.

Sums have the shape (categories, channels, fields). A *channel* is a target, or one class of a
multiclass target. The fields are the first two, three or four of `FIELDS`, as a recipe needs them.
Without the third, every row weighs 1.
"""

from __future__ import annotations

from typing import Any

#: Labelled rows; their labels, weighted; their weights; and their weighted squared deviations from their own mean.
FIELDS = ("count", "sum", "weight", "squares")
COUNT, SUM, WEIGHT, SQUARES = range(4)


def between(weight: Any, total: Any, other_weight: Any, other_total: Any) -> Any:
    """What the squares of two groups gain when they become one. Both must have weight."""
    gap = total / weight - other_total / other_weight
    return gap * gap * (weight * (other_weight / (weight + other_weight)))
