"""Targets and weights, from columns in memory."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from distenc import errors
from distenc.errors import InvalidTypeError, InvalidValueError
from distenc.kernels.arrays import Floats
from distenc.spec import schema
from distenc.spec.recipe import Recipe
from distenc.spec.targets import Target, class_name, class_value
from distenc.stats import categories as keys
from distenc.stats.labels import Labels

_FIRST_ROWS = 10_000


def classes_in(column: pa.ChunkedArray, target: Target) -> list[str]:
    """Its classes, or more than it may have. The first rows may be enough to tell that."""
    schema.check_target(target, column.type)
    if not target.has_classes(keys.kind(column.type)):
        return []
    found = _distinct(column[:_FIRST_ROWS])
    found = found if len(found) > target.most_classes else _distinct(column)
    return [class_name(target.name, value) for value in found[: target.most_classes + 1].to_pylist()]


def labels_of(read: Callable[[str], pa.ChunkedArray], rows: int, recipe: Recipe) -> Labels:
    values = np.empty((rows, recipe.shape[0]))
    for target, own in zip(recipe.targets, recipe.layout.by_target, strict=True):
        _write(keys.decoded(read(target.name)), target, "woe" in recipe.kinds, values[:, own.start : own.stop])
    if recipe.weight is None:
        return Labels.of(recipe, values, np.empty(0))
    column = keys.decoded(read(recipe.weight))
    schema.check_numbers("weight", recipe.weight, column.type)
    weights = np.array(keys.floats(column))
    if not np.isnan(values[~((weights >= 0) & (weights < np.inf))]).all():
        raise InvalidValueError(errors.bad_weight(recipe.weight))
    return Labels.of(recipe, values, weights)


def _distinct(column: pa.ChunkedArray) -> pa.Array:
    found = pc.unique(keys.decoded(column))
    return found.filter(pa.array(~keys.is_missing(found)))


def _write(column: pa.ChunkedArray, target: Target, needs_two_classes: bool, out: Floats) -> None:
    schema.check_target(target, column.type)
    kind = keys.kind(column.type)
    if target.has_classes(kind):
        distinct = _distinct(column)
        classes: list[Any] = [name and class_value(name, kind) for name in target.counted]
        # A row for each value of the column, and a last one for no label.
        table = [*([value == own for own in classes] for value in distinct.to_pylist()), [np.nan] * len(classes)]
        rows = pc.index_in(column, distinct).fill_null(len(distinct)) if len(distinct) else np.zeros(len(out), int)
        out[:] = np.array(table, float)[np.asarray(rows)]
        return
    if target.known and not keys.is_missing(column).all():
        raise InvalidTypeError(errors.not_text(target.name))
    out[:, 0] = labels = keys.floats(column).to_numpy()
    if np.isinf(labels).any():
        raise InvalidValueError(errors.infinite_target(target.name))
    if needs_two_classes and ((labels != 0) & (labels != 1) & ~np.isnan(labels)).any():
        raise InvalidValueError(errors.not_two_classes(target.name))
