"""The block scan's runner on Spark.

All functions that are mapped between two exchanges run in one `mapInArrow`. What leaves a task is pickled, and travels
as rows that each hold an address and a *piece* of the pickle, so Spark never looks inside.

An address is an integer: a shard's number from 0 up, and below 0 the driver or a bucket.

An error in the data is caught where a task's results are packed, and sent on as a message for the driver. That way the
driver raises it as the error that it is, and Spark does not run the task again for it.
"""

from __future__ import annotations

import pickle
import uuid
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial, reduce
from itertools import groupby
from operator import itemgetter
from typing import Any

import pyarrow as pa
from pyspark.sql import DataFrame, SparkSession
from pyspark.sql import functions as F

from distenc.backends.spark import transfer
from distenc.backends.spark.partitioning import partition_keys
from distenc.blocks.messages import DRIVER, Inbox, Message
from distenc.blocks.runner import Runner
from distenc.errors import DistencError

Batches = Iterator[pa.RecordBatch]
#: An address, and something that is sent there.
Addressed = tuple[int, Any]

_SCHEMA = pa.schema({"partition_key": pa.int64(), "address": pa.int64(), "piece": pa.binary()})
_SPARK_SCHEMA = "partition_key long, address long, piece binary"
#: A pickle is cut into pieces of so many bytes. Smaller pieces are handed to Spark once they have as many together.
_PIECE_BYTES = 4 << 20
#: Items of up to so many bytes travel within the function that all tasks get, which saves a shuffle.
_BYTES_IN_FUNCTION = 1 << 20
#: A piece starts with a random id that all pieces of its pickle share, and then its number among them.
_ID_BYTES = 16
_NUMBER_BYTES = 4
#: The shards of different blocks differ in their high bits. Taken modulo this first, they go to different tasks.
_PRIME = 1_000_003


@dataclass(frozen=True)
class Stage:
    """Results that are not computed yet: those that a function yields from each partition of a frame."""

    frame: DataFrame
    compute: Callable[[Batches], Iterator[Any]]


@dataclass(frozen=True)
class _Failure:
    """An error on its way to the driver."""

    error: DistencError


@dataclass(frozen=True)
class SparkRunner(Runner[Stage]):
    """Runs stages in a session. One that is used twice runs twice, since not every platform can cache a frame."""

    session: SparkSession
    #: How many tasks receive the messages of an exchange.
    tasks: int

    def tables(self, frame: DataFrame, rows: int) -> Stage:
        """A frame's rows, as results that each are an Arrow table of up to about so many. None is empty."""
        return Stage(frame, partial(_tables, rows=rows))

    def map(self, function: Callable[[Any], Any], inputs: Stage | list[Any], /) -> Stage:
        stage = inputs if isinstance(inputs, Stage) else self._distributed(inputs)
        return Stage(stage.frame, partial(_mapped, function, stage.compute))

    def exchange(self, senders: Sequence[Stage]) -> Stage:
        sent = reduce(
            lambda first, second: first.union(second), (self._as_pieces(stage, _by_address) for stage in senders)
        )
        return Stage(sent.repartition(self.tasks, "partition_key"), _inboxes)

    def collect(self, results: Stage) -> list[Any]:
        pieces = transfer.collect(self._as_pieces(results, _for_driver).select("piece"))["piece"]
        return _unless_failed(from_pieces(pieces.to_pylist()))

    def for_shards(self, senders: Stage) -> DataFrame:
        """The messages for shards in some results, as a lazy frame of "shard" and "piece". An error fails its task."""
        sent = self._as_pieces(senders, _by_address, sends_errors=False)
        return sent.where(F.col("address") >= 0).select(F.col("address").alias("shard"), "piece")

    def _as_pieces(
        self, stage: Stage, outgoing_of: Callable[[Any], Iterable[Addressed]], *, sends_errors: bool = True
    ) -> DataFrame:
        """A stage's results as a lazy frame of pieces. `outgoing_of` says what a result sends, and where."""
        pack = partial(_pack, stage.compute, outgoing_of, self.tasks, sends_errors)
        return stage.frame.mapInArrow(pack, _SPARK_SCHEMA)

    def _distributed(self, items: list[Any]) -> Stage:
        """Items that the driver has, as results that are spread over the tasks."""
        pieces = [(number % self.tasks, piece) for number, item in enumerate(items) for piece in to_pieces(item)]
        if sum(len(piece) for _, piece in pieces) <= _BYTES_IN_FUNCTION:
            return Stage(self.session.range(0, self.tasks, 1, self.tasks), partial(_items_of_task, pieces))
        keys = partition_keys(self.tasks)
        rows = [(keys[task], piece) for task, piece in pieces]
        columns = [pa.array([key for key, _ in rows], pa.int64()), pa.array([piece for _, piece in rows], pa.binary())]
        frame = transfer.send(self.session, ["partition_key", "piece"], columns)
        return Stage(frame.repartition(self.tasks, "partition_key"), _items)


