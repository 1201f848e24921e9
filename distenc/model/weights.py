"""Refusing weights under which the smoothing would draw every category to the prior."""

from __future__ import annotations

import math

import numpy as np

from distenc.errors import InvalidValueError
from distenc.model.model import Model
from distenc.spec.keys import as_written
from distenc.stats.formulas import Sums
from distenc.stats.statistics import Table

#: Weights are shares of a whole, and not of a row, if their mean is below this.
_LIGHT_WEIGHT = 0.02
#: Fewer categories than this may each hold one row of either label by chance.
_FEWEST_PAIRS = 10


def check(model: Model) -> None:
    """Refuse a fit whose weights do not suit the smoothing of some key."""
    recipe = model.recipe
    if recipe.weight is None or recipe.timing.fades:
        return
    for target_number, channels in enumerate(recipe.layout.channels_by_target):
        total = model.overall.total.channels[channels[0]]
        for position, key in enumerate(recipe.keys):
            smoothing = recipe.smoothing_of(position, target_number)
            if (
                smoothing == "auto"
                and _weighs_zeros_and_ones(total)
                and _has_pairs(model.tables[position], channels[0])
            ):
                raise InvalidValueError(
                    f"The rows are grouped by {as_written(key)!r} and the label, and {recipe.weight!r} seems to count "
                    "them. smoothing='auto' takes each row for one observation, so it would find no signal. Give a "
                    "number as the smoothing, such as 20."
                )
            if isinstance(smoothing, float) and 0 < total.weight < min(2 * smoothing, _LIGHT_WEIGHT * total.count):
                raise InvalidValueError(
                    f"The weights in {recipe.weight!r} add up to {total.weight:.3g}, and the prior alone weighs "
                    f"{smoothing:g}, so every value would be near the prior. Scale them to a mean of 1, or take "
                    "smoothing='auto'."
                )


def _weighs_zeros_and_ones(total: Sums) -> bool:
    """Whether some labels are all 0 or 1, and their weights are not just 1."""
    squares_if_so = total.total * (1 - total.total / total.weight) if total.weight else math.nan
    return bool(total.weight != total.count and math.isclose(total.squares, squares_if_so, rel_tol=1e-6))


def _has_pairs(table: Table, channel: int) -> bool:
    """Whether each category with several labels has just two, a 0 and a 1, as when rows are grouped by their label."""
    pairs = 0
    for part in table.parts():
        sums = Sums.of(part.sums[:, channel].T)
        is_pair = (sums.count == 2) & (sums.total > 0) & (sums.total < sums.weight)
        if np.any((sums.count > 1) & ~is_pair):
            return False
        pairs += int(is_pair.sum())
    return pairs >= _FEWEST_PAIRS
