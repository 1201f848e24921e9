"""The columns of rows in memory, each read for its role: key, label, time or fold."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cache, partial
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from distenc.rows.targets import classes_in, read_labels, read_values
from distenc.spec import schema
from distenc.spec.blueprint import Blueprint
from distenc.spec.keys import Binned, CellKey, Derived, Member
from distenc.spec.targets import Target
from distenc.spec.timing import Ticks, ticks
from distenc.spec.visibility import OtherFolds
from distenc.stats.arrow_columns import as_floats, canonical, decoded, is_missing
from distenc.stats.category_types import is_view
from distenc.stats.foreign_types import as_order
from distenc.stats.grouping import as_selection
from distenc.stats.hashing import hash_columns
from distenc.stats.labels import Labels
from distenc.values.late_labels import LateLabels
from distenc.values.own_rows import OwnRow


@dataclass(frozen=True)
class Rows:
    """Some rows, whose columns are read by name as they are needed. Every kind of frame can be read this way."""

    size: int
    #: Gives a column as the frame holds it.
    read: Callable[[str], pa.ChunkedArray]
    #: How many threads work on them may use.
    threads: int = 1
    #: Gives a column as a NumPy array of numbers if that needs no copy, and else None.
    read_numbers: Callable[[str], NDArray[Any] | None] = lambda name: None
    #: Each row's fold, once `with_folds` has added it.
    folds: pa.ChunkedArray | None = None
    #: Gives each row's position in its frame. None for the rows of a whole frame.
    read_positions: Callable[[], NDArray[np.int64]] | None = None

    @classmethod
    def of_table(cls, table: pa.Table, threads: int = 1) -> Rows:
        return cls(len(table), table.column, threads)

    def take(self, positions: NDArray[np.int64]) -> Rows:
        """The rows at some rising positions, of which there is at least one."""
        selection = as_selection(positions)

        @cache
        def read(name: str) -> pa.ChunkedArray:
            column = self.read(name)
            if isinstance(selection, slice):
                return column[selection]
            return (decoded(column) if is_view(column.type) else column).take(positions)

        return Rows(len(positions), read, self.threads, read_positions=lambda: self.positions[selection])

    def starting_at(self, first_position: int) -> Rows:
        """The rows as a stretch of a frame from a position on, unless they know their positions already."""
        consecutive = partial(np.arange, first_position, first_position + self.size)
        return replace(self, read_positions=self.read_positions or consecutive)

    @property
    def positions(self) -> NDArray[np.int64]:
        """Each row's position in its frame."""
        return self.read_positions() if self.read_positions else np.arange(self.size)

    def key(self, key: CellKey) -> list[pa.ChunkedArray]:
        """The canonical column of each of a key's members."""
        return list(map(self._member, key))

    def order_column(self, name: str) -> pa.ChunkedArray:
        """A column as it gives an order or a time."""
        return as_order(self.read(name))

    def hashes(self, key: CellKey, seed: int = 0) -> NDArray[np.int64]:
        """Each row's hash over a key's members."""
        return hash_columns(self.key(key), seed)

    def with_folds(self, blueprint: Blueprint) -> Rows:
        """The rows with their folds, if the job needs any."""
        visibility = blueprint.visibility
        if not (blueprint.encodes and isinstance(visibility, OtherFolds)):
            return self
        if visibility.seed is None:
            return replace(self, folds=self.key(visibility.columns)[0])
        hashed = self.key(visibility.columns) or [pa.array(self.positions)]
        return replace(self, folds=pa.chunked_array([hash_columns(hashed, visibility.seed) % visibility.folds]))

    def labels(self, blueprint: Blueprint) -> Labels:
        """The rows' labels, with the weights that any half-life gives them."""
        labels = read_labels(self.read, self.size, blueprint)
        return blueprint.weighted(labels, self.times(blueprint)) if blueprint.timing else labels

    def late_labels(self, blueprint: Blueprint) -> LateLabels:
        """The rows' labels with all that they need apart from their rows. The blueprint must delay them."""
        members = {member: self._member(member) for member in blueprint.members}
        return LateLabels(
            members, read_labels(self.read, self.size, blueprint), self.times(blueprint), self.arrivals(blueprint)
        )

    def times(self, blueprint: Blueprint) -> Ticks:
        """Each row's time. The blueprint must have a timing."""
        (order,) = blueprint.visibility.columns
        return ticks(order, self.order_column(order))

    def arrivals(self, blueprint: Blueprint) -> Ticks:
        """When each row's label arrives, or with a refresh the start of that period.

        Where `label_time` is null there is no label, and the value means nothing.
        """
        timing = blueprint.timing
        if timing.label_time is not None:
            return timing.period_starts(ticks(timing.label_time, self.order_column(timing.label_time)))
        times = self.times(blueprint)
        return timing.period_starts(timing.delayed(times, are_floats=times.dtype.kind == "f"))

    def own(self, blueprint: Blueprint) -> OwnRow:
        """What the blueprint's outputs read of the rows themselves."""

        def read_time(name: str) -> tuple[NDArray[Any], pa.DataType]:
            column = self.order_column(name)
            has_none = is_missing(column)
            if has_none.all():  # pandas gives such a column an arbitrary type
                return np.full(self.size, np.nan), pa.null()
            schema.check_time(name, column.type, blueprint.fitted_time_type)
            return np.where(has_none, np.nan, ticks(name, column)), column.type

        return OwnRow.of(blueprint, lambda name: read_values(name, self.read(name)), read_time)

    def classes(self, target: Target) -> list[str]:
        """The classes of a target's labels, or more than it may have. It has none unless it is multiclass or text."""
        return classes_in(self.read(target.name), target)

    def _member(self, member: Member | Derived) -> pa.ChunkedArray:
        if isinstance(member, Derived):
            return self.folds
        if isinstance(member, Binned):
            return _bins(member, decoded(self.read(member.name)))
        return canonical(member, self.read(member))


def _bins(member: Binned, column: pa.ChunkedArray) -> pa.ChunkedArray:
    """The number of each value's bin, from 0."""
    if is_missing(column).all():  # pandas gives such a column an arbitrary type
        return pa.chunked_array([pa.nulls(len(column), pa.int64())])
    schema.check_numbers("binned", member.name, column.type)
    numbers = as_floats(column).to_numpy()
    return pa.chunked_array([pa.array(np.searchsorted(member.edges, numbers, "right"), mask=np.isnan(numbers))])
