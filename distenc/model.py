"""A fitted model: a recipe and its statistics. It never changes, so lazy results can keep it."""

from __future__ import annotations

import math
import uuid
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

from distenc import errors, keys
from distenc.errors import InvalidValueError
from distenc.keys import Key
from distenc.lookup import Lookup, Refusal
from distenc.recipe import Recipe, label
from distenc.smoothing import Rule, Sigmoid, choose_smoothing
from distenc.statistics import Floats, Moments, Statistics


@dataclass(frozen=True)
class FittedKey:
    """A key's categories that have a label, and the smoothing that holds for it."""

    statistics: Statistics
    smoothing: float | Sigmoid


@dataclass(frozen=True)
class Fitting:
    """What is known once the labels are added up, and holds for all keys."""

    recipe: Recipe
    moments: Moments

    def __post_init__(self) -> None:
        target, moments = self.recipe.target, self.moments
        if not moments.count:
            raise InvalidValueError(f"No row has a label in the target {target!r}, so there is nothing to fit.")
        if not math.isfinite(moments.total + (moments.squares if self.recipe.smoothing == "auto" else 0.0)):
            raise InvalidValueError(f"The labels in the target {target!r} are too large to add up. Scale them down.")

    @property
    def prior(self) -> float:
        """The prior at scoring, and in training unless it is "visible"."""
        return self.moments.mean if isinstance(self.recipe.prior, str) else self.recipe.prior

    def fit(self, statistics: Statistics) -> FittedKey:
        labelled = statistics.select(statistics.counts > 0)
        labelled = Statistics(tuple(map(keys.untyped_if_null, labelled.categories)), labelled.sums)
        smoothing = self.recipe.smoothing
        return FittedKey(
            labelled, choose_smoothing(labelled, self.moments) if isinstance(smoothing, str) else smoothing
        )

    def model(self, statistics: Sequence[Statistics]) -> Model:
        return Model(self, tuple(map(self.fit, statistics)))

    def values(self, fitted: FittedKey, seen: Floats, prior: float | Floats) -> Any:
        """The values of categories that see the sums `seen`."""
        return Rule(fitted.smoothing, self.recipe.min_count).value(seen[:, 0], seen[:, 1], prior)


@dataclass(frozen=True)
class Model:
    fitting: Fitting
    fitted: tuple[FittedKey, ...]
    #: Tells this model from every other without reading its tables.
    token: str = field(default_factory=lambda: uuid.uuid4().hex)

    def __reduce__(self) -> tuple[Any, ...]:
        return Model, (self.fitting, self.fitted, self.token)

    def __sizeof__(self) -> int:
        return sum(fitted.statistics.__sizeof__() for fitted in self.fitted)

    @property
    def recipe(self) -> Recipe:
        return self.fitting.recipe

    def scored(self, position: int) -> tuple[Statistics, Floats]:
        """The categories of a key that have a value of their own, and those values."""
        fitted = self.fitted[position]
        statistics = fitted.statistics
        if self.recipe.missing != "category":
            statistics = statistics.select(~statistics.is_missing(len(statistics.categories)))
        return statistics, self.fitting.values(fitted, statistics.sums, self.fitting.prior)

    @cached_property
    def lookups(self) -> list[Lookup]:
        """What scores each key."""
        return [self._lookup(position, key) for position, key in enumerate(self.recipe.keys)]

    def _lookup(self, position: int, key: Key) -> Lookup:
        statistics, values = self.scored(position)
        unseen = self._fallback(
            self.recipe.unseen,
            f"Key {label(key)!r} holds a category that had no labelled row at fit, and unseen='error'. "
            "Fit on rows that have it, or choose another policy.",
        )
        members = () if self.recipe.missing == "category" else key
        missing = tuple(self._fallback(self.recipe.missing, errors.missing_value(name)) for name in members)
        return Lookup(key, statistics.categories, values, unseen, missing)

    def _fallback(self, policy: str, message: str) -> float | Refusal:
        if policy == "error":
            return Refusal(message)
        return self.fitting.prior if policy == "prior" else math.nan
