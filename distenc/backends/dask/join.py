"""Stored lookups. Rows stay where they are: each partition asks the buckets for its own categories.

ask      partitions send the hashes of their categories, and files send their rows
answer   each bucket sends each partition the rows that have those hashes
"""

from __future__ import annotations

import operator
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from distenc import errors
from distenc.backends.dask.exchange import exchange
from distenc.backends.dask.graph import FAN_IN, Graph, Task
from distenc.errors import InvalidValueError
from distenc.model.lookup import Lookup, StoredLookup
from distenc.rows.rows import Rows
from distenc.stats.grouping import rows_of_each
from distenc.stats.hashing import buckets_of, hash_columns

#: By position among the lookups.
Parts = dict[int, Lookup]
Hashes = dict[int, NDArray[np.int64]]


@dataclass(frozen=True)
class _Join:
    lookups: dict[int, StoredLookup]
    read: Callable[[pd.DataFrame, int], Rows]
    buckets: int
    partitions: int


@dataclass(frozen=True)
class Fetched:
    """What a partition needs of the lookups."""

    parts: Parts
    #: Of the categories that it asked for.
    digest: int

    def check(self, rows: Rows) -> None:
        """A category that it did not ask for would pass as unseen."""
        if _digest(rows.hashes(part.key, 0) for part in self.parts.values()) != self.digest:
            raise InvalidValueError(errors.changed_input("a partition's categories differ"))


def fetch(
    graph: Graph, parts: Sequence[Task], lookups: dict[int, StoredLookup], read: Callable[[pd.DataFrame, int], Rows]
) -> list[Task]:
    """What is `Fetched` for each partition. `read` gives the rows of a partition and its number."""
    files = [(position, number) for position, lookup in lookups.items() for number in range(len(lookup.table.files))]
    buckets = max(len(files), len(parts) // FAN_IN)
    join = graph.constant(_Join(lookups, read, buckets, len(parts)))
    asking = [graph.add(_ask, part, number, join) for number, part in enumerate(parts)]
    questions, digests = ([graph.add(operator.getitem, task, at) for task in asking] for at in (0, 1))
    asked = exchange(graph, [*questions, *(graph.add(_offer, *file, join) for file in files)], buckets)
    answered = exchange(graph, [graph.add(_answer, letters, join) for letters in asked], len(parts))
    assembled = (graph.add(_assemble, letters, join) for letters in answered)
    return [graph.add(Fetched, *both) for both in zip(assembled, digests, strict=True)]


def _digest(hashes: Iterable[NDArray[np.int64]]) -> int:
    return sum(int(own.sum()) for own in hashes)


def _ask(frame: pd.DataFrame, number: int, join: _Join) -> tuple[list[Hashes], int]:
    rows, letters = join.read(frame, number), [Hashes() for _ in range(join.buckets)]
    by_key = {position: rows.hashes(lookup.key, 0) for position, lookup in join.lookups.items()}
    for position, repeated in by_key.items():
        hashes = np.sort(pd.unique(repeated))
        for letter, own in zip(letters, rows_of_each(hashes % join.buckets, join.buckets), strict=True):
            letter[position] = hashes[own]
    return letters, _digest(by_key.values())


def _offer(position: int, number: int, join: _Join) -> list[Parts]:
    part = join.lookups[position].part(number)
    return [{position: part.take(rows)} for rows in buckets_of(part.categories, join.buckets)]


def _answer(letters: list[Hashes | Parts], join: _Join) -> list[Parts]:
    questions: Sequence[Hashes] = letters[: join.partitions]  # type: ignore[assignment]
    answers = [Parts() for _ in questions]
    for position, table in _assemble(letters[join.partitions :], join).items():  # type: ignore[arg-type]
        hashes = hash_columns(table.categories, 0)
        sequence, ordered = np.argsort(hashes), np.sort(hashes)
        for question, answer in zip(questions, answers, strict=True):
            firsts, stops = (np.searchsorted(ordered, question[position], side) for side in ("left", "right"))
            sizes = stops - firsts  # above 1 where categories share a hash
            answer[position] = table.take(sequence[np.repeat(stops - np.cumsum(sizes), sizes) + np.arange(sizes.sum())])
    return answers


def _assemble(letters: Sequence[Parts], join: _Join) -> Parts:
    return {
        position: lookup.empty.joined([letter[position] for letter in letters if position in letter])
        for position, lookup in join.lookups.items()
    }