def to_pieces(content: Any) -> Iterator[bytes]:
    """The pickle of something, in pieces. Spark holds a value several times over, so none may be large."""
    pickled = memoryview(pickle.dumps(content, pickle.HIGHEST_PROTOCOL))
    pickle_id = uuid.uuid4().bytes
    for number, start in enumerate(range(0, len(pickled), _PIECE_BYTES)):
        yield pickle_id + number.to_bytes(_NUMBER_BYTES, "big") + pickled[start : start + _PIECE_BYTES]


def from_pieces(pieces: Iterable[bytes]) -> list[Any]:
    """All that `to_pieces` made these pieces of."""
    by_pickle = groupby(sorted(pieces), lambda piece: piece[:_ID_BYTES])  # this sorts by id, and then by number
    pickles = [b"".join(memoryview(piece)[_ID_BYTES + _NUMBER_BYTES :] for piece in group) for _, group in by_pickle]
    # A shuffle delivers in any sequence. Sorted by content, floats are added up alike at every run.
    return list(map(pickle.loads, sorted(pickles)))


def _unless_failed(contents: list[Any]) -> list[Any]:
    """The same contents. If there is an error among them, that is raised."""
    for content in contents:
        if isinstance(content, _Failure):
            raise content.error
    return contents


# The functions below run in tasks.


def _tables(batches: Batches, rows: int) -> Iterator[pa.Table]:
    gathered = []
    size = 0
    for batch in batches:
        gathered.append(batch)
        size += len(batch)
        if size >= rows:
            yield pa.Table.from_batches(gathered)
            gathered = []
            size = 0
    if size:
        yield pa.Table.from_batches(gathered)


def _items(batches: Batches) -> Iterator[Any]:
    return iter(from_pieces(piece for batch in batches for piece in batch["piece"].to_pylist()))


def _items_of_task(pieces: Sequence[tuple[int, bytes]], batches: Batches) -> Iterator[Any]:
    """The items of one task, given every piece with its task's number. The batches hold that number, as "id"."""
    numbers = {number for batch in batches for number in batch["id"].to_pylist()}
    return iter(from_pieces(piece for number, piece in pieces if number in numbers))


def _inboxes(batches: Batches) -> Iterator[Inbox]:
    arrived = [
        pair for batch in batches for pair in zip(batch["address"].to_pylist(), batch["piece"].to_pylist(), strict=True)
    ]
    for address, pairs in groupby(sorted(arrived, key=itemgetter(0)), itemgetter(0)):
        yield Inbox.of(address, _unless_failed(from_pieces(piece for _, piece in pairs)))


def _mapped(
    function: Callable[[Any], Any], compute: Callable[[Batches], Iterator[Any]], batches: Batches
) -> Iterator[Any]:
    return map(function, compute(batches))


def _by_address(messages: list[Message]) -> Iterator[Addressed]:
    """The contents of some messages, divided by address. Each row of a message may have another."""
    for message in messages:
        for address, part in message.split(message.addresses):
            yield address, part.content


def _for_driver(result: Any) -> list[Addressed]:
    return [(DRIVER, result)]


def _pack(
    compute: Callable[[Batches], Iterator[Any]],
    outgoing_of: Callable[[Any], Iterable[Addressed]],
    tasks: int,
    sends_errors: bool,
    batches: Batches,
) -> Batches:
    """Compute a partition's results, and give the pieces of what is to be sent for them."""

    def outgoing() -> Iterator[Addressed]:
        try:
            for result in compute(batches):
                yield from outgoing_of(result)
        except DistencError as error:
            if not sends_errors:
                raise
            yield DRIVER, _Failure(error)

    keys = partition_keys(tasks)  # for each task, a number that Spark's shuffle sends there
    rows = []
    size = 0
    for address, content in outgoing():
        for piece in to_pieces(content):
            rows.append({"partition_key": keys[address % _PRIME % tasks], "address": address, "piece": piece})
            size += len(piece)
            if size >= _PIECE_BYTES:
                yield pa.RecordBatch.from_pylist(rows, _SCHEMA)
                rows = []
                size = 0
    if rows:
        yield pa.RecordBatch.from_pylist(rows, _SCHEMA)
