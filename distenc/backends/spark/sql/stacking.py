"""The layout in which the categories of all keys are *stacked* in one table.

A row has its key's position in "key", and its members in columns that the keys share by type. So the shape of a plan
does not depend on the number of keys. For the keys city, (city, shop id) and shop id:

    key   stacked_0 (text)   stacked_1 (long)
    0     Oslo               null
    1     Oslo               7
    2     null               7
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
from pyspark.sql import Column
from pyspark.sql import functions as F

from distenc.backends.spark.expressions import physical_type_name
from distenc.backends.spark.sql import sums
from distenc.stats.grouping import rows_of_each
from distenc.stats.physical import from_physical, physical_type, to_physical
from distenc.stats.statistics import Statistics
from distenc.storage.parquet_tables import sums_to_columns


@dataclass(frozen=True)
class Stacking:
    """Which shared column holds each member of some keys."""

    #: By name, the physical type of each shared column.
    column_types: dict[str, pa.DataType]
    #: For each key, the category type of each member, by the name of its column.
    keys: list[dict[str, pa.DataType]]
    #: The number of channels and that of fields in the sums.
    shape: tuple[int, int]

    @classmethod
    def of(cls, types_by_key: Sequence[Sequence[pa.DataType]], shape: tuple[int, int]) -> Stacking:
        """The stacking of keys whose members have these category types."""
        names: dict[tuple[pa.DataType, int], str] = {}  # by a physical type, and which use of it within a key
        keys = []
        for types in types_by_key:
            uses: Counter[pa.DataType] = Counter()
            key = {}
            for type_ in types:
                physical = physical_type(type_)
                uses[physical] += 1
                key[names.setdefault((physical, uses[physical]), f"stacked_{len(names)}")] = type_
            keys.append(key)
        return cls({name: physical for (physical, _), name in names.items()}, keys, shape)

    @property
    def category_names(self) -> list[str]:
        """The columns that together tell a category of any key from all others."""
        return ["key", *self.column_types]

    def names_of(self, position: int) -> list[str]:
        """The columns that hold one key's members."""
        return list(self.keys[position])

    def types_of(self, position: int) -> list[pa.DataType]:
        """The category types of one key's members."""
        return list(self.keys[position].values())

    def entry(self, position: int, members: Sequence[Column]) -> dict[str, Column]:
        """By `category_names`, the expressions that stack one key, given those of its members."""
        filled = dict(zip(self.keys[position], members, strict=True))
        return {"key": F.lit(position)} | {
            name: filled[name] if name in filled else F.lit(None).cast(physical_type_name(type_))
            for name, type_ in self.column_types.items()
        }

    def stacked(self, position: int, statistics: Statistics) -> pa.Table:
        """One key's statistics as a table with the `category_names` and the sums."""
        columns = {name: pa.nulls(len(statistics), type_) for name, type_ in self.column_types.items()}
        columns.update(zip(self.keys[position], map(to_physical, statistics.categories), strict=True))
        positions = np.full(len(statistics), position, np.int32)
        return pa.table({"key": positions, **columns, **sums_to_columns(statistics)})

    def unstacked(self, cells: pa.Table) -> list[Statistics]:
        """Each key's statistics, from a stacked table."""
        by_cell = sums.of_table(cells, self.shape)
        columns = {name: cells[name].combine_chunks() for name in self.column_types}
        return [
            Statistics.of_moments(
                tuple(from_physical(columns[name].take(rows), type_) for name, type_ in key.items()), by_cell[rows]
            )
            for key, rows in zip(self.keys, rows_of_each(cells["key"].to_numpy(), len(self.keys)), strict=True)
        ]
