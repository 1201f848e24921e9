"""A random sample of a partitioned frame's labelled rows. `rows.sampling` has the method."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from distenc.blocks.messages import Divisible, Inbox, Message
from distenc.blocks.partitioned.partitions import Partitions
from distenc.rows import sampling
from distenc.rows.rows import Rows
from distenc.rows.sampling import Sample
from distenc.spec.recipe import Recipe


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


def sample(partitions: Partitions, recipe: Recipe, wanted: int) -> Sample:
    """About so many of the labelled rows, or all if there are no more."""
    runner = partitions.runner
    senders = runner.keep(partitions.map(partial(_send_groups, recipe=recipe, buckets=len(partitions))))
    labelled_rows, empty_tables = zip(*runner.collect(runner.map(_count_and_shape, senders)), strict=True)
    chance = sampling.chance_of(wanted, sum(labelled_rows))
    inboxes = list(runner.inboxes(senders).values())
    kept = runner.collect(runner.map(partial(_kept_groups, chance=chance), inboxes))
    return Sample.of(pd.concat(kept or empty_tables[:1]), chance, recipe)


def _send_groups(rows: Rows, recipe: Recipe, buckets: int) -> list[Message]:
    groups = sampling.groups_of(rows, recipe)
    return [Message(groups["digest"].to_numpy() % buckets, _Groups(groups))]


def _count_and_shape(messages: list[Message]) -> tuple[int, pd.DataFrame]:
    """The number of rows in a partition's groups, and their table without any."""
    groups = messages[0].content.table
    return int(groups["rows"].sum()), groups[:0].copy()


def _kept_groups(inbox: Inbox, chance: float) -> pd.DataFrame:
    (groups,) = inbox.of_class(_Groups)
    return sampling.kept_groups(groups.table, chance)
