"""How much of a target a key explains: a one-way analysis of variance, from the key's sums."""

from __future__ import annotations

import math
from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np

from distenc.stats.formulas import Sums, without_float_warnings
from distenc.stats.labels import GrandTotal
from distenc.stats.statistics import Statistics

#: Labels whose spread is below this fraction of their mean are all equal, but for rounding.
_ROUNDING = 1e-13
#: The squares about the mean can be had as a difference of two large numbers. Below this fraction of those, rounding
#: has left too few of their digits.
_CANCELLED = 1e-10
#: Uneven weights let chance explain more than the number of categories tells: at most the variance of the categories'
#: mean weights, relative to the overall one. Past this much there is no figure, unless the categories are this large.
_MOST_UNEVENNESS = 0.02
_LARGE_CATEGORY = 500


@dataclass
class _Categories:
    """What the analysis needs of the categories that have any weight in one target."""

    count: int = 0
    #: How many of them have a single label.
    singletons: int = 0
    #: The number of labels in the other categories, which weigh nothing.
    weightless_labels: float = 0.0
    #: The weighted squares of their means' deviations from the mean of all labels.
    squares_between: float = 0.0
    #: The squares of their shares of all weight.
    squared_shares: float = 0.0
    #: The squared deviations of their mean weights from that of all labels, once for each label.
    weight_squares: float = 0.0

    @classmethod
    def of(cls, parts: Iterable[Statistics], overall: Sums, channels: range) -> _Categories:
        result = cls()
        means = overall.total / overall.weight
        mean_weight = overall.weight[0] / overall.count[0]
        for part in parts:
            sums = Sums.of(part.sums[:, channels].T)
            has_weight = sums.weight[0] > 0
            weights = sums.weight[0][has_weight]
            counts = sums.count[0][has_weight]
            deviations = sums.total[:, has_weight] / weights - means[:, None]
            result.count += len(weights)
            result.singletons += int(np.count_nonzero(counts == 1))
            result.weightless_labels += float(np.sum(sums.count[0][~has_weight]))
            result.weight_squares += float(np.sum(counts * (weights / counts - mean_weight) ** 2))
            result.squares_between += float(np.sum(weights * deviations**2))
            result.squared_shares += float(np.sum((weights / overall.weight[0]) ** 2))
        return result


def choose_smoothing(parts: Iterable[Statistics], total: GrandTotal, channels: range) -> float:
    """The prior's weight for "auto": the variance of labels within categories, over that of their true means.

    The result is at least the weight of an average label, and at most that of all labels, which it is if the key shows
    no signal. Degrees of freedom are counted in labels, so it scales with the weights, and their unit moves no value.
    `parts` are those of one key, and `channels` those of one target.
    """
    overall = Sums.of(total.sums[channels].T)
    weight = float(overall.weight[0])
    if not weight:
        return 1.0
    squares = float(overall.squares.sum())
    categories = _Categories.of(parts, overall, channels)
    labels = float(overall.count[0]) - categories.weightless_labels
    if categories.count == 1 or categories.count >= labels or _are_all_equal(squares, overall):
        return weight
    noise = max(squares - categories.squares_between, 0.0) / (labels - categories.count)
    excess = categories.squares_between - (categories.count - 1) * noise
    signal = excess / (weight * (1 - categories.squared_shares))
    return max(noise / signal, weight / labels) if signal * weight > noise else weight


@without_float_warnings
def explained_share(parts: Iterable[Statistics], total: GrandTotal, channels: range, *, has_squares: bool) -> float:
    """The share of a target's variance that a key explains beyond chance. It is NaN if the sums do not tell.

    It is the adjusted R squared, times the share of the labels that are not alone in their category. Without that
    factor, a few repeats among unique ids would decide it. With `has_squares`, the total's sums hold the labels'
    squares about their mean. Otherwise those are worked out from its `squares_about_zero`.
    """
    overall = Sums.of(total.sums[channels].T)
    rows = float(overall.count[0])
    if not overall.weight[0]:
        return math.nan
    if has_squares:
        squares = float(overall.squares.sum())
    else:
        about_zero = float(total.squares_about_zero[channels].sum())
        squares = about_zero - float(np.sum(overall.total * (overall.total / overall.weight)))
        if not (math.isfinite(squares) and squares > _CANCELLED * about_zero):
            return math.nan
    if _are_all_equal(squares, overall):
        return math.nan
    categories = _Categories.of(parts, overall, channels)
    if categories.count >= rows:
        return 0.0
    unevenness = categories.weight_squares * rows / overall.weight[0] ** 2
    if unevenness > _MOST_UNEVENNESS and rows < _LARGE_CATEGORY * categories.count:
        return math.nan
    noise = max(squares - categories.squares_between, 0.0) / (rows - categories.count)
    adjusted = 1 - noise / (squares / (rows - 1))
    return max(adjusted, 0.0) * (1 - categories.singletons / rows)


def _are_all_equal(squares: float, overall: Sums) -> bool:
    return bool(math.sqrt(squares / overall.weight[0]) <= _ROUNDING * abs(overall.total[0] / overall.weight[0]))
