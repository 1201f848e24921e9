"""Refusing a row order that follows the label, as when the positives are appended under the negatives.

A row's value then tells how far down the frame it is, and so its label. A log in time order is told from that by two
signs, of which either is enough: if its labels drift they still go up and down from row to row, and if they come in
bursts those do not all lie at one end.
"""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from distenc.errors import InvalidValueError
from distenc.kernels.arrays import Floats
from distenc.spec.recipe import Recipe
from distenc.stats.labels import Labels

#: About this number of a frame's rows are judged, and at least the second number of each partition's.
_SAMPLED_ROWS = 50_000
_FEWEST_SAMPLED_ROWS = 100
#: Up to this number of labels are an example, which may be in any order.
_SMALL_EXAMPLE = 100
#: Fewer labels than this that differ from the rest may lie at one end by chance.
_FEWEST_RARE_LABELS = 5
#: Sorted labels turn back at most this fraction as often as shuffled ones would.
_MOST_TURNS = 0.05
#: Sorted labels rise or fall with the position by at least this fraction of what they could.
_LEAST_TREND = 0.9
#: A class was appended, as by oversampling, if an unbroken run at the end has this fraction of its rows ...
_APPENDED = 0.75
#: ... and the class has at most this fraction of all rows. A log may well end in a long run of its usual label.
_MOST_APPENDED_SHARE = 0.6


def is_checked(recipe: Recipe) -> bool:
    """Whether an ordered fit goes by the row order, and has labels that this could follow."""
    return bool(recipe.targets) and not recipe.scheme.columns


def sample(labels: Labels, partitions: int = 1) -> Floats:
    """By row and channel, the labels of some rows in their sequence. The rows are one of a frame's `partitions`."""
    step = max(len(labels) // max(_SAMPLED_ROWS // partitions, _FEWEST_SAMPLED_ROWS), 1)
    stretches = len(labels) // step
    # Rows at even steps could all be alike where labels alternate. This generator's stream is the same in any NumPy.
    offsets = np.random.RandomState(0).randint(step, size=stretches)
    return labels.values.take(np.arange(stretches) * step + offsets, axis=0)


def check(recipe: Recipe, samples: Sequence[Floats]) -> None:
    """Refuse a frame whose order follows a target, given the `sample` of each of its partitions."""
    sampled = np.concatenate(samples)
    for target, channels in recipe.targets_with_channels:
        by_channel = sampled[:, channels.start : channels.stop]
        by_channel = by_channel[~np.isnan(by_channel[:, 0])]
        if len(by_channel) <= _SMALL_EXAMPLE:
            continue
        labels = _class_numbers(by_channel) if target.is_multiclass else by_channel[:, 0]
        if _is_sorted(labels) or _ends_in_appended_class(labels):
            raise InvalidValueError(
                f"The rows are in the order of the target {target.name!r}, so a row's value would give its label away. "
                "Take a random order from a row id (order_by=distenc.Shuffled('id')), or shuffle the rows. If this is "
                "their order in time, give that time as order_by."
            )


def _class_numbers(indicators: Floats) -> Floats:
    """For each row, the first row of its class. These rise if the rows are grouped by class, in whatever sequence."""
    first_rows = indicators.argmax(axis=0)
    return np.asarray(first_rows[indicators.argmax(axis=1)], float)


def _is_sorted(labels: Floats) -> bool:
    """Whether the labels rise or fall from the first row to the last, but for a few."""
    rows = len(labels)
    turns = min(np.count_nonzero(labels[1:] > labels[:-1]), np.count_nonzero(labels[1:] < labels[:-1]))
    if turns > _MOST_TURNS * rows / 2:  # which spares most frames the sort below
        return False
    _, codes, counts = np.unique(labels, return_inverse=True, return_counts=True)
    turns_if_shuffled = rows * (1 - np.sum((counts / rows) ** 2)) / 2
    if rows - counts.max() < _FEWEST_RARE_LABELS or turns > _MOST_TURNS * turns_if_shuffled:
        return False
    ranks = np.cumsum(counts) - counts / 2
    positions = np.arange(rows) - (rows - 1) / 2
    trend = np.sum(positions * ranks[codes])
    trend_if_sorted = np.sum(positions * np.repeat(ranks, counts))
    return bool(abs(trend) >= _LEAST_TREND * trend_if_sorted)


def _ends_in_appended_class(labels: Floats) -> bool:
    """Whether there are two classes, and most rows of one lie in a block under rows that hold both."""
    is_of_last_class = labels == labels[-1]
    class_rows = np.count_nonzero(is_of_last_class)
    last_run = int(np.argmin(is_of_last_class[::-1]))
    if last_run < max(_APPENDED * class_rows, _FEWEST_RARE_LABELS) or class_rows > _MOST_APPENDED_SHARE * len(labels):
        return False
    return len(np.unique(labels)) == 2
