"""A fitted model: a recipe and its statistics. It never changes, so lazy results can keep it."""

from __future__ import annotations

import math
import uuid
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from typing import Any

from distenc import errors, keys, options, spans, stored
from distenc.errors import InvalidValueError, NotFittedError
from distenc.files import Place
from distenc.journal import Journal
from distenc.keys import Key
from distenc.lookup import Lookup, Refusal, StoredLookup
from distenc.recipe import Recipe, label
from distenc.serving import RowScorer
from distenc.smoothing import Rule, Sigmoid, choose_smoothing
from distenc.spans import Span
from distenc.statistics import Floats, Moments, Statistics
from distenc.stored import Stored, Table


@dataclass(frozen=True)
class FittedKey:
    """A key's categories that have a label, and the smoothing that holds for it."""

    statistics: Table
    smoothing: float | Sigmoid


@dataclass(frozen=True)
class Fitting:
    """What is known once the labels are added up, and holds for all keys."""

    recipe: Recipe
    moments: Moments
    span: Span = ()

    def __post_init__(self) -> None:
        target, moments = self.recipe.target, self.moments
        if moments.count:
            self.recipe.with_classes(list(self.recipe.classes))  # a batch's may have been left open
        if not math.isfinite(moments.total + (moments.squares if self.recipe.smoothing == "auto" else 0.0)):
            raise InvalidValueError(f"The labels in the target {target!r} are too large to add up. Scale them down.")

    def __add__(self, other: Fitting) -> Fitting:
        """For the rows of both, whose parameters must be the same."""
        labelled = [side.recipe for side in (self, other) if side.moments.count] or [self.recipe]
        if len({(bool(recipe.classes), recipe.positive_class) for recipe in labelled}) > 1:
            held = (f"the classes {list(recipe.classes)}" if recipe.classes else "numbers" for recipe in labelled)
            raise InvalidValueError(
                f"The target {self.recipe.target!r} has held {' and then '.join(held)}. Give it the same in all rows."
            )
        recipe = labelled[0].with_classes([name for recipe in labelled for name in recipe.classes], earlier=True)
        return Fitting(recipe, self.moments + other.moments, spans.covering(recipe.scheme, [self.span, other.span]))

    def after(self, history: Model | None) -> Fitting:
        """For the rows of any history and then these, which must be later."""
        if history is None:
            return self
        spans.check_later(self.recipe.scheme, history.fitting.span, self.span)
        return history.fitting + self

    def check_labelled(self) -> None:
        if not self.moments.count:
            raise InvalidValueError(
                f"No row has a label in the target {self.recipe.target!r}, so there is nothing to fit."
            )

    def check_scores(self) -> None:
        if math.isnan(self.prior):
            raise NotFittedError("No batch so far had a label, so there is no prior. Add one that has, then score.")

    @property
    def prior(self) -> float:
        """The prior at scoring, and in training unless it is "visible". NaN if it needs labels, and there are none."""
        return self.moments.mean if isinstance(self.recipe.prior, str) else self.recipe.prior

    def fit(self, statistics: Table) -> FittedKey:
        """Stored statistics must have no category without a label."""
        if isinstance(statistics, Statistics):
            labelled = statistics.labelled()
            statistics = Statistics(tuple(map(keys.untyped_if_null, labelled.categories)), labelled.sums)
        smoothing = self.recipe.smoothing
        if isinstance(smoothing, str):
            smoothing = choose_smoothing(stored.parts_of(statistics), self.moments)
        return FittedKey(statistics, smoothing)

    def model(self, statistics: Sequence[Table]) -> Model:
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
        for key, fitted in zip(self.recipe.keys, self.fitted, strict=True):
            build, table = partial(self.fitting.lookup, key, self.fitting.rule(fitted)), fitted.statistics
            lookups.append(StoredLookup(table, build) if isinstance(table, Stored) else build(table))
        return lookups

    @cached_property
    def row_scorers(self) -> list[tuple[str, RowScorer]]:
        """Each output's name, and what gives its value for one row."""
        outputs = enumerate(self.recipe.outputs)
        return [(output, RowScorer(self.lookup_in_memory(at), self.recipe.dtype)) for at, output in outputs]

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
        rule = self.fitting.rule(self.fitted[position])
        return self.fitting.lookup(self.recipe.keys[position], rule, self.table_in_memory(position))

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
