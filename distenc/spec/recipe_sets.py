"""The recipes of the encoders that share one job and one model, and the rules for how they go together."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property

from distenc.errors import InvalidValueError
from distenc.spec.blueprint_sets import BlueprintSet
from distenc.spec.keys import Member
from distenc.spec.recipe import Recipe
from distenc.spec.targets import Target
from distenc.spec.visibility import Earlier, leading

#: Each encoder of a `FeatureSet` has tables, sums and messages of its own.
MOST_ENCODERS = 100


@dataclass(frozen=True)
class RecipeSet:
    """The recipe of each encoder of a `FeatureSet`, or that of a lone encoder."""

    recipes: tuple[Recipe, ...]
    is_feature_set: bool = False
    #: Further columns that a job on these recipes reads.
    beside: tuple[str, ...] = field(default=(), compare=False)

    @classmethod
    def of_feature_set(cls, recipes: Iterable[Recipe]) -> RecipeSet:
        """Check that some recipes can be those of one `FeatureSet`."""
        recipe_set = cls(tuple(recipes), is_feature_set=True)
        if not 0 < len(recipe_set) <= MOST_ENCODERS:
            raise InvalidValueError(f"A FeatureSet takes 1 to {MOST_ENCODERS} encoders, not {len(recipe_set):,}.")
        recipe_set._check_shared_parameters()
        recipe_set._check_hides_labels()
        recipe_set._check_output_names()
        return recipe_set

    def __iter__(self) -> Iterator[Recipe]:
        return iter(self.recipes)

    def __len__(self) -> int:
        return len(self.recipes)

    def with_recipes(self, recipes: Iterable[Recipe]) -> RecipeSet:
        """The set with another recipe for each encoder, such as one that knows its classes."""
        changed = replace(self, recipes=tuple(recipes))
        if changed.is_feature_set:
            changed._check_output_names()
        return changed

    @cached_property
    def lead(self) -> Recipe:
        """The recipe that decides the order, and so the clock."""
        return self.recipes[leading([recipe.visibility for recipe in self])]

    @cached_property
    def blueprints(self) -> BlueprintSet:
        """What the tasks of a job that gives training values are told."""
        return BlueprintSet(tuple(recipe.blueprint for recipe in self), self.beside)

    @property
    def inputs(self) -> Sequence[str]:
        """The columns that fitting reads."""
        return self.blueprints.inputs

    @property
    def outputs(self) -> Sequence[str]:
        """The names of all output columns."""
        return self.blueprints.outputs

    @property
    def members(self) -> list[Member]:
        """The members of all keys, each once."""
        return list(dict.fromkeys(member for recipe in self for member in recipe.members))

    @property
    def targets(self) -> list[Target]:
        """The targets of each recipe in turn. Several may have the same."""
        return [target for recipe in self for target in recipe.targets]

    @property
    def hidden_targets(self) -> list[str]:
        """The targets in which a training row may not see its own label."""
        return list(dict.fromkeys(name for recipe in self for name in recipe.hidden_targets))

    @property
    def can_continue(self) -> bool:
        """Whether a later batch can get training values. That takes an order by value in every encoder."""
        return all(recipe.visibility.has_clock for recipe in self)

    def difference(self, other: RecipeSet) -> str | None:
        """In words, a parameter in which two sets differ. None if they are equal."""
        if [recipe.encoder for recipe in self] != [recipe.encoder for recipe in other]:
            return "encoders"
        differences = (ours.difference(theirs) for ours, theirs in zip(self, other, strict=True))
        return next(filter(None, differences), None)

    def _check_shared_parameters(self) -> None:
        ordered = [recipe for recipe in self if isinstance(recipe.visibility, Earlier)]
        sharers = {"order_by": ordered, "refresh": ordered, "refresh_offset": ordered, "dtype": self.recipes}
        for name, recipes in sharers.items():
            values = [recipe.parameters[name] for recipe in recipes]
            if others := [value for value in values if value != values[0]]:
                who = "encoders" if name == "dtype" else "ordered encoders"
                raise InvalidValueError(
                    f"The {who} of a FeatureSet share one {name}, but these have {values[0]!r} and {others[0]!r}. "
                    "Give each the same."
                )

    def _check_hides_labels(self) -> None:
        """Refuse an encoder that would show a row what another one hides from it."""
        for hiding in self:
            for name in [*hiding.hidden_targets, *set(hiding.timing.columns).difference(hiding.visibility.columns)]:
                is_late = hiding.timing.delays
                for showing in self:
                    if use := _revealing_use(showing, name, is_late):
                        role = "target" if name in hiding.hidden_targets else "label_time column"
                        raise InvalidValueError(
                            f"The {role} {name!r} is also {use} in this FeatureSet, which leaks it. Take it out there."
                        )

    def _check_output_names(self) -> None:
        if repeated := [output for output, uses in Counter(self.outputs).items() if uses > 1]:
            raise InvalidValueError(
                f"Two encoders of the FeatureSet would both write {repeated[0]!r}. Give one of them a prefix."
            )


def _revealing_use(recipe: Recipe, name: str, is_late: bool) -> str | None:
    """In words, how a recipe reads a column that no row knows at its own time, if that gives it away."""
    if name in recipe.key_columns:
        return "a key"
    if name in recipe.visibility.columns:
        return f"the {recipe.visibility.role} of an encoder"
    if name in recipe.layout.own_values:
        return "a value whose 'ratio' is an output"
    if name in recipe.values and is_late:
        return "a HistoryEncoder's value, known at once,"
    return None
