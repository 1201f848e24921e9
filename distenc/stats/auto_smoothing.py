"""Choosing the prior's weight for `smoothing="auto"`."""

from __future__ import annotations

import math
from collections.abc import Iterable

import numpy as np

from distenc.stats.formulas import Sums
from distenc.stats.labels import GrandTotal
from distenc.stats.statistics import Statistics

#: Labels whose spread is below this fraction of their mean are all equal, but for rounding.
_ROUNDING = 1e-13


def choose_smoothing(parts: Iterable[Statistics], total: GrandTotal, channels: range) -> float:
    """The variance of a target's labels within categories, over the variance of the categories' true means.

    Both come from a one-way analysis of variance. The result is at least 1, and at most the weight of all labels,
    which it is if the key shows no signal. `parts` are those of one key, and `channels` those of one target.
    """
    overall = Sums.of(total.sums[channels].T)
    rows = float(overall.weight[0])
    if not rows:
        return 1.0
    means = overall.total / rows
    squares = float(overall.squares.sum())

    categories = 0
    squares_between = 0.0
    squared_weights = 0.0
    for part in parts:
        sums = Sums.of(part.sums[:, channels].T)
        has_weight = sums.weight[0] > 0
        weights = sums.weight[0][has_weight]
        categories += len(weights)
        squares_between += float(np.sum(weights * (sums.total[:, has_weight] / weights - means[:, None]) ** 2))
        squared_weights += float(np.sum(weights**2))

    if categories == 1 or categories >= rows or math.sqrt(squares / rows) <= _ROUNDING * abs(means[0]):
        return rows
    noise = max(squares - squares_between, 0.0) / (rows - categories)
    signal = (squares_between - (categories - 1) * noise) / (rows - squared_weights / rows)
    return max(noise / signal, 1.0) if signal * rows > noise else rows
