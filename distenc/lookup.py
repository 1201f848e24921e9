"""The table that gives each category of a key its value."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pyarrow as pa

from distenc import keys
from distenc.keys import Key
from distenc.statistics import Floats


@dataclass(frozen=True)
class Refusal:
    """In place of a value: a row that would get it is an error."""

    message: str


@dataclass(frozen=True)
class Lookup:
    """Values by category. NaN stands for null."""

    key: Key
    categories: tuple[pa.Array, ...]
    values: Floats
    #: For a row whose category is not in the table.
    unseen: float | Refusal
    #: For each member, what such a row gets instead if that member is null. Empty if nulls are not special.
    missing: tuple[float | Refusal, ...] = ()
    #: What a backend derives from the table to search it, by the types of the scored columns.
    prepared: dict[tuple[pa.DataType, ...], Any] = field(default_factory=dict, compare=False)

    def __reduce__(self) -> tuple[Any, ...]:
        return Lookup, (self.key, self.categories, self.values, self.unseen, self.missing)

    def matched(self, types: Sequence[pa.DataType]) -> tuple[list[pa.Array], Floats]:
        """The categories that columns of these types can hold, in those types, and their values."""
        members = [keys.convert(*member) for member in zip(self.key, self.categories, types, strict=True)]
        lost = [
            keys.is_missing(new) != keys.is_missing(old)
            for new, old in zip(members, self.categories, strict=True)
            if new.null_count > old.null_count
        ]
        if not lost:
            return members, self.values
        kept = np.flatnonzero(~np.any(lost, axis=0))
        return [member.take(kept) for member in members], self.values[kept]

    def float_bits(self, types: Sequence[pa.DataType]) -> list[tuple[str, int]]:
        """The scored columns that hold floats against fitted integers, each with its limit."""
        limits = (keys.float_bits(member.type, type_) for member, type_ in zip(self.categories, types, strict=True))
        return [(name, bits) for name, bits in zip(self.key, limits, strict=True) if bits]
