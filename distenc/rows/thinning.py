"""Training values for only a random part of a frame's rows, each of which still sees all that it may."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from distenc.kernels.arrays import Codes
from distenc.rows.coding import CodedKey
from distenc.rows.rows import Rows
from distenc.rows.terms import Outputs
from distenc.stats.arrow_columns import decoded
from distenc.stats.hashing import hash_columns

#: The rising positions of the rows that get training values, among some rows. None if all do.
Chosen = NDArray[np.int64] | None


@dataclass(frozen=True)
class Thinned:
    """Some rows of a frame with their training values, in the frame's sequence."""

    #: Columns of the frame.
    columns: pa.Table
    outputs: Outputs
    #: Each row's position in the frame.
    positions: NDArray[np.int64]

    @classmethod
    def of(cls, rows: Rows, names: Sequence[str], outputs: Outputs) -> Thinned:
        return cls(pa.table({name: decoded(rows.read(name)) for name in names}), outputs, rows.positions)

    @classmethod
    def join(cls, parts: Sequence[Thinned]) -> Thinned:
        """The rows of one or more parts, whose columns may differ in type."""
        positions = np.concatenate([part.positions for part in parts])
        sequence = np.argsort(positions)
        columns = pa.concat_tables([part.columns for part in parts], promote_options="permissive")
        outputs = np.concatenate([part.outputs for part in parts], axis=1)
        return cls(columns.take(sequence), outputs.take(sequence, axis=1), positions[sequence])


def choose(rows: Rows, share: float) -> Chosen:
    """About a share of some rows. A hash of each one's position in its frame decides, whatever piece holds it."""
    if share >= 1:
        return None
    draws = hash_columns([pa.array(rows.positions)], seed=1) / 2.0**64 + 0.5
    return np.flatnonzero(draws < share)


def only(rows: Rows, chosen: Chosen) -> Rows:
    """The chosen ones of some rows, of which there is at least one."""
    return rows if chosen is None else rows.take(chosen)


def codes_of(coded: CodedKey, chosen: Chosen) -> Codes:
    """The codes that the chosen rows have in a key."""
    return coded.codes if chosen is None else coded.codes[chosen]
