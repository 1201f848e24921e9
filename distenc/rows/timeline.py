"""Rows in memory from earliest to latest, and beside them labels in the sequence in which they arrive."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from distenc import kernels
from distenc.kernels.arrays import Codes
from distenc.kernels.pooling import AGELESS, Ages
from distenc.model.late_labels import Arrivals
from distenc.rows.order import Order, sequence_of
from distenc.rows.rows import Rows
from distenc.spec.recipe import Recipe
from distenc.spec.timing import Ticks
from distenc.stats.labels import Labels


@dataclass(frozen=True)
class Timeline:
    order: Order
    #: In sequence.
    labels: Labels
    #: For each row in order, how many of those it may see.
    visible: NDArray[np.int64]
    #: In order.
    ages: Ages
    #: Labels that come from other rows than these.
    others: Sequence[Arrivals] = ()
    #: Where each of `labels` is among those of the rows and then the others. None if each goes with its row.
    sources: NDArray[np.int64] | None = None

    @classmethod
    def of(cls, rows: Rows, recipe: Recipe, labels: Labels, others: Sequence[Arrivals]) -> Timeline:
        """`labels` are those of the rows, with their fading."""
        timing, order, ages = recipe.timing, Order.of(rows, recipe.scheme), AGELESS
        if timing.fades:
            growth = labels.weights if recipe.weight is None else timing.growth(rows.times(recipe))[1]
            ages = order.arrange(labels.eras), 1 / order.arrange(growth)
        if not timing.delays:
            return cls(order, order.arrange(labels), order.visible, ages)
        times, arrivals = order.arrange(rows.times(recipe)), rows.arrival_times(recipe)
        if timing.label_time is None and not others:
            return cls(order, order.arrange(labels), _count_earlier(order.arrange(arrivals), times), ages)
        if others:
            arrivals = np.concatenate([arrivals, *(part.arrivals for part in others)])
            labels = Labels.join([labels, *(part.labels.fading(timing, part.times) for part in others)])
        sources = sequence_of(arrivals)
        visible = _count_earlier(arrivals.take(sources), times)
        sources = sources[: visible[-1] if len(visible) else 0]
        return cls(order, labels.take(sources), visible, ages, others, sources)

    def arrange(self, codes: Codes, of_others: Sequence[Codes]) -> tuple[Codes, Codes]:
        """The codes of the rows in order, and those of the labels in sequence."""
        in_order = self.order.arrange(codes)
        if self.sources is None:
            return in_order, in_order
        arriving = np.empty(len(self.sources), np.int32)
        kernels.take_codes(np.concatenate([codes, *of_others]) if of_others else codes, self.sources, arriving)
        return in_order, arriving


def _count_earlier(arrivals: Ticks, times: Ticks) -> NDArray[np.int64]:
    counts, type_ = np.empty(len(times), np.int64), np.result_type(arrivals, times)
    kernels.count_earlier(np.ascontiguousarray(arrivals, type_), np.ascontiguousarray(times, type_), counts)
    return counts
