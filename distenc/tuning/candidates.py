"""How each setting does by itself, and the choice that follows without a learner.

A smoothing is judged by how near the training values are to the labels. That is not enough for a half-life. A mean that
drifts tells a tree the date, and the tree then learns single days by heart. So under each half-life, the values of the
best smoothing are also cut into steps, as a tree on that one column would cut them. Each step's mean label in earlier
rows then predicts the later rows.
"""

from __future__ import annotations

import math
from collections.abc import Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from itertools import groupby
from operator import attrgetter
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from distenc.kernels.arrays import Floats
from distenc.stats.formulas import Sums
from distenc.stats.smoothing import shrunk
from distenc.tuning.backtest import Backtest, Setting

#: A key must lower the loss by this number of standard errors.
_STANDARD_ERRORS = 2.0
_MOST_STEPS = 128
_FEWEST_STEPS = 4
_ROWS_PER_STEP = 500
#: A step's mean is drawn toward that of all steps, as if by this number of rows.
_STEP_SMOOTHING = 20


class Candidate(NamedTuple):
    """A setting, and how it did."""

    setting: Setting
    #: The root of the mean squared error of its values.
    loss: float
    #: The share by which its steps lower that error on later rows. It is NaN unless the setting is the best under its
    #: half-life, and clearly beats both no encoding and that half-life's prior.
    tree_gain: float


def judged(backtest: Backtest) -> list[Candidate]:
    """Every setting of every tuned key."""
    keys = [(number, position) for number, probe in backtest.probes.items() for position in range(len(probe.keys))]
    settings_by_key = [backtest.settings(*key) for key in keys]
    steps = _Steps(backtest)
    with ThreadPoolExecutor(pa.cpu_count()) as pool:
        by_key = pool.map(lambda settings: _judged_key(backtest, steps, settings), settings_by_key)
        return [candidate for of_key in by_key for candidate in of_key]


def loss_without_encoding(backtest: Backtest) -> float:
    """The loss of the plain mean of all labels that a row may see."""
    return math.sqrt(backtest.squared_errors(backtest.priors(next(iter(backtest.probes)), None)).sum())


def best_of_each_key(candidates: Iterable[Candidate]) -> list[Setting]:
    """For each key, the setting with the greatest `tree_gain` among these candidates, if that is above 0."""
    helping = (candidate for candidate in candidates if candidate.tree_gain > 0)
    by_key = groupby(helping, lambda candidate: (candidate.setting.number, candidate.setting.position))
    return [max(of_key, key=attrgetter("tree_gain")).setting for _, of_key in by_key]


class _Steps:
    """Trees on a single column, each fitted on the earlier rows of a split and tested on its later ones."""

    def __init__(self, backtest: Backtest) -> None:
        weights = backtest.labels.weights if len(backtest.labels.weights) else np.ones(backtest.rows.size)
        self._weights = weights / weights.mean()
        self._labels_by_class = backtest.labels_by_class
        self._splits = [(np.flatnonzero(train), np.flatnonzero(test)) for train, test in backtest.splits]
        self._count = min(max(backtest.rows.size // _ROWS_PER_STEP, _FEWEST_STEPS), _MOST_STEPS)
        self._plain_loss = self._loss(np.zeros_like(self._labels_by_class))

    def gain(self, values: Sequence[Floats]) -> float:
        """The share by which some values, given for each class, lower the loss of a tree without any column."""
        return 1 - self._loss(values) / self._plain_loss if self._plain_loss else 0.0

    def _loss(self, values: Iterable[Floats]) -> float:
        squares = 0.0
        for of_class, labels in zip(values, self._labels_by_class, strict=True):
            edges = np.sort(of_class)[np.arange(1, self._count) * len(of_class) // self._count]
            steps = np.searchsorted(edges, of_class)
            weighted = labels * self._weights
            for train, test in self._splits:
                totals = np.bincount(steps[train], weighted[train], self._count)
                weights = np.bincount(steps[train], self._weights[train], self._count)
                means = shrunk(_STEP_SMOOTHING, 0, Sums.of([weights, totals]), totals, totals.sum() / weights.sum())
                squares += np.sum(np.square(means[steps[test]] - labels[test]) * self._weights[test])
        return math.sqrt(squares)


def _judged_key(backtest: Backtest, steps: _Steps, settings: Sequence[Setting]) -> list[Candidate]:
    candidates = []
    for half_life, of_half_life in groupby(settings, attrgetter("half_life")):
        losses = {setting: backtest.squared_errors(backtest.values(setting)).sum() for setting in of_half_life}
        best = min(losses, key=losses.__getitem__)
        values = backtest.values(best)
        errors = backtest.squared_errors(values)
        rivals = (backtest.squared_errors(backtest.priors(best.number, rival)) for rival in {None, half_life})
        tree_gain = steps.gain(values) if all(_is_clearly_less(errors, others) for others in rivals) else math.nan
        for setting, loss in losses.items():
            candidates.append(Candidate(setting, math.sqrt(loss), tree_gain if setting == best else math.nan))
    return candidates


def _is_clearly_less(errors: Floats, others: Floats) -> bool:
    """Whether some rows' errors add up to less than other errors of the same rows, by more than chance explains."""
    gains = others - errors
    return bool(gains.mean() > _STANDARD_ERRORS * gains.std() / np.sqrt(len(gains)))
