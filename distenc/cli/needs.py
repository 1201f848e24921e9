"""Which columns a job reads, and what it expects of each."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field

import pyarrow as pa
import pyarrow.compute as pc

from distenc.model.sets import ModelSet
from distenc.spec.keys import Binned
from distenc.spec.recipe_sets import RecipeSet
from distenc.spec.targets import Target
from distenc.stats.category_types import TEXT, kind_of
from distenc.storage.places import Place


@dataclass(frozen=True)
class Needs:
    """Which columns a job reads, and what for."""

    recipes: RecipeSet
    #: The model that the job starts from, if any.
    model: ModelSet | None
    #: Whether the job reads labels, as fit and update do.
    is_fitting: bool
    #: The format in which the other columns are written out. None if they are not.
    output_format: str | None = None
    #: A folder beside the output, which all workers must reach as they must the output. None without one.
    beside_output: Place | None = None
    #: The columns by which the output is partitioned.
    partition_by: Sequence[str] = ()
    #: By column, the type that the output has already, and would rather get from CSV.
    output_types: Mapping[str, pa.DataType] = field(default_factory=dict)

    @property
    def names(self) -> Sequence[str]:
        """The columns that the encoder reads."""
        return self.recipes.inputs if self.is_fitting else self.recipes.blueprints.scored_columns

    @property
    def folder_columns(self) -> list[str]:
        """The columns that the job takes from the input's own path, if that holds them."""
        return [*self.names, *self.partition_by]

    @property
    def order(self) -> tuple[str, ...]:
        """The order columns, and then any that says when a label is known."""
        visibility = self.recipes.lead.visibility
        names = (*visibility.columns, *self.label_times) if visibility.has_clock else ()
        return tuple(name for name in names if self.is_fitting or name in self.names)

    @property
    def label_times(self) -> list[str]:
        """The columns that say when a label is known."""
        return [name for recipe in self.recipes for name in recipe.timing.columns]

    @property
    def numbers(self) -> list[str]:
        """The columns that must hold numbers."""
        names = [member.name for member in self.recipes.members if isinstance(member, Binned)]
        if self.is_fitting:
            names += [recipe.weight for recipe in self.recipes if recipe.weight is not None]
        return names

    @property
    def values(self) -> list[str]:
        """The columns that a history reads, which must hold numbers or booleans."""
        return [name for recipe in self.recipes for name in recipe.values if name in self.names]

    def target(self, name: str) -> Target | None:
        """The target of this name, with the classes that any model knows. None if the column is no target."""
        return next((target for target in (self.model or self).recipes.targets if target.name == name), None)

    def to_read(self, present: Iterable[str]) -> list[str]:
        """Which of an input's columns to read. If a needed one is missing that is all, so that the error has a hint."""
        names = list(present)
        if self.output_format or not set(self.names) <= set(names):
            return names
        return [name for name in names if name in self.names]

    def fitted_type(self, name: str) -> pa.DataType | None:
        """The category type that the model has for a column, if it has one."""
        return self.model.type_of(name) if self.model else None

    def type_of_blank(self, blank: pa.Field) -> pa.DataType:
        """The type in which to read a column without any value, given the one that its writer guessed."""
        kind = kind_of(blank.type)
        if blank.name in self.numbers or blank.name in self.values:
            return blank.type if kind in ("integers", "floats", "decimals") else pa.float64()
        expected = self.fitted_type(blank.name)
        if expected is None and blank.name in self.label_times:
            expected = self.fitted_type(self.recipes.lead.visibility.columns[0]) or pa.null()
        if expected is None or (kind != "nulls" and kind == kind_of(expected)):
            return blank.type
        return expected

    def has_spaced_categories(self, name: str) -> bool:
        """Whether the model knows a value of this column that starts with a space."""
        tables = self.model.tables_with(name) if self.model else []
        texts = (table.sample.categories[position] for table, position in tables if table.types[position] == TEXT)
        return any(pc.any(pc.starts_with(values, " ")).as_py() for values in texts)
