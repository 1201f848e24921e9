"""Pieces that overlap in the order. Only the job's columns move, and the outputs come back to their rows.

Each row travels with its *origin*: the number of its piece, and its position there. The task that finally reads the
whole row puts the returned outputs in their places. Pieces that are not stored may give their rows in another sequence
at that read, as after Dask's shuffle. So their rows also carry a *digest* of all that moved, by which they are found.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from distenc import errors
from distenc.errors import InvalidValueError
from distenc.pieces.frames import Pieces
from distenc.pieces.messages import Divisible, Inbox, Message, Parcel, Result
from distenc.pieces.moving_rows import MovingRows
from distenc.pieces.plan import concatenated, first_positions
from distenc.pieces.survey import Extent, extent_of
from distenc.rows.order import argsort, by_period, order_values, sortable
from distenc.rows.rows import Rows
from distenc.rows.terms import Outputs
from distenc.spec.blueprint_sets import BlueprintSet
from distenc.spec.visibility import Visibility
from distenc.stats.grouping import as_selection
from distenc.stats.hashing import hash_columns

_ORIGIN = np.dtype([("piece", np.int32), ("position", np.int32)])
_ORIGIN_WITH_DIGEST = np.dtype([*_ORIGIN.descr, ("digest", np.int64)])


class MovedPieces(Pieces):
    """The job's columns of some pieces' rows, in as many new pieces, which do not overlap in the order."""

    def __init__(self, original: Pieces, extents: Sequence[Extent], blueprints: BlueprintSet) -> None:
        """Move the rows now. `extents` are those of the original pieces."""
        self.runner = original.runner
        self._original = original
        self._has_digests = original.sizes is None
        self._as_rows = partial(_as_rows, np.array(first_positions([extent.size for extent in extents])))
        boundaries = _Boundaries.of(extents, blueprints.lead.visibility)
        send = partial(_send, boundaries=boundaries, columns=blueprints.inputs, has_digests=self._has_digests)
        sent = original.run(send, blueprints.inputs, range(len(original)), addresses=len(original))
        gathered = self.runner.run(partial(_gather, blueprints=blueprints), sent.parcels())
        self.extents = gathered.reports()
        self.sizes = [extent.size for extent in self.extents]
        self._moved = gathered.kept()

    def __len__(self) -> int:
        return len(self._original)

    def sources(self, columns: Sequence[str]) -> tuple[Callable[[Any], Rows], Sequence[Any]]:
        return self._as_rows, self._moved

    def with_outputs(
        self, blueprints: BlueprintSet, columns: Sequence[str], encode: Callable[..., Outputs], *beside: Sequence[Any]
    ) -> Any:
        encode_and_return = partial(_encode_and_return, encode, self._as_rows)
        returned = self.runner.run(encode_and_return, self._moved, *beside, addresses=len(self))
        digested = blueprints.inputs if self._has_digests else []
        in_place = partial(_in_place, blueprints=blueprints, digested=digested)
        return self._original.with_outputs(blueprints, digested, in_place, returned.parcels())


@dataclass(frozen=True)
class _Boundaries:
    """Where each new piece but the first begins: at an order value and, among its rows, at an old piece.

    That spreads a heavy order value over several pieces.
    """

    visibility: Visibility
    values: pa.Table
    old_pieces: NDArray[np.int64]

    @classmethod
    def of(cls, extents: Sequence[Extent], visibility: Visibility) -> _Boundaries:
        """The boundaries of as many pieces as there are now, which have about equal numbers of rows."""
        samples = {number: extent.sample for number, extent in enumerate(extents) if extent.sample is not None}
        sample_sizes = [len(sample) for sample in samples.values()]
        values = by_period(concatenated(list(samples.values())), visibility)
        pieces = np.repeat(list(samples), sample_sizes)
        rows_per_value = [extents[number].size / len(sample) for number, sample in samples.items()]

        sequence = np.lexsort((pieces, sortable(values)))
        rows_passed = np.cumsum(np.repeat(rows_per_value, sample_sizes)[sequence])
        even_steps = rows_passed[-1] * np.arange(1, len(extents)) / len(extents)
        chosen = sequence[np.searchsorted(rows_passed, even_steps, "right")]
        return cls(visibility, values.take(chosen), pieces[chosen])

    def sort(self, rows: Rows, piece: int) -> tuple[NDArray[np.int64], NDArray[np.int64]]:
        """The positions of an old piece's rows from earliest to latest, and the new piece of each.

        A row's new piece is the number of boundaries that it has reached.
        """
        values = by_period(order_values(rows, self.visibility), self.visibility)
        boundaries, row_numbers = np.split(sortable(concatenated([self.values, values])), [len(self.values)])
        sequence = argsort(row_numbers)
        rising = row_numbers[sequence]
        is_reached_by_a_tie = self.old_pieces <= piece
        reached = np.searchsorted(boundaries[is_reached_by_a_tie], rising, "right")
        return sequence, reached + np.searchsorted(boundaries[~is_reached_by_a_tie], rising, "left")


@dataclass(frozen=True)
class _ReturningOutputs(Divisible):
    """The outputs of some rows, and each row's origin."""

    outputs: Outputs
    origins: NDArray[Any]

    @classmethod
    def join(cls, parts: Sequence[_ReturningOutputs]) -> _ReturningOutputs:
        outputs = np.concatenate([part.outputs for part in parts], axis=1)
        return cls(outputs, np.concatenate([part.origins for part in parts]))

    def __len__(self) -> int:
        return len(self.origins)

    def __sizeof__(self) -> int:
        return int(self.outputs.nbytes + self.origins.nbytes)

    def take(self, rows: NDArray[np.int64]) -> _ReturningOutputs:
        selection = as_selection(rows)
        return _ReturningOutputs(np.ascontiguousarray(self.outputs[:, selection]), self.origins[selection])


