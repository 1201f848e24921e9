"""A fitted model: a recipe and its statistics. It never changes, so lazy results can keep it."""

from __future__ import annotations

import math
import uuid
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, cast

import numpy as np

from distenc import errors, keys, options, spans, stored
from distenc.auto import choose_smoothing
from distenc.errors import InvalidValueError, NotFittedError
from distenc.files import Place
from distenc.formulas import Sums
from distenc.journal import Journal
from distenc.labels import Moments
from distenc.layout import Term
from distenc.lookup import Lookup, StoredLookup
from distenc.outputs import Rule, fitted_baseline
from distenc.recipe import Recipe, label
from distenc.scoring import Scoring
from distenc.serving import RowScorer
from distenc.smoothing import Sigmoid
from distenc.spans import Span
from distenc.statistics import Statistics
from distenc.stored import Stored, Table
from distenc.targets import Target, merged

_LIGHT_WEIGHT = 0.75


@dataclass(frozen=True)
class FittedKey:
    """A key's categories that have a label, and the smoothing that holds for each channel."""

    statistics: Table
    smoothing: tuple[float | Sigmoid, ...]


@dataclass(frozen=True)
class Fitting:
    """What is known once the labels are added up, and holds for all keys."""

    recipe: Recipe
    moments: Moments
    span: Span = ()

    def __post_init__(self) -> None:
        for (target, _), sums in zip(self.recipe.layout.channels, self.moments.channels, strict=True):
            if sums.count:
                target.with_classes(target.known)  # a batch's may have been left open
            if not all(map(math.isfinite, (sums.total, sums.weight, sums.squares))):
                raise InvalidValueError(
                    f"The labels in the target {target.name!r} are too large to add up. Scale them down."
                )

    def __add__(self, other: Fitting) -> Fitting:
        """For the rows of both, whose parameters must be the same."""
        sides = zip(self._targets(), other._targets(), strict=True)
        targets = (merged([target for target, sums in both if sums.count] or [both[0][0]]) for both in sides)
        recipe = replace(self.recipe, targets=tuple(targets))
        moments = Moments.together([self.moments, other.moments], recipe)
        return Fitting(recipe, moments, spans.covering(recipe.scheme, [self.span, other.span]))

    def after(self, history: Model | None) -> Fitting:
        """For the rows of any history and then these, which must be later."""
        if history is None:
            return self
        spans.check_later(self.recipe.scheme, history.fitting.span, self.span)
        return history.fitting + self

    def check_labelled(self) -> None:
        for target, sums in self._targets():
            if not sums.weight:
                lack = f" and a weight above zero in {self.recipe.weight!r}" if sums.count else ""
                raise InvalidValueError(
                    f"No row has a label in the target {target.name!r}{lack}, so there is nothing to fit."
                )

    def check_scores(self) -> None:
        for (target, _), prior in zip(self.recipe.layout.channels, self.priors, strict=True):
            if math.isnan(prior):
                raise NotFittedError(
                    f"No batch so far had a label to score with in the target {target.name!r}, so there is no prior. "
                    "Add one that has, then score."
                )

    def warn_of_light_weights(self) -> None:
        for _, sums in self._targets() if self.recipe.smoothing == "auto" else ():
            if 0 < sums.weight < _LIGHT_WEIGHT * sums.count:
                return errors.warn(
                    f"The weights in {self.recipe.weight!r} average {sums.weight / sums.count:.2g}. smoothing='auto' "
                    "takes them for numbers of rows, and so draws the values too far toward the prior. Scale the "
                    "weights to a mean of 1, or give a number as smoothing."
                )
        return None

    @cached_property
    def baseline(self) -> dict[Term, float]:
        """At scoring, and in training apart from its `visible_parts`."""
        return fitted_baseline(self.recipe, self.moments.channels)

    @property
    def priors(self) -> list[float]:
        """By channel."""
        return [value for term, value in self.baseline.items() if term.kind == "mean"]

    def fit(self, statistics: Table) -> FittedKey:
        """Stored statistics must have no category without a label."""
        if isinstance(statistics, Statistics):
            labelled = statistics.labelled()
            statistics = Statistics(tuple(map(keys.untyped_if_null, labelled.categories)), labelled.sums)
        given, smoothing = self.recipe.smoothing, list[float | Sigmoid]()
        for own in self.recipe.layout.by_target:
            chosen = choose_smoothing(stored.parts_of(statistics), self.moments, own) if given == "auto" else given
            smoothing += [cast(float | Sigmoid, chosen)] * len(own)
        return FittedKey(statistics, tuple(smoothing))

    def model(self, statistics: Sequence[Table]) -> Model:
        """From the statistics of all labelled rows. Any that went through files must have arrived whole."""
        for key, table in zip(self.recipe.keys, statistics, strict=True):
            if np.any(sum(part.counts.sum(axis=0) for part in stored.parts_of(table)) != self.moments.counts):
                raise errors.lost_file(f"The statistics of key {label(key)!r}")
        return Model(self, tuple(map(self.fit, stored.gathered(statistics, options.current.broadcast_rows))))

    def rule(self, position: int, fitted: FittedKey, *, ordered: bool = False) -> Rule:
        """How a key's sums become its terms: by lookup, or in an `ordered` scan."""
        return Rule(self.recipe.layout.terms[position], fitted.smoothing, 1 if ordered else self.recipe.min_count)

    def _targets(self) -> list[tuple[Target, Sums]]:
        channels = self.moments.channels
        return [(t, channels[own[0]]) for t, own in zip(self.recipe.targets, self.recipe.layout.by_target, strict=True)]


