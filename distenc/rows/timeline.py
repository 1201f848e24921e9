"""Rows in memory from earliest to latest, and beside them their labels in the sequence in which they arrive."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from distenc import kernels
from distenc.kernels.arrays import Codes
from distenc.kernels.pooling import AGELESS, Ages
from distenc.rows.order import Order, argsort
from distenc.rows.rows import Rows
from distenc.rows.thinning import Chosen
from distenc.spec.blueprint import Blueprint
from distenc.spec.timing import Ticks, growth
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
    #: If only some rows get values: their places in the order, and for each of those its place among the outputs.
    #: `visible` and `ages` are then of those rows alone.
    walked: tuple[NDArray[np.int64], NDArray[np.int64]] | None = None

    @classmethod
    def of(
        cls, rows: Rows, blueprint: Blueprint, order: Order, labels: Labels, foreign: Sequence[LateLabels]
    ) -> Timeline:
        """The timeline of some rows, given their order, and their labels with any half-life's weights."""
        timing = blueprint.timing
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

    def only(self, chosen: Chosen) -> Timeline:
        """The timeline in which only the chosen rows get values. All labels stay."""
        if chosen is None:
            return self
        output_of_row = np.full(len(self.visible), -1)
        output_of_row[chosen] = np.arange(len(chosen))
        in_order = self.order.arrange(output_of_row)
        places = np.flatnonzero(in_order >= 0)
        eras, inverse_factors = (by_row[places] if len(by_row) else by_row for by_row in self.ages)
        walked = places, in_order[places]
        return replace(self, visible=self.visible[places], ages=(eras, inverse_factors), walked=walked)

    def of_walked_rows(self, values: NDArray[Any]) -> NDArray[Any]:
        """Something that is given by row, for the rows that get values, from the earliest."""
        return self._only_walked(self.order.arrange(values))

    def output_positions(self, stretch: slice) -> slice | NDArray[np.int64]:
        """Where the outputs have a stretch of the rows that get values."""
        return self.order.frame_positions(stretch) if self.walked is None else self.walked[1][stretch]

    def arrange(self, codes: Codes, foreign_codes: Sequence[Codes]) -> tuple[Codes, Codes]:
        """One key's codes for the rows that get values, from the earliest, and those for the `labels`."""
        in_order = self.order.arrange(codes)
        if self.sources is None:
            return self._only_walked(in_order), in_order
        label_codes = np.empty(len(self.sources), np.int32)
        all_codes = np.concatenate([codes, *foreign_codes]) if foreign_codes else codes
        kernels.take_codes(all_codes, self.sources, label_codes)
        return self._only_walked(in_order), label_codes

    def _only_walked(self, in_order: NDArray[Any]) -> NDArray[Any]:
        return in_order if self.walked is None else in_order[self.walked[0]]


def _ages(rows: Rows, blueprint: Blueprint, labels: Labels, order: Order) -> Ages:
    """What makes labels fade to each row in order: to its time, or with a refresh to the start of its period."""
    timing = blueprint.timing
    if not timing.fades:
        return AGELESS
    if blueprint.weight is None and not timing.refreshes:  # the rows' labels have that very growth
        of_rows = Growth(labels.eras, labels.weights)
    else:
        of_rows = growth(timing.period_starts(rows.times(blueprint)), blueprint.layout.weighing_half_lives)
    return order.arrange(of_rows.era), 1 / order.arrange(of_rows.factor)


def _count_earlier(arrivals: Ticks, times: Ticks) -> NDArray[np.int64]:
    """For each time, how many arrivals are before it. Both are sorted."""
    counts = np.empty(len(times), np.int64)
    type_ = np.result_type(arrivals, times)
    kernels.count_earlier(np.ascontiguousarray(arrivals, type_), np.ascontiguousarray(times, type_), counts)
    return counts