# The functions below run in tasks.


def _send(rows: Rows, piece: int, *, boundaries: _Boundaries, columns: Sequence[str], has_digests: bool) -> Result:
    if not rows.size:
        return Result()
    origins = np.empty(rows.size, _ORIGIN_WITH_DIGEST if has_digests else _ORIGIN)
    origins["piece"] = piece
    origins["position"] = np.arange(rows.size)
    if has_digests:
        origins["digest"] = _digests(rows, columns)
    # A new piece then consists of sorted runs, which its scan reads and writes far faster than scattered rows.
    sequence, destinations = boundaries.sort(rows, piece)
    return Result(messages=[Message(destinations, MovingRows.of(rows, columns, origins).take(sequence))])


def _gather(parcels: Sequence[Parcel], *, blueprints: BlueprintSet) -> Result:
    """Keep the rows of a new piece, and report its extent."""
    no_rows = MovingRows(pa.table(dict.fromkeys(blueprints.inputs, pa.nulls(0))), np.empty(0, _ORIGIN))
    (gathered,) = Inbox.of(parcels).contents or [no_rows]
    moved = gathered.with_one_dictionary()
    return Result(extent_of(moved.as_rows(), blueprints.lead), kept=moved)


def _as_rows(first_of_piece: NDArray[np.int64], moved: MovingRows) -> Rows:
    """Moved rows that know their positions in the frame, given that of each original piece's first row."""
    origins = moved.origins
    return replace(moved.as_rows(), read_positions=lambda: first_of_piece[origins["piece"]] + origins["position"])


def _encode_and_return(
    encode: Callable[..., Outputs], as_rows: Callable[[MovingRows], Rows], moved: MovingRows, *beside: Any
) -> Result:
    returning = _ReturningOutputs(encode(as_rows(moved), *beside), moved.origins)
    return Result(messages=[Message(moved.origins["piece"].astype(np.int64), returning)])


def _in_place(rows: Rows, parcels: Sequence[Parcel], *, blueprints: BlueprintSet, digested: Sequence[str]) -> Outputs:
    """A piece's outputs, in the sequence that its rows have now. If any columns are `digested`, that may be new."""
    no_rows = _ReturningOutputs(np.empty((len(blueprints.outputs), 0), blueprints.dtype), np.empty(0, _ORIGIN))
    (returned,) = Inbox.of(parcels).contents or [no_rows]
    if len(returned) != rows.size:
        raise InvalidValueError(errors.changed_input(f"a partition had {len(returned)} rows, then {rows.size}"))
    place_of_row = np.empty(rows.size, np.int64)
    place_of_row[returned.origins["position"]] = np.arange(rows.size)
    if digested and rows.size:
        digests = _digests(rows, digested)
        if not np.array_equal(returned.origins["digest"][place_of_row], digests):
            place_of_row = _places_by_digest(returned.origins["digest"], digests)
    return returned.outputs.take(place_of_row, axis=1)


def _digests(rows: Rows, columns: Sequence[str]) -> NDArray[np.int64]:
    """Each row's hash over some columns. Rows that agree in all that a job reads tie, and so have the same outputs."""
    hashed = rows.key(tuple(columns))
    times = (rows.read(name) for name in columns if pa.types.is_timestamp(rows.read(name).type))
    return hash_columns([*hashed, *(column.cast(pa.int64()) for column in times)])  # with any nanoseconds


def _places_by_digest(returned: NDArray[np.int64], digests: NDArray[np.int64]) -> NDArray[np.int64]:
    """For each row's digest, a place of its own among the returned ones. It raises unless both are the same."""
    places = np.empty(len(digests), np.int64)
    places[np.argsort(digests)] = np.argsort(returned)
    if not np.array_equal(returned[places], digests):
        raise InvalidValueError(errors.changed_input("a partition's keys, labels or order differ"))
    return places
