"""Values from lookups, for a frame of pieces. It is all lazy, and rows stay in their pieces.

A table in memory goes to every worker. For tables in files, each piece fetches the rows of its own categories:

    ask      pieces send the hashes of their categories to buckets, and files send their rows
    answer   each bucket sends each piece the rows that have the hashes that it asked for
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from distenc import errors
from distenc.errors import InvalidValueError
from distenc.pieces.frames import Pieces
from distenc.pieces.messages import Divisible, Inbox, Message, Parcel, Result
from distenc.pieces.runner import Handle
from distenc.rows.lookup import look_up
from distenc.rows.rows import Rows
from distenc.rows.terms import Outputs
from distenc.spec.blueprint_sets import BlueprintSet
from distenc.stats.hashing import hash_columns
from distenc.values.lookup import Lookup, LookupTable

#: There is a bucket for each file, and at least one for this number of pieces.
_PIECES_PER_BUCKET = 8


@dataclass(frozen=True)
class _Questions(Divisible):
    """Hashes of one key's categories, each with the number of the piece that asks for it."""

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


def look_up_pieces(pieces: Pieces, blueprints: BlueprintSet, tables: Sequence[LookupTable]) -> Any:
    """The frame with the outputs that a table for each key gives it."""
    large = {position: table for position, table in enumerate(tables) if not table.is_in_memory}
    fetched = _fetch(pieces, blueprints, large) if large else ()
    encode = partial(_encode, blueprints=blueprints, tables=tables)
    return pieces.with_outputs(blueprints, blueprints.scored_columns, encode, *fetched)


def _fetch(pieces: Pieces, blueprints: BlueprintSet, tables: dict[int, LookupTable]) -> tuple[list[Any], list[Handle]]:
    """For each piece, the parcels with its rows of these tables, and the digest of the categories that it asked for.

    The questions come from a read of their own, so that a piece need not wait in memory for its answers.
    """
    runner = pieces.runner
    files = [
        (position, LookupTable(part, table.build)) for position, table in tables.items() for part in table.table.split()
    ]
    buckets = max(len(files), len(pieces) // _PIECES_PER_BUCKET)
    ask = partial(_ask, tables=tables, buckets=buckets)
    asked = pieces.run(ask, blueprints.key_columns, range(len(pieces)), addresses=buckets)
    offered = runner.run(partial(_offer, buckets=buckets), files, addresses=buckets)
    answered = runner.run(_answer, asked.parcels(), offered.parcels(), addresses=len(pieces))
    return answered.parcels(), asked.kept()


# The functions below run in tasks.


def _ask(rows: Rows, piece: int, *, tables: dict[int, LookupTable], buckets: int) -> Result:
    messages = []
    digest = 0
    for position, table in tables.items():
        row_hashes = rows.hashes(table.key)
        digest += int(row_hashes.sum())
        hashes = pa.array(row_hashes).unique().to_numpy()
        messages.append(Message(hashes % buckets, _Questions(position, hashes, np.full(len(hashes), piece, np.int32))))
    return Result(messages=messages, kept=digest)


def _offer(file: tuple[int, LookupTable], *, buckets: int) -> Result:
    position, table = file
    lookup = table.build(table.table.read())
    return Result(messages=[Message(hash_columns(lookup.categories) % buckets, _LookupRows(position, lookup))])


def _answer(asked: Sequence[Parcel], offered: Sequence[Parcel]) -> Result:
    rows_by_key = {rows.position: rows for rows in Inbox.of(offered).of_class(_LookupRows)}
    answers = []
    for questions in Inbox.of(asked).of_class(_Questions):
        if questions.position in rows_by_key:
            rows = rows_by_key[questions.position]
            asking, matching = _equal_pairs(questions.hashes, hash_columns(rows.lookup.categories))
            answers.append(Message(questions.askers[asking].astype(np.int64), rows.take(matching)))
    return Result(messages=answers)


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
    parcels: Sequence[Parcel] | None = None,
    asked_digest: int = 0,
    *,
    blueprints: BlueprintSet,
    tables: Sequence[LookupTable],
) -> Outputs:
    """One piece's outputs. It has parcels and a digest only if some tables are in files."""
    if parcels is None:
        return look_up(rows, blueprints, tables)
    large = {position: table for position, table in enumerate(tables) if not table.is_in_memory}
    # A category that the piece did not ask for would pass as unseen.
    if sum(int(rows.hashes(table.key).sum()) for table in large.values()) != asked_digest:
        raise InvalidValueError(errors.changed_input("a partition's categories differ"))
    received = Inbox.of(parcels).of_class(_LookupRows)
    fetched = {
        position: table.empty.joined([part.lookup for part in received if part.position == position])
        for position, table in large.items()
    }
    return look_up(rows, blueprints, tables, fetched)
