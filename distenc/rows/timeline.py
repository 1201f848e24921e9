"""Rows in memory from earliest to latest, and beside them their labels in the sequence in which they arrive."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from distenc import kernels
from distenc.kernels.arrays import Codes
from distenc.kernels.pooling import AGELESS, Ages
from distenc.rows.order import Order, argsort
from distenc.rows.rows import Rows
from distenc.spec.blueprint import Blueprint
from distenc.spec.timing import Ticks
from distenc.stats.formulas import Growth
from distenc.stats.labels import Labels
from distenc.values.late_labels import LateLabels


@dataclass(frozen=True)
class Timeline:
    """The part of an ordered scan that is the same for all keys: which labels each row may see."""

    order: Order
    #: The labels, in the sequence in which they arrive.
    labels: Labels
    #: For each row in order, how many of those labels it may see.
    visible: NDArray[np.int64]
    #: For each row in order, what makes the labels fade to its time.
    ages: Ages
    #: Labels of other rows than these, which arrive among these.
    foreign: Sequence[LateLabels] = ()
    #: For each of `labels`, its position among those of the rows and then the foreign ones.
    #: None if the labels are in the order of their rows.
    sources: NDArray[np.int64] | None = None

    @classmethod
    def of(cls, rows: Rows, blueprint: Blueprint, labels: Labels, foreign: Sequence[LateLabels]) -> Timeline:
        """The timeline of some rows, given their labels with any half-life's weights."""
        timing = blueprint.timing
        order = Order.of(rows, blueprint.visibility)
        ages = _ages(rows, blueprint, labels, order)
        if not timing.delays:
            return cls(order, order.arrange(labels), order.earlier, ages)

        times = order.arrange(timing.period_starts(rows.times(blueprint)))
        arrivals = rows.arrivals(blueprint)
        if timing.label_time is None and not foreign:  # a fixed delay keeps the rows' order
            return cls(order, order.arrange(labels), _count_earlier(order.arrange(arrivals), times), ages)
        if foreign:
            arrivals = np.concatenate([arrivals, *(part.arrivals for part in foreign)])
            labels = Labels.join([labels, *(part.weighted(blueprint) for part in foreign)])
        sources = argsort(arrivals)
        visible = _count_earlier(arrivals.take(sources), times)
        sources = sources[: visible[-1] if len(visible) else 0]
        return cls(order, labels.take(sources), visible, ages, foreign, sources)

    def arrange(self, codes: Codes, foreign_codes: Sequence[Codes]) -> tuple[Codes, Codes]:
        """One key's codes for the rows in order, and those for the `labels`."""
        row_codes = self.order.arrange(codes)
        if self.sources is None:
            return row_codes, row_codes
        label_codes = np.empty(len(self.sources), np.int32)
        all_codes = np.concatenate([codes, *foreign_codes]) if foreign_codes else codes
        kernels.take_codes(all_codes, self.sources, label_codes)
        return row_codes, label_codes


def _ages(rows: Rows, blueprint: Blueprint, labels: Labels, order: Order) -> Ages:
    """What makes labels fade to each row in order: to its time, or with a refresh to the start of its period."""
    timing = blueprint.timing
    if not timing.fades:
        return AGELESS
    if blueprint.weight is None and not timing.refreshes:  # the rows' labels have that very growth
        growth = Growth(labels.eras, labels.weights)
    else:
        growth = timing.growth(timing.period_starts(rows.times(blueprint)))
    return order.arrange(growth.era), 1 / order.arrange(growth.factor)


def _count_earlier(arrivals: Ticks, times: Ticks) -> NDArray[np.int64]:
    """For each time, how many arrivals are before it. Both are sorted."""
    counts = np.empty(len(times), np.int64)
    type_ = np.result_type(arrivals, times)
    kernels.count_earlier(np.ascontiguousarray(arrivals, type_), np.ascontiguousarray(times, type_), counts)
    return counts
