"""How a bucket's parts of the model's tables reach the driver: in its report if they are small, and else in files.

A bucket cannot ask the others how large a table is. But hashing gives it about the same fraction of every key, so it
has a fraction of the budget for its own parts. The driver then applies the budget exactly.
"""

from __future__ import annotations

from dataclasses import dataclass, replace
from enum import Enum

from distenc.errors import NoWorkDirError
from distenc.stats.statistics import Statistics, Table, admitted
from distenc.storage.parquet_tables import ParquetTable, to_parquet
from distenc.storage.places import Place


class Role(Enum):
    """What a table is for. The tables of each role have the whole budget to themselves."""

    #: A key's statistics by category, which the model holds.
    TOTALS = "totals"
    #: A key's statistics by category in a batch alone, without its history.
    BATCH = "batch"
    #: The labels that arrive after the clock.
    WAITING = "waiting"


@dataclass(frozen=True)
class TablePart:
    """One bucket's part of a table. No two parts have a category in common."""

    role: Role
    #: The position of its key, or 0 for the waiting labels.
    position: int
    bucket: int
    table: Table

    def __sizeof__(self) -> int:
        return self.table.__sizeof__()


@dataclass(frozen=True)
class Buckets:
    """The number of buckets in a job, and where they leave what the driver should not hold."""

    count: int
    #: The footprint that each may report, for each encoder and role.
    allowance: int
    #: A work folder, unless there is none or the job cannot need one.
    folder: Place | None
    #: What the error says if a part must go to a file, and there is no folder.
    shortage: str

    def of_encoder(self, number: int) -> Buckets:
        """The buckets with a folder for the files of one encoder alone."""
        return replace(self, folder=self.folder and self.folder / str(number))

    def hand_over(self, bucket: int, role: Role, tables: dict[int, Statistics]) -> list[TablePart]:
        """In a bucket's task: its parts of the tables of one role, by position, as they are reported."""
        fits = admitted([statistics.footprint for statistics in tables.values()], self.allowance)
        parts = []
        for (position, statistics), is_admitted in zip(tables.items(), fits, strict=True):
            if len(statistics):
                part = TablePart(role, position, bucket, statistics)
                parts.append(part if is_admitted else self.written(part, statistics))
        return parts

    def written(self, part: TablePart, statistics: Statistics) -> TablePart:
        """A part with these statistics, in files that each suit one task."""
        if self.folder is None:
            raise NoWorkDirError(self.shortage)
        files = []
        for number, rows in enumerate(statistics.split()):
            files.append(self.folder / f"{part.role.value}-{part.position}" / f"{part.bucket}-{number}.parquet")
            files[-1].write_from_task(to_parquet(rows))
        return replace(part, table=ParquetTable.of(files, statistics.types, statistics.footprint))
