"""How much a key tells of a label beyond other keys, in a sample.

A key gives a row two features: the smoothed mean of the rows before it, and the logarithm of its
category's count. Neither holds the row's own label. The labels are regressed on the features of the
keys so far, and another key is judged by what it explains of the rest.
"""

from __future__ import annotations

import numpy as np

from distenc import kernels
from distenc.kernels.arrays import Codes, Floats
from distenc.kernels.pooling import AGELESS
from distenc.stats.auto_smoothing import choose_smoothing
from distenc.stats.formulas import Sums
from distenc.stats.labels import Labels, Moments
from distenc.stats.smoothing import shrunk
from distenc.stats.statistics import Statistics

#: This share of the rows is seen but not judged. Its means are noisy, and any cross would seem to mend them.
_WARM_UP = 0.25
#: A feature of which less than this share is new is one that the regression has, but for rounding.
_ROUNDING = 1e-6


class Regression:
    def __init__(self, labels: Floats, most_keys: int) -> None:
        """`labels` are one channel's. They must not all be equal."""
        self._rows = np.flatnonzero(~np.isnan(labels))
        centred = labels[self._rows] - labels[self._rows].mean()
        self._labels = Labels((centred / np.abs(centred).max())[:, None])
        judged = self._labels.values[int(len(centred) * _WARM_UP) :, 0]
        self._moments = Moments(Labels(self._labels.values, fields=4).sums(np.zeros(len(centred), np.int32), 1)[0])
        self._spread = self._moments.channels[0].squares * len(judged) / len(centred)
        self._judged, self._rest = judged, judged.copy()
        #: Its first `_used` rows are orthonormal, and span the features so far.
        self._basis, self._used = np.empty((2 * most_keys + 3, len(judged))), 0
        self._take(np.ones((1, len(judged))))

    def add(self, codes: Codes) -> None:
        self._take(self._features(codes))

    def bend(self) -> None:
        """Allow a curve in the prediction so far. Effects that add up in the log odds then need no cross."""
        predicted = self._judged - self._rest
        self._take(np.array([predicted**2, predicted**3]))

    def gain(self, codes: Codes, errors: float) -> float:
        """The share of the labels' variance that a key explains, by features that stand out by so many `errors`."""
        new = self._new(self._features(codes))
        effects = new @ self._rest
        # The first standard error allows for uneven noise. It is too small where a rare label happens to be absent.
        variances = np.maximum(np.square(new) @ np.square(self._rest), self._rest.var())
        # A count may point either way, and a mean only the way of its labels.
        stand_out = np.array([effects[0], abs(effects[1])]) > errors * np.sqrt(variances)
        return float(np.sum(effects[stand_out] ** 2) / self._spread)

    def _features(self, codes: Codes) -> Floats:
        codes, size, labels = codes[self._rows], int(codes.max()) + 1, self._labels
        running, seen = kernels.new_running(size, 1, 2), np.empty((1, 2, len(codes)))
        kernels.scan(labels.coded(codes), codes, np.arange(len(codes)), AGELESS, 0, running, seen)
        totals = Statistics((), labels.sums(codes, size))
        earlier, judged = Sums.of(seen[0, :, -len(self._rest) :]), codes[-len(self._rest) :]
        means = shrunk(choose_smoothing([totals], self._moments, range(1)), 1, earlier, earlier.total, 0.0)
        return np.array([means, np.log(totals.counts[judged, 0])])

    def _new(self, features: Floats) -> Floats:
        """Of each, the part that the regression lacks, with length 1 or 0."""
        basis = self._basis[: self._used]
        new = features - features @ basis.T @ basis
        lengths, before = (np.linalg.norm(own, axis=1, keepdims=True) for own in (new, features))
        return new / np.where(lengths > _ROUNDING * before, lengths, np.inf)

    def _take(self, features: Floats) -> None:
        for feature in features:
            new = self._basis[self._used] = self._new(self._new(feature[None]))[0]  # twice, against rounding
            self._rest -= new * (new @ self._rest)
            self._used += 1
