"""The m of `smoothing="auto"`."""

from __future__ import annotations

import math
from collections.abc import Iterable

import numpy as np

from distenc.stats.formulas import Sums
from distenc.stats.labels import Moments
from distenc.stats.statistics import Statistics

#: Labels whose spread is below this share of their mean are all equal, but for rounding.
_ROUNDING = 1e-13


def choose_smoothing(parts: Iterable[Statistics], moments: Moments, channels: range) -> float:
    overall = Sums.of(moments.sums[channels].T)
    rows, categories, between, squared_counts = float(overall.weight[0]), 0, 0.0, 0.0
    if not rows:
        return 1.0
    means, squares = overall.total / rows, float(overall.squares.sum())
    for part in parts:
        sums = Sums.of(part.sums[:, channels].T)
        weights, totals = sums.weight[0][sums.weight[0] > 0], sums.total[:, sums.weight[0] > 0]
        categories += len(weights)
        between += float(np.sum(weights * (totals / weights - means[:, None]) ** 2))
        squared_counts += float(np.sum(weights**2))
    if categories == 1 or categories >= rows or math.sqrt(squares / rows) <= _ROUNDING * abs(means[0]):
        return rows
    noise = max(squares - between, 0.0) / (rows - categories)
    signal = (between - (categories - 1) * noise) / (rows - squared_counts / rows)
    return max(noise / signal, 1.0) if signal * rows > noise else rows
