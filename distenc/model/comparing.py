"""Whether two models were fitted on the same rows, as far as their statistics tell."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from distenc.kernels.arrays import Floats
from distenc.kernels.pooling import COUNT, SQUARES, WEIGHT
from distenc.model.model import Model
from distenc.stats.hashing import hash_columns
from distenc.stats.statistics import Table

#: Categories are compared in so many groups, so that a small change is not lost in the rounding of a large sum.
_GROUPS = 1024
#: Engines add up in different sequences, which may change a sum by this fraction.
_ROUNDING = 1e-11


def have_same_statistics(first: Model, second: Model) -> bool:
    """Whether two models of one recipe have the same clock, categories, sums and waiting labels, but for rounding."""
    if first.overall.clock != second.overall.clock:
        return False
    if first.overall.order_range and not first.overall.order_range.ends_with(second.overall.order_range):
        return False
    fields = 1 + (SQUARES if "variance" in first.recipe.kinds else WEIGHT)
    pairs: list[tuple[Sequence[Table], Sequence[Table]]] = [(first.overall.waiting, second.overall.waiting)]
    pairs += [([left], [right]) for left, right in zip(first.tables, second.tables, strict=True)]
    return all(_agree(_digest(left, fields), _digest(right, fields)) for left, right in pairs)


def _digest(tables: Sequence[Table], fields: int) -> Floats:
    """By group, channel and field, the sums of some tables. Each category's are scaled by a number from its hash."""
    digest = np.zeros((_GROUPS, 1, 1))
    for part in (part for table in tables for part in table.parts() if len(part)):
        hashes = hash_columns(part.categories)
        scaled = part.sums[:, :, :fields] * (2 + hashes / 2.0**63)[:, None, None]
        by_group = np.zeros((_GROUPS, *scaled.shape[1:]))
        np.add.at(by_group, hashes % _GROUPS, scaled)
        digest = digest + by_group
    return digest


def _agree(first: Floats, second: Floats) -> bool:
    """Whether two digests are equal. Labels may cancel in a group, so the mean group's size counts too."""
    if first.shape != second.shape:
        return not (first[:, :, COUNT].any() or second[:, :, COUNT].any())
    sizes = np.abs(first)
    return bool(np.all(np.abs(first - second) <= _ROUNDING * (sizes + sizes.mean(axis=0))))
