"""Splitting the rows of a backtest into those that a learner is fitted on, and those that test it."""

from __future__ import annotations

from collections.abc import Iterator
from itertools import pairwise
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from distenc.rows.order import order_values, sortable
from distenc.rows.rows import Rows
from distenc.spec.blueprint import Blueprint
from distenc.spec.keys import FOLDS
from distenc.stats.factorizing import factorize

#: Each test takes the rows from one of these shares of the order to the next, or to the end.
_CUTS = (0.4, 0.6, 0.8)


class Split(NamedTuple):
    """For each row, whether a learner is fitted on it, and whether it is tested."""

    train: NDArray[np.bool_]
    test: NDArray[np.bool_]


def splits_of(rows: Rows, blueprint: Blueprint) -> list[Split]:
    """A few splits by a blueprint's folds or order. Each has rows on both sides."""
    splits = _by_fold(rows, blueprint) if blueprint.has_folds else _by_order(rows, blueprint)
    return [split for split in splits if split.train.any() and split.test.any()]


def _by_fold(rows: Rows, blueprint: Blueprint) -> Iterator[Split]:
    folds = factorize(rows.with_folds(blueprint).key(FOLDS), rows.size).codes
    for fold in np.unique(folds)[: len(_CUTS)]:
        yield Split(folds != fold, folds == fold)


def _by_order(rows: Rows, blueprint: Blueprint) -> Iterator[Split]:
    """Splits whose learners get only the labels that were known before the first row of their test."""
    places = sortable(order_values(rows, blueprint.visibility)) if blueprint.visibility.columns else rows.positions
    rising = np.sort(places)
    from_cut_on = [places >= rising[int(cut * rows.size)] for cut in _CUTS]
    for is_later, is_beyond in pairwise([*from_cut_on, np.zeros(rows.size, bool)]):
        train = ~is_later
        if blueprint.timing.delays:
            first_time = rows.times(blueprint)[is_later].min()
            train &= rows.arrivals(blueprint) < blueprint.timing.period_start(first_time)
        yield Split(train, is_later & ~is_beyond)
