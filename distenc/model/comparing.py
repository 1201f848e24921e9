"""Whether two models were fitted on the same rows, as far as their statistics tell."""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial

import numpy as np
import pyarrow as pa

from distenc.kernels.arrays import Floats
from distenc.kernels.pooling import ERA_LENGTH
from distenc.model.model import Model
from distenc.stats.formulas import Sums, without_float_warnings
from distenc.stats.hashing import hash_columns
from distenc.stats.statistics import Statistics, Table

#: Categories are compared in so many groups, so that a small change is not lost in the rounding of a large sum.
_GROUPS = 1024
#: Engines add up in different sequences, which may change a sum by this fraction.
_ROUNDING = 1e-11


def have_same_statistics(first: Model, second: Model) -> bool:
    """Whether two models of one recipe have the same clock, categories, sums and waiting labels, but for rounding."""
    if first.overall.clock != second.overall.clock:
        return False
    if not first.overall.order_range.ends_with(second.overall.order_range):
        return False
    digest = partial(_digest, has_squares="variance" in first.recipe.kinds)
    return all(_agree(digest(left), digest(right)) for left, right in zip(_sums(first), _sums(second), strict=True))


def _sums(model: Model) -> list[Sequence[Table]]:
    """All that a model holds, in groups of tables: the total, the waiting labels, and each key."""
    total = Statistics((pa.array([0]),), model.overall.total.sums[None])
    return [[total], model.overall.waiting, *([table] for table in model.tables)]


def _digest(tables: Sequence[Table], has_squares: bool) -> Floats:
    """By group of categories, channel and measure, the sum of the categories' `_measures`."""
    digest = np.zeros((_GROUPS, 1, 1))
    for part in (part for table in tables for part in table.parts() if len(part)):
        hashes = hash_columns(part.categories)
        factors = 2 + hashes / 2.0**63  # from 1 to 3, so that two categories of a group cannot swap their labels
        scaled = _measures(part, has_squares) * factors[:, None, None]
        by_group = np.zeros((_GROUPS, *scaled.shape[1:]))
        np.add.at(by_group, hashes % _GROUPS, scaled)
        digest = digest + by_group
    return digest


@without_float_warnings
def _measures(part: Statistics, has_squares: bool) -> Floats:
    """By category and channel: the count, the mean, the weight's logarithm, and any variance.

    The sums themselves will not do. Under a half-life, one category's may be 2**64 times as large as another's.
    """
    sums = Sums.of(np.moveaxis(part.sums, -1, 0))
    measures = [sums.count, sums.total / sums.weight, np.log2(sums.weight) + ERA_LENGTH * sums.era]
    if has_squares:
        measures.append(sums.squares / sums.weight)
    return np.nan_to_num(np.stack(measures, axis=-1), posinf=0, neginf=0)


def _agree(first: Floats, second: Floats) -> bool:
    """Whether two digests are equal. Labels may cancel in a group, so the mean group's size counts too."""
    if first.shape != second.shape:
        return not (first.any() or second.any())
    sizes = np.abs(first)
    return bool(np.all(np.abs(first - second) <= _ROUNDING * (sizes + sizes.mean(axis=0))))
