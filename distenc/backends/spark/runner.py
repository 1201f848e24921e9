"""The block scan's runner on Spark.

All functions that are mapped between two exchanges run in one `mapInArrow`. What leaves a task is pickled, and travels
as rows that each hold an address and a *piece* of the pickle, so Spark never looks inside.

An error in the data also travels as a message. That way the driver raises it as the error that it is, and Spark does
not run the task again for it.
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
#: The most bytes of a pickle in one piece, and about those of one batch of pieces.
_PIECE_BYTES = 4 << 20
#: A piece starts with the name of its pickle, and then its number.
_NAME_BYTES = 16
_NUMBER_BYTES = 4
#: Taken modulo this first, addresses that differ only in their high bits still go to different tasks.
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
    """Runs stages in a session. It cannot keep results, since not every platform lets a frame be cached."""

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
        sent = reduce(lambda first, second: first.union(second), (self._sent(stage, _by_address) for stage in senders))
        return Stage(sent.repartition(self.tasks, "partition_key"), _inboxes)

    def collect(self, results: Stage) -> list[Any]:
        pieces = transfer.collect(self._sent(results, _for_driver).select("piece"))["piece"]
        return _unless_failed(from_pieces(pieces.to_pylist()))

    def for_shards(self, senders: Stage) -> DataFrame:
        """The messages for shards in some results, as a lazy frame of "shard" and "piece". An error fails its task."""
        sent = self._sent(senders, _by_address, sends_errors=False)
        return sent.where(F.col("address") >= 0).select(F.col("address").alias("shard"), "piece")

    def _sent(
        self, stage: Stage, address: Callable[[Any], Iterable[Addressed]], *, sends_errors: bool = True
    ) -> DataFrame:
        """A frame of pieces, given what is to be sent for each result."""
        send = partial(_send, stage.compute, address, self.tasks, sends_errors)
        return stage.frame.mapInArrow(send, _SPARK_SCHEMA)

    def _distributed(self, items: list[Any]) -> Stage:
        """Items that the driver has, as results that are spread over the tasks."""
        keys = partition_keys(self.tasks)
        rows = [(keys[number % self.tasks], piece) for number, item in enumerate(items) for piece in to_pieces(item)]
        columns = [pa.array([key for key, _ in rows], pa.int64()), pa.array([piece for _, piece in rows], pa.binary())]
        frame = transfer.send(self.session, ["partition_key", "piece"], columns)
        return Stage(frame.repartition(self.tasks, "partition_key"), _items)


def to_pieces(content: Any) -> Iterator[bytes]:
    """The pickle of something, in pieces. Spark holds a value several times over, so none may be large."""
    pickled = memoryview(pickle.dumps(content, pickle.HIGHEST_PROTOCOL))
    name = uuid.uuid4().bytes
    for number, start in enumerate(range(0, len(pickled), _PIECE_BYTES)):
        yield name + number.to_bytes(_NUMBER_BYTES, "big") + pickled[start : start + _PIECE_BYTES]


def from_pieces(pieces: Iterable[bytes]) -> list[Any]:
    """What `to_pieces` was given. However the pieces arrive, the sequence is the same, and so are any sums of it."""
    pickles = [
        b"".join(memoryview(piece)[_NAME_BYTES + _NUMBER_BYTES :] for piece in of_one_pickle)
        for _, of_one_pickle in groupby(sorted(pieces), lambda piece: piece[:_NAME_BYTES])
    ]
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
    for message in messages:
        for address, part in message.split(message.addresses):
            yield address, part.content


def _for_driver(result: Any) -> list[Addressed]:
    return [(DRIVER, result)]


def _send(
    compute: Callable[[Batches], Iterator[Any]],
    address: Callable[[Any], Iterable[Addressed]],
    tasks: int,
    sends_errors: bool,
    batches: Batches,
) -> Batches:
    """Compute a partition's results, and give the pieces of what is to be sent for them."""

    def outgoing() -> Iterator[Addressed]:
        try:
            for result in compute(batches):
                yield from address(result)
        except DistencError as error:
            if not sends_errors:
                raise
            yield DRIVER, _Failure(error)

    keys = partition_keys(tasks)
    rows = []
    size = 0
    for destination, content in outgoing():
        for piece in to_pieces(content):
            rows.append({"partition_key": keys[destination % _PRIME % tasks], "address": destination, "piece": piece})
            size += len(piece)
            if size >= _PIECE_BYTES:
                yield pa.RecordBatch.from_pylist(rows, _SCHEMA)
                rows = []
                size = 0
    if rows:
        yield pa.RecordBatch.from_pylist(rows, _SCHEMA)
