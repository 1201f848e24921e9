"""A model's tables as the keys and the sums of entries, in bounded memory whatever their size."""

from __future__ import annotations

import sqlite3
import tempfile
from bisect import bisect_left
from collections.abc import Iterator, Sequence
from itertools import pairwise

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from distenc.export.row_values import python_values
from distenc.kernels.arrays import Floats
from distenc.live import entries
from distenc.live.stores import ENTRIES_AT_A_TIME
from distenc.stats.category_types import kind_of
from distenc.stats.physical import to_physical
from distenc.stats.statistics import Table

_BYTES = pa.large_binary()
_SCHEMA = pa.schema({"key": _BYTES, "sums": _BYTES})


def sorted_entries(prefix: bytes, table: Table) -> Iterator[tuple[list[bytes], list[bytes]]]:
    """The keys and the sums of a table's categories, some at a time. SQLite writes sorted keys far faster."""
    for sorted_range in _sorted_ranges(prefix, table):
        for batch in filter(len, sorted_range.to_batches(ENTRIES_AT_A_TIME)):
            keys, sums = (column.to_numpy(zero_copy_only=False).tolist() for column in batch.columns)
            yield keys, sums


def places_of(prefix: bytes, members: Sequence[pa.Array], count: int) -> pa.Array:
    """A prefix with the CATEGORY of each of a number of rows."""
    return _joined(pa.repeat(pa.scalar(prefix, _BYTES), count), *map(_as_members, members))


def sums_as_bytes(sums: Floats) -> pa.Array:
    """The bytes of each row of some sums, which are by row, channel and field."""
    rows, channels, fields = sums.shape
    type_ = pa.binary(channels * fields * sums.itemsize)
    return pa.Array.from_buffers(type_, rows, [None, pa.py_buffer(np.ascontiguousarray(sums))]).cast(_BYTES)


def scratch_table(columns: str) -> sqlite3.Connection:
    """A table "scratch" in a temporary file, which goes when it is closed."""
    connection = sqlite3.connect("")
    connection.execute(f"CREATE TABLE scratch ({columns})")
    return connection


def _as_members(values: pa.Array) -> pa.Array:
    """What `entries.as_member` gives for each value. Arrow does that for the kinds that large keys have."""
    physical = to_physical(values)
    if kind_of(physical.type) not in ("text", "integers"):
        return pa.array(map(entries.as_member, python_values(physical)), _BYTES)
    texts = physical.cast(pa.large_string()).cast(_BYTES)
    lengths = pc.binary_length(texts).cast(pa.large_string()).cast(_BYTES)
    return _joined(lengths, pa.scalar(b":", _BYTES), texts).fill_null(entries.NULL)


def _joined(*parts: pa.Array | pa.Scalar) -> pa.Array:
    """For each row, its bytes in all parts end to end."""
    return pc.binary_join_element_wise(*parts, pa.scalar(b"", _BYTES))


def _sorted_ranges(prefix: bytes, table: Table) -> Iterator[pa.Table]:
    """A table's entries in the order of their keys, as about as many ranges as it has parts.

    Each part is sorted, cut at the same bounds, and kept in a temporary file. A range is then one cut of each part.
    """
    parts = [table] if table.is_in_memory else table.split()
    bounds: list[bytes] = []
    with tempfile.TemporaryFile() as file:
        written_parts = 0
        with pa.ipc.new_file(file, _SCHEMA) as writer:
            for statistics in filter(len, (part.read() for part in parts)):
                keys = places_of(prefix, statistics.categories, len(statistics))
                batch = pa.record_batch([keys, sums_as_bytes(statistics.sums)], _SCHEMA).sort_by("key")
                keys = batch["key"]
                # A part has the categories of one hash, so the first one's quantiles are about those of all.
                bounds = bounds or [keys[len(keys) * cut // len(parts)].as_py() for cut in range(1, len(parts))]
                cuts = (bisect_left(keys, bound, key=lambda key: key.as_py()) for bound in bounds)
                for start, stop in pairwise([0, *cuts, len(keys)]):
                    writer.write_batch(batch[start:stop])
                written_parts += 1
        reader = pa.ipc.open_file(file)
        for number in range(len(parts)):
            batches = [reader.get_batch(part * len(parts) + number) for part in range(written_parts)]
            in_range = pa.Table.from_batches(batches, _SCHEMA)
            yield in_range.combine_chunks().sort_by("key") if written_parts > 1 else in_range
