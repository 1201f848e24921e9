"""A random sample of labelled rows that is the same on every engine and partitioning.

Rows need have no id, and a hash of their values would take all equal rows or none. So an engine
counts equal rows in *groups*. It keeps a group with the chance that a sample has any of its rows,
and `Sample.of` draws how many.

A table of groups has the columns `digest` (the hash of all that is read of a row), `rows`,
`member_0` and so on (the hash of each of `members_of`), and `label_0` and so on.
"""

from __future__ import annotations

import math
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from distenc.kernels.arrays import Floats
from distenc.spec.keys import Member
from distenc.spec.recipe import Recipe
from distenc.stats.categories import Key
from distenc.stats.formulas import NUMPY, Operations

SEED = 0x5A3F1E


def members_of(recipe: Recipe) -> Key:
    return tuple(recipe.key_members)


def digested(recipe: Recipe) -> Key:
    return (*members_of(recipe), *(target.name for target in recipe.targets))


def chance_of(wanted: int, rows: int) -> float:
    """That of each row. It is never quite 1, which has no logarithm of its complement."""
    return min(wanted / max(rows, 1), math.nextafter(1, 0))


def passed_over(digest: Any, chance: float, operations: Operations = NUMPY) -> Any:
    """Rounded down, how many of a group's rows come before the first that is drawn. It may have fewer."""
    return operations.log(digest / 2.0**64 + 0.5) / math.log1p(-chance)


@dataclass(frozen=True)
class Sample:
    """Rows in a random order."""

    codes: dict[Member, NDArray[np.int64]]
    #: A column for each channel, with NaN where a row has no label.
    labels: Floats

    @classmethod
    def of(cls, groups: pd.DataFrame, chance: float, recipe: Recipe) -> Sample:
        """From the groups that were kept."""
        groups, random = groups.sort_values("digest"), np.random.RandomState(0)  # its stream is the same in any NumPy
        after_first = groups["rows"].to_numpy() - 1 - passed_over(groups["digest"].to_numpy(), chance).astype(np.int64)
        times = 1 + random.binomial(np.maximum(after_first, 0), chance)
        rows = groups.take(random.permutation(np.repeat(np.arange(len(groups)), times)))
        codes = (pd.factorize(rows[f"member_{at}"])[0] for at in range(len(members_of(recipe))))
        labels = rows[recipe.layout.label_names].to_numpy(float)
        return cls(dict(zip(members_of(recipe), codes, strict=True)), labels)
