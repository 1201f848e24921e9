"""How the buckets' parts of a table reach the driver: in messages if they are small, and else in files.

A bucket cannot ask the others how large a table is. But hashing gives it about the same fraction of every key, so it
applies the budget to its own parts, with some slack. The driver then applies it exactly.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from enum import Enum

from distenc.spec.keys import CellKey
from distenc.stats.statistics import Statistics, Table, concatenate, parts_for, widest_types
from distenc.storage.budget import Budget
from distenc.storage.parquet_tables import ParquetTable, to_parquet
from distenc.storage.places import Place

#: A bucket may send the driver this many times its even fraction of the budget.
_SLACK = 2


class Role(Enum):
    """What a table is for. The tables of each role have the whole budget to themselves."""

    #: A key's statistics by category, which the model holds.
    TOTALS = "totals"
    #: A key's statistics by category in a batch alone, without its history.
    BATCH = "batch"
    #: A key's statistics by category and fold.
    CELLS = "cells"
    #: The statistics of the folds themselves, which are always in memory.
    FOLDS = "folds"
    #: The labels that arrive after the clock.
    WAITING = "waiting"


@dataclass(frozen=True)
class Part:
    """One bucket's part of a table. No two parts have a category in common."""

    role: Role
    #: The position of its key, or 0 if the role has a single table.
    position: int
    bucket: int
    table: Table

    def __sizeof__(self) -> int:
        return self.table.__sizeof__()


@dataclass(frozen=True)
class Buckets:
    """The number of buckets in a job, and where they leave what the driver should not hold."""

    count: int
    budget: Budget
    #: A work folder, unless there is none or the job cannot need one.
    folder: Place | None
    #: Whether the tables could be larger than the budget.
    may_exceed_budget: bool = True

    @classmethod
    def for_footprint(cls, footprint: int, budget: Budget) -> Buckets:
        """The buckets for a job in which all cells together have this footprint."""
        may_exceed_budget = footprint > budget.rows
        folder = budget.new_folder_if_possible() if may_exceed_budget else None
        return cls(parts_for(footprint), budget, folder, may_exceed_budget)

    def hand_over(self, bucket: int, role: Role, tables: dict[int, Statistics]) -> list[Part]:
        """In a bucket's task: its parts of the tables of one role, by position, as they are sent to the driver."""
        allowance = replace(self.budget, rows=_SLACK * self.budget.rows // self.count)
        is_admitted = allowance.admits([statistics.footprint for statistics in tables.values()])
        parts = []
        for (position, statistics), admitted in zip(tables.items(), is_admitted, strict=True):
            table: Table = statistics
            if not admitted and self.may_exceed_budget and role is not Role.FOLDS:
                file = self._file(role, position, str(bucket))
                file.write_from_task(to_parquet(statistics))
                table = ParquetTable.of([file], statistics.types, statistics.footprint)
            if len(statistics):
                parts.append(Part(role, position, bucket, table))
        return parts

    def assemble(self, role: Role, keys: Sequence[CellKey], parts: Iterable[Part], shape: Sequence[int]) -> list[Table]:
        """On the driver: the table of one role for each key, from the parts that it has received."""
        by_position: defaultdict[int, list[Part]] = defaultdict(list)
        for part in sorted(parts, key=lambda part: part.bucket):
            if part.role is role:
                by_position[part.position].append(part)
        footprints = [sum(part.table.footprint for part in by_position[position]) for position in range(len(keys))]
        tables: list[Table] = []
        for position, (key, admitted) in enumerate(zip(keys, self.budget.admits(footprints), strict=True)):
            key_parts = by_position[position]
            if not key_parts:
                tables.append(Statistics.empty(len(key), shape))
            elif admitted or not self.may_exceed_budget or role is Role.FOLDS:
                tables.append(concatenate(key, [part.table.read() for part in key_parts]))
            else:
                tables.append(self._in_files(key, key_parts, footprints[position]))
        return tables

    def _in_files(self, key: CellKey, parts: Sequence[Part], footprint: int) -> ParquetTable:
        """A table with a file for each part. The driver writes those that came in memory, or in other types."""
        types = widest_types(key, [part.table for part in parts])
        files = [self._file(part.role, part.position, str(part.bucket)) for part in parts]
        for part, file in zip(parts, files, strict=True):
            if part.table.is_in_memory or list(part.table.types) != types:
                statistics = concatenate(key, [part.table.read()], types)
                file.unlink()
                file.write_from_task(to_parquet(statistics))
        return ParquetTable.of(files, types, footprint)

    def _file(self, role: Role, position: int, name: str) -> Place:
        if self.folder is None:
            self.budget.check_has_folder()
        assert self.folder is not None
        return self.folder / f"{role.value}-{position}" / f"{name}.parquet"
