"""A fitted model: a recipe and its statistics. It never changes, so lazy results can keep it."""

from __future__ import annotations

import math
import uuid
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from typing import Any

from distenc import errors, keys, options, stored
from distenc.errors import InvalidValueError
from distenc.files import Place
from distenc.keys import Key
from distenc.lookup import Lookup, Refusal, StoredLookup
from distenc.recipe import Recipe, label
from distenc.smoothing import Rule, Sigmoid, choose_smoothing
from distenc.statistics import Floats, Moments, Statistics
from distenc.stored import Stored


@dataclass(frozen=True)
class FittedKey:
    """A key's categories that have a label, and the smoothing that holds for it."""

    statistics: Statistics | Stored
    smoothing: float | Sigmoid

    @property
    def sample(self) -> Statistics:
        """Categories that stand for all when types are checked."""
        return self.statistics.sample if isinstance(self.statistics, Stored) else self.statistics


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

    def fit(self, statistics: Statistics | Stored) -> FittedKey:
        """Stored statistics must have no category without a label."""
        if isinstance(statistics, Statistics):
            labelled = statistics.labelled()
            statistics = Statistics(tuple(map(keys.untyped_if_null, labelled.categories)), labelled.sums)
        smoothing = self.recipe.smoothing
        if isinstance(smoothing, str):
            smoothing = choose_smoothing(stored.parts_of(statistics), self.moments)
        return FittedKey(statistics, smoothing)

    def model(self, statistics: Sequence[Statistics | Stored]) -> Model:
        """From the statistics of all labelled rows. Any that went through files must have arrived whole."""
        for key, table in zip(self.recipe.keys, statistics, strict=True):
            if sum(part.counts.sum() for part in stored.parts_of(table)) != self.moments.count:
                raise errors.lost_file(f"The statistics of key {label(key)!r}")
        return Model(self, tuple(map(self.fit, stored.gathered(statistics, options.current.broadcast_rows))))

    def rule(self, fitted: FittedKey) -> Rule:
        """How a key's sums become values by lookup."""
        return Rule(fitted.smoothing, self.recipe.min_count)

    def scored(self, rule: Rule, statistics: Statistics) -> tuple[Statistics, Floats]:
        """The categories that have a value of their own, and those values."""
        if self.recipe.missing != "category":
            statistics = statistics.select(~statistics.is_missing(len(statistics.categories)))
        return statistics, rule.value(statistics.counts, statistics.totals, self.prior)

    def lookup(self, key: Key, rule: Rule, statistics: Statistics) -> Lookup:
        statistics, values = self.scored(rule, statistics)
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
        return self.prior if policy == "prior" else math.nan


@dataclass(frozen=True)
class Model:
    fitting: Fitting
    fitted: tuple[FittedKey, ...]
    #: Tells this model from every other without reading its tables.
    token: str = field(default_factory=lambda: uuid.uuid4().hex)
    _moved: dict[Any, Model] = field(default_factory=dict, compare=False, init=False)

    def __reduce__(self) -> tuple[Any, ...]:
        return Model, (self.fitting, self.fitted, self.token)

    def __sizeof__(self) -> int:
        return sum(fitted.statistics.__sizeof__() for fitted in self.fitted)

    @property
    def recipe(self) -> Recipe:
        return self.fitting.recipe

    @property
    def has_stored_keys(self) -> bool:
        return any(isinstance(fitted.statistics, Stored) for fitted in self.fitted)

    @cached_property
    def lookups(self) -> list[Lookup | StoredLookup]:
        """What scores each key."""
        lookups: list[Lookup | StoredLookup] = []
        for key, fitted in zip(self.recipe.keys, self.fitted, strict=True):
            build, table = partial(self.fitting.lookup, key, self.fitting.rule(fitted)), fitted.statistics
            lookups.append(StoredLookup(table, build) if isinstance(table, Stored) else build(table))
        return lookups

    def for_broadcast(self, work_folder: Callable[[], Place]) -> Model:
        """The same model, with the keys that `broadcast_rows` does not admit moved to files."""
        weights = [math.inf if isinstance(f.statistics, Stored) else stored.weight(f.statistics) for f in self.fitted]
        fits = stored.admitted(weights, options.current.broadcast_rows)
        excess = tuple(at for at, weight in enumerate(weights) if weight < math.inf and not fits[at])
        if not excess:
            return self
        known = (excess, options.current.work_dir)
        if known not in self._moved:
            fitted, folder = list(self.fitted), work_folder()
            for at in excess:
                table = Stored.written(stored.parts_of(fitted[at].statistics), folder / str(at))
                fitted[at] = replace(fitted[at], statistics=table)
            self._moved[known] = Model(self.fitting, tuple(fitted))
        return self._moved[known]
