"""Refusing a row order that follows the label, as when the positives are appended under the negatives.

A row's value then tells how far down the frame it is, and so its label. Two orders are refused: labels that are sorted,
and a block of one class that was put above or under the other rows. A log in time order is neither. If its labels
drift, they still go up and down from row to row. If they come in bursts, no single one at an end dwarfs the others.
"""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from distenc.errors import InvalidValueError
from distenc.kernels.arrays import Floats
from distenc.spec.blueprint import Blueprint
from distenc.stats.labels import Labels

#: About this number of a frame's rows are judged.
_SAMPLED_ROWS = 50_000
#: Each piece gives at least this number of them.
_FEWEST_SAMPLED_ROWS = 100
#: Up to this number of labels are an example, which may be in any order.
_SMALL_EXAMPLE = 100
#: Fewer labels than this that differ from the rest may lie at one end by chance.
_FEWEST_RARE_LABELS = 5
#: Sorted labels turn back at most this fraction as often as shuffled ones would.
_MOST_TURNS = 0.05
#: Sorted labels rise or fall with the position by at least this fraction of what they could.
_LEAST_TREND = 0.95
#: A block of one class has at least this fraction of all rows, and more rows than a small example.
_LEAST_BLOCK_SHARE = 0.1
#: A block is at least this many times as long as any other run of equal labels.
_BLOCK_OVER_RUN = 10
#: A block starts abruptly: its class has under half of this number of rows beside it.
_NEIGHBOURS = 100
#: At most this fraction of all rows lie between a block and the frame's end.
_MOST_STRAYS = 0.01


def is_checked(blueprint: Blueprint) -> bool:
    """Whether a job's training values go by the row order, and has labels that this could follow."""
    return blueprint.scans and bool(blueprint.targets_with_channels) and not blueprint.visibility.columns


def sample(labels: Labels, pieces: int = 1) -> Floats:
    """By row and channel, the labels of some rows in their sequence. The rows are one of a frame's `pieces`."""
    step = max(len(labels) // max(_SAMPLED_ROWS // pieces, _FEWEST_SAMPLED_ROWS), 1)
    stretches = len(labels) // step
    # Rows at even steps could all be alike where labels alternate. This generator's stream is the same in any NumPy.
    offsets = np.random.RandomState(0).randint(step, size=stretches)
    return labels.values.take(np.arange(stretches) * step + offsets, axis=0)


def check(blueprint: Blueprint, samples: Sequence[Floats]) -> None:
    """Refuse a frame whose order follows a target, given the `sample` of each of its pieces."""
    sampled = np.concatenate(samples)
    for target, channels in blueprint.targets_with_channels:
        by_channel = sampled[:, channels.start : channels.stop]
        by_channel = by_channel[~np.isnan(by_channel[:, 0])]
        if len(by_channel) <= _SMALL_EXAMPLE:
            continue
        labels = _class_numbers(by_channel) if target.is_multiclass else by_channel[:, 0]
        if _is_sorted(labels) or _ends_in_block(labels) or _ends_in_block(labels[::-1]):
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


def _ends_in_block(labels: Floats) -> bool:
    """Whether a block of one class lies under rows in which that class is the rarer, as after oversampling."""
    rows = len(labels)
    run_ends = np.append(np.flatnonzero(labels[1:] != labels[:-1]) + 1, rows)
    run_lengths = np.diff(run_ends, prepend=0)
    longest = run_lengths.argmax()
    length, end = run_lengths[longest], run_ends[longest]
    start = end - length
    if length <= max(_LEAST_BLOCK_SHARE * rows, _SMALL_EXAMPLE) or rows - end > _MOST_STRAYS * rows:
        return False
    if start < _NEIGHBOURS or length < _BLOCK_OVER_RUN * np.delete(run_lengths, longest).max():
        return False
    is_of_class = labels[:start] == labels[start]
    return bool(is_of_class.mean() < 0.5 and is_of_class[-_NEIGHBOURS:].mean() < 0.5)
