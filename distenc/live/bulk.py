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
from distenc.stats.statistics import Statistics, Table

#: The number of keys of each part by which the bounds of the ranges are chosen.
_SAMPLE_OF_A_PART = 200
_BYTES = pa.large_binary()
_SCHEMA = pa.schema({"key": _BYTES, "sums": _BYTES})


def sorted_entries(prefix: bytes, table: Table) -> Iterator[tuple[list[bytes], list[bytes]]]:
    """The keys and the sums of a table's categories, some at a time. SQLite writes sorted keys far faster."""
    for sorted_range in _sorted_ranges(prefix, table):
        for start in range(0, len(sorted_range), ENTRIES_AT_A_TIME):
            columns = sorted_range.slice(start, ENTRIES_AT_A_TIME).columns
            keys, sums = (column.to_numpy(zero_copy_only=False).tolist() for column in columns)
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


def _sorted_ranges(prefix: bytes, table: Table) -> Iterator[pa.Table | pa.RecordBatch]:
    """A table's entries in the order of their keys, as about as many ranges as it has parts.

    Each part is sorted, cut at the same bounds, and kept in a temporary file. A range is then one cut of each part.
    """
    parts = table.split()
    if len(parts) == 1:
        yield _sorted(prefix, table.read())
        return
    bounds = _bounds(prefix, parts)
    range_count = len(bounds) + 1
    with tempfile.TemporaryFile() as file:
        with pa.ipc.new_file(file, _SCHEMA) as writer:
            for part in parts:
                batch = _sorted(prefix, part.read())
                cuts = (bisect_left(batch["key"], bound, key=lambda key: key.as_py()) for bound in bounds)
                for start, stop in pairwise([0, *cuts, len(batch)]):
                    writer.write_batch(batch[start:stop])
        reader = pa.ipc.open_file(file)
        for number in range(range_count):
            cuts_of_range = [reader.get_batch(part * range_count + number) for part in range(len(parts))]
            yield pa.Table.from_batches(cuts_of_range).combine_chunks().sort_by("key")


def _sorted(prefix: bytes, statistics: Statistics) -> pa.RecordBatch:
    """The entries of some categories, in the order of their keys."""
    keys = places_of(prefix, statistics.categories, len(statistics))
    return pa.record_batch([keys, sums_as_bytes(statistics.sums)], _SCHEMA).sort_by("key")


def _bounds(prefix: bytes, parts: Sequence[Table]) -> list[bytes]:
    """Keys that cut all entries into about as many even ranges as there are parts. They come from a sample of each."""
    sample = []
    for statistics in (part.read() for part in parts):
        step = max(len(statistics) // _SAMPLE_OF_A_PART, 1)
        sampled = statistics.take(np.arange(0, len(statistics), step))
        sample += places_of(prefix, sampled.categories, len(sampled)).to_pylist()
    step = len(sample) // len(parts) + 1
    return sorted(sample)[step::step]
