"""One key's sums by category, and the one interface that they have in memory and in files."""

from __future__ import annotations

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from distenc import kernels
from distenc.kernels.arrays import Codes, Floats
from distenc.kernels.pooling import COUNT
from distenc.stats import matching
from distenc.stats.arrow_columns import is_missing, untyped_if_null
from distenc.stats.factorizing import factorize
from distenc.stats.matching import Selection

#: A category counts as one row of a footprint for so many bytes that it takes, with its sums or values.
BYTES_PER_ROW = 64
#: The footprint of a part of a table: what one file holds, and one task works on.
ROWS_PER_PART = 500_000


def footprint_of(rows: int, size_in_bytes: int) -> int:
    """What a table counts against `broadcast_rows`: its rows, or more if they are long."""
    return max(rows, size_in_bytes // BYTES_PER_ROW)


def parts_for(footprint: int) -> int:
    """The number of parts that a footprint takes. It is at least 1."""
    return max(math.ceil(footprint / ROWS_PER_PART), 1)


class Table(ABC):
    """One key's statistics, wherever they lie. `Statistics` are in memory, and a `ParquetTable` is in files."""

    is_in_memory: ClassVar[bool]

    @property
    @abstractmethod
    def sample(self) -> Statistics:
        """Rows that fail every check of types that the whole table would fail."""

    @property
    @abstractmethod
    def size(self) -> int:
        """The number of categories."""

    @property
    @abstractmethod
    def footprint(self) -> int:
        """What the table counts against `broadcast_rows`."""

    @property
    @abstractmethod
    def label_counts(self) -> Floats:
        """For each channel, the number of labels in all categories."""

    @abstractmethod
    def split(self) -> Sequence[Table]:
        """One or more smaller tables that each suit one task. This reads nothing."""

    @abstractmethod
    def read(self) -> Statistics:
        """The whole table, in memory."""

    @abstractmethod
    def fitted(self) -> Table:
        """The table as a model holds it: without unlabelled categories, and with no type for an all-null member."""

    @property
    def folder_url(self) -> str | None:
        """Where its files are, if it has any."""
        return None

    @property
    def work_folders(self) -> set[Any]:
        """The temporary folders that must last while the table is in use."""
        return set()

    @property
    def types(self) -> tuple[pa.DataType, ...]:
        """The category type of each of the key's members."""
        return tuple(member.type for member in self.sample.categories)

    def parts(self) -> Iterator[Statistics]:
        """The table in memory, a part at a time."""
        return (part.read() for part in self.split())


@dataclass(frozen=True)
class Statistics(Table):
    """One key's sums in memory. Statistics of other rows merge with them by addition."""

    #: An array for each of the key's members. Row i of all of them is one category.
    categories: tuple[pa.Array, ...]
    #: By category, channel and field. `kernels.pooling` describes those.
    sums: Floats

    is_in_memory = True

    @classmethod
    def empty(cls, members: int, shape: Sequence[int]) -> Statistics:
        """Statistics without any category. `shape` is the number of channels and that of fields."""
        return cls((pa.nulls(0),) * members, np.empty((0, *shape)))

    @classmethod
    def join(cls, parts: Sequence[Statistics]) -> Statistics:
        """Parts that have the same types, end to end."""
        if len(parts) == 1:
            return parts[0]
        by_member = zip(*(part.categories for part in parts), strict=True)
        return cls(tuple(map(pa.concat_arrays, by_member)), np.concatenate([part.sums for part in parts]))

    def __len__(self) -> int:
        return len(self.sums)

    def __sizeof__(self) -> int:
        return int(self.sums.nbytes + sum(member.nbytes for member in self.categories))

    @property
    def sample(self) -> Statistics:
        return self

    @property
    def size(self) -> int:
        return len(self)

    @property
    def footprint(self) -> int:
        return footprint_of(len(self), self.__sizeof__())

    @property
    def label_counts(self) -> Floats:
        return np.asarray(self.counts.sum(axis=0))

    @property
    def counts(self) -> Floats:
        """The number of labels, by category and channel."""
        return self.sums[:, :, COUNT]

    @property
    def largest_counts(self) -> Floats:
        """For each category, its number of labels in the target of which it has the most."""
        return self.counts[:, 0] if self.sums.shape[1] == 1 else self.counts.max(axis=1)

    def split(self) -> list[Statistics]:
        step = max(ROWS_PER_PART * len(self) // max(self.footprint, 1), 1)
        if step >= len(self):
            return [self]
        # Copies, because Arrow pickles a slice with all of its array.
        return [self.take(np.arange(start, min(start + step, len(self)))) for start in range(0, len(self), step)]

    def read(self) -> Statistics:
        return self

    def fitted(self) -> Statistics:
        labelled = self.labelled()
        return Statistics(tuple(map(untyped_if_null, labelled.categories)), labelled.sums)

    def take(self, rows: Selection) -> Statistics:
        """The statistics of some categories, by their positions."""
        if isinstance(rows, slice):
            return Statistics(tuple(member[rows] for member in self.categories), self.sums[rows])
        return Statistics(tuple(member.take(rows) for member in self.categories), self.sums.take(rows, axis=0))

    def select(self, is_wanted: NDArray[np.bool_]) -> Statistics:
        """The statistics of the wanted categories. If those are neighbours, as they often are, nothing is copied."""
        first = int(is_wanted.argmax()) if len(is_wanted) else 0
        neighbours = slice(first, first + int(np.count_nonzero(is_wanted)))
        return self.take(neighbours if is_wanted[neighbours].all() else np.flatnonzero(is_wanted))

    def labelled(self) -> Statistics:
        """The statistics of the categories that have a label."""
        return self if self.counts.all() else self.select(self.largest_counts > 0)

    def converted(self, names: Sequence[object], types: Sequence[pa.DataType]) -> Statistics:
        """The statistics of the categories that columns of these types can hold, in those types."""
        categories, kept = matching.convert_key(names, self.categories, types)
        return Statistics(tuple(categories), self.sums[kept])

    def is_missing(self, members: int) -> NDArray[np.bool_]:
        """For each category, whether any of its first members is null."""
        missing = np.zeros(len(self), bool)
        for member in self.categories[:members]:
            missing |= is_missing(member)
        return missing


#: Writes the parts of a table to files, and gives the table that lies there.
Store = Callable[[Iterable[Statistics]], Table]


def concatenate(names: Sequence[object], parts: Sequence[Statistics], types: Sequence[pa.DataType] = ()) -> Statistics:
    """Parts of any types end to end: in the given types, or else in any that hold them all.

    `names` are those of the key's members, for errors.
    """
    categories = []
    for position, name in enumerate(names):
        by_part = [part.categories[position] for part in parts]
        categories.append(matching.concatenate(name, by_part, types[position] if types else None))
    return Statistics(tuple(categories), np.concatenate([part.sums for part in parts]))


def widest_types(names: Sequence[object], tables: Sequence[Table]) -> list[pa.DataType]:
    """For each of a key's members, the type that is likeliest to hold its values in all these tables."""
    by_member = zip(*(table.sample.categories for table in tables), strict=True)
    return [
        matching.widest(name, [untyped_if_null(values).type for values in by_table])
        for name, by_table in zip(names, by_member, strict=True)
    ]


def group(columns: Sequence[pa.Array], sums: Floats) -> tuple[Codes, Statistics]:
    """Add up the rows of `sums` that have the same values in `columns`. Also gives each row's place in the result."""
    factorized = factorize(columns, len(sums))
    grouped = np.zeros((factorized.size, *sums.shape[1:]))
    kernels.add_sums(factorized.codes, sums, grouped)
    return factorized.codes, Statistics(factorized.categories, grouped)


def merge(names: Sequence[object], parts: Sequence[Statistics], types: Sequence[pa.DataType] = ()) -> Statistics:
    """The statistics of all the parts' rows together. The other arguments are as for `concatenate`."""
    stacked = concatenate(names, parts, types)
    return group(stacked.categories, stacked.sums)[1]
