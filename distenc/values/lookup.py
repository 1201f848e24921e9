"""Lookups: tables that give each category of a key its values."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Iterable, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from distenc.kernels.arrays import Floats
from distenc.spec.keys import CellKey
from distenc.stats import matching
from distenc.stats.statistics import Statistics, Table, footprint_of


@dataclass(frozen=True)
class Refusal:
    """Stands in place of values, where a row that would get them is an error."""

    message: str


#: What a row gets that is not in the table: a value for each term, or an error.
Fallback = tuple[float, ...] | Refusal


@dataclass(frozen=True)
class Lookup:
    """One key's values by category, in memory. NaN stands for null."""

    key: CellKey
    #: An array for each of the key's members.
    categories: tuple[pa.Array, ...]
    #: By category and term.
    values: Floats
    #: What a row gets whose category is not in the table.
    unseen: Fallback
    #: For each member, what a row gets instead if that member is null. It is empty if null is a category like any.
    missing: tuple[Fallback, ...] = ()
    #: If this is only a part of a table, categories that stand for the rest when types are checked.
    sample: tuple[pa.Array, ...] = ()
    #: What backends have built to search it, by any name: hash tables by the types of columns, or a Spark frame.
    prepared: dict[Hashable, Any] = field(default_factory=dict, compare=False, init=False)

    def __len__(self) -> int:
        return len(self.values)

    def __reduce__(self) -> tuple[Any, ...]:
        """A task gets the lookup without what was `prepared`."""
        return Lookup, (self.key, self.categories, self.values, self.unseen, self.missing, self.sample)

    def __sizeof__(self) -> int:
        return int(self.values.nbytes + sum(member.nbytes for member in self.categories))

    @property
    def footprint(self) -> int:
        """What it counts against `broadcast_rows`."""
        return footprint_of(len(self), self.__sizeof__())

    @property
    def unseen_values(self) -> tuple[float, ...]:
        """What a search gives for an unseen category. If that is refused these are NaN, and the caller must raise."""
        return (np.nan,) * self.values.shape[1] if isinstance(self.unseen, Refusal) else self.unseen

    def take(self, rows: NDArray[Any]) -> Lookup:
        """The lookup of the categories at these positions."""
        categories = tuple(member.take(rows) for member in self.categories)
        return replace(self, categories=categories, values=self.values[rows])

    def joined(self, others: Sequence[Lookup]) -> Lookup:
        """This lookup, with the rows of other parts of the same table after its own."""
        parts = [self, *others]
        categories = map(pa.concat_arrays, zip(*(part.categories for part in parts), strict=True))
        return replace(self, categories=tuple(categories), values=np.concatenate([part.values for part in parts]))

    def matched(self, types: Sequence[pa.DataType]) -> tuple[list[pa.Array], Floats]:
        """The categories that columns of these types can hold, in those types, and their values."""
        if self.sample:
            matching.convert_key(self.key, self.sample, types)
        categories, kept = matching.convert_key(self.key, self.categories, types)
        return categories, self.values[kept]

    def float_limits(self, types: Sequence[pa.DataType]) -> dict[int, int]:
        """By position, the members that are scored as floats against fitted integers. See `matching.float_bits`."""
        limits = map(matching.float_bits, (member.type for member in self.categories), types)
        return {position: bits for position, bits in enumerate(limits) if bits}


@dataclass(frozen=True)
class LookupTable:
    """One key's lookup before it is built: whole if its table is in memory, and else a part at a time."""

    table: Table
    #: Makes the lookup of some of the table's rows.
    build: Callable[[Statistics], Lookup]

    def __reduce__(self) -> tuple[Any, ...]:
        """A worker builds the lookup for itself."""
        return LookupTable, (self.table, self.build)

    @property
    def is_in_memory(self) -> bool:
        return self.table.is_in_memory

    @cached_property
    def whole(self) -> Lookup:
        return self.build(self.table.read())

    @cached_property
    def empty(self) -> Lookup:
        """The lookup without its rows, to which those that are needed can be joined."""
        sample = self.table.sample
        return replace(self.build(sample).take(np.arange(0)), sample=sample.categories)

    def parts(self) -> Iterable[Lookup]:
        """The lookup, a part at a time."""
        return [self.whole] if self.is_in_memory else map(self.build, self.table.parts())

    @property
    def key(self) -> CellKey:
        return (self.whole if self.is_in_memory else self.empty).key
