"""What a job asks of its rows, besides encoding them. This module answers for Arrow tables and for `Files`."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from distenc.internal import files
from distenc.model.overall import Overall
from distenc.spec.timing import Timing, ticks
from distenc.stats.arrow_columns import canonical, decoded
from distenc.stats.foreign_types import as_order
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
    #: The latest row's physical values or, with a refresh, the start of the last closed period.
    latest: tuple[Any, ...]

    @classmethod
    def of(cls, overall: Overall) -> Cutoff:
        recipe = overall.recipe
        if recipe.timing.refreshes:
            return cls(recipe.scheme.columns, recipe.timing, (overall.clock,))
        latest = (to_physical(ends)[1].as_py() for ends in overall.order_range.ends)
        return cls(recipe.scheme.columns, recipe.timing, tuple(latest))

    def is_late(self, values: Sequence[Any]) -> Any:
        """For each row, whether it is late, given arrays or an engine's columns of what `latest` has."""
        is_late: Any = True  # a row that ties is late too
        for column, latest in reversed(list(zip(values, self.latest, strict=True))):
            is_late = True if latest is None else (column < latest) | ((column == latest) & is_late)
        return is_late


class Queries(ABC):
    """The questions, about one frame."""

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
    def blank_late(self, cutoff: Cutoff, names: Sequence[str]) -> Any:
        """The frame with null in some columns of its late rows."""


@dataclass(frozen=True)
class ArrowQueries(Queries):
    """Answers by a function of each partition's Arrow table."""

    frame: pa.Table | files.Files

    def count(self, names: list[str]) -> Counts:
        return Counts.together(self._collect(_counts_of, names))

    def stretches(self, name: str, start: float, width: float) -> list[Stretch]:
        by_partition = self._collect(partial(_stretches_of, start=start, width=width), [name])
        return [stretch for stretches in by_partition for stretch in stretches]

    def count_late(self, cutoff: Cutoff) -> int:
        return sum(self._collect(partial(_count_late, cutoff), cutoff.names))

    def blank_late(self, cutoff: Cutoff, names: Sequence[str]) -> Any:
        blank = partial(_blanked, cutoff, names)
        if isinstance(self.frame, pa.Table):
            return blank(self.frame)
        return files.frame_of(files.table_of(self.frame).edited(blank, cutoff.names))

    def _collect(self, function: Callable[[pa.Table], Any], names: Sequence[str]) -> list[Any]:
        if isinstance(self.frame, pa.Table):
            return [function(self.frame.select(names))]
        return files.table_of(self.frame).collect(function, names)


# The functions below run in tasks.


def _counts_of(table: pa.Table) -> Counts:
    nulls = {name: table[name].null_count for name in table.column_names}
    zeros = {name: pc.sum(pc.equal(table[name], 0), min_count=0).as_py() for name in table.column_names}
    return Counts(len(table), nulls, zeros)


def _stretches_of(table: pa.Table, start: float, width: float) -> list[Stretch]:
    times = ticks(table.column_names[0], as_order(table[0]))
    times = times[times >= start]
    groups = pa.table({"group": np.floor((times - start) / width), "time": times}).group_by("group")
    summary = groups.aggregate([("time", "min"), ("time", "max"), ("time", "count")])
    return [Stretch(row["time_min"], row["time_max"], row["time_count"]) for row in summary.to_pylist()]


def _is_late(cutoff: Cutoff, table: pa.Table) -> NDArray[np.bool_]:
    columns = {name: as_order(table[name]) for name in cutoff.names}
    if cutoff.timing.refreshes:
        values = [cutoff.timing.period_starts(ticks(name, column)) for name, column in columns.items()]
    else:
        values = [to_physical(decoded(canonical(name, column))).to_numpy() for name, column in columns.items()]
    return np.asarray(cutoff.is_late(values), bool)


def _count_late(cutoff: Cutoff, table: pa.Table) -> int:
    return int(np.count_nonzero(_is_late(cutoff, table)))


def _blanked(cutoff: Cutoff, names: Sequence[str], table: pa.Table) -> pa.Table:
    is_late = pa.array(_is_late(cutoff, table))
    for position, name in enumerate(table.column_names):
        if name in names:
            table = table.set_column(position, name, pc.if_else(is_late, None, table[name]))
    return table
