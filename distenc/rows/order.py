"""The order of rows in memory."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, TypeVar

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from distenc.rows.rows import Rows
from distenc.spec.order_ranges import OrderRange
from distenc.spec.timing import ticks
from distenc.spec.visibility import Visibility
from distenc.stats.arrow_columns import canonical, decoded
from distenc.stats.category_types import category_type, kind_of
from distenc.stats.labels import Labels

ByRow = TypeVar("ByRow", NDArray[Any], Labels)


@dataclass(frozen=True)
class Order:
    """The sequence of some rows from earliest to latest, and their ties."""

    #: The rows' positions in that sequence, or None if the frame has them so already.
    permutation: NDArray[np.int64] | None
    #: For each row in that sequence, how many rows are strictly earlier.
    earlier: NDArray[np.int64]

    @classmethod
    def of(cls, rows: Rows, visibility: Visibility) -> Order:
        if not visibility.columns:
            return cls(None, np.arange(rows.size))
        table = order_values(rows, visibility)
        values = sortable(table)
        permutation = sorting_permutation(values)  # by time also within a period, since labels arrive in that sequence
        if (periods := by_period(table, visibility)) is not table:
            values = sortable(periods)
        if permutation is not None:
            values = values[permutation]
        earlier = np.arange(len(values))
        ties_with_previous = values[1:] == values[:-1]
        if ties_with_previous.any():
            earlier[1:][ties_with_previous] = 0
            np.maximum.accumulate(earlier, out=earlier)
        return cls(permutation, earlier)

    def arrange(self, values: ByRow) -> ByRow:
        """Something that is given by row, from the earliest row to the latest."""
        if self.permutation is None:
            return values
        return values.take(self.permutation) if isinstance(values, Labels) else values.take(self.permutation, axis=0)

    def frame_positions(self, stretch: slice) -> slice | NDArray[np.int64]:
        """Where the frame has the rows of a stretch of the order."""
        return stretch if self.permutation is None else self.permutation[stretch]


def order_values(rows: Rows, visibility: Visibility) -> pa.Table:
    """The columns by which rows are compared."""
    if visibility.seed is not None:
        return pa.table({"hash": rows.hashes(visibility.columns, visibility.seed)})
    columns = {}
    for position, name in enumerate(visibility.columns):
        column = rows.order_column(name)
        if visibility.timing:  # ticks have no nanoseconds, and rows must tie as theirs do
            column = canonical(name, column)
        column = decoded(column)
        keeps_nanoseconds = pa.types.is_timestamp(column.type)
        columns[str(position)] = column if keeps_nanoseconds else column.cast(category_type(column.type))
    return pa.table(columns)


def by_period(values: pa.Table, visibility: Visibility) -> pa.Table:
    """Some `order_values` as they decide which rows tie: with a refresh, the starts of their periods."""
    if not visibility.timing.refreshes:
        return values
    return pa.table(
        [visibility.timing.period_starts(ticks(visibility.columns[0], values[0]))], names=values.column_names
    )


def sortable(values: pa.Table) -> NDArray[Any]:
    """Numbers that compare with each other as the rows of a table of order values do."""
    if not len(values):
        return np.empty(0, np.int64)
    if values.num_columns == 1 and kind_of(values[0].type) not in ("text", "decimals"):
        numbers = values[0].to_numpy()
        return np.asarray(numbers.view(np.int64) if numbers.dtype.kind == "M" else numbers)
    permutation = pc.sort_indices(values, [(name, "ascending") for name in values.column_names])
    rises = np.zeros(len(values), bool)
    for column in values.take(permutation).columns:
        rises[1:] |= np.asarray(pc.not_equal(column[1:], column[:-1]), bool)
    ranks = np.empty(len(values), np.int64)
    ranks[permutation.to_numpy()] = np.cumsum(rises)
    return ranks


def sorting_permutation(values: NDArray[Any]) -> NDArray[np.int64] | None:
    """The positions that sort some numbers, or None if they are sorted."""
    return argsort(values) if (values[1:] < values[:-1]).any() else None


def argsort(values: NDArray[Any]) -> NDArray[np.int64]:
    """`np.argsort`. Integers that leave room for their positions are sorted with them, several times as fast."""
    bits = len(values).bit_length()
    if values.dtype != np.int64 or not len(values) or (int(values.max()) - int(values.min())) >> (63 - bits):
        return np.argsort(values)
    packed: NDArray[np.int64] = values - values.min()
    packed <<= bits
    packed |= np.arange(len(values))
    packed.sort()
    packed &= (1 << bits) - 1
    return packed


def order_range_of(rows: Rows, visibility: Visibility) -> OrderRange:
    """The range of the order that the rows cover."""
    if not (visibility.has_clock and rows.size):
        return OrderRange()
    values = order_values(rows, visibility)
    return range_of_values(pa.concat_tables([_extreme_row(values, pc.min), _extreme_row(values, pc.max)]), visibility)


def range_of_values(values: pa.Table, visibility: Visibility) -> OrderRange:
    """The range that a few rows of `order_values` cover."""
    if not visibility.has_clock:
        return OrderRange()
    columns = [canonical(name, column) for name, column in zip(visibility.columns, values.columns, strict=True)]
    return OrderRange.of(visibility.columns, [column.combine_chunks() for column in columns])


def _extreme_row(values: pa.Table, extreme: Callable[[pa.ChunkedArray], pa.Scalar]) -> pa.Table:
    """The first row in the order, or the last, without a sort."""
    *leading, last = values.column_names
    for name in leading:
        values = values.filter(pc.equal(values[name], extreme(values[name])))
    return values[:1].set_column(len(leading), last, pa.repeat(extreme(values[last]), 1))
