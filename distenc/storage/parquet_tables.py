"""Statistics that stay in Parquet files, because no one process should hold them, and which keys those are."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np
import pyarrow as pa

from distenc import errors
from distenc.kernels.arrays import Floats
from distenc.kernels.pooling import FIELDS
from distenc.stats import categories as keys
from distenc.stats import physical as plain
from distenc.stats.statistics import Statistics
from distenc.storage.places import Place

if TYPE_CHECKING:
    from distenc.model.lookup import Lookup

#: A file is read whole, so it holds about this many categories.
ROWS_PER_FILE = 500_000
#: Against `broadcast_rows`, a category counts once for so many bytes of its own and of its sums or terms.
BYTES_PER_ROW = 64


@dataclass(frozen=True)
class Stored:
    """One key's statistics. Each category is in one file, whose columns are `member_names` and `sum_names`."""

    folder: Place
    files: tuple[Place, ...]
    #: A few of the rows, which fail every check of types that the whole table would.
    sample: Statistics
    #: Copies that an engine has made in other types.
    converted: dict[tuple[pa.DataType, ...], Stored] = field(default_factory=dict, compare=False, init=False)

    @classmethod
    def of(cls, folder: Place, types: Sequence[pa.DataType], count: int | None = None) -> Stored:
        """The first `count` numbered files of a folder, or all of its Parquet files."""
        listed = (folder / name for name in folder.names() if name.endswith(".parquet")) if count is None else ()
        files = (*listed, *(file_in(folder, number) for number in range(count or 0)))
        if not files:
            raise errors.lost_file(f"The table in {folder.url!r}")
        kept: list[Statistics] = []
        for file in files:
            both = Statistics.join([*kept, _read(file, types)])
            sample = both.take(np.unique(np.concatenate([keys.telling(member) for member in both.categories])))
            kept = [sample]
            if all(len(member.drop_null()) for member in sample.categories) and not any(
                map(pa.types.is_floating, types)
            ):
                break
        return cls(folder, files, Statistics(tuple(map(keys.untyped_if_null, sample.categories)), sample.sums))

    @classmethod
    def written(cls, parts: Iterable[Statistics], folder: Place) -> Stored:
        for number, part in enumerate(parts):
            file_in(folder, number).write(to_parquet(part))
        return cls.of(folder, part.types, number + 1)

    def __sizeof__(self) -> int:
        return self.sample.__sizeof__()

    @property
    def types(self) -> tuple[pa.DataType, ...]:
        return self.sample.types

    @cached_property
    def counts(self) -> Floats:
        """For each file, by channel."""
        return np.array([part.counts.sum(axis=0) for part in self.parts()])

    def part(self, number: int) -> Statistics:
        return _read(self.files[number], self.types)

    def parts(self) -> Iterator[Statistics]:
        return map(self.part, range(len(self.files)))


Table = Statistics | Stored


def sample_of(table: Table) -> Statistics:
    """Categories that stand for all when types are checked."""
    return table.sample if isinstance(table, Stored) else table


def parts_of(statistics: Table) -> Iterator[Statistics]:
    """Pieces that each suit a file. There is at least one."""
    if isinstance(statistics, Stored):
        return statistics.parts()
    step = max(ROWS_PER_FILE * len(statistics) // max(weight(statistics), 1), 1)
    return (statistics.take(slice(start, start + step)) for start in range(0, max(len(statistics), 1), step))


def size(table: Table) -> int:
    """The number of categories."""
    return len(table) if isinstance(table, Statistics) else sum(map(_rows_in, table.files))


def weight(table: Statistics | Lookup) -> int:
    """What a table counts against `broadcast_rows`."""
    return max(len(table), table.__sizeof__() // BYTES_PER_ROW)


def admitted(weights: Sequence[float], budget: float) -> list[bool]:
    """Which tables are held in memory and broadcast: the lightest, as far as the budget goes."""
    sequence = np.argsort(weights, kind="stable")
    fits = np.empty(len(weights), bool)
    fits[sequence] = np.cumsum(np.asarray(weights, float)[sequence]) <= budget
    return list(fits.tolist())


def gathered(tables: Sequence[Table], budget: int) -> list[Table]:
    """Read in the stored tables that fit after all, as those can whose cells did not."""
    result = list(tables)
    left = budget - sum(weight(table.labelled()) for table in tables if isinstance(table, Statistics))
    for position, table in enumerate(tables):
        if isinstance(table, Stored):
            parts, total = [], 0
            for part in table.parts():
                parts.append(part)
                if (total := total + weight(part)) > left:
                    break
            else:
                result[position], left = Statistics.join(parts), left - total
    return result


def file_in(folder: Place, name: int | str) -> Place:
    return folder / f"{name}.parquet"


def member_names(members: int) -> list[str]:
    return [f"key_{position}" for position in range(members)]


def sum_names(shape: Sequence[int]) -> list[list[str]]:
    """The columns of sums with so many channels and fields."""
    return [[f"{field}_{channel}" if channel else field for field in FIELDS[: shape[1]]] for channel in range(shape[0])]


def sum_columns(sums: Floats) -> dict[str, Floats]:
    by_channel = zip(sum_names(sums.shape[1:]), sums.transpose(1, 2, 0), strict=True)
    return {name: column for names, fields in by_channel for name, column in zip(names, fields, strict=True)}


def sums_in(table: pa.Table, shape: Sequence[int]) -> Floats:
    columns = [table[name].to_numpy() for names in sum_names(shape) for name in names]
    return np.column_stack(columns).astype(np.float64, copy=False).reshape(len(table), *shape)


def is_count(name: str) -> bool:
    """Files hold these columns as integers."""
    return name.startswith("count")


def to_parquet(statistics: Statistics) -> bytes:
    import pyarrow.parquet as pq

    members = dict(zip(member_names(len(statistics.types)), map(plain.to_plain, statistics.categories), strict=True))
    sums = {name: own.astype(np.int64) if is_count(name) else own for name, own in sum_columns(statistics.sums).items()}
    sink = pa.BufferOutputStream()
    pq.write_table(pa.table(members | sums), sink, use_dictionary=list(sums))
    return bytes(sink.getvalue())


def from_parquet(content: bytes, types: Sequence[pa.DataType]) -> Statistics:
    import pyarrow.parquet as pq

    # One of Arrow's threads may let go of the buffer last. If it were Python's, that would abort an exiting process.
    copy = pa.BufferOutputStream()
    copy.write(content)
    table = pq.ParquetFile(pa.BufferReader(copy.getvalue())).read()
    categories, channels = tuple(map(plain.from_plain, table.columns, types)), sum(map(is_count, table.column_names))
    return Statistics(categories, sums_in(table, (channels, (table.num_columns - len(types)) // channels)))


def _rows_in(file: Place) -> int:
    import pyarrow.parquet as pq

    return int(pq.read_metadata(file.path, filesystem=file.fs).num_rows)


def _read(file: Place, types: Sequence[pa.DataType]) -> Statistics:
    try:
        return from_parquet(file.read(), types)
    except FileNotFoundError as error:
        raise errors.lost_file(f"The file {file.url!r}") from error
