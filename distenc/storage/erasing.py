"""Taking some values out of every model that a folder keeps, in whichever type each has them."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator
from contextlib import suppress

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from distenc.model import dropping
from distenc.model.sets import ModelSet
from distenc.stats import matching
from distenc.stats.category_types import TEXT
from distenc.storage.budget import Budget


class Eraser:
    """Takes some values of a column out of one model after another, and notes which of them it meets."""

    def __init__(self, column: str, values: pa.Array, *, ignores_spaces: bool) -> None:
        """An eraser of a column's values. With `ignores_spaces`, text also matches with spaces around it."""
        self.column = column
        self.values = values
        self._ignores_spaces = ignores_spaces
        self._values_by_type: dict[pa.DataType, pa.Array] = {}
        #: For each value, whether some model has held it. Null counts as held.
        self.was_held = np.array(values.is_null(), bool)

    def without_values(self, model: ModelSet) -> ModelSet:
        """The model without any category or waiting label that has one of the values."""
        unwanted = defaultdict(list)
        if self.values.null_count:
            unwanted[pa.null()].append(pa.nulls(1))
        for categories in self._categories(model):
            values = self._values_as(categories.type)
            spellings = [categories]
            if self._ignores_spaces and categories.type == TEXT:
                spellings = [pc.utf8_trim_whitespace(categories), categories]
            for spelt in spellings:
                self.was_held |= dropping.is_among(self.column, values, spelt)
                is_unwanted = dropping.is_among(self.column, spelt, values.drop_null())
                unwanted[categories.type].append(categories.filter(pa.array(is_unwanted)))
        for parts in unwanted.values():
            model = model.forgotten({self.column: pa.concat_arrays(parts)}, Budget.current().rewriter)
        return model

    def _categories(self, model: ModelSet) -> Iterator[pa.Array]:
        """All values that a model has of the column, a part at a time, and without null."""
        for table, position in model.tables_with(self.column):
            yield from (part.categories[position].drop_null() for part in table.parts())
        order_range = model.lead.overall.order_range
        for name, ends in zip(order_range.names[1:], order_range.ends[1:], strict=True):
            if name == self.column and ends.type != pa.null():
                yield ends.drop_null()

    def _values_as(self, type_: pa.DataType) -> pa.Array:
        """The values in a form that matches a type. One of another kind goes by its text, and is null if that fails."""
        if matching.comparable(self.values.type, type_):
            return self.values
        if type_ not in self._values_by_type:
            self._values_by_type[type_] = pa.array([_as_type(value, type_) for value in self.values], type_)
        return self._values_by_type[type_]


def _as_type(value: pa.Scalar, type_: pa.DataType) -> object:
    with suppress(pa.ArrowException):
        return pc.utf8_trim_whitespace(value.cast(TEXT)).cast(type_).as_py()
    return None
