"""Labels and weights from columns in memory."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from distenc import errors
from distenc.errors import InvalidTypeError, InvalidValueError
from distenc.kernels.arrays import Floats
from distenc.spec import schema
from distenc.spec.blueprint import Blueprint
from distenc.spec.targets import EVERY_ROW, Target, class_name, class_value
from distenc.stats.arrow_columns import as_floats, decoded, is_blank, is_missing
from distenc.stats.category_types import kind_of
from distenc.stats.labels import Labels

_FIRST_ROWS = 10_000


def classes_in(column: pa.ChunkedArray, target: Target) -> list[str]:
    """The classes in a target's column, or more than it may have. The first rows may be enough to tell that."""
    schema.check_target(target, column.type)
    if not target.has_classes(kind_of(column.type)):
        return []
    values = _distinct(column[:_FIRST_ROWS])
    if len(values) <= target.most_classes:
        values = _distinct(column)
    return [class_name(target.name, value) for value in values[: target.most_classes + 1].to_pylist()]


def read_labels(read: Callable[[str], pa.ChunkedArray], rows: int, blueprint: Blueprint) -> Labels:
    """The checked labels and weights in the columns that `read` gives, before any half-life is applied."""
    if not blueprint.targets_with_channels:
        return Labels(_labels_without_targets(read, rows, blueprint), np.empty(0), blueprint.aggregate)
    values = np.empty((rows, blueprint.channel_count))
    half_lives = len(blueprint.timing.half_lives)
    for target, channels in blueprint.targets_with_channels:
        column = decoded(read(target.name))
        schema.check_target(target, column.type)
        if target.has_classes(kind_of(column.type)):
            by_class = _class_indicators(column, target)
        else:
            by_class = _numbers(column, target, needs_two_classes=blueprint.needs_two_classes)[:, None]
        for first in channels[:half_lives]:
            values[:, first : channels.stop : half_lives] = by_class
    if blueprint.weight is None:
        return Labels(values, np.empty(0), blueprint.aggregate)
    return Labels(values, _weights(blueprint.weight, decoded(read(blueprint.weight)), values), blueprint.aggregate)


def read_values(name: str, column: pa.ChunkedArray) -> Floats:
    """A column of a history's values, with NaN for null."""
    if is_blank(column):  # pandas gives such a column an arbitrary type
        return np.full(len(column), np.nan)
    schema.check_values(name, decoded(column).type)
    return np.asarray(as_floats(decoded(column)))


def _labels_without_targets(read: Callable[[str], pa.ChunkedArray], rows: int, blueprint: Blueprint) -> Floats:
    """By row and channel: a history's checked values, and 1 in each channel that only counts rows."""
    labels = np.ones((rows, blueprint.channel_count))
    for name in blueprint.values:
        values = read_values(name, read(name))
        if np.isinf(values).any():
            raise InvalidValueError(errors.infinite_value(name))
        for number, channel in enumerate(blueprint.layout.channels):
            if channel.target.name == name and channel.target is not EVERY_ROW:
                labels[:, number] = values
    return labels


def _class_indicators(column: pa.ChunkedArray, target: Target) -> Floats:
    """By row and channel: 1 where the row has the channel's class, 0 where it has another, and NaN without a label."""
    values = _distinct(column)
    classes = [class_value(name, kind_of(column.type)) for name in target.counted_classes]
    by_value = [[value == counted for counted in classes] for value in values.to_pylist()]
    table = np.array([*by_value, [np.nan] * len(classes)], float)
    if not len(values):
        return table[np.zeros(len(column), int)]
    return table[np.asarray(pc.index_in(column, values).fill_null(len(values)))]


def _numbers(column: pa.ChunkedArray, target: Target, *, needs_two_classes: bool) -> Floats:
    if target.known and not is_missing(column).all():
        raise InvalidTypeError(errors.not_text(target.name))
    labels: Floats = as_floats(column).to_numpy()
    if np.isinf(labels).any():
        raise InvalidValueError(errors.infinite_target(target.name))
    if needs_two_classes and ((labels != 0) & (labels != 1) & ~np.isnan(labels)).any():
        raise InvalidValueError(errors.not_two_classes(target.name))
    return labels


def _weights(name: str, column: pa.ChunkedArray, labels: Floats) -> Floats:
    """Each row's weight. That of a row without any label may be anything."""
    schema.check_numbers("weight", name, column.type)
    weights = np.array(as_floats(column))
    is_usable = (weights >= 0) & (weights < np.inf)
    if not np.isnan(labels[~is_usable]).all():
        raise InvalidValueError(errors.bad_weight(name))
    return weights


def _distinct(column: pa.ChunkedArray) -> pa.Array:
    """A column's values, each once, apart from missing ones."""
    values = pc.unique(decoded(column))
    return values.filter(pa.array(~is_missing(values)))
