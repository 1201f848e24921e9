"""A random sample of the labelled rows of a frame of pieces. `rows.sampling` has the method."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from distenc.pieces.frames import Pieces
from distenc.pieces.messages import Divisible, Inbox, Message, Parcel, Result
from distenc.rows import sampling
from distenc.rows.rows import Rows
from distenc.rows.sampling import Sample
from distenc.spec.blueprint import Blueprint


@dataclass(frozen=True)
class _Groups(Divisible):
    """A table of groups, on its way to the task that gets all groups with these digests."""

    table: pd.DataFrame

    @classmethod
    def join(cls, parts: Sequence[_Groups]) -> _Groups:
        return cls(pd.concat([part.table for part in parts], ignore_index=True))

    def __len__(self) -> int:
        return len(self.table)

    def __sizeof__(self) -> int:
        return int(self.table.memory_usage().sum())

    def take(self, rows: NDArray[np.int64]) -> _Groups:
        return _Groups(self.table.take(rows))


def sample(pieces: Pieces, blueprint: Blueprint, wanted: int) -> Sample:
    """About the `wanted` number of the labelled rows, or all if there are no more."""
    send = partial(_send_groups, blueprint=blueprint, buckets=len(pieces))
    sent = pieces.run(send, blueprint.inputs, addresses=len(pieces))
    labelled_rows, empty_tables = zip(*sent.reports(), strict=True)
    chance = sampling.chance_of(wanted, sum(labelled_rows))
    kept_by_bucket = pieces.runner.collect(partial(_kept_groups, chance=chance), sent.parcels())
    kept = [groups for of_bucket in kept_by_bucket for groups in of_bucket]
    return Sample.of(pd.concat(kept or empty_tables[:1]), chance, blueprint)


def _send_groups(rows: Rows, *, blueprint: Blueprint, buckets: int) -> Result:
    """Send a piece's groups. The report is their number of rows, and their table without any."""
    groups = sampling.groups_of(rows, blueprint)
    report = int(groups["rows"].sum()), groups[:0].copy()
    return Result(report, [Message(groups["digest"].to_numpy() % buckets, _Groups(groups))])


def _kept_groups(parcels: Sequence[Parcel], *, chance: float) -> list[pd.DataFrame]:
    return [sampling.kept_groups(groups.table, chance) for groups in Inbox.of(parcels).of_class(_Groups)]
