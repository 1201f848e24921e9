"""Refusing training rows whose keys, order, folds or times cannot be used. `targets` checks the labels."""

from __future__ import annotations

import pyarrow as pa
import pyarrow.compute as pc

from distenc import errors
from distenc.errors import InvalidTypeError, InvalidValueError
from distenc.rows.rows import Rows
from distenc.spec import schema, text_order
from distenc.spec.blueprint import Blueprint
from distenc.spec.timing import ticks
from distenc.spec.visibility import Visibility
from distenc.stats.arrow_columns import decoded, is_blank, is_missing
from distenc.stats.category_types import kind_of
from distenc.stats.foreign_types import as_order


def check_training_rows(rows: Rows, blueprint: Blueprint) -> None:
    """Refuse types and nulls that training rows may not have."""
    check_visibility(rows, blueprint.visibility)
    if blueprint.missing == "error":
        for name in blueprint.key_columns:
            if is_missing(rows.read(name)).any():
                raise InvalidValueError(errors.missing_value(name))
    if blueprint.timing:
        _check_times(rows, blueprint)


def check_visibility(rows: Rows, visibility: Visibility) -> None:
    """Refuse types and nulls that the columns of the order or the folds may not have."""
    schema.check_visibility(visibility, lambda name: _type_of(rows.read(name)))
    check_declared_order(rows, visibility)
    for name in visibility.non_null_columns:
        if is_missing(rows.read(name)).any():
            raise InvalidValueError(errors.null_in(name, visibility.role))


def check_declared_order(rows: Rows, visibility: Visibility) -> None:
    """Refuse a categorical order column that declares another order than that of its values, by which rows go."""
    if visibility.has_clock:
        for name in visibility.columns:
            _check_categorical_order(name, rows.read(name))


def text_examples(rows: Rows, name: str) -> list[str]:
    """What `text_order.examples_in` gives for an order column, or nothing if it does not hold text."""
    column = rows.order_column(name)
    if kind_of(column.type) != "text":
        return []
    _check_categorical_order(name, column)  # its remedy is the better one
    return text_order.examples_in(decoded(column).drop_null())


def _check_categorical_order(name: str, column: pa.ChunkedArray) -> None:
    is_ordered_categorical = pa.types.is_dictionary(column.type) and column.type.ordered
    if is_ordered_categorical and not all(_rises(chunk.dictionary) for chunk in column.chunks):
        raise InvalidTypeError(
            f"The order column {name!r} is a categorical whose order is not that of its values. "
            "Order by its codes instead (`.cat.codes` in pandas, `.to_physical()` in Polars)."
        )


def _check_times(rows: Rows, blueprint: Blueprint) -> None:
    (order,) = blueprint.visibility.columns
    times = rows.times(blueprint)
    name = blueprint.timing.label_time
    if name is None:
        blueprint.timing.check_range(order, times, label_times_are_floats=False)
        return
    label_times = ticks(name, rows.order_column(name))
    blueprint.timing.check_range(order, times, label_times_are_floats=label_times.dtype.kind == "f")
    has_no_time = is_missing(rows.read(name))
    if has_no_time.any():
        for target, _ in blueprint.targets_with_channels:
            if not is_missing(rows.read(target.name))[has_no_time].all():
                raise InvalidValueError(errors.label_without_time(name, order))
    if ((label_times < times) & ~has_no_time).any():
        raise InvalidValueError(errors.early_label(name, order))


def _type_of(column: pa.ChunkedArray) -> pa.DataType:
    """A column's type, or the null type if it has no value."""
    return pa.null() if is_blank(column) else column.type


def _rises(values: pa.Array) -> bool:
    ordered = decoded(as_order(pa.chunked_array([values])))
    return not pc.any(pc.less(ordered[1:], ordered[:-1])).as_py()
