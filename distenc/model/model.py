"""A fitted model: a recipe and its statistics."""

from __future__ import annotations

import uuid
from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import starmap
from typing import Any, TypeVar

import numpy as np
import pyarrow as pa

from distenc import errors
from distenc.errors import InvalidValueError
from distenc.kernels.pooling import SUM
from distenc.model.overall import FittedKey, Overall
from distenc.spec import schema
from distenc.spec.blueprint import Blueprint
from distenc.spec.keys import as_written
from distenc.spec.recipe import Recipe
from distenc.spec.visible import Visible
from distenc.stats import matching
from distenc.stats.formulas import without_float_warnings
from distenc.stats.statistics import Statistics, Table
from distenc.values.lookup import Lookup, LookupTable
from distenc.values.scoring import Scoring

Value = TypeVar("Value")

_FINGERPRINTED_KEYS = 4


@dataclass(frozen=True)
class Model:
    """What one encoder has learned. It never changes, so lazy results and copies of the encoder can share it."""

    overall: Overall
    #: One for each of the recipe's keys.
    fitted_keys: tuple[FittedKey, ...]
    #: Tells this model from every other without reading its tables.
    token: str = field(default_factory=lambda: uuid.uuid4().hex)
    _derived: dict[Hashable, Any] = field(default_factory=dict, compare=False, init=False)

    @classmethod
    def of(cls, overall: Overall, tables: Sequence[Table]) -> Model:
        """The model of each key's statistics. It raises if labels were lost on their way through files."""
        for position, (key, table) in enumerate(zip(overall.recipe.keys, tables, strict=True)):
            if np.any(table.label_counts + overall.dropped.get(position, 0) != overall.total.counts):
                raise errors.lost_file(f"The statistics of key {as_written(key)!r}")
        return cls(overall, tuple(starmap(overall.fit_key, enumerate(tables))))

    def __reduce__(self) -> tuple[Any, ...]:
        """A task gets the model without what is derived from it."""
        return Model, (self.overall, self.fitted_keys, self.token)

    def __sizeof__(self) -> int:
        return sum(table.__sizeof__() for table in self.tables)

    @property
    def recipe(self) -> Recipe:
        return self.overall.recipe

    @cached_property
    def blueprint(self) -> Blueprint:
        """What the tasks that score are told."""
        order_range = self.overall.order_range
        return replace(self.recipe.blueprint, fitted_time_type=order_range.ends[0].type if order_range else pa.null())

    @property
    def tables(self) -> list[Table]:
        """Each key's statistics."""
        return [fitted.table for fitted in self.fitted_keys]

    @property
    def is_in_memory(self) -> bool:
        """Whether no key lies in files."""
        return all(table.is_in_memory for table in self.tables)

    @property
    def work_folders(self) -> set[Any]:
        """The temporary folders that hold its tables, and those of the copies that were derived from it."""
        copies = [value for value in self._derived.values() if isinstance(value, Model)]
        holders: list[Table | Model] = [*self.tables, *self.overall.waiting, *copies]
        return {folder for holder in holders for folder in holder.work_folders}

    @cached_property
    def lookups(self) -> list[LookupTable]:
        """For each key, the values that scoring gives its categories."""
        return [LookupTable(table, self.scoring(position).lookup) for position, table in enumerate(self.tables)]

    def derived(self, name: Hashable, make: Callable[[Model], Value]) -> Value:
        """Something that is made from this model once, and then kept with it under a name."""
        if name not in self._derived:
            self._derived[name] = make(self)
        value: Value = self._derived[name]
        return value

    def with_tables(self, tables: Sequence[Table]) -> Model:
        """This model with each key's statistics in another place."""
        fitted_keys = (replace(fitted, table=table) for fitted, table in zip(self.fitted_keys, tables, strict=True))
        return Model(self.overall, tuple(fitted_keys))

    def with_prior(self, prior: float | Visible | str) -> Model:
        """The model of the same statistics under another prior."""
        overall = replace(self.overall, recipe=replace(self.recipe, prior=prior))
        return Model(overall, self.fitted_keys)

    def scoring(self, position: int) -> Scoring:
        """How one key is scored. An unseen category of a key with a parent always falls back on that."""
        recipe, overall = self.recipe, self.overall
        unseen = recipe.unseen if recipe.parent_positions[position] is None else "prior"
        rule = overall.scoring_rule(position, self.fitted_keys[position])
        return Scoring(recipe.blueprint, recipe.keys[position], unseen, rule, overall.baseline, overall.scoring_growths)

    def statistics_in_memory(self, position: int) -> Statistics:
        """One key's statistics, for a use that cannot take a large key."""
        table = self.fitted_keys[position].table
        if not table.is_in_memory:
            raise InvalidValueError(
                f"Key {as_written(self.recipe.keys[position])!r} has more categories than broadcast_rows admits, so "
                f"its table is not in memory. Read its Parquet files in {table.folder_url!r}, serve it by "
                "Live, or raise broadcast_rows before fit or load."
            )
        return table.read()

    def lookup_in_memory(self, position: int) -> Lookup:
        """One key's values at scoring, for a use that cannot take a large key."""
        self.overall.check_can_score()
        return self.scoring(position).lookup(self.statistics_in_memory(position))

    def tables_with(self, name: str) -> list[tuple[Table, int]]:
        """Each table that holds values of a column, with the position of that column among its members."""
        members_by_table = list(zip(self.tables, map(list, self.recipe.keys), strict=True))
        members_by_table += [(table, self.recipe.members) for table in self.overall.waiting]
        holders = [(table, members.index(name)) for table, members in members_by_table if name in members]
        return [(table, position) for table, position in holders if table.types[position] != pa.null()]

    def type_of(self, name: str) -> pa.DataType | None:
        """The category type that a column has in the order or in a key, if the model has met a value of it."""
        order_range = self.overall.order_range
        types = [ends.type for column, ends in zip(order_range.names, order_range.ends, strict=False) if column == name]
        types += [table.types[position] for table, position in self.tables_with(name)]
        return next((type_ for type_ in types if type_ != pa.null()), None)

    def check_types(self, type_of: schema.TypeOf, text_advice: str) -> None:
        """Refuse a frame whose keys, values or times cannot be matched with the fitted ones."""
        for name in self.recipe.layout.own_values:
            schema.check_values(name, type_of(name))
        if self.recipe.layout.reads_own_time:
            (name,) = self.recipe.visibility.columns
            schema.check_time(name, type_of(name), self.blueprint.fitted_time_type)
        for key, table in zip(self.recipe.keys, self.tables, strict=True):
            for member, categories in zip(key, table.sample.categories, strict=True):
                matching.convert(member, categories, schema.member_type(member, type_of), text_advice)

    @without_float_warnings
    def fingerprint(self) -> tuple[float, ...]:
        """A few numbers that fits of the same rows share, and fits of other rows hardly ever do.

        It is empty for a model with a clock, which tells by its order range which rows it cannot hold.
        """
        if self.recipe.visibility.has_clock:
            return ()
        numbers: list[Any] = [self.overall.total.sums[:, : SUM + 1]]
        for table in self.tables[:_FINGERPRINTED_KEYS]:
            numbers.append(sum(np.square(part.sums[:, :, : SUM + 1]).sum(axis=0) for part in table.parts()))
        return tuple(np.nan_to_num(numbers).ravel().tolist())
