"""The labels of rows in memory, and their sums."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from functools import reduce
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from distenc.kernels.arrays import Codes, Floats
from distenc.kernels.pooling import COUNT
from distenc.stats.aggregates import ROWS_AT_A_TIME, Aggregate, CodedLabels, Moments
from distenc.stats.factorizing import Factorized, factorize
from distenc.stats.formulas import Growth, Sums, pooled, without_float_warnings
from distenc.stats.statistics import Statistics

_COUNT_AND_SUM = Moments.first(2)


@dataclass(frozen=True)
class Labels:
    """The labels and the weights of some rows."""

    #: By row and channel, with NaN where a row has no label.
    values: Floats
    #: By row or, once they have `grown`, by row and half-life. It is empty if every row weighs 1.
    weights: Floats = field(default_factory=lambda: np.empty(0))
    #: How they are added up.
    aggregate: Aggregate = _COUNT_AND_SUM
    #: By row and half-life, the era of its weight. It is empty unless the labels fade.
    eras: Floats = field(default_factory=lambda: np.empty((0, 1)))

    @classmethod
    def join(cls, parts: Sequence[Labels]) -> Labels:
        """Several rows' labels end to end."""
        return replace(
            parts[0],
            values=np.concatenate([part.values for part in parts]),
            weights=np.concatenate([part.weights for part in parts]),
            eras=np.concatenate([part.eras for part in parts]),
        )

    def __len__(self) -> int:
        return len(self.values)

    @property
    def is_labelled(self) -> NDArray[np.bool_]:
        """For each row, whether it has a label for any target."""
        return np.asarray(reduce(np.logical_or, (~np.isnan(channel) for channel in self.values.T)))

    @property
    def weights_by_half_life(self) -> Floats:
        """The weights by row and half-life. Labels that do not fade have one column."""
        return self.weights if self.weights.ndim == 2 else self.weights[:, None]

    def take(self, rows: NDArray[Any]) -> Labels:
        """The labels of the rows at these positions."""
        return replace(
            self,
            values=self.values.take(rows, axis=0),
            weights=self.weights.take(rows, axis=0) if len(self.weights) else self.weights,
            eras=self.eras.take(rows, axis=0) if len(self.eras) else self.eras,
        )

    def blanked(self, rows: NDArray[Any]) -> Labels:
        """These rows' labels as if those that are given by a mask or by positions had no label."""
        values = self.values.copy()
        values[rows] = np.nan
        return replace(self, values=values)

    def grown(self, growth: Growth) -> Labels:
        """The labels with the weights that each half-life gives each row."""
        weights = growth.factor * self.weights[:, None] if len(self.weights) else growth.factor
        return replace(self, weights=weights, eras=growth.era)

    def sums(self, codes: Codes, size: int) -> Floats:
        """The sums of each of `size` codes, by channel and field."""
        return self.aggregate.add_up(self.coded(codes), size)

    @without_float_warnings
    def squares_about_zero(self) -> Floats:
        """For each channel, the weighted squares of its labels."""
        squares = np.zeros(self.values.shape[1])
        weights = self.weights_by_half_life
        for start in range(0, len(self), ROWS_AT_A_TIME):
            stretch = slice(start, start + ROWS_AT_A_TIME)
            for channel, labels in enumerate(self.values[stretch].T):
                terms = labels * labels
                if len(weights):
                    terms *= weights[stretch, channel % weights.shape[1]]
                squares[channel] += np.fmax(terms, 0, out=terms).sum()  # which makes 0 of NaN
        return squares

    def by_category(self, columns: Sequence[pa.ChunkedArray]) -> tuple[Codes, Statistics]:
        """Each row's code for a key, and the statistics of every code, also of those without a label."""
        factorized = factorize(columns, len(self))
        return factorized.codes, self.by_code(factorized)

    def by_code(self, key: Factorized) -> Statistics:
        """The statistics of every code of a key, also of those without a label."""
        return Statistics(key.categories, self.sums(key.codes, key.size), self.aggregate)

    def coded(self, codes: Codes) -> CodedLabels:
        """The labels with each one's code, as an aggregate takes them."""
        return CodedLabels(codes, self.values, self.weights_by_half_life, self.eras)


@dataclass(frozen=True, eq=False)
class GrandTotal:
    """The sums of all labels, whatever their categories. The prior comes from them."""

    #: By channel and field.
    sums: Floats
    #: For each channel, the weighted squares of its labels, or NaN if a model was saved without them. They cost less
    #: than the field of that name, and serve only a summary. Under a half-life they mean nothing.
    squares_about_zero: Floats

    @classmethod
    def of(cls, labels: Labels, moments: Moments) -> GrandTotal:
        """The total of some labels."""
        one_code = np.zeros(len(labels), np.int32)
        return cls(replace(labels, aggregate=moments).sums(one_code, 1)[0], labels.squares_about_zero())

    @classmethod
    def together(cls, parts: Iterable[GrandTotal], shape: tuple[int, int]) -> GrandTotal:
        """The total of several totals, or of none. `shape` is the number of channels and that of fields."""
        totals = list(parts) or [cls(np.zeros(shape), np.zeros(shape[0]))]
        sums = reduce(pooled, (total.sums[None] for total in totals))[0]
        with np.errstate(over="ignore"):
            return cls(sums, np.sum([total.squares_about_zero for total in totals], axis=0))

    @property
    def counts(self) -> Floats:
        """For each channel, the number of labels."""
        return self.sums[:, COUNT]

    @property
    def channels(self) -> list[Sums]:
        return list(map(Sums.of, self.sums))
