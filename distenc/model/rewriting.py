"""Making a new table of a key's statistics from old ones, whether they lie in memory or in files."""

from __future__ import annotations

import pickle
import tempfile
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from distenc.spec.keys import Key
from distenc.stats import matching
from distenc.stats.arrow_columns import untyped_if_null
from distenc.stats.grouping import rows_of_each
from distenc.stats.hashing import hash_columns
from distenc.stats.statistics import Statistics, Store, Table, merge, parts_for, widest_types

#: Says for each category in a part of a table whether it stays.
Filter = Callable[[Statistics], NDArray[np.bool_]]


class Rewriter:
    """Merges and filters tables in this process, which holds a large one only a part at a time.

    A result goes to files if one of its sources lies in files. `routes.rewriting` leaves that case to an engine.
    """

    def __init__(self, store: Store, *, can_store: bool = True) -> None:
        self.store = store
        #: False on a cluster without a work folder, where `store` raises.
        self.can_store = can_store

    def merged(self, key: Key, tables: Sequence[Table]) -> Table:
        """One key's statistics for the rows of all these tables. None may have a category without a label."""
        fitted, *batches = tables
        if not batches:
            return fitted
        for batch in batches:
            batch_types = [untyped_if_null(member).type for member in batch.sample.categories]
            matching.convert_key(key, fitted.sample.categories, batch_types)  # raises as scoring the batch would
        if all(table.is_in_memory for table in tables):
            return merge(key, [table.read() for table in tables])
        return self._merged_in_files(key, tables)

    def filtered(self, table: Table, is_kept: Filter) -> Table:
        """The table with only some of its categories."""
        if table.is_in_memory:
            return kept_of(table, is_kept)
        return self._filtered_in_files(table, is_kept)

    def _merged_in_files(self, key: Key, tables: Sequence[Table]) -> Table:
        return self.store(_merged_by_bucket(key, tables))

    def _filtered_in_files(self, table: Table, is_kept: Filter) -> Table:
        return self.store(kept_of(part, is_kept) for part in table.split())


def kept_of(table: Table, is_kept: Filter) -> Statistics:
    """A copy of the categories that stay. It shares no memory with the others, which a pickle could carry along."""
    statistics = table.read()
    return statistics.take(np.flatnonzero(is_kept(statistics)))


def _merged_by_bucket(key: Key, tables: Sequence[Table]) -> Iterator[Statistics]:
    """Spread all categories over files on the local disk by their hash, and then merge each file."""
    types = widest_types(key, tables)
    buckets = parts_for(sum(table.footprint for table in tables))
    with tempfile.TemporaryDirectory(prefix="distenc-") as folder:
        files = [Path(folder, str(number)) for number in range(buckets)]
        parts_per_file = 0
        for part in (part for table in tables for part in table.parts()):
            parts_per_file += 1
            for file, rows in zip(files, rows_of_each(hash_columns(part.categories) % buckets, buckets), strict=True):
                with file.open("ab") as sink:
                    pickle.dump(part.take(rows), sink)
        for file in files:
            with file.open("rb") as source:
                parts = [pickle.load(source) for _ in range(parts_per_file)]
            file.unlink()
            yield merge(key, parts, types).labelled()
