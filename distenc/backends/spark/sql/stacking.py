"""The layout in which the categories of all keys share one table.

A row has the key's number, and its members in *slots*, which are columns that keys share by type.
So the shape of a plan does not depend on the number of keys.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
from pyspark.sql import Column
from pyspark.sql import functions as F

from distenc.backends.spark.columns import Member, plain_type
from distenc.stats import physical as plain
from distenc.stats.grouping import rows_of_each
from distenc.stats.statistics import Statistics
from distenc.storage import parquet_tables as stored


@dataclass(frozen=True)
class Slots:
    """It holds no Spark object, so tasks can have it."""

    #: The plain type of each slot, by name.
    types: dict[str, pa.DataType]
    #: For each key and member, its slot and its category type.
    members: list[list[tuple[str, pa.DataType]]]
    #: Of the sums.
    shape: tuple[int, int]

    @classmethod
    def of(cls, keys: Sequence[Sequence[Member]], shape: tuple[int, int]) -> Slots:
        names: dict[tuple[pa.DataType, int], str] = {}
        placed = []
        for key in keys:
            used: Counter[pa.DataType] = Counter()
            slots = []
            for member in key:
                type_ = plain.arrow_type(member.type)
                used[type_] += 1
                slots.append((names.setdefault((type_, used[type_]), f"slot_{len(names)}"), member.type))
            placed.append(slots)
        return cls({name: type_ for (type_, _), name in names.items()}, placed, shape)

    @property
    def category(self) -> list[str]:
        """The columns that tell a category."""
        return ["key", *self.types]

    def names(self, number: int) -> list[str]:
        return [name for name, _ in self.members[number]]

    def entry(self, number: int, members: Sequence[Member]) -> dict[str, Column]:
        """The `category` of a Spark row for one key."""
        nulls = {
            name: F.lit(None).cast(plain_type(type_))
            for name, type_ in self.types.items()
            if name not in self.names(number)
        }
        columns = nulls | dict(zip(self.names(number), (member.plain for member in members), strict=True))
        return {"key": F.lit(number)} | {name: columns[name] for name in self.types}

    def entries(self, keys: Sequence[Sequence[Member]]) -> list[dict[str, Column]]:
        return [self.entry(number, members) for number, members in enumerate(keys)]

    def stacked(self, number: int, statistics: Statistics) -> pa.Table:
        """One key's rows, with the columns of the `category` and the sums. Further members are left out."""
        filled = dict(zip(self.names(number), map(plain.to_plain, statistics.categories), strict=False))
        nulls = {name: pa.nulls(len(statistics), type_) for name, type_ in self.types.items()}
        numbers = np.full(len(statistics), number, np.int32)
        return pa.table({"key": numbers, **(nulls | filled), **stored.sum_columns(statistics.sums)})

    def statistics(self, cells: pa.Table) -> list[Statistics]:
        """The rows of each key."""
        by_key = rows_of_each(cells["key"].to_numpy(), len(self.members))
        sums, slots = stored.sums_in(cells, self.shape), {name: cells[name].combine_chunks() for name in self.types}
        return [
            Statistics(tuple(plain.from_plain(slots[name].take(rows), type_) for name, type_ in members), sums[rows])
            for members, rows in zip(self.members, by_key, strict=True)
        ]
