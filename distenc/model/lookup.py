"""The table that gives each category of a key its value."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from distenc.kernels.arrays import Floats
from distenc.spec.keys import Member
from distenc.stats import categories as keys
from distenc.stats.categories import Key
from distenc.stats.statistics import Statistics
from distenc.storage.parquet_tables import Stored


@dataclass(frozen=True)
class Refusal:
    """In place of a value: a row that would get it is an error."""

    message: str


#: A value for each term.
Fallback = tuple[float, ...] | Refusal


@dataclass(frozen=True)
class Lookup:
    """Values by category. NaN stands for null."""

    key: Key
    categories: tuple[pa.Array, ...]
    #: A column for each of the key's terms.
    values: Floats
    #: For a row whose category is not in the table.
    unseen: Fallback
    #: For each member, what such a row gets instead if that member is null. Empty if nulls are not special.
    missing: tuple[Fallback, ...] = ()
    #: If this is only a part of a table, categories that stand for the rest when types are checked.
    sample: tuple[pa.Array, ...] = ()
    #: What a backend derives from the table to search it, by the types of the scored columns.
    prepared: dict[tuple[pa.DataType, ...], Any] = field(default_factory=dict, compare=False, init=False)

    def __len__(self) -> int:
        return len(self.categories[0])

    def __reduce__(self) -> tuple[Any, ...]:
        return Lookup, (self.key, self.categories, self.values, self.unseen, self.missing, self.sample)

    def __sizeof__(self) -> int:
        return int(self.values.nbytes + sum(member.nbytes for member in self.categories))

    @property
    def padding(self) -> tuple[float, ...]:
        """What a search may give for an unseen category, before any refusal."""
        return (np.nan,) * self.values.shape[1] if isinstance(self.unseen, Refusal) else self.unseen

    def take(self, rows: NDArray[Any]) -> Lookup:
        return replace(self, categories=tuple(m.take(rows) for m in self.categories), values=self.values[rows])

    def joined(self, others: Sequence[Lookup]) -> Lookup:
        """With the rows of other parts of the same table."""
        parts = [self, *others]
        categories = map(pa.concat_arrays, zip(*(part.categories for part in parts), strict=True))
        return replace(self, categories=tuple(categories), values=np.concatenate([part.values for part in parts]))

    def matched(self, types: Sequence[pa.DataType]) -> tuple[list[pa.Array], Floats]:
        """The categories that columns of these types can hold, in those types, and their values."""
        if self.sample:
            keys.convert_key(self.key, self.sample, types)
        members, kept = keys.convert_key(self.key, self.categories, types)
        return members, self.values[kept]

    def float_bits(self, types: Sequence[pa.DataType]) -> list[tuple[Member, int]]:
        """The scored columns that hold floats against fitted integers, each with its limit."""
        limits = (keys.float_bits(member.type, type_) for member, type_ in zip(self.categories, types, strict=True))
        return [(name, bits) for name, bits in zip(self.key, limits, strict=True) if bits]


@dataclass(frozen=True)
class StoredLookup:
    """A lookup that is never whole in one process."""

    table: Stored
    #: Makes the lookup of some of the table's rows.
    build: Callable[[Statistics], Lookup]

    @cached_property
    def empty(self) -> Lookup:
        """The lookup without its rows, to which those that are needed can be joined."""
        sample = self.table.sample
        return replace(self.build(sample).take(np.arange(0)), sample=sample.categories)

    @property
    def key(self) -> Key:
        return self.empty.key

    def part(self, number: int) -> Lookup:
        return self.build(self.table.part(number))
