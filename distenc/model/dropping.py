"""Taking categories out of a model: those that hold values to forget, and those that weigh too little.

Their labels stay in the total that gives the prior, and in other keys' sums. So no other category's value changes.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from distenc.errors import InvalidValueError, MissingColumnError
from distenc.model.model import Model
from distenc.model.rewriting import Filter, Rewriter
from distenc.spec.keys import Member
from distenc.spec.order_ranges import OrderRange
from distenc.spec.recipe_sets import RecipeSet
from distenc.stats import matching
from distenc.stats.arrow_columns import is_missing
from distenc.stats.formulas import Growth, faded_channels
from distenc.stats.statistics import Statistics

#: By the name of a column, some of its values in their category type.
Values = Mapping[str, pa.Array]


def check_can_forget(recipes: RecipeSet, name: str) -> None:
    """Refuse a column whose values no model of a set holds."""
    if name in recipes.members:
        return
    key_columns = recipes.blueprints.key_columns
    if name in key_columns:
        raise InvalidValueError(f"The model holds only the bins of column {name!r}, and so none of its values.")
    raise MissingColumnError(f"No key has the column {name!r}. The keys' columns are {key_columns}.")


def forgotten(model: Model, values: Values, rewriter: Rewriter) -> Model:
    """The model without any category or waiting label that has one of these values."""

    def filter_for(members: Sequence[Member]) -> Filter | None:
        by_position = {members.index(name): (name, unwanted) for name, unwanted in values.items() if name in members}
        return partial(_lacks, by_position) if by_position else None

    overall = model.overall
    waiting = overall.waiting
    if is_kept := filter_for(model.recipe.members):
        waiting = tuple(rest for table in waiting if (rest := rewriter.filtered(table, is_kept)).footprint)
    overall = replace(overall, waiting=waiting, order_range=_range_without(overall.order_range, values))
    filters = list(map(filter_for, model.recipe.keys))
    return _filtered(Model(overall, model.fitted_keys), filters, rewriter)


def pruned(model: Model, min_weight: float, rewriter: Rewriter) -> Model:
    """The model without the categories that weigh less at its clock, for every target and under every half-life."""
    is_kept = partial(_weighs_enough, model.overall.scoring_growths, min_weight)
    return _filtered(model, [is_kept] * len(model.tables), rewriter)


def is_among(name: str, categories: pa.Array, values: pa.Array) -> NDArray[np.bool_]:
    """For each of a column's categories, whether it is one of some values. They are matched as in scoring."""
    matches = is_missing(categories) & bool(values.null_count)
    values = values.drop_null()
    if not len(values):
        return matches
    if bits := matching.float_bits(categories.type, values.type):
        matching.check_exact(name, values, bits)
    converted = matching.convert(name, categories, values.type)
    if pa.types.is_floating(values.type):  # Arrow tells -0.0 from 0.0
        return matches | np.isin(converted.to_numpy(zero_copy_only=False), values.to_numpy())
    return matches | np.asarray(pc.is_in(converted, values), bool)


def _filtered(model: Model, filters: Sequence[Filter | None], rewriter: Rewriter) -> Model:
    """The model with each key's table filtered, if the key has a filter. The smoothing stays as it was chosen."""
    dropped = dict(model.overall.dropped)
    fitted_keys = list(model.fitted_keys)
    for position, (table, is_kept) in enumerate(zip(model.tables, filters, strict=True)):
        if is_kept is not None:
            rest = rewriter.filtered(table, is_kept).fitted()
            dropped[position] = dropped.get(position, 0) + table.label_counts - rest.label_counts
            fitted_keys[position] = replace(fitted_keys[position], table=rest)
    return Model(replace(model.overall, dropped=dropped), tuple(fitted_keys))


def _lacks(by_position: Mapping[int, tuple[str, pa.Array]], part: Statistics) -> NDArray[np.bool_]:
    matches = [is_among(name, part.categories[position], values) for position, (name, values) in by_position.items()]
    return np.asarray(~np.any(matches, axis=0))


def _weighs_enough(growths: Sequence[Growth], min_weight: float, part: Statistics) -> NDArray[np.bool_]:
    weights = [sums.weight for sums in faded_channels(part.channels, growths)]
    return np.asarray(np.max(weights, axis=0) >= min_weight)


def _range_without(order_range: OrderRange, values: Values) -> OrderRange:
    """The range with null for these values in the columns that break ties. Null is later than any value."""
    ends = list(order_range.ends)
    for position, name in enumerate(order_range.names):
        if position and name in values:
            ends[position] = pc.if_else(is_among(name, ends[position], values[name]), None, ends[position])
    return replace(order_range, ends=tuple(ends))
