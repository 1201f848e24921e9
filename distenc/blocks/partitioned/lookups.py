"""Values from lookups, for a partitioned frame. It is all lazy, and rows stay in their partitions.

A table in memory goes to every worker. For tables in files, each partition fetches the rows of its own categories:

    ask      partitions send the hashes of their categories to buckets, and files send their rows
    answer   each bucket sends each partition the rows that have the hashes that it asked for
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from operator import itemgetter
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from distenc import errors
from distenc.blocks.messages import Divisible, Inbox, Message
from distenc.blocks.partitioned.partitions import Partitions
from distenc.blocks.task_runner import FAN_IN, Task, Traffic
from distenc.errors import InvalidValueError
from distenc.model.lookup import Lookup, LookupTable
from distenc.rows.lookup import look_up
from distenc.rows.rows import Rows
from distenc.rows.terms import Outputs
from distenc.spec.recipe import Recipe
from distenc.stats.hashing import hash_columns

#: Takes a partition's rows and its number, and gives the rows as the lookups need them.
Prepare = Callable[[Rows, int], Rows]


@dataclass(frozen=True)
class _Questions(Divisible):
    """Hashes of one key's categories, each with the number of the partition that asks for it."""

    position: int
    hashes: NDArray[np.int64]
    askers: NDArray[np.int32]

    @classmethod
    def join(cls, parts: Sequence[_Questions]) -> _Questions:
        hashes = np.concatenate([part.hashes for part in parts])
        return cls(parts[0].position, hashes, np.concatenate([part.askers for part in parts]))

    def __len__(self) -> int:
        return len(self.hashes)

    def __sizeof__(self) -> int:
        return int(self.hashes.nbytes + self.askers.nbytes)

    @property
    def kind(self) -> int:
        return self.position

    def take(self, rows: NDArray[np.int64]) -> _Questions:
        return _Questions(self.position, self.hashes[rows], self.askers[rows])


@dataclass(frozen=True)
class _LookupRows(Divisible):
    """Some rows of one key's lookup."""

    position: int
    lookup: Lookup

    @classmethod
    def join(cls, parts: Sequence[_LookupRows]) -> _LookupRows:
        return cls(parts[0].position, parts[0].lookup.joined([part.lookup for part in parts[1:]]))

    def __len__(self) -> int:
        return len(self.lookup)

    def __sizeof__(self) -> int:
        return self.lookup.__sizeof__()

    @property
    def kind(self) -> int:
        return self.position

    def take(self, rows: NDArray[np.int64]) -> _LookupRows:
        return _LookupRows(self.position, self.lookup.take(rows))


def look_up_partitions(
    partitions: Partitions, recipe: Recipe, tables: Sequence[LookupTable], prepare: Prepare | None = None
) -> Any:
    """The frame with the outputs that a table for each key gives it."""
    large = {position: table for position, table in enumerate(tables) if not table.is_in_memory}
    fetched = _fetch(partitions, large, prepare) if large else ()
    encode = partial(_encode, recipe=recipe, tables=tables, prepare=prepare)
    return partitions.with_outputs(recipe, encode, range(len(partitions)), *fetched)


def _fetch(
    partitions: Partitions, tables: dict[int, LookupTable], prepare: Prepare | None
) -> tuple[list[Task], list[Task]]:
    """For each partition, the inbox with its rows of these tables, and the digest of the categories that it asked for.

    The questions come from a read of their own, so that a partition need not wait in memory for its answers.
    """
    runner = partitions.runner
    files = [
        (position, LookupTable(part, table.build)) for position, table in tables.items() for part in table.table.split()
    ]
    buckets = max(len(files), len(partitions) // FAN_IN)
    numbers = range(len(partitions))
    asked = partitions.map(partial(_ask, tables=tables, prepare=prepare, buckets=buckets), numbers)
    senders = runner.map(itemgetter(0), asked) + runner.map(partial(_offer, buckets=buckets), files)
    bucket_inboxes = runner.inboxes(senders, Traffic.to_all(np.arange(buckets)))
    answers = runner.map(_answer, list(bucket_inboxes.values()))
    inboxes = runner.inboxes(answers, Traffic.to_all(np.arange(len(partitions))))
    return [inboxes[number] for number in numbers], runner.map(itemgetter(1), asked)


# The functions below run in tasks.


def _ask(
    rows: Rows, partition: int, tables: dict[int, LookupTable], prepare: Prepare | None, buckets: int
) -> tuple[list[Message], int]:
    rows = prepare(rows, partition) if prepare else rows
    messages = []
    digest = 0
    for position, table in tables.items():
        row_hashes = rows.hashes(table.key)
        digest += int(row_hashes.sum())
        hashes = pa.array(row_hashes).unique().to_numpy()
        messages.append(
            Message(hashes % buckets, _Questions(position, hashes, np.full(len(hashes), partition, np.int32)))
        )
    return messages, digest


def _offer(file: tuple[int, LookupTable], buckets: int) -> list[Message]:
    position, table = file
    lookup = table.build(table.table.read())
    return [Message(hash_columns(lookup.categories) % buckets, _LookupRows(position, lookup))]


def _answer(inbox: Inbox) -> list[Message]:
    offered = {rows.position: rows for rows in inbox.of_class(_LookupRows)}
    answers = []
    for questions in inbox.of_class(_Questions):
        if questions.position in offered:
            rows = offered[questions.position]
            asking, matching = _equal_pairs(questions.hashes, hash_columns(rows.lookup.categories))
            answers.append(Message(questions.askers[asking].astype(np.int64), rows.take(matching)))
    return answers


def _equal_pairs(left: NDArray[np.int64], right: NDArray[np.int64]) -> tuple[NDArray[np.int64], NDArray[np.int64]]:
    """The position in each array, for every pair of equal values. Two categories may have the same hash."""
    left_sequence = np.argsort(left)  # a search is several times as fast for sorted values
    right_sequence = np.argsort(right)
    sorted_left = left[left_sequence]
    sorted_right = right[right_sequence]
    stops = np.searchsorted(sorted_right, sorted_left, "right")
    counts = stops - np.searchsorted(sorted_right, sorted_left, "left")
    in_sorted_right = np.repeat(stops - np.cumsum(counts), counts) + np.arange(counts.sum())
    return np.repeat(left_sequence, counts), right_sequence[in_sorted_right]


def _encode(
    rows: Rows,
    partition: int,
    inbox: Inbox | None = None,
    asked_digest: int = 0,
    *,
    recipe: Recipe,
    tables: Sequence[LookupTable],
    prepare: Prepare | None,
) -> Outputs:
    """One partition's outputs. It has an inbox and a digest only if some tables are in files."""
    rows = prepare(rows, partition) if prepare else rows
    if inbox is None:
        return look_up(rows, recipe, tables)
    large = {position: table for position, table in enumerate(tables) if not table.is_in_memory}
    # A category that the partition did not ask for would pass as unseen.
    if sum(int(rows.hashes(table.key).sum()) for table in large.values()) != asked_digest:
        raise InvalidValueError(errors.changed_input("a partition's categories differ"))
    received = inbox.of_class(_LookupRows)
    fetched = {
        position: table.empty.joined([part.lookup for part in received if part.position == position])
        for position, table in large.items()
    }
    return look_up(rows, recipe, tables, fetched)
