"""Which crosses are worth encoding."""

from __future__ import annotations

import heapq
import math
from collections.abc import Iterator, Sequence
from itertools import combinations
from statistics import NormalDist
from typing import Any

import numpy as np
import pyarrow as pa

from distenc import checks as parameters
from distenc import errors
from distenc.backends import backend_for
from distenc.encoders.classes import Columns, MeanEncoder, TargetType
from distenc.encoders.regression import Regression
from distenc.errors import InvalidValueError
from distenc.kernels.arrays import Codes, Floats
from distenc.rows.sampling import Sample, members_of
from distenc.spec.recipe import Recipe
from distenc.stats.categories import Key
from distenc.stats.statistics import factorize

MOST_COLUMNS = 200
MOST_CROSSES = 200
_MOST_ROWS = 200_000
#: Rows times columns. A candidate's time grows with that.
_MOST_VALUES = 2_400_000
_MOST_TRIPLES = 2000
_MOST_CLASSES = 5
#: The chance of any cross on noise.
_FALSE_ALARM = 0.001
#: By how many standard errors a cross that is known to have signal must add to those before it.
_ERRORS_BEYOND_OTHERS = 2.0
_LEAST_GAIN = 2e-4
#: So that a pair wins over itself with a third column that adds next to nothing.
_TRIPLE_DISCOUNT = 0.9


def suggest_crosses(
    frame: Any, columns: Columns, target: str | Sequence[str], *, top: int = 15, target_type: TargetType = "auto"
) -> list[Key]:
    """The pairs and triples of columns that predict the target beyond the columns themselves, and each other.

    It reads a random sample of up to about 200,000 labelled rows. The same rows give the same answer on
    any engine and partitioning. Give it training rows only.

    Parameters
    ----------
    frame : pandas, Polars, Dask or Spark DataFrame, or Arrow table
    columns : list
        The keys so far, as for an encoder. A cross among them is not suggested again.
    target : str or list of str
    top : int
        The most crosses to return.
    target_type : {"auto", "multiclass"}
        As for an encoder.

    Returns
    -------
    list of tuple
        Best first. It is empty if no cross stands out from noise.

    Examples
    --------
    >>> import distenc, numpy as np, pandas as pd
    >>> frame = pd.DataFrame(np.random.default_rng(0).integers(6, size=(2000, 3)), columns=["a", "b", "c"])
    >>> distenc.suggest_crosses(frame.assign(y=frame["a"] == frame["c"]), ["a", "b", "c"], "y")
    [('a', 'c')]
    """
    encoder, backend = MeanEncoder(columns, target, target_type=target_type), backend_for(frame)
    top, width = parameters.integer("top", top, least=0), len(members_of(encoder._recipe()))
    for what, found, most in (("top", top, MOST_CROSSES), ("the number of columns", width, MOST_COLUMNS)):
        if found > most:
            raise InvalidValueError(f"In suggest_crosses, {what} can be at most {most}, not {found:,}.")
    recipe = encoder._prepare(backend, training_values=False)
    sample = backend.sample(recipe, min(_MOST_ROWS, _MOST_VALUES // width))
    return _Search(recipe, sample, top).best()


class _Search:
    def __init__(self, recipe: Recipe, sample: Sample, top: int) -> None:
        self._sample, self._top, self._given = sample, top, set(map(frozenset, recipe.keys))
        self._regressions = [Regression(labels, len(recipe.keys) + top) for labels in _channels(recipe, sample)]
        for key in recipe.keys:
            self._add(key)
        for regression in self._regressions:
            regression.bend()
        width = len(sample.codes)
        candidates = math.comb(width, 2) + min(math.comb(width, 3), _MOST_TRIPLES)
        tails = max(3 * candidates * len(self._regressions), 1)  # one for the mean, and two for the count
        self._strict = -NormalDist().inv_cdf(_FALSE_ALARM / tails)

    def best(self) -> list[Key]:
        """Take the best, and judge the others again. Gains tend to fall, so only the leader needs that."""
        # Of columns that split the rows alike, such as a code and its name, the first stands for all.
        distinct = {codes.tobytes(): member for member, codes in reversed(self._sample.codes.items())}
        members = [member for member in self._sample.codes if member in distinct.values()]
        queue = self._standing_out(list(combinations(members, 2)))
        triples: Sequence[Key]
        if math.comb(len(members), 3) <= _MOST_TRIPLES:
            triples = list(combinations(members, 3))
        else:
            grown = ({*pair, third} for *_, pair in sorted(queue) for third in members if third not in pair)
            triples = list(dict.fromkeys(tuple(sorted(own, key=members.index)) for own in grown))[:_MOST_TRIPLES]
        queue = sorted(queue + self._standing_out(triples))
        chosen: list[Key] = []
        while queue and len(chosen) < self._top:
            _, place, judged_after, key = heapq.heappop(queue)
            if judged_after == len(chosen):
                chosen.append(key)
                self._add(key)
                continue
            # A cross that holds a chosen one may have stood out through that alone.
            nested = any({*other} < {*key} for other in chosen)
            if gain := self._gain(key, self._strict if nested else _ERRORS_BEYOND_OTHERS):
                heapq.heappush(queue, (-gain, place, len(chosen), key))
        return chosen

    def _standing_out(self, keys: Sequence[Key]) -> list[tuple[float, tuple[int, int], int, Key]]:
        """Entries of the queue: the negative gain, what decides a tie, the crosses chosen so far, and the key."""
        gains = (0.0 if frozenset(key) in self._given else self._gain(key, self._strict) for key in keys)
        return [(-gain, (len(keys[at]), at), 0, keys[at]) for at, gain in enumerate(gains) if gain]

    def _gain(self, key: Key, errors: float) -> float:
        codes = self._codes(key)
        gain = sum(regression.gain(codes, errors) for regression in self._regressions)
        # Rounded, so that crosses which split the rows alike tie on any machine.
        return round(gain * _TRIPLE_DISCOUNT ** (len(key) - 2), 10) if gain >= _LEAST_GAIN else 0.0

    def _add(self, key: Key) -> None:
        for regression in self._regressions:
            regression.add(self._codes(key))

    def _codes(self, key: Key) -> Codes:
        return factorize([pa.array(self._sample.codes[member]) for member in key], len(self._sample.labels))[0]


def _channels(recipe: Recipe, sample: Sample) -> Iterator[Floats]:
    """The labels that vary. Of a multiclass target, only the commonest classes."""
    for target, own in zip(recipe.targets, recipe.layout.by_target, strict=True):
        labels = sample.labels[:, own].T
        if np.isinf(labels).any():
            raise InvalidValueError(errors.infinite_target(target.name))
        if np.isnan(labels).all():
            raise InvalidValueError(f"No sampled row has a label in the target {target.name!r}, so no cross can help.")
        commonest = labels[np.argsort(-np.nansum(labels, axis=1), kind="stable")[:_MOST_CLASSES]]
        yield from (channel for channel in commonest if np.nanmin(channel) < np.nanmax(channel))
