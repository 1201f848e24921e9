"""What an encoder or a `FeatureSet` has learned as a whole. It is what is saved, and what a batch is added to."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import pyarrow as pa

from distenc.model import comparing, dropping, merging
from distenc.model.comparing import Overlap
from distenc.model.journal import Journal
from distenc.model.model import Model
from distenc.model.rewriting import Rewriter
from distenc.spec.blueprint_sets import BlueprintSet
from distenc.spec.keys import Key
from distenc.spec.recipe import Recipe
from distenc.spec.recipe_sets import RecipeSet
from distenc.spec.visibility import leading
from distenc.stats.statistics import Table
from distenc.values.lookup import LookupTable


@dataclass(frozen=True)
class ModelSet:
    """A model for each recipe of a `RecipeSet`, all of the same rows, and the journal of those rows."""

    models: tuple[Model, ...]
    is_feature_set: bool = False
    journal: Journal = field(default_factory=Journal)
    #: What has been made of it, by any name, and is kept for as long as it is.
    derived: dict[str, Any] = field(default_factory=dict, compare=False, init=False)

    @classmethod
    def of(cls, recipes: RecipeSet, models: Iterable[Model]) -> ModelSet:
        """The models that were fitted for some recipes, with a new journal."""
        return cls(tuple(models), recipes.is_feature_set)

    @classmethod
    def merged(cls, sets: Sequence[ModelSet], rewriter: Rewriter) -> ModelSet:
        """The set of the rows of one or more sets. It has a new journal."""
        by_encoder = zip(*sets, strict=True)
        return cls(tuple(merging.merged(models, rewriter) for models in by_encoder), sets[0].is_feature_set)

    def __iter__(self) -> Iterator[Model]:
        return iter(self.models)

    def __reduce__(self) -> tuple[Any, ...]:
        """A task gets the set without what is derived from it."""
        return ModelSet, (self.models, self.is_feature_set, self.journal)

    def __sizeof__(self) -> int:
        return sum(model.__sizeof__() for model in self)

    def with_each(self, change: Callable[[Model], Model]) -> ModelSet:
        """The set with what a function makes of each model, and with the same journal."""
        return replace(self, models=tuple(map(change, self)))

    @cached_property
    def recipes(self) -> RecipeSet:
        return RecipeSet(tuple(model.recipe for model in self), self.is_feature_set)

    @cached_property
    def lead(self) -> Model:
        """The model whose order and clock are those of the set."""
        return self.models[leading([model.recipe.visibility for model in self])]

    @cached_property
    def blueprints(self) -> BlueprintSet:
        """What the tasks that score are told."""
        return BlueprintSet(tuple(model.blueprint for model in self))

    @property
    def lookups(self) -> list[LookupTable]:
        """For each of the `keys`, the values that scoring gives its categories."""
        return [table for model in self for table in model.lookups]

    @property
    def keys(self) -> list[Key]:
        """The keys of each model in turn. Several may have the same."""
        return [key for model in self for key in model.recipe.keys]

    @property
    def tables(self) -> list[Table]:
        """The statistics of each of the `keys`."""
        return [table for model in self for table in model.tables]

    @property
    def token(self) -> str:
        """Tells these models from all others without reading their tables."""
        return "-".join(model.token for model in self)

    @property
    def is_in_memory(self) -> bool:
        """Whether no key lies in files."""
        return all(model.is_in_memory for model in self)

    @property
    def work_folders(self) -> set[Any]:
        """The temporary folders that hold its tables."""
        return {folder for model in self for folder in model.work_folders}

    def tables_with(self, name: str) -> list[tuple[Table, int]]:
        """Each table that holds values of a column, with the position of that column among its members."""
        return [holder for model in self for holder in model.tables_with(name)]

    def type_of(self, name: str) -> pa.DataType | None:
        """The category type that a column has in the order or in a key, if some model has met a value of it."""
        return next((type_ for model in self if (type_ := model.type_of(name)) is not None), None)

    def closed_through(self, period: float | None, rewriter: Rewriter) -> ModelSet:
        """The set once the period that starts at this time is over, in each model that has a refresh."""

        def closed(model: Model) -> Model:
            return merging.closed_through(model, period, rewriter) if model.recipe.timing.refreshes else model

        return self.with_each(closed)

    def pruned(self, min_weight: float, rewriter: Rewriter) -> ModelSet:
        """The set in which each model has lost the categories that weigh less."""
        return self.with_each(lambda model: dropping.pruned(model, min_weight, rewriter))

    def forgotten(self, values: dropping.Values, rewriter: Rewriter) -> ModelSet:
        """The set without any category or waiting label that has one of these values."""
        return self.with_each(lambda model: dropping.forgotten(model, values, rewriter))

    def fingerprint(self) -> tuple[float, ...]:
        """The `Model.fingerprint` of the model that decides the order, which stands for the whole set."""
        return self.lead.fingerprint()

    def has_statistics_of(self, other: ModelSet) -> bool:
        """Whether two sets of the same recipes have the same clock, categories and sums, but for rounding."""
        return all(itertools.starmap(comparing.have_same_statistics, zip(self, other, strict=True)))

    def overlap_with(self, whole: ModelSet, rewriter: Rewriter) -> Overlap | None:
        """How its labels lie within those of another set. None if some category shows that they do not."""
        overlaps = []
        for part_model, whole_model in zip(self, whole, strict=True):
            if (found := comparing.overlap(part_model, whole_model, rewriter)) is None:
                return None
            overlaps.append(found)
        are_whole, telling_categories, distinct_values = zip(*overlaps, strict=True)
        return Overlap(all(are_whole), max(telling_categories), max(distinct_values))


def with_histories(recipes: RecipeSet, history: ModelSet | None) -> list[tuple[Recipe, Model | None]]:
    """Each recipe, with the model that its encoder continues from, if there is one."""
    return list(zip(recipes, history or [None] * len(recipes), strict=True))
