"""Python functions as Spark's tasks, and moving what they give to each other and to the driver.

All functions that are mapped between two exchanges run in one `mapInArrow`. What leaves a task is pickled, and travels
as rows that each hold an address and a *chunk* of the pickle, so Spark never looks inside.

An error in the data is caught where a task's results are packed, and sent on in their place. That way the driver raises
it as the error that it is, and Spark does not run the task again for it.
"""

from __future__ import annotations

import hashlib
import pickle
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial, reduce
from itertools import groupby
from operator import itemgetter
from typing import Any

import pyarrow as pa
from pyspark.sql import DataFrame, SparkSession

from distenc.backends.spark import transfer
from distenc.backends.spark.partitioning import partition_keys
from distenc.errors import DistencError
from distenc.pieces.messages import Inbox, Message, joined

Batches = Iterator[pa.RecordBatch]
#: An address, and something that is sent there.
Addressed = tuple[int, Any]

MOST_TASKS = 4096

_SCHEMA = pa.schema({"partition_key": pa.int64(), "address": pa.int64(), "chunk": pa.binary()})
_SPARK_SCHEMA = "partition_key long, address long, chunk binary"
#: A pickle is cut into chunks of this number of bytes. Smaller ones go to Spark once they have as many together.
_CHUNK_BYTES = 4 << 20
#: Items of up to this number of bytes travel within the function that all tasks get, which saves a shuffle.
_BYTES_IN_FUNCTION = 1 << 20
#: A chunk starts with the hash of its pickle, and then its number among the pickle's chunks. With a random id in
#: place of the hash, Spark would find that a task which it repeats gives other rows, and would fail the job.
_ID_BYTES = 16
_NUMBER_BYTES = 4
#: A task's messages are joined as if they went to this number of addresses.
_TYPICAL_ADDRESSES = 20


