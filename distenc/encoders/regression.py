"""How much a key tells of a label beyond other keys, in a sample.

A key gives a row two features: the smoothed mean of the rows before it, and the logarithm of its
category's count. Neither holds the row's own label. The labels are regressed on the features of the
keys so far, and another key is judged by what it explains of the rest.
"""

from __future__ import annotations

import numpy as np

from distenc.kernels.arrays import Codes, Floats
from distenc.kernels.pooling import AGELESS, SQUARES
from distenc.stats.aggregates import Moments, Walk
from distenc.stats.formulas import Sums
from distenc.stats.key_signal import choose_smoothing
from distenc.stats.labels import GrandTotal, Labels
from distenc.stats.smoothing import shrunk
from distenc.stats.statistics import Statistics

#: This share of the rows is seen but not judged. Its means are noisy, and any cross would seem to mend them.
_WARM_UP = 0.25
#: A feature of which less than this share is new is one that the regression has, but for rounding.
_ROUNDING = 1e-6


class Regression:
    """A least-squares fit of one channel's labels, to which features are added a few at a time."""

    def __init__(self, labels: Floats, most_keys: int) -> None:
        """`labels` has NaN for a row without one. They must not all be equal."""
        self._labelled_rows = np.flatnonzero(~np.isnan(labels))
        centred = labels[self._labelled_rows] - labels[self._labelled_rows].mean()
        self._labels = Labels((centred / np.abs(centred).max())[:, None])
        self._total = GrandTotal.of(self._labels, Moments.first(SQUARES + 1))
        #: The labels of the rows after the warm-up, and the part of each that the features do not explain.
        self._judged = self._labels.values[int(len(centred) * _WARM_UP) :, 0]
        self._residuals = self._judged.copy()
        self._judged_squares = self._total.channels[0].squares * len(self._judged) / len(centred)
        #: Its first `_basis_size` rows are orthonormal, and stand for the features so far.
        self._basis = np.empty((2 * most_keys + 3, len(self._judged)))
        self._basis_size = 0
        self._add_features(np.ones((1, len(self._judged))))

    def add(self, codes: Codes) -> None:
        """Add the features of a key, given each row's code."""
        self._add_features(self._features(codes))

    def allow_curve(self) -> None:
        """Allow a curve in the prediction so far. Effects that add up in the log odds then need no cross."""
        predicted = self._judged - self._residuals
        self._add_features(np.array([predicted**2, predicted**3]))

    def gain(self, codes: Codes, standard_errors: float) -> float:
        """The share of the labels' variance that a key would add, by its features that stand out so far."""
        new = self._new_parts(self._features(codes))
        effects = new @ self._residuals
        # The first standard error allows for uneven noise. It is too small where a rare label happens to be absent.
        variances = np.maximum(np.square(new) @ np.square(self._residuals), self._residuals.var())
        # A count may point either way, and a mean only the way of its labels.
        stands_out = np.array([effects[0], abs(effects[1])]) > standard_errors * np.sqrt(variances)
        return float(np.sum(effects[stands_out] ** 2) / self._judged_squares)

    def _features(self, codes: Codes) -> Floats:
        """A key's two features for the judged rows."""
        size = int(codes.max()) + 1
        codes = codes[self._labelled_rows]
        walk = Walk(codes, self._labels.coded(codes), np.arange(len(codes)), AGELESS)
        stretches = [seen for _, (seen,) in self._labels.aggregate.scan(walk, size, None)]
        judged = slice(-len(self._judged), None)
        earlier = Sums.of(np.hstack([[seen.count, seen.total] for seen in stretches])[:, judged])
        totals = Statistics.of_moments((), self._labels.sums(codes, size))
        means = shrunk(choose_smoothing([totals], self._total, range(1)), 1, earlier, earlier.total, 0.0)
        return np.array([means, np.log(totals.counts[codes[judged], 0])])

    def _new_parts(self, features: Floats) -> Floats:
        """Of each feature, the part that the regression lacks, with length 1 or 0."""
        basis = self._basis[: self._basis_size]
        new = features - features @ basis.T @ basis
        new_lengths = np.linalg.norm(new, axis=1, keepdims=True)
        whole_lengths = np.linalg.norm(features, axis=1, keepdims=True)
        return new / np.where(new_lengths > _ROUNDING * whole_lengths, new_lengths, np.inf)

    def _add_features(self, features: Floats) -> None:
        for feature in features:
            new = self._new_parts(self._new_parts(feature[None]))[0]  # twice, against rounding
            self._basis[self._basis_size] = new
            self._basis_size += 1
            self._residuals -= new * (new @ self._residuals)
