"""Which crosses are worth encoding."""

from __future__ import annotations

import heapq
import math
from collections.abc import Iterator, Sequence
from itertools import combinations
from statistics import NormalDist
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from distenc import checks, errors
from distenc.backends import backend_for
from distenc.encoders import preparation
from distenc.encoders.classes import Columns, MeanEncoder, TargetType
from distenc.encoders.regression import Regression
from distenc.errors import InvalidValueError
from distenc.kernels.arrays import Codes, Floats
from distenc.rows.sampling import Sample
from distenc.spec.keys import Key, Member
from distenc.spec.recipe import Recipe
from distenc.spec.recipe_sets import RecipeSet
from distenc.stats.factorizing import factorize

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
    frame : pandas, Polars, Dask or Spark DataFrame, Arrow table, or Files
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
    backend = backend_for(frame)
    top = checks.integer("top", top, least=0)
    recipe = MeanEncoder(columns, target, target_type=target_type)._recipe()
    width = len(recipe.members)
    for what, number, most in (("top", top, MOST_CROSSES), ("the number of columns", width, MOST_COLUMNS)):
        if number > most:
            raise InvalidValueError(f"In suggest_crosses, {what} can be at most {most}, not {number:,}.")
    recipe = preparation.for_fit(backend, RecipeSet((recipe,)), training_values=False).lead
    sample = backend.sample(recipe, min(_MOST_ROWS, _MOST_VALUES // width))
    return _Search(recipe, sample, top).best()


class _Candidate(NamedTuple):
    """A cross that may be chosen. The best one sorts first."""

    negative_gain: float
    #: Decides between equal gains: the number of members, and then the position among the candidates.
    precedence: tuple[int, int]
    #: How many crosses had been chosen when its gain was worked out.
    judged_after: int
    key: Key


class _Search:
    """A greedy search: it takes the cross that explains most of the labels, and then judges the others again."""

    def __init__(self, recipe: Recipe, sample: Sample, top: int) -> None:
        self._sample = sample
        self._top = top
        self._listed_keys = set(map(frozenset, recipe.keys))
        self._regressions = [Regression(labels, len(recipe.keys) + top) for labels in _channels(recipe, sample)]
        for key in recipe.keys:
            self._add(key)
        for regression in self._regressions:
            regression.allow_curve()
        width = len(sample.codes)
        candidates = math.comb(width, 2) + min(math.comb(width, 3), _MOST_TRIPLES)
        tails = max(3 * candidates * len(self._regressions), 1)  # one for the mean, and two for the count
        #: By this number of standard errors a cross must stand out, unless it is known to have signal.
        self._errors_beyond_noise = -NormalDist().inv_cdf(_FALSE_ALARM / tails)

    def best(self) -> list[Key]:
        """The chosen crosses. Gains tend to fall with each choice, so only the leader needs to be judged again."""
        members = self._distinct_members()
        pairs = self._standing_out(list(combinations(members, 2)))
        queue = sorted(pairs + self._standing_out(_triples(members, pairs)))
        chosen: list[Key] = []
        while queue and len(chosen) < self._top:
            leader = heapq.heappop(queue)
            if leader.judged_after == len(chosen):
                chosen.append(leader.key)
                self._add(leader.key)
                continue
            # A cross that holds a chosen one may have stood out through that alone.
            holds_chosen = any({*other} < {*leader.key} for other in chosen)
            if gain := self._gain(leader.key, self._errors_beyond_noise if holds_chosen else _ERRORS_BEYOND_OTHERS):
                heapq.heappush(queue, leader._replace(negative_gain=-gain, judged_after=len(chosen)))
        return chosen

    def _distinct_members(self) -> list[Member]:
        """The members to cross. Of those that split the rows alike, such as a code and its name, the first counts."""
        by_codes: dict[bytes, Member] = {}
        for member, codes in self._sample.codes.items():
            by_codes.setdefault(codes.tobytes(), member)
        return list(by_codes.values())

    def _standing_out(self, keys: Sequence[Key]) -> list[_Candidate]:
        """A candidate for each of these crosses that stands out from noise, unless the user has listed it."""
        candidates = []
        for position, key in enumerate(keys):
            if frozenset(key) not in self._listed_keys and (gain := self._gain(key, self._errors_beyond_noise)):
                candidates.append(_Candidate(-gain, (len(key), position), 0, key))
        return candidates

    def _gain(self, key: Key, standard_errors: float) -> float:
        """The share of the labels' variance that a cross adds, or 0 if that is too little."""
        codes = self._codes(key)
        gain = sum(regression.gain(codes, standard_errors) for regression in self._regressions)
        # Rounded, so that crosses which split the rows alike tie on any machine.
        return round(gain * _TRIPLE_DISCOUNT ** (len(key) - 2), 10) if gain >= _LEAST_GAIN else 0.0

    def _add(self, key: Key) -> None:
        for regression in self._regressions:
            regression.add(self._codes(key))

    def _codes(self, key: Key) -> Codes:
        return factorize([pa.array(self._sample.codes[member]) for member in key], len(self._sample.labels)).codes


def _triples(members: list[Member], pairs: Sequence[_Candidate]) -> list[Key]:
    """The triples to try: all or, if those are too many, the best pairs with each further member."""
    if math.comb(len(members), 3) <= _MOST_TRIPLES:
        return list(combinations(members, 3))
    grown = ({*pair.key, third} for pair in sorted(pairs) for third in members if third not in pair.key)
    return list(dict.fromkeys(tuple(sorted(triple, key=members.index)) for triple in grown))[:_MOST_TRIPLES]


def _channels(recipe: Recipe, sample: Sample) -> Iterator[Floats]:
    """The labels of each channel in which they vary. Of a multiclass target, only the commonest classes count."""
    for target, channels in recipe.targets_with_channels:
        labels = sample.labels[:, channels].T
        if np.isinf(labels).any():
            raise InvalidValueError(errors.infinite_target(target.name))
        if np.isnan(labels).all():
            raise InvalidValueError(f"No sampled row has a label in the target {target.name!r}, so no cross can help.")
        commonest = labels[np.argsort(-np.nansum(labels, axis=1), kind="stable")[:_MOST_CLASSES]]
        yield from (channel for channel in commonest if np.nanmin(channel) < np.nanmax(channel))