@dataclass(frozen=True)
class Lazy:
    """Results that are not computed yet: those that a function yields from each partition of a frame.

    Results that are used twice are computed twice, since not every platform can cache a frame.
    """

    frame: DataFrame
    compute: Callable[[Batches], Iterator[Any]]

    @classmethod
    def of_rows(cls, frame: DataFrame, most_rows: int) -> Lazy:
        """A frame's rows, as results that each are an Arrow table of up to about `most_rows`. None is empty."""
        return cls(frame, partial(_tables, most_rows=most_rows))

    @classmethod
    def of_items(cls, session: SparkSession, items: Sequence[Any], most_tasks: int) -> Lazy:
        """Items that the driver has, as results in their sequence. Each task has a stretch of them."""
        tasks = min(len(items), most_tasks)
        chunks = [
            (number * tasks // len(items), chunk)
            for number, item in enumerate(items)
            for chunk in to_chunks((number, item))
        ]
        if sum(len(chunk) for _, chunk in chunks) <= _BYTES_IN_FUNCTION:
            return cls(session.range(0, tasks, 1, tasks), partial(_items_of_task, chunks))
        keys = partition_keys(tasks)[[task for task, _ in chunks]]
        columns = [pa.array(keys, pa.int64()), pa.array([chunk for _, chunk in chunks], pa.binary())]
        frame = transfer.send(session, ["partition_key", "chunk"], columns)
        return cls(frame.repartition(tasks, "partition_key"), _items)

    def map(self, function: Callable[[Any], Any]) -> Lazy:
        """What a function gives for each result."""
        return Lazy(self.frame, partial(_mapped, function, self.compute))

    def collect(self) -> list[Any]:
        """Compute the results, and bring them to the driver in any sequence."""
        chunks = transfer.collect(self._as_chunks(_for_driver, 1).select("chunk"))["chunk"]
        return _unless_failed(from_chunks(chunks.to_pylist()))

    def as_rows(self, schema: Any) -> DataFrame:
        """The lazy frame of results that each are an Arrow table."""
        return self.frame.mapInArrow(partial(_batches_of_tables, self.compute), schema)

    def as_messages(self) -> DataFrame:
        """The lazy frame of "address" and "chunk", of results that each are messages. An error fails its task."""
        return self._as_chunks(_by_address, 1, sends_errors=False).select("address", "chunk")

    def _as_chunks(
        self, outgoing_of: Callable[[Any], Iterable[Addressed]], tasks: int, *, sends_errors: bool = True
    ) -> DataFrame:
        """The results as a lazy frame of chunks, for some tasks. `outgoing_of` says what a result sends, and where."""
        return self.frame.mapInArrow(partial(_pack, self.compute, outgoing_of, tasks, sends_errors), _SPARK_SCHEMA)


def exchanged(senders: Sequence[Lazy], addresses: int) -> Lazy:
    """Each address that gets a message, with its `Inbox`. Each of the senders' results is a list of messages."""
    frames = (sender._as_chunks(_by_address, addresses) for sender in senders)
    sent = reduce(lambda first, second: first.union(second), frames)
    return Lazy(sent.repartition(addresses, "partition_key"), _inboxes)


def to_chunks(content: Any) -> Iterator[bytes]:
    """The pickle of something, in chunks. Spark holds a value several times over, so none may be large."""
    pickled = memoryview(pickle.dumps(content, pickle.HIGHEST_PROTOCOL))
    pickle_id = hashlib.sha256(pickled).digest()[:_ID_BYTES]
    for number, start in enumerate(range(0, len(pickled), _CHUNK_BYTES)):
        yield pickle_id + number.to_bytes(_NUMBER_BYTES, "big") + pickled[start : start + _CHUNK_BYTES]


def from_chunks(chunks: Iterable[bytes]) -> list[Any]:
    """All that `to_chunks` made these chunks of."""
    contents = []
    # A shuffle delivers in any sequence. Sorted by their hashes, floats are added up alike at every run.
    for _, group in groupby(sorted(chunks), lambda chunk: chunk[:_ID_BYTES]):
        by_number = [list(copies) for _, copies in groupby(group)]  # two senders may have sent the same
        pickled = b"".join(memoryview(copies[0])[_ID_BYTES + _NUMBER_BYTES :] for copies in by_number)
        contents += [pickle.loads(pickled) for _ in by_number[0]]
    return contents


@dataclass(frozen=True)
class _Failure:
    """An error on its way to the driver."""

    error: DistencError


def _unless_failed(contents: list[Any]) -> list[Any]:
    """Some contents, unless there is an error among them, which is raised."""
    for content in contents:
        if isinstance(content, _Failure):
            raise content.error
    return contents


# The functions below run in tasks.


def _tables(batches: Batches, most_rows: int) -> Iterator[pa.Table]:
    gathered = []
    size = 0
    for batch in batches:
        gathered.append(batch)
        size += len(batch)
        if size >= most_rows:
            yield pa.Table.from_batches(gathered)
            gathered = []
            size = 0
    if size:
        yield pa.Table.from_batches(gathered)


def _items(batches: Batches) -> Iterator[Any]:
    return _in_sequence(chunk for batch in batches for chunk in batch["chunk"].to_pylist())


def _items_of_task(chunks: Sequence[tuple[int, bytes]], batches: Batches) -> Iterator[Any]:
    """The items of one task, given every chunk with its task's number. The batches hold that number, as "id"."""
    numbers = {number for batch in batches for number in batch["id"].to_pylist()}
    return _in_sequence(chunk for number, chunk in chunks if number in numbers)


def _in_sequence(chunks: Iterable[bytes]) -> Iterator[Any]:
    return (item for _, item in sorted(from_chunks(chunks), key=itemgetter(0)))


def _inboxes(batches: Batches) -> Iterator[tuple[int, Inbox]]:
    arrived = [
        pair for batch in batches for pair in zip(batch["address"].to_pylist(), batch["chunk"].to_pylist(), strict=True)
    ]
    for address, pairs in groupby(sorted(arrived, key=itemgetter(0)), itemgetter(0)):
        yield address, Inbox.of([_unless_failed(from_chunks(chunk for _, chunk in pairs))])


def _mapped(
    function: Callable[[Any], Any], compute: Callable[[Batches], Iterator[Any]], batches: Batches
) -> Iterator[Any]:
    return map(function, compute(batches))


def _batches_of_tables(compute: Callable[[Batches], Iterator[pa.Table]], batches: Batches) -> Batches:
    for table in compute(batches):
        yield from table.to_batches()


def _by_address(messages: list[Message]) -> Iterator[Addressed]:
    """The contents of some messages, divided by address. Each row of a message may have another."""
    for message in joined(messages, _TYPICAL_ADDRESSES):
        for address, part in message.split(message.addresses):
            yield address, part.content


def _for_driver(result: Any) -> list[Addressed]:
    return [(0, result)]


def _pack(
    compute: Callable[[Batches], Iterator[Any]],
    outgoing_of: Callable[[Any], Iterable[Addressed]],
    tasks: int,
    sends_errors: bool,
    batches: Batches,
) -> Batches:
    """Compute a partition's results, and give the chunks of what is to be sent for them."""

    def outgoing() -> Iterator[Addressed]:
        try:
            for result in compute(batches):
                yield from outgoing_of(result)
        except DistencError as error:
            if not sends_errors:
                raise
            yield 0, _Failure(error)

    keys = partition_keys(tasks)  # for each task, a number that Spark's shuffle sends there
    rows = []
    size = 0
    for address, content in outgoing():
        for chunk in to_chunks(content):
            rows.append({"partition_key": keys[address % tasks], "address": address, "chunk": chunk})
            size += len(chunk)
            if size >= _CHUNK_BYTES:
                yield pa.RecordBatch.from_pylist(rows, _SCHEMA)
                rows = []
                size = 0
    if rows:
        yield pa.RecordBatch.from_pylist(rows, _SCHEMA)
