"""What a job or a search asks of a frame besides encoding it, and the answers for a frame that offers `Rows`."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from operator import attrgetter
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from distenc.model.overall import Overall
from distenc.rows.order import order_range_of
from distenc.rows.rows import Rows
from distenc.rows.validation import check_visibility
from distenc.spec.order_ranges import OrderRange
from distenc.spec.recipe import Recipe
from distenc.spec.timing import Timing, ticks
from distenc.spec.visibility import Visibility
from distenc.stats.arrow_columns import canonical, decoded, is_missing
from distenc.stats.physical import to_physical


@dataclass(frozen=True)
class Counts:
    """A frame's number of rows and, by the name of a column, how many of them are null there and how many are 0."""

    rows: int
    nulls: dict[str, int]
    zeros: dict[str, int]

    @classmethod
    def together(cls, parts: Sequence[Counts]) -> Counts:
        nulls = {name: sum(part.nulls[name] for part in parts) for name in parts[0].nulls}
        zeros = {name: sum(part.zeros[name] for part in parts) for name in parts[0].zeros}
        return cls(sum(part.rows for part in parts), nulls, zeros)


@dataclass(frozen=True, order=True)
class Stretch:
    """Some rows whose times lie close together: the first and the last of those in ticks, and how many they are."""

    first: float
    last: float
    rows: int


@dataclass(frozen=True)
class Cutoff:
    """What tells the rows that are *late*: too early to get training values from a model."""

    #: The order columns.
    names: tuple[str, ...]
    timing: Timing
    #: The model's clock if it measures time, and else the latest row's physical values.
    latest: tuple[Any, ...]
    #: Whether a row that ties with `latest` is late too.
    takes_ties: bool = True

    @classmethod
    def of(cls, overall: Overall) -> Cutoff:
        recipe = overall.recipe
        if recipe.timing:
            return cls(recipe.visibility.columns, recipe.timing, (overall.clock,))
        return cls.through(overall.order_range)

    @classmethod
    def through(cls, order_range: OrderRange) -> Cutoff:
        """The cutoff of the rows that are not later than a range."""
        return cls(order_range.names, Timing(), tuple(to_physical(ends)[1].as_py() for ends in order_range.ends))

    @classmethod
    def before(cls, order_range: OrderRange) -> Cutoff:
        """The cutoff of the rows that are earlier than a range."""
        first = tuple(to_physical(ends)[0].as_py() for ends in order_range.ends)
        return cls(order_range.names, Timing(), first, takes_ties=False)

    def is_late(self, values: Sequence[Any]) -> Any:
        """For each row, whether it is late, given arrays or an engine's columns of what `latest` has."""
        is_late: Any = self.takes_ties
        for column, latest in reversed(list(zip(values, self.latest, strict=True))):
            is_late = True if latest is None else (column < latest) | ((column == latest) & is_late)
        return is_late

    def late_rows(self, rows: Rows) -> NDArray[np.bool_]:
        """For each of some rows, whether it is late."""
        columns = {name: rows.order_column(name) for name in self.names}
        if self.timing:
            values = [self.timing.period_starts(ticks(name, column)) for name, column in columns.items()]
        else:
            values = [to_physical(decoded(canonical(name, column))).to_numpy() for name, column in columns.items()]
        return np.broadcast_to(np.asarray(self.is_late(values), bool), rows.size)


class Queries(ABC):
    """The questions, about one frame."""

    @abstractmethod
    def count_rows(self, names: Sequence[str]) -> int:
        """The number of rows. An engine that must read a column for that takes these."""

    @abstractmethod
    def count(self, names: list[str]) -> Counts:
        """Count the rows, and the nulls and zeros in some columns."""

    @abstractmethod
    def stretches(self, name: str, start: float, width: float) -> list[Stretch]:
        """The rows from a time on, in groups that each span less than `width`. Those may overlap."""

    @abstractmethod
    def count_late(self, cutoff: Cutoff) -> int:
        """The number of late rows."""

    @abstractmethod
    def order_range(self, recipe: Recipe) -> OrderRange:
        """The range that the rows cover in a recipe's order, which must be one by value."""


@dataclass
class RowQueries(Queries):
    """Answers by a function of each piece's rows."""

    #: Gives the result of a function for each piece, whose rows have the named columns.
    collect: Callable[[Callable[[Rows], Any], Sequence[str]], list[Any]]

    def count_rows(self, names: Sequence[str]) -> int:
        return sum(self.collect(attrgetter("size"), names))

    def count(self, names: list[str]) -> Counts:
        return Counts.together(self.collect(partial(_counts_of, names), names))

    def stretches(self, name: str, start: float, width: float) -> list[Stretch]:
        by_piece = self.collect(partial(_stretches_of, name, start, width), [name])
        return [stretch for stretches in by_piece for stretch in stretches]

    def count_late(self, cutoff: Cutoff) -> int:
        return sum(self.collect(partial(_count_late, cutoff), cutoff.names))

    def order_range(self, recipe: Recipe) -> OrderRange:
        by_piece = self.collect(partial(_order_range, recipe.visibility), recipe.blueprint.order_columns)
        return OrderRange.covering(by_piece)


# The functions below run in tasks.


def _counts_of(names: Sequence[str], rows: Rows) -> Counts:
    nulls = {name: int(np.count_nonzero(is_missing(rows.read(name)))) for name in names}
    zeros = {name: pc.sum(pc.equal(rows.read(name), 0), min_count=0).as_py() for name in names}
    return Counts(rows.size, nulls, zeros)


def _stretches_of(name: str, start: float, width: float, rows: Rows) -> list[Stretch]:
    times = ticks(name, rows.order_column(name))
    times = times[times >= start]
    groups = pa.table({"group": np.floor((times - start) / width), "time": times}).group_by("group")
    summary = groups.aggregate([("time", "min"), ("time", "max"), ("time", "count")])
    return [Stretch(row["time_min"], row["time_max"], row["time_count"]) for row in summary.to_pylist()]


def _order_range(visibility: Visibility, rows: Rows) -> OrderRange:
    check_visibility(rows, visibility)
    return order_range_of(rows, visibility)


def _count_late(cutoff: Cutoff, rows: Rows) -> int:
    return int(np.count_nonzero(cutoff.late_rows(rows)))
