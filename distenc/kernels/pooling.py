"""The layout of sums, and the parts of merging them that are more than addition. It needs no Numba.

Sums have the shape (categories, channels, fields). A *channel* is a target, or one class of a
multiclass target, under one half-life. The fields are the first two or more of `FIELDS`, as a recipe needs them.
Without the third, every row weighs 1.

Under a half-life, later labels are made to weigh more, in place of earlier ones weighing less each
time a row is read: a label's weight *grows* as ``2 ** (time / half_life)``. No float holds that, so
time is cut into *eras*, and weights grow only within theirs. Sums are in the scale of the latest era
in which they have any weight, which is their last field.
"""

from __future__ import annotations

from typing import Any

import numpy as np

from distenc.kernels.arrays import Floats

#: The number of labels, their weighted sum, the sum of their weights, their weighted squared deviations from their
#: mean, and the era.
FIELDS = ("count", "sum", "weight", "squares", "era")
COUNT, SUM, WEIGHT, SQUARES, ERA = range(5)
#: The length of an era, in half-lives.
ERA_LENGTH = 64
#: After this number of eras, a float holds nothing of a weight.
ERAS_TO_NOTHING = 17

#: By row and half-life: the era, and the inverse of the growth.
Ages = tuple[Floats, Floats]
#: The ages of rows whose labels do not fade.
AGELESS: Ages = np.empty((0, 1)), np.empty((0, 1))


def fade(eras: Any) -> Any:
    """What brings sums to the scale of a time that is some `eras` later."""
    return 0.5 ** (eras * ERA_LENGTH)


def between(weight: Any, total: Any, other_weight: Any, other_total: Any) -> Any:
    """What the squares of two groups gain when they become one. Both must have weight."""
    gap = total / weight - other_total / other_weight
    return gap * gap * (weight * (other_weight / (weight + other_weight)))
