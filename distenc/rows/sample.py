"""The groups of `distenc.sampling`, for rows in memory."""

from __future__ import annotations

import numpy as np
import pandas as pd

from distenc.rows.rows import Rows
from distenc.rows.sampling import SEED, Sample, chance_of, digested, members_of, passed_over
from distenc.spec.recipe import Recipe


def sample(rows: Rows, recipe: Recipe, wanted: int) -> Sample:
    groups = groups_of(rows, recipe)
    chance = chance_of(wanted, int(groups["rows"].sum()))
    return Sample.of(kept(groups, chance), chance, recipe)


def groups_of(rows: Rows, recipe: Recipe) -> pd.DataFrame:
    labels = rows.labels(recipe).values
    hashed = {"digest": digested(recipe)} | {f"member_{at}": (own,) for at, own in enumerate(members_of(recipe))}
    keys = list(hashed.values())
    columns = dict(zip(hashed, rows.each(lambda rows, at: rows.hashes(keys[at], SEED), keys), strict=True))
    columns |= zip(recipe.layout.label_names, labels.T, strict=True)
    groups = pd.DataFrame({**columns, "rows": 1}, copy=False)
    return _united(groups[~np.isnan(labels).all(axis=1)])


def kept(groups: pd.DataFrame, chance: float) -> pd.DataFrame:
    """Those that have a row in the sample. All that share a digest must be here."""
    groups = _united(groups)
    return groups[passed_over(groups["digest"].to_numpy(), chance) < groups["rows"]]


def _united(groups: pd.DataFrame) -> pd.DataFrame:
    by_digest = groups.groupby("digest", sort=False)["rows"]
    return groups.assign(rows=by_digest.transform("sum")).drop_duplicates("digest", ignore_index=True)
