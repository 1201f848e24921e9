"""Merging and filtering large tables by an engine's tasks. The driver only learns the names of the new files."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import partial
from typing import NamedTuple

import pyarrow as pa

from distenc.model.rewriting import Filter, Rewriter, kept_of
from distenc.pieces.messages import Inbox, Message, Parcel, Result, TableRows
from distenc.pieces.runner import Runner
from distenc.spec.keys import Key
from distenc.stats.hashing import hash_columns
from distenc.stats.statistics import Statistics, Table, merge, parts_for, widest_types
from distenc.storage.budget import Budget
from distenc.storage.parquet_tables import ParquetTable, to_parquet
from distenc.storage.places import Place


class _Written(NamedTuple):
    """One file of a new table."""

    number: int
    footprint: int


class TaskRewriter(Rewriter):
    """A rewriter on an engine. The driver still does what fits in one part, or what the workers cannot reach."""

    def __init__(self, find_runner: Callable[[], Runner | None], budget: Budget) -> None:
        """`find_runner` gives the engine's runner, or None if its workers cannot run distenc."""
        super().__init__(budget.store, can_store=budget.has_folder)
        self._find_runner = find_runner
        self._budget = budget

    def _merged_in_files(self, key: Key, tables: Sequence[Table]) -> Table:
        # A power of two seldom changes from one batch to the next, and until then each old file goes to one bucket.
        buckets = 1 << (parts_for(sum(table.footprint for table in tables)) - 1).bit_length()
        if not (started := self._start(tables, buckets)):
            return super()._merged_in_files(key, tables)
        runner, folder = started
        types = widest_types(key, tables)
        parts = [part for table in tables for part in table.split()]
        sent = runner.run(partial(_by_bucket, buckets), parts, addresses=buckets)
        written = runner.collect(partial(_merge_bucket, key, types, folder), range(buckets), sent.parcels())
        return _table_of(list(filter(None, written)), folder, types)

    def _filtered_in_files(self, table: Table, is_kept: Filter) -> Table:
        parts = table.split()
        if not (started := self._start([table], len(parts))):
            return super()._filtered_in_files(table, is_kept)
        runner, folder = started
        written = runner.collect(partial(_filter_part, is_kept, folder), range(len(parts)), parts)
        return _table_of(written, folder, table.types)

    def _start(self, tables: Sequence[Table], tasks: int) -> tuple[Runner, Place] | None:
        """The runner and the folder for a new table, or None if the driver is to make it."""
        runner = self._find_runner() if tasks > 1 else None
        if runner is None:
            return None
        folder = self._budget.new_folder()
        if not self._budget.on_this_machine:
            marker = folder / "_reached"
            marker.write(b"")
            files = [marker, *(table.files[0] for table in tables if isinstance(table, ParquetTable))]
            (are_reached,) = runner.collect(_all_exist, [tuple(file.url for file in files)])
            if not are_reached:
                return None
        return runner, folder


def _table_of(written: Sequence[_Written], folder: Place, types: Sequence[pa.DataType]) -> ParquetTable:
    files = [_file(folder, number) for number, _ in sorted(written)]
    return ParquetTable.of(files, types, sum(footprint for _, footprint in written))


def _file(folder: Place, number: int) -> Place:
    return folder / f"{number}.parquet"


# The functions below run in tasks.


def _all_exist(urls: Sequence[str]) -> bool:
    try:
        return all(Place.of(url).exists() for url in urls)
    except Exception:  # each store, and a missing package for it, raises its own
        return False


def _by_bucket(buckets: int, part: Table) -> Result:
    statistics = part.read()
    if not len(statistics):
        return Result()
    return Result(messages=[Message(hash_columns(statistics.categories) % buckets, TableRows(statistics))])


def _merge_bucket(
    key: Key, types: Sequence[pa.DataType], folder: Place, bucket: int, parcels: Sequence[Parcel]
) -> _Written | None:
    received = [part.rows for part in Inbox.of(parcels).of_class(TableRows)]
    return _write(merge(key, received, types).labelled(), folder, bucket) if received else None


def _filter_part(is_kept: Filter, folder: Place, number: int, part: Table) -> _Written:
    return _write(kept_of(part, is_kept), folder, number)


def _write(statistics: Statistics, folder: Place, number: int) -> _Written:
    _file(folder, number).write_from_task(to_parquet(statistics))
    return _Written(number, statistics.footprint)
