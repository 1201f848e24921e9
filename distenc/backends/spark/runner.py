"""Arrow tables from task to task. Each travels whole, as one binary value, so Spark never looks at its rows."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator
from itertools import groupby
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray
from pyspark.sql import DataFrame

from distenc.backends.spark.partitioning import routes
from distenc.stats.grouping import rows_by_number

#: An address and a table. Addresses below 0 are the driver's.
Letter = tuple[int, pa.Table]
DRIVER = -1

_SCHEMA = pa.schema({"route": pa.int64(), "address": pa.int64(), "letter": pa.binary()})
_SPARK_SCHEMA = "route long, address long, letter binary"
_PRIME = 1_000_003  # addresses that differ only in their high bits still go to different tasks
_BATCH_BYTES = 4 << 20


def to_bytes(table: pa.Table) -> bytes:
    sink = pa.BufferOutputStream()
    with pa.ipc.new_stream(sink, table.schema) as writer:
        writer.write_table(table)
    return bytes(sink.getvalue())


def from_bytes(letters: Iterable[bytes]) -> pa.Table:
    """The rows of all the letters."""
    return pa.concat_tables((pa.ipc.open_stream(letter).read_all() for letter in letters), promote_options="default")


def addressed(table: pa.Table, addresses: NDArray[Any]) -> Iterator[Letter]:
    """The rows of each address."""
    if groups := rows_by_number(addresses):
        table, first = table.take(np.concatenate(list(groups.values()))), 0  # one `take` for all is faster
        for address, rows in groups.items():
            yield address, table.slice(first, len(rows))
            first += len(rows)


def send(rows: DataFrame, write: Callable[[Iterator[pa.RecordBatch]], Iterator[Letter]], tasks: int) -> DataFrame:
    """The letters that `write` makes of each partition."""
    return rows.mapInArrow(
        lambda batches: _posted(((to, to_bytes(t)) for to, t in write(batches)), tasks), _SPARK_SCHEMA
    )


def answer(letters: DataFrame, reply: Callable[[int, pa.Table], Iterator[Letter]], tasks: int) -> DataFrame:
    """The letters that `reply` makes of each address and all its rows, and those for the driver as they are."""

    def replies(batches: Iterator[pa.RecordBatch]) -> Iterator[tuple[int, bytes]]:
        arrived = [
            pair for b in batches for pair in zip(b["address"].to_pylist(), b["letter"].to_pylist(), strict=True)
        ]
        for address, own in groupby(sorted(arrived), lambda pair: pair[0]):
            if address < 0:
                yield from own
            else:
                yield from ((to, to_bytes(table)) for to, table in reply(address, from_bytes(sent for _, sent in own)))

    return letters.repartition(tasks, "route").mapInArrow(
        lambda batches: _posted(replies(batches), tasks), _SPARK_SCHEMA
    )


def _posted(letters: Iterable[tuple[int, bytes]], tasks: int) -> Iterator[pa.RecordBatch]:
    by_task, waiting, size = routes(tasks), [], 0
    for address, letter in letters:
        waiting.append({"route": by_task[address % _PRIME % tasks], "address": address, "letter": letter})
        if (size := size + len(letter)) > _BATCH_BYTES:
            yield pa.RecordBatch.from_pylist(waiting, _SCHEMA)
            waiting, size = [], 0
    if waiting:
        yield pa.RecordBatch.from_pylist(waiting, _SCHEMA)
