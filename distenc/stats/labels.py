"""Labels in memory, and their sums over all rows."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from functools import reduce
from typing import Any

import numpy as np
from numpy.typing import NDArray

from distenc import kernels
from distenc.kernels.arrays import Codes, Floats
from distenc.kernels.pooling import COUNT
from distenc.spec.recipe import Recipe
from distenc.spec.timing import Ticks, Timing
from distenc.stats.formulas import Sums, pooled
from distenc.stats.statistics import Factorized, Statistics, factorize


@dataclass(frozen=True)
class Labels:
    #: A column for each channel, with NaN where a row has no label.
    values: Floats
    #: Empty if every row weighs 1.
    weights: Floats = field(default_factory=lambda: np.empty(0))
    #: How many fields their sums have.
    fields: int = 2
    #: Empty unless they fade.
    eras: Floats = field(default_factory=lambda: np.empty(0))
    #: Whether the squares are wanted, if the sums have that field.
    squares: bool = True

    @classmethod
    def of(cls, recipe: Recipe, values: Floats, weights: Floats) -> Labels:
        """They do not fade yet."""
        return cls(values, weights, recipe.shape[1], squares="variance" in recipe.kinds or not recipe.timing.fades)

    @classmethod
    def join(cls, parts: Sequence[Labels]) -> Labels:
        values, weights, eras = map(np.concatenate, zip(*((p.values, p.weights, p.eras) for p in parts), strict=True))
        return replace(parts[0], values=values, weights=weights, eras=eras)

    def __len__(self) -> int:
        return len(self.values)

    @property
    def exist(self) -> NDArray[np.bool_]:
        """Which rows have a label for any target."""
        return np.asarray(reduce(np.logical_or, (~np.isnan(channel) for channel in self.values.T)))

    def take(self, rows: NDArray[Any]) -> Labels:
        weights, eras = (own.take(rows) if len(own) else own for own in (self.weights, self.eras))
        return replace(self, values=self.values.take(rows, axis=0), weights=weights, eras=eras)

    def fading(self, timing: Timing, times: Ticks) -> Labels:
        """With the weights that any half-life gives them."""
        if not timing.fades:
            return self
        eras, growth = timing.growth(times)
        return replace(self, weights=growth * self.weights if len(self.weights) else growth, eras=eras)

    def without(self, rows: NDArray[Any]) -> Labels:
        """As if these rows had no label."""
        values = self.values.copy()
        values[rows] = np.nan
        return replace(self, values=values)

    def sums(self, codes: Codes, size: int) -> Floats:
        return kernels.sum_labels(self.coded(codes), self.fields, size, squares=self.squares)

    def by_category(self, columns: Sequence[Any]) -> tuple[Codes, Statistics]:
        """Each row's code, and the statistics of every code, also of those without a label."""
        codes, categories, size = factorize(columns, len(self))
        return codes, Statistics(categories, self.sums(codes, size))

    def settled_and_pending(self, keys: Iterable[Factorized], pending: NDArray[np.int64]) -> list[Statistics]:
        """For each key, with each channel twice, as `carries` needs: without the `pending` rows, then for those."""
        settled, latest = self.without(pending), self.take(pending)
        return [
            Statistics(categories, np.hstack([settled.sums(codes, size), latest.sums(codes[pending], size)]))
            for codes, categories, size in keys
        ]

    def coded(self, codes: Codes) -> tuple[Codes, Floats, Floats, Floats]:
        """As the kernels take them."""
        return codes, self.values, self.weights, self.eras


@dataclass(frozen=True, eq=False)
class Moments:
    """The sums of all labels, in a recipe's `overall_shape`."""

    sums: Floats

    @classmethod
    def of(cls, labels: Labels, recipe: Recipe) -> Moments:
        return cls(replace(labels, fields=recipe.overall_shape[1]).sums(np.zeros(len(labels), np.int32), 1)[0])

    @classmethod
    def together(cls, parts: Iterable[Moments], recipe: Recipe) -> Moments:
        return cls(reduce(pooled, [part.sums[None] for part in parts] or [np.zeros((1, *recipe.overall_shape))])[0])

    @property
    def counts(self) -> Floats:
        return self.sums[:, COUNT]

    @property
    def channels(self) -> list[Sums]:
        return list(map(Sums.of, self.sums))
