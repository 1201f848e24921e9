"""The range of the order that some rows cover, by which a later batch is known."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import pyarrow as pa
import pyarrow.compute as pc

from distenc.errors import InvalidTypeError
from distenc.spec.timing import ticks
from distenc.stats import matching
from distenc.stats.category_types import kind_of


@dataclass(frozen=True)
class OrderRange:
    """The order values of the first row and of the last. It is false if there is no row, or no order by value."""

    #: The names of the order columns.
    names: tuple[str, ...] = ()
    #: For each of them, an array of the two values, in the column's category type.
    ends: tuple[pa.Array, ...] = ()

    @classmethod
    def of(cls, names: tuple[str, ...], columns: Sequence[pa.Array]) -> OrderRange:
        """The range of a few rows, given their values in each order column."""
        if not len(columns[0]):
            return cls()
        sequence = _sequence(columns)
        first_and_last = sequence.take([0, len(sequence) - 1])
        return cls(names, tuple(column.take(first_and_last) for column in columns))

    @classmethod
    def covering(cls, ranges: Iterable[OrderRange]) -> OrderRange:
        """The least range that holds all of these."""
        filled = [order_range for order_range in ranges if order_range]
        if not filled:
            return cls()
        names = filled[0].names
        return cls.of(names, _concatenated(names, [order_range.ends for order_range in filled]))

    def __bool__(self) -> bool:
        return bool(self.ends)

    @property
    def first_time(self) -> float:
        """The time of the first row, in ticks. It is 0 without any row."""
        return ticks(self.names[0], self.ends[0])[0].item() if self else 0

    @property
    def last_time(self) -> float:
        return ticks(self.names[0], self.ends[0])[1].item() if self else 0

    @property
    def first_shown(self) -> str:
        """The first row's values as a message shows them."""
        return self._shown(0)

    @property
    def last_shown(self) -> str:
        return self._shown(1)

    @property
    def is_one_value(self) -> bool:
        """Whether all rows tie."""
        return bool(self) and all(ends[0] == ends[1] for ends in self.ends)

    def is_later_than(self, earlier: OrderRange) -> bool:
        """Whether every row in this range is later than every row in the other."""
        if not (self and earlier):
            return True
        first_here = [ends[:1] for ends in self.ends]
        last_there = [ends[1:] for ends in earlier.ends]
        sequence = _sequence(_concatenated(self.names, [first_here, last_there]))
        return bool(sequence[0].as_py() == 1)  # the sort is stable, so a tie is not later

    def ends_with(self, other: OrderRange) -> bool:
        """Whether the last rows of both ranges have the same values."""
        return [ends[1].as_py() for ends in self.ends] == [ends[1].as_py() for ends in other.ends]

    def _shown(self, end: int) -> str:
        return ", ".join(f"{name}={ends[end].as_py()}" for name, ends in zip(self.names, self.ends, strict=True))


def _concatenated(names: Sequence[str], parts: Sequence[Sequence[pa.Array]]) -> list[pa.Array]:
    """For each order column, its values in all parts."""
    columns = []
    for name, by_part in zip(names, zip(*parts, strict=True), strict=True):
        if not all(matching.comparable(by_part[0].type, values.type) for values in by_part):
            kinds = " and ".join(dict.fromkeys(kind_of(values.type) for values in by_part))
            raise InvalidTypeError(f"The order column {name!r} has held both {kinds}. Read or cast it as one of them.")
        columns.append(matching.concatenate(name, by_part))
    return columns


def _sequence(columns: Sequence[pa.Array]) -> pa.Array:
    """The positions of some rows, from earliest to latest."""
    table = pa.table({str(position): column for position, column in enumerate(columns)})
    return pc.sort_indices(table, [(name, "ascending") for name in table.column_names])
