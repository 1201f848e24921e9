"""Labels in memory, and their sums over all rows."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from functools import reduce
from typing import Any

import numpy as np
from numpy.typing import NDArray

from distenc import kernels
from distenc.formulas import Sums, pooled
from distenc.kernels.pooling import COUNT
from distenc.recipe import Recipe
from distenc.statistics import Codes, Floats


@dataclass(frozen=True)
class Labels:
    #: A column for each channel, with NaN where a row has no label.
    values: Floats
    #: Empty if every row weighs 1.
    weights: Floats = field(default_factory=lambda: np.empty(0))
    #: How many fields their sums have.
    fields: int = 2

    def __len__(self) -> int:
        return len(self.values)

    def take(self, rows: NDArray[Any]) -> Labels:
        weights = self.weights.take(rows) if len(self.weights) else self.weights
        return replace(self, values=self.values.take(rows, axis=0), weights=weights)

    def without(self, rows: NDArray[Any]) -> Labels:
        """As if these rows had no label."""
        values = self.values.copy()
        values[rows] = np.nan
        return replace(self, values=values)

    def sums(self, codes: Codes, size: int) -> Floats:
        return kernels.sum_labels(codes, self.values, self.weights, self.fields, size)


@dataclass(frozen=True, eq=False)
class Moments:
    """The sums of all labels, in a recipe's `overall_shape`."""

    sums: Floats

    @classmethod
    def of(cls, labels: Labels, recipe: Recipe) -> Moments:
        return cls(replace(labels, fields=recipe.overall_shape[1]).sums(np.zeros(len(labels), np.int32), 1)[0])

    @classmethod
    def together(cls, parts: Iterable[Moments], recipe: Recipe) -> Moments:
        return cls(reduce(pooled, (part.sums for part in parts), np.zeros(recipe.overall_shape)))

    @property
    def counts(self) -> Floats:
        return self.sums[:, COUNT]

    @property
    def channels(self) -> list[Sums]:
        return list(map(Sums.of, self.sums))
