"""Statistics in Parquet files: their columns, and tables that stay in files because no process should hold them."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np
import pyarrow as pa

from distenc.kernels.arrays import Floats
from distenc.stats.aggregates import aggregate_with
from distenc.stats.arrow_columns import untyped_if_null
from distenc.stats.matching import witness_rows
from distenc.stats.physical import from_physical, to_physical
from distenc.stats.statistics import Statistics, Table
from distenc.storage.places import Place

#: A folder keeps many small files, so each has no more than a reader needs. The manifest has the types.
_COMPACT = {"compression": "zstd", "write_statistics": False, "store_schema": False}


@dataclass(frozen=True, eq=False)
class ParquetTable(Table):
    """One key's statistics in the Parquet files of one folder. Each category is in one file."""

    files: tuple[Place, ...]
    _sample: Statistics
    #: None if it has to be measured.
    _known_footprint: int | None
    #: Copies of the table that an engine has made, by their types.
    copies: dict[tuple[pa.DataType, ...], ParquetTable] = field(default_factory=dict, init=False)

    is_in_memory = False

    @classmethod
    def of(cls, files: Sequence[Place], types: Sequence[pa.DataType], footprint: int | None = None) -> ParquetTable:
        """The table in some files, of which there is at least one. A known footprint saves a read of them all."""
        return cls(tuple(files), _sample_of(files, types), footprint)

    @classmethod
    def write(cls, parts: Iterable[Statistics], folder: Place) -> ParquetTable:
        """Write one or more parts of the same types to a folder."""
        files = []
        footprint = 0
        for number, part in enumerate(parts):
            files.append(folder / f"{number}.parquet")
            files[-1].write(to_parquet(part))
            footprint += part.footprint
        return cls.of(files, part.types, footprint)

    def __sizeof__(self) -> int:
        return self._sample.__sizeof__()

    @property
    def sample(self) -> Statistics:
        return self._sample

    @property
    def size(self) -> int:
        import pyarrow.parquet as pq

        return sum(pq.read_metadata(file.path, filesystem=file.fs).num_rows for file in self.files)

    @property
    def footprint(self) -> int:
        return self._measures[0] if self._known_footprint is None else self._known_footprint

    @property
    def label_counts(self) -> Floats:
        return self._measures[1]

    @property
    def folder_url(self) -> str:
        return self.files[0].parents()[0].url

    @property
    def work_folders(self) -> set[Any]:
        return {table.files[0].owner for table in (self, *self.copies.values())} - {None}

    def split(self) -> list[ParquetTable]:
        """A table for each file. Their footprints are the mean one."""
        return [ParquetTable((file,), self._sample, self.footprint // len(self.files)) for file in self.files]

    def read(self) -> Statistics:
        return Statistics.join([_read_file(file, self.types) for file in self.files])

    def fitted(self) -> ParquetTable:
        """The table itself. Whoever writes a key's statistics leaves the unlabelled categories out."""
        return self

    @cached_property
    def _measures(self) -> tuple[int, Floats]:
        """The footprint and the label counts, from one read of the files."""
        by_file = [
            (part.footprint, part.label_counts) for part in (_read_file(file, self.types) for file in self.files)
        ]
        footprints, label_counts = zip(*by_file, strict=True)
        return sum(footprints), np.sum(label_counts, axis=0)


def member_names(members: int) -> list[str]:
    """The names of the columns that hold the categories of a key with this number of members."""
    return [f"key_{position}" for position in range(members)]


def sum_names(channels: int, fields: Sequence[str]) -> list[list[str]]:
    """By channel and field, the names of the columns that hold sums."""
    return [[f"{name}_{channel}" if channel else name for name in fields] for channel in range(channels)]


def is_count(name: str) -> bool:
    """Whether a column holds counts. Files have those as integers."""
    return name.startswith("count")


def sums_to_columns(statistics: Statistics) -> dict[str, Floats]:
    """The sums of some statistics, as named columns."""
    sums = statistics.sums
    by_channel = zip(sum_names(sums.shape[1], statistics.aggregate.fields), sums.transpose(1, 2, 0), strict=True)
    return {name: column for names, fields in by_channel for name, column in zip(names, fields, strict=True)}


def sums_from_columns(table: pa.Table, channels: int, fields: Sequence[str]) -> Floats:
    """The sums that an Arrow table holds, by row, channel and field."""
    columns = [table[name].to_numpy() for names in sum_names(channels, fields) for name in names]
    return np.column_stack(columns).astype(np.float64, copy=False).reshape(len(table), channels, len(fields))


def to_parquet(statistics: Statistics) -> bytes:
    """The content of a file that holds these statistics."""
    import pyarrow.parquet as pq

    names = member_names(len(statistics.categories))
    members = dict(zip(names, map(to_physical, statistics.categories), strict=True))
    sums = {
        name: column.astype(np.int64) if is_count(name) else column
        for name, column in sums_to_columns(statistics).items()
    }
    sink = pa.BufferOutputStream()
    pq.write_table(pa.table(members | sums), sink, use_dictionary=list(sums), **_COMPACT)
    return bytes(sink.getvalue())


def file_contents(table: Table) -> Iterator[bytes]:
    """The content of a file for each part of a table. Files that it has already are taken as they are."""
    if isinstance(table, ParquetTable):
        return (file.read_expected() for file in table.files)
    return map(to_parquet, table.parts())


def from_parquet(content: bytes, types: Sequence[pa.DataType]) -> Statistics:
    """The statistics in a file's content, given the category types of its key."""
    import pyarrow.parquet as pq

    # One of Arrow's threads may let go of the buffer last. If it were Python's, that would abort an exiting process.
    copy = pa.BufferOutputStream()
    copy.write(content)
    table = pq.ParquetFile(pa.BufferReader(copy.getvalue())).read()
    names = table.column_names[len(types) :]
    channels = sum(map(is_count, names))
    fields = names[: len(names) // channels]  # the first channel's names have no ending
    categories = tuple(map(from_physical, table.columns, types))
    return Statistics(categories, sums_from_columns(table, channels, fields), aggregate_with(fields))


def _read_file(file: Place, types: Sequence[pa.DataType]) -> Statistics:
    return from_parquet(file.read_expected(), types)


def _sample_of(files: Sequence[Place], types: Sequence[pa.DataType]) -> Statistics:
    """The `witness_rows` of every member. For floats that takes all files, and otherwise nearly always the first."""
    has_floats = any(map(pa.types.is_floating, types))
    sample = None
    for file in files:
        rows = _read_file(file, types) if sample is None else Statistics.join([sample, _read_file(file, types)])
        sample = rows.take(np.unique(np.concatenate([witness_rows(member) for member in rows.categories])))
        if not has_floats and all(member.null_count < len(member) for member in sample.categories):
            break
    assert sample is not None
    return sample.with_rows(map(untyped_if_null, sample.categories), sample.sums)
