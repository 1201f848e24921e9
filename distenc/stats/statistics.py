"""The fitted state: sums that merge by addition. Division comes last, in `outputs`."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from distenc import kernels
from distenc.kernels.arrays import Codes, Floats
from distenc.kernels.pooling import COUNT
from distenc.stats import categories as keys
from distenc.stats.categories import Key
from distenc.stats.formulas import Sums

#: Each row's code, the categories that the codes stand for, and their number.
Factorized = tuple[Codes, tuple[pa.Array, ...], int]


@dataclass(frozen=True)
class Statistics:
    """One key's sums, by category, channel and field. `kernels.pooling` has the layout."""

    categories: tuple[pa.Array, ...]
    sums: Floats

    @classmethod
    def join(cls, parts: Sequence[Statistics]) -> Statistics:
        """Parts of one type, end to end."""
        categories = map(pa.concat_arrays, zip(*(part.categories for part in parts), strict=True))
        return cls(tuple(categories), np.concatenate([part.sums for part in parts]))

    def __len__(self) -> int:
        return len(self.sums)

    def __sizeof__(self) -> int:
        return int(self.sums.nbytes + sum(member.nbytes for member in self.categories))

    @property
    def types(self) -> tuple[pa.DataType, ...]:
        return tuple(member.type for member in self.categories)

    @property
    def counts(self) -> Floats:
        """By category and channel."""
        return self.sums[:, :, COUNT]

    @property
    def most(self) -> Floats:
        """Each category's labelled rows, for the target of which it has the most."""
        return self.counts[:, 0] if self.sums.shape[1] == 1 else self.counts.max(axis=1)

    def take(self, rows: slice | NDArray[Any]) -> Statistics:
        members = (member[rows] if isinstance(rows, slice) else member.take(rows) for member in self.categories)
        return Statistics(tuple(members), self.sums[rows])

    def select(self, wanted: NDArray[np.bool_]) -> Statistics:
        first, count = int(wanted.argmax()) if len(wanted) else 0, int(np.count_nonzero(wanted))
        run = slice(first, first + count)
        return self.take(run if wanted[run].all() else np.flatnonzero(wanted))

    def converted(self, key: Key, types: Sequence[pa.DataType]) -> Statistics:
        """The categories that columns of these types can hold, in those types."""
        members, kept = keys.convert_key(key, self.categories, types)
        return Statistics(tuple(members), self.sums[kept])

    def labelled(self) -> Statistics:
        return self if self.counts.all() else self.select(self.most > 0)

    def is_missing(self, members: int) -> NDArray[np.bool_]:
        """Which categories have a null among their first members."""
        missing: Any = np.zeros(len(self), bool)
        for member in self.categories[:members]:
            missing |= keys.is_missing(member)
        return np.asarray(missing)


def channels_of(sums: Floats) -> list[Sums]:
    return [Sums.of(fields) for fields in sums.transpose(1, 2, 0)]


def index_for(columns: Sequence[Any]) -> kernels.Index:
    return kernels.Index([keys.category_type(column.type) for column in columns])


def factorize(columns: Sequence[Any], rows: int) -> Factorized:
    index = index_for(columns)
    return index.add(columns, rows), index.categories(), len(index)


def group(columns: Sequence[pa.Array], sums: Floats) -> tuple[Codes, Statistics]:
    """Add up the rows of `sums` that have the same values in `columns`."""
    codes, categories, size = factorize(columns, len(sums))
    grouped = np.zeros((size, *sums.shape[1:]))
    kernels.add_sums(codes, sums, grouped)
    return codes, Statistics(categories, grouped)


def unite(key: Key, parts: Sequence[Statistics], types: Sequence[pa.DataType] = ()) -> list[pa.Array]:
    """The categories of all parts, end to end, in the given types or else in any that hold them."""
    return [
        keys.concatenate(name, [part.categories[at] for part in parts], types[at] if types else None)
        for at, name in enumerate(key)
    ]


def merge(key: Key, parts: Sequence[Statistics], types: Sequence[pa.DataType] = ()) -> Statistics:
    """The statistics of all the parts' rows together."""
    return group(unite(key, parts, types), np.concatenate([part.sums for part in parts]))[1]
