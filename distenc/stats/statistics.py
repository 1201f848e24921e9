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

from distenc.kernels.arrays import Codes, Floats
from distenc.kernels.pooling import COUNT
from distenc.stats import matching
from distenc.stats.aggregates import Aggregate, Moments
from distenc.stats.arrow_columns import is_missing, untyped_if_null
from distenc.stats.factorizing import factorize
from distenc.stats.formulas import Sums
from distenc.stats.matching import Selection

#: A category counts as one row of a footprint each time that it takes this number of bytes, with its sums or values.
BYTES_PER_ROW = 64
#: The footprint of a part of a table: what one file holds, and one task works on.
ROWS_PER_PART = 500_000


def footprint_of(rows: int, size_in_bytes: int) -> int:
    """What a table counts against `broadcast_rows`: its rows, or more if they are long."""
    return max(rows, size_in_bytes // BYTES_PER_ROW)


def parts_for(footprint: int) -> int:
    """The number of parts that a footprint takes. It is at least 1."""
    return max(math.ceil(footprint / ROWS_PER_PART), 1)


def admitted(footprints: Sequence[int], room: int) -> list[bool]:
    """For each of some tables, whether it is held in memory. The smallest are, as far as the room goes."""
    sequence = np.argsort(footprints, kind="stable")
    is_admitted = np.empty(len(footprints), bool)
    is_admitted[sequence] = np.cumsum(np.asarray(footprints, float)[sequence]) <= room
    return list(is_admitted.tolist())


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
    """One key's sums in memory. Statistics of other rows merge with them."""

    #: An array for each of the key's members. Row i of all of them is one category.
    categories: tuple[pa.Array, ...]
    #: By category, channel and field.
    sums: Floats
    #: What the fields are, and how they merge.
    aggregate: Aggregate

    is_in_memory = True

    @classmethod
    def empty(cls, members: int, channels: int, aggregate: Aggregate) -> Statistics:
        """Statistics without any category."""
        return cls((pa.nulls(0),) * members, np.empty((0, channels, len(aggregate.fields))), aggregate)

    @classmethod
    def of_moments(cls, categories: tuple[pa.Array, ...], sums: Floats) -> Statistics:
        """Statistics whose sums are the first few `Moments`."""
        return cls(categories, sums, Moments.first(sums.shape[2]))

    @classmethod
    def join(cls, parts: Sequence[Statistics]) -> Statistics:
        """Parts that have the same types, end to end."""
        if len(parts) == 1:
            return parts[0]
        by_member = zip(*(part.categories for part in parts), strict=True)
        return parts[0].with_rows(map(pa.concat_arrays, by_member), np.concatenate([part.sums for part in parts]))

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

    @property
    def channels(self) -> list[Sums]:
        """The sums as the formulas read them."""
        return self.aggregate.channels(self.sums)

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
        return self.with_rows(map(untyped_if_null, labelled.categories), labelled.sums)

    def with_rows(self, categories: Iterable[pa.Array], sums: Floats) -> Statistics:
        """Other statistics of the same aggregate."""
        return Statistics(tuple(categories), sums, self.aggregate)

    def take(self, rows: Selection) -> Statistics:
        """The statistics of some categories, by their positions."""
        if isinstance(rows, slice):
            return self.with_rows((member[rows] for member in self.categories), self.sums[rows])
        return self.with_rows((member.take(rows) for member in self.categories), self.sums.take(rows, axis=0))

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
        return self.with_rows(categories, self.sums[kept])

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
    return parts[0].with_rows(categories, np.concatenate([part.sums for part in parts]))


def widest_types(names: Sequence[object], tables: Sequence[Table]) -> list[pa.DataType]:
    """For each of a key's members, the type that is likeliest to hold its values in all these tables."""
    by_member = zip(*(table.sample.categories for table in tables), strict=True)
    return [
        matching.widest(name, [untyped_if_null(values).type for values in by_table])
        for name, by_table in zip(names, by_member, strict=True)
    ]


def group(statistics: Statistics, members: int | None = None) -> tuple[Codes, Statistics]:
    """Merge the rows that agree in all members, or in the first few. Also gives each row's place in the result."""
    factorized = factorize(statistics.categories[:members], len(statistics))
    grouped = np.zeros((factorized.size, *statistics.sums.shape[1:]))
    statistics.aggregate.merge(factorized.codes, statistics.sums, grouped)
    return factorized.codes, statistics.with_rows(factorized.categories, grouped)


def merge(names: Sequence[object], parts: Sequence[Statistics], types: Sequence[pa.DataType] = ()) -> Statistics:
    """The statistics of all the parts' rows together. The other arguments are as for `concatenate`."""
    return group(concatenate(names, parts, types))[1]
