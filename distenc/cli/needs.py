"""Which columns a job reads."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass, replace

import pyarrow as pa
import pyarrow.compute as pc

from distenc.model.model import Model
from distenc.spec.keys import Binned, Member
from distenc.spec.recipe import Recipe
from distenc.spec.targets import Target
from distenc.stats import categories as keys
from distenc.storage import parquet_tables as stored


@dataclass(frozen=True)
class Needs:
    """Which columns a job reads, and what for."""

    recipe: Recipe
    model: Model | None
    fitting: bool
    #: The format in which the other columns are written out. None if they are not.
    output_format: str | None = None

    @property
    def names(self) -> list[str]:
        return self.recipe.inputs if self.fitting else self.recipe.members

    @property
    def order(self) -> tuple[str, ...]:
        """The order columns, and then any that says when a label is known."""
        has_order = self.fitting and self.recipe.scheme.has_clock
        return self.recipe.scheme.columns + self.recipe.timing.columns if has_order else ()

    @property
    def numbers(self) -> list[str | None]:
        """The columns that must hold numbers."""
        binned = (member.name for key in self.recipe.keys for member in key if isinstance(member, Binned))
        return [*binned, self.recipe.weight if self.fitting else None]

    def target(self, name: str) -> Target | None:
        """With the classes that any model knows."""
        return next((own for own in (self.model or self).recipe.targets if own.name == name), None)

    def carrying(self, output_format: str | None) -> Needs:
        return replace(self, output_format=output_format)

    def read_of(self, present: Iterable[str]) -> list[str]:
        """All columns, if one is missing: the error will then suggest another."""
        names = list(present)
        narrow = not self.output_format and set(self.names) <= set(names)
        return [name for name in names if name in self.names or not narrow]

    def fitted_type(self, name: str) -> pa.DataType | None:
        if self.model is None:
            return None
        pairs: list[Iterable[tuple[Member, pa.DataType]]] = [
            zip(self.order, (ends.type for ends in self.model.fitting.span), strict=False)
        ]
        pairs += (
            zip(key, table.types, strict=True) for key, table in zip(self.recipe.keys, self.model.tables, strict=True)
        )
        return next((type_ for own in pairs for column, type_ in own if column == name and type_ != pa.null()), None)

    def type_of_blank(self, field: pa.Field) -> pa.DataType:
        """The type in which to read a column without any value, given the one that its writer guessed."""
        name, kind = field.name, keys.kind(field.type)
        if name in self.numbers:
            return field.type if kind in ("integers", "floats", "decimals") else pa.float64()
        expected = self.fitted_type(name)
        if expected is None and name == self.recipe.timing.label_time:
            expected = self.fitted_type(self.recipe.scheme.columns[0]) or pa.null()
        if expected is None or (kind != "nulls" and kind == keys.kind(expected)):
            return field.type
        return expected

    def has_spaced_categories(self, name: str) -> bool:
        """Whether the model knows a category of this column that starts with a space."""
        if self.model is None:
            return False
        for key, table in zip(self.recipe.keys, self.model.tables, strict=True):
            for member, categories in zip(key, stored.sample_of(table).categories, strict=True):
                if member == name and categories.type == keys.TEXT and pc.any(pc.starts_with(categories, " ")).as_py():
                    return True
        return False
