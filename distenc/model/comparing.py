"""Whether two models were fitted on the same rows, as far as their statistics tell."""

from __future__ import annotations

import math
from collections.abc import Sequence
from functools import partial
from typing import NamedTuple

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from distenc.kernels.arrays import Floats
from distenc.kernels.pooling import ERA_LENGTH
from distenc.model import merging
from distenc.model.model import Model
from distenc.model.rewriting import Rewriter
from distenc.stats.formulas import Sums, without_float_warnings
from distenc.stats.hashing import hash_columns
from distenc.stats.statistics import Statistics, Table

#: Categories are compared in this number of groups, so that a small change is not lost in the rounding of a large sum.
_GROUPS = 1024
#: Engines add up in different sequences, which may change a sum by this fraction.
_ROUNDING = 1e-11


def have_same_statistics(first: Model, second: Model) -> bool:
    """Whether two models of one recipe have the same clock, categories, sums and waiting labels, but for rounding."""
    if first.overall.clock != second.overall.clock:
        return False
    if not first.overall.order_range.ends_with(second.overall.order_range):
        return False
    digest = partial(_digest, has_squares=first.recipe.has_spread)
    return all(_agree(digest(left), digest(right)) for left, right in zip(_sums(first), _sums(second), strict=True))


class Overlap(NamedTuple):
    """How the labels of one batch lie within those of another, which holds them all as far as their sums tell."""

    #: Whether the other has no further labels.
    is_whole: bool
    #: The number of categories that have the same labels in both, and another mean than most of those have. Two quiet
    #: days agree in many categories, but in few such ones.
    telling_categories: int
    #: The number of different means among the categories that have the same labels in both, or without a target
    #: that of different counts.
    distinct_values: int


def overlap(part: Model, whole: Model, rewriter: Rewriter) -> Overlap | None:
    """How one model's labels lie within another's. None if some category shows that they do not.

    That is so if it has fewer labels in the whole, or as many with another mean. Labels that wait count too.
    """
    part, whole = (merging.with_arrived(model, math.inf, rewriter) for model in (part, whole))
    if part.overall.total.sums.shape != whole.overall.total.sums.shape:  # they know other classes
        return None
    telling = 0
    distinct = 0
    for part_table, whole_table in zip(part.tables, whole.tables, strict=True):
        hashes, counts, means = _by_hash(part_table)
        whole_hashes, whole_counts, whole_means = _by_hash(whole_table)
        if not np.isin(hashes, whole_hashes).all():
            return None
        positions = np.searchsorted(whole_hashes, hashes)
        is_same = counts == whole_counts[positions]
        agrees = np.isclose(
            means, whole_means[positions], rtol=_ROUNDING, atol=_ROUNDING * np.abs(means).max(initial=0)
        )
        if np.any(counts > whole_counts[positions]) or np.any(is_same & ~agrees):
            return None
        agreeing = is_same.all(axis=1)
        _, sizes = np.unique(means[agreeing], axis=0, return_counts=True)
        distinct = max(distinct, len(sizes) if part.recipe.targets else len(np.unique(counts[agreeing])))
        telling = max(telling, int(sizes.sum() - sizes.max(initial=0)))
    return Overlap(bool(np.all(part.overall.total.counts == whole.overall.total.counts)), telling, distinct)


def _by_hash(table: Table) -> tuple[NDArray[np.int64], Floats, Floats]:
    """The rising hashes of a table's categories, and by category and channel their counts and means."""
    hashes = []
    measures = []
    for part in (table.sample.take(slice(0)), *table.parts()):
        hashes.append(hash_columns(part.categories))
        measures.append(_measures(part, has_squares=False))
    rising = np.argsort(np.concatenate(hashes))
    by_hash = np.concatenate(measures)[rising]
    return np.concatenate(hashes)[rising], by_hash[:, :, 0], by_hash[:, :, 1]


def _sums(model: Model) -> list[Sequence[Table]]:
    """All that a model holds, in groups of tables: the total, the waiting labels, and each key."""
    total = Statistics.of_moments((pa.array([0]),), model.overall.total.sums[None])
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