@dataclass(frozen=True)
class Model:
    fitting: Fitting
    fitted: tuple[FittedKey, ...]
    journal: Journal = field(default_factory=Journal)
    #: Tells this model from every other without reading its tables.
    token: str = field(default_factory=lambda: uuid.uuid4().hex)
    _moved: dict[Any, Model] = field(default_factory=dict, compare=False, init=False)

    def __reduce__(self) -> tuple[Any, ...]:
        return Model, (self.fitting, self.fitted, self.journal, self.token)

    def __sizeof__(self) -> int:
        return sum(fitted.statistics.__sizeof__() for fitted in self.fitted)

    @property
    def recipe(self) -> Recipe:
        return self.fitting.recipe

    @property
    def tables(self) -> list[Table]:
        return [fitted.statistics for fitted in self.fitted]

    @property
    def has_stored_keys(self) -> bool:
        return any(isinstance(table, Stored) for table in self.tables)

    @cached_property
    def lookups(self) -> list[Lookup | StoredLookup]:
        """What scores each key."""
        lookups: list[Lookup | StoredLookup] = []
        for position, table in enumerate(self.tables):
            build = self.scoring(position).lookup
            lookups.append(StoredLookup(table, build) if isinstance(table, Stored) else build(table))
        return lookups

    @cached_property
    def row_scorer(self) -> RowScorer:
        return RowScorer(self.recipe, [self.lookup_in_memory(at) for at in range(len(self.fitted))])

    def scoring(self, position: int) -> Scoring:
        return Scoring(self.recipe, position, self.fitting.rule(position, self.fitted[position]), self.fitting.baseline)

    def table_in_memory(self, position: int) -> Statistics:
        table = self.fitted[position].statistics
        if isinstance(table, Stored):
            raise InvalidValueError(
                f"Key {label(self.recipe.keys[position])!r} has more categories than broadcast_rows admits, so its "
                f"table is not in memory. Read its Parquet files in {table.folder.url!r}, or raise broadcast_rows "
                "before fit or load."
            )
        return table

    def lookup_in_memory(self, position: int) -> Lookup:
        self.fitting.check_scores()
        return self.scoring(position).lookup(self.table_in_memory(position))

    def over(self, span: Span) -> Model:
        return replace(self, fitting=replace(self.fitting, span=span))

    def for_broadcast(self, work_folder: Callable[[], Place]) -> Model:
        """The same model, with the keys that `broadcast_rows` does not admit moved to files."""
        weights = [math.inf if isinstance(table, Stored) else stored.weight(table) for table in self.tables]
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
            self._moved[known] = Model(self.fitting, tuple(fitted), self.journal)
        return self._moved[known]
