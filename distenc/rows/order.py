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
from distenc.spec.order_ranges import Span
from distenc.spec.schemes import Ordered, Scheme
from distenc.stats import categories as keys
from distenc.stats.labels import Labels

ByRow = TypeVar("ByRow", NDArray[Any], Labels)


@dataclass(frozen=True)
class Order:
    #: The rows from earliest to latest, or None if that is how they are stored.
    permutation: NDArray[np.int64] | None
    #: For each row in that sequence, how many rows are strictly earlier.
    visible: NDArray[np.int64]

    @classmethod
    def of(cls, rows: Rows, scheme: Scheme) -> Order:
        if not scheme.columns:
            return cls(None, np.arange(rows.size))
        return cls.by(sortable(order_table(rows, scheme)))

    @classmethod
    def by(cls, values: NDArray[Any]) -> Order:
        permutation = None
        if (values[1:] < values[:-1]).any():
            permutation = sequence_of(values)
            values = values[permutation]
        visible = np.arange(len(values))
        ties = values[1:] == values[:-1]
        if ties.any():
            visible[1:][ties] = 0
            np.maximum.accumulate(visible, out=visible)
        return cls(permutation, visible)

    def arrange(self, values: ByRow) -> ByRow:
        return values if self.permutation is None else values.take(self.permutation)

    def stored_rows(self, positions: slice | NDArray[np.int64]) -> Any:
        """Where the rows at these positions of the order are stored."""
        return positions if self.permutation is None else self.permutation[positions]


def sequence_of(values: NDArray[Any]) -> NDArray[np.int64]:
    """`argsort`. Integers that leave room for their positions are sorted with them, which is several times as fast."""
    bits = len(values).bit_length()
    if values.dtype != np.int64 or not len(values) or (int(values.max()) - int(values.min())) >> (63 - bits):
        return np.argsort(values)
    packed: NDArray[np.int64] = values - values.min()
    packed <<= bits
    packed |= np.arange(len(values))
    packed.sort()
    packed &= (1 << bits) - 1
    return packed


def span_of(rows: Rows, scheme: Scheme) -> Span:
    if not (scheme.has_clock and rows.size):
        return ()
    table = order_table(rows, scheme)
    ends = pa.concat_tables(_end(table, extreme) for extreme in (pc.min, pc.max)).columns
    return tuple(keys.canonical(*named).combine_chunks() for named in zip(scheme.columns, ends, strict=True))


def _end(table: pa.Table, extreme: Callable[[pa.ChunkedArray], pa.Scalar]) -> pa.Table:
    """The first row in the order, or the last, without a sort."""
    *leading, last = table.column_names
    for name in leading:
        table = table.filter(pc.equal(table[name], extreme(table[name])))
    return table[:1].set_column(len(leading), last, pa.repeat(extreme(table[last]), 1))


def order_table(rows: Rows, scheme: Scheme) -> pa.Table:
    """The columns by which rows are compared."""
    if scheme.seed is not None:
        return pa.table({"hash": rows.hashes(scheme.columns, scheme.seed)})
    columns = {}
    for position, name in enumerate(scheme.columns):
        # Ticks have no nanoseconds, and rows must tie where their ticks do.
        is_timed = isinstance(scheme, Ordered) and scheme.timing
        column = keys.decoded(keys.canonical(name, rows.read(name)) if is_timed else rows.read(name))
        keeps_nanoseconds = pa.types.is_timestamp(column.type)
        columns[str(position)] = column if keeps_nanoseconds else column.cast(keys.category_type(column.type))
    return pa.table(columns)


def sortable(table: pa.Table) -> NDArray[Any]:
    """Numbers that compare as the table's rows do."""
    if not len(table):
        return np.empty(0, np.int64)
    if table.num_columns == 1 and keys.kind(table[0].type) not in ("text", "decimals"):
        values = table[0].to_numpy()
        return np.asarray(values.view(np.int64) if values.dtype.kind == "M" else values)
    permutation = pc.sort_indices(table, [(name, "ascending") for name in table.column_names])
    rises = np.zeros(len(table), bool)
    for column in table.take(permutation).columns:
        rises[1:] |= np.asarray(pc.not_equal(column[1:], column[:-1]), bool)
    ranks = np.empty(len(table), np.int64)
    ranks[permutation.to_numpy()] = np.cumsum(rises)
    return ranks
