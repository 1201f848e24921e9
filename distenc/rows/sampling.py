"""A random sample of labelled rows that is the same on every engine and partitioning.

Rows need have no id, and a hash of their values would take all equal rows or none. So an engine counts equal rows in
*groups*. It keeps a group with the chance that a sample has any of its rows, and `Sample.of` draws how many.

A table of groups has these columns:

    digest             the hash of all that is read of a row
    rows               how many rows have that digest
    member_0, ...      the hash of each of the blueprint's members
    label_0, ...       each channel's label
"""

from __future__ import annotations

import math
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from distenc.kernels.arrays import Floats
from distenc.rows.rows import Rows
from distenc.rows.threads import for_each_key
from distenc.spec.blueprint import Blueprint
from distenc.spec.keys import Key, Member
from distenc.stats.formulas import NUMPY, Operations

SEED = 0x5A3F1E


@dataclass(frozen=True)
class Sample:
    """Labelled rows in a random order."""

    #: For each member, a number for each row's value.
    codes: dict[Member, NDArray[np.int64]]
    #: By row and channel, with NaN where a row has no label.
    labels: Floats

    @classmethod
    def of(cls, groups: pd.DataFrame, chance: float, blueprint: Blueprint) -> Sample:
        """Draw the rows from the groups that were kept. `chance` is that of each row."""
        groups = groups.sort_values("digest")
        random = np.random.RandomState(0)  # its stream is the same in any NumPy
        skipped = rows_skipped(groups["digest"].to_numpy(), chance).astype(np.int64)
        rows_after_first = np.maximum(groups["rows"].to_numpy() - 1 - skipped, 0)
        copies = 1 + random.binomial(rows_after_first, chance)
        rows = groups.take(random.permutation(np.repeat(np.arange(len(groups)), copies)))
        codes = {member: pd.factorize(rows[f"member_{index}"])[0] for index, member in enumerate(blueprint.members)}
        return cls(codes, rows[blueprint.layout.label_names].to_numpy(float))

    @classmethod
    def of_rows(cls, rows: Rows, blueprint: Blueprint, wanted: int) -> Sample:
        """About the `wanted` number of the labelled rows of a whole frame."""
        groups = groups_of(rows, blueprint)
        chance = chance_of(wanted, int(groups["rows"].sum()))
        return cls.of(kept_groups(groups, chance), chance, blueprint)


def hashed_keys(blueprint: Blueprint) -> dict[str, Key]:
    """For each column of hashes in a table of groups, what it is the hash of."""
    everything = (*blueprint.members, *(target.name for target, _ in blueprint.targets_with_channels))
    return {"digest": everything} | {f"member_{index}": (member,) for index, member in enumerate(blueprint.members)}


def chance_of(wanted: int, rows: int) -> float:
    """Each row's chance to be drawn. It is never quite 1, whose complement has no logarithm."""
    return min(wanted / max(rows, 1), math.nextafter(1, 0))


def rows_skipped(digest: Any, chance: float, operations: Operations = NUMPY) -> Any:
    """How many of a group's rows come before the first that is drawn, once rounded down. It may have fewer."""
    return operations.log(digest / 2.0**64 + 0.5) / math.log1p(-chance)


def groups_of(rows: Rows, blueprint: Blueprint) -> pd.DataFrame:
    """The table of groups of the labelled ones among some rows."""
    names, keys = zip(*hashed_keys(blueprint).items(), strict=True)
    hashes = for_each_key(rows, keys, lambda rows, position: rows.hashes(keys[position], SEED))
    labels = rows.labels(blueprint).values
    columns = dict(zip(names, hashes, strict=True)) | dict(zip(blueprint.layout.label_names, labels.T, strict=True))
    groups = pd.DataFrame({**columns, "rows": 1}, copy=False)
    return _with_each_digest_once(groups[~np.isnan(labels).all(axis=1)])


def kept_groups(groups: pd.DataFrame, chance: float) -> pd.DataFrame:
    """The groups that have a row in the sample. All groups of the frame with any of these digests must be given."""
    groups = _with_each_digest_once(groups)
    return groups[rows_skipped(groups["digest"].to_numpy(), chance) < groups["rows"]]


def _with_each_digest_once(groups: pd.DataFrame) -> pd.DataFrame:
    rows = groups.groupby("digest", sort=False)["rows"].transform("sum")
    return groups.assign(rows=rows).drop_duplicates("digest", ignore_index=True)
