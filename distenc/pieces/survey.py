"""What a task learns of one piece besides its sums: where it lies in the order, and whether its rows can be used.

A piece may tie with a neighbour at either end, and rows that tie must share a block. So it has three *segments*, to
each of which the plan gives a shard:

    FIRST   the rows that have its first order value
    MIDDLE  the rows between
    LAST    the rows that have its last order value, unless that is the first

With a refresh, an order value is a whole period.
"""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from distenc import errors
from distenc.errors import InvalidValueError
from distenc.kernels.arrays import Floats
from distenc.rows import row_order
from distenc.rows.order import by_period, order_range_of, order_values, sortable
from distenc.rows.rows import Rows
from distenc.rows.validation import check_visibility
from distenc.spec.blueprint import Blueprint
from distenc.spec.keys import FOLDS
from distenc.spec.order_ranges import OrderRange
from distenc.stats.grouping import rows_by_number
from distenc.stats.hashing import hash_columns

FIRST, MIDDLE, LAST = SEGMENTS = range(3)

#: A piece's sample is this number of quantiles, of this number of its rows.
_QUANTILES = 64
_SAMPLED_ROWS = 8192


@dataclass(frozen=True)
class Extent:
    """Where one piece lies in the order."""

    #: Its number of rows.
    size: int
    order_range: OrderRange = field(default_factory=OrderRange)
    #: Evenly spaced order values, from its first to its last. None without rows, or if the job cuts no blocks.
    sample: pa.Table | None = None
    #: If the job measures time, the times of the first and the last row of each segment that has rows.
    segment_times: dict[int, tuple[Any, Any]] = field(default_factory=dict)


def extent_of(rows: Rows, blueprint: Blueprint) -> Extent:
    """The extent of a piece, of which only the blueprint's `order_columns` are read."""
    check_visibility(rows, blueprint.visibility)
    return extent_and_segments(rows, blueprint)[0]


def extent_and_segments(rows: Rows, blueprint: Blueprint) -> tuple[Extent, NDArray[np.int64]]:
    """The extent of a checked piece, and each row's segment."""
    order_range = order_range_of(rows, blueprint.visibility)
    if not (blueprint.cuts_blocks and rows.size):
        return Extent(rows.size, order_range), np.full(rows.size, MIDDLE, np.int64)
    values = order_values(rows, blueprint.visibility)
    numbers = sortable(values)
    periods = by_period(values, blueprint.visibility)
    segments = _segments(numbers if periods is values else sortable(periods))
    times = {}
    if blueprint.timing:
        starts = blueprint.timing.period_starts(rows.times(blueprint))
        times = {segment: (starts[at].min(), starts[at].max()) for segment, at in rows_by_number(segments).items()}
    return Extent(rows.size, order_range, values.take(_quantile_rows(numbers)), times), segments


def shards_of_rows(rows: Rows, blueprint: Blueprint, shard_of_segment: NDArray[np.int64]) -> NDArray[np.int64]:
    """The shard of each of a piece's rows, given that of each segment."""
    if not rows.size or len(set(shard_of_segment)) == 1:
        return np.full(rows.size, shard_of_segment[MIDDLE])
    periods = by_period(order_values(rows, blueprint.visibility), blueprint.visibility)
    return shard_of_segment[_segments(sortable(periods))]


def _segments(periods: NDArray[Any]) -> NDArray[np.int64]:
    """Each row's segment, given numbers that are equal for rows that tie."""
    segments = np.full(len(periods), MIDDLE, np.int64)
    segments[periods == periods.max()] = LAST
    segments[periods == periods.min()] = FIRST
    return segments


def _quantile_rows(numbers: NDArray[Any]) -> NDArray[np.int64]:
    """The positions of the least number, of some that are about evenly spaced, and of the greatest."""
    sampled = np.arange(len(numbers))
    if len(numbers) > _SAMPLED_ROWS:
        drawn = np.random.RandomState(0).randint(len(numbers), size=_SAMPLED_ROWS)
        sampled = np.concatenate([[numbers.argmin()], drawn, [numbers.argmax()]])
    rising = sampled[np.argsort(numbers[sampled])]
    return rising[np.linspace(0, len(rising) - 1, min(len(rising), _QUANTILES)).astype(np.int64)]


@dataclass(frozen=True)
class Checksum:
    """What a fit read of a piece that may change: its labels, and its order or folds, however they are stored."""

    rows: int
    digest: int

    @classmethod
    def of(cls, rows: Rows, blueprint: Blueprint) -> Checksum:
        labels = rows.labels(blueprint)
        numbers = [*labels.values.T, *labels.weights_by_half_life.T] if len(labels.weights) else list(labels.values.T)
        hashed = [pa.array(column.view(np.int64)) for column in numbers]
        if blueprint.has_folds:
            hashed += rows.key(FOLDS)
        elif blueprint.cuts_blocks:
            hashed += rows.key(blueprint.order_columns)
        elif blueprint.scans:
            hashed.append(pa.array(np.arange(rows.size)))
        return cls(rows.size, int(hash_columns(hashed).sum()))

    def check(self, rows: Rows, blueprint: Blueprint) -> None:
        """Refuse a second read of the piece that gives other rows."""
        if rows.size != self.rows:
            raise InvalidValueError(errors.changed_input(f"a partition had {self.rows} rows, then {rows.size}"))
        if Checksum.of(rows, blueprint) != self:
            raise InvalidValueError(errors.changed_input("a partition's labels, order or folds differ"))


@dataclass(frozen=True)
class Findings:
    """What the driver learns of a piece when one encoder's labels are read."""

    order_range: OrderRange
    #: If the rows go by their position, what `row_order.sample` gives.
    sampled_labels: Floats | None
    #: Only for a piece that is read again for its training values, and may change until then.
    checksum: Checksum | None

    @classmethod
    def of(cls, rows: Rows, blueprint: Blueprint, piece_count: int, *, may_change: bool) -> Findings:
        """The findings of a checked piece, which is one of `piece_count`."""
        labels = row_order.sample(rows.labels(blueprint), piece_count) if row_order.is_checked(blueprint) else None
        checksum = Checksum.of(rows.with_folds(blueprint), blueprint) if may_change and blueprint.encodes else None
        return cls(order_range_of(rows, blueprint.visibility), labels, checksum)
