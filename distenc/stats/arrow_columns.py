"""Arrow columns in the forms that distenc reads, and their missing values."""

from __future__ import annotations

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from distenc.stats.category_types import FLOAT_BITS, category_type, is_view, required_category_type
from distenc.stats.foreign_types import as_text, is_foreign


def canonical(name: object, column: pa.ChunkedArray) -> pa.ChunkedArray:
    """A column in its category type. Dictionaries, views and 32-bit offsets stay, since the kernels read them."""
    wanted = required_category_type(name, column.type)
    if is_foreign(column.type):
        return as_text(column)
    if column.type in (wanted, pa.string(), pa.binary()) or is_view(column.type):
        return column
    if pa.types.is_dictionary(column.type):
        column = _without_excess_values(column)
        if column.type.value_type == wanted:
            return column
        if column.num_chunks:
            return pa.chunked_array(_with_canonical_values(name, chunk) for chunk in column.chunks)
    if pa.types.is_temporal(column.type) and getattr(column.type, "unit", None) == "ns":
        nanoseconds = np.asarray(column.cast(pa.int64()).fill_null(0))  # Arrow's rounding overflows at the earliest
        column = pa.chunked_array([pa.array(nanoseconds // 1000, mask=is_missing(column))])
    return column.cast(wanted)


def decoded(column: pa.ChunkedArray) -> pa.ChunkedArray:
    """A column's values, also if it is a dictionary, in a layout that all of Arrow's functions take."""
    if is_foreign(column.type):
        return as_text(column)
    if is_view(column.type):
        return column.cast(category_type(column.type))
    if not pa.types.is_dictionary(column.type):
        return column
    if column.type.value_type in (pa.string(), pa.binary()):  # 32-bit offsets end at 2 GiB
        column = column.cast(pa.dictionary(column.type.index_type, category_type(column.type)))
    return column.cast(column.type.value_type)


def taken(column: pa.ChunkedArray, rows: pa.Array) -> pa.ChunkedArray:
    """Some rows of a column. A dictionary stays one, but keeps no more values than there are rows."""
    if is_view(column.type):
        return decoded(column).take(rows).cast(column.type)
    if pa.types.is_dictionary(column.type):
        return _without_excess_values(column.take(rows))
    return column.take(rows)


def as_floats(column: pa.ChunkedArray) -> pa.ChunkedArray:
    """Each value as the nearest float64."""
    if pa.types.is_decimal(column.type):
        column = column.cast(pa.string())  # Arrow's direct cast can be one bit off, and Spark's is not
    return column.cast(pa.float64(), safe=False)


def as_categories(column: pa.ChunkedArray | pa.Array) -> pa.Array:
    """A canonical column in the form that fitted categories have: one array, with null in place of NaN."""
    values = decoded(column).cast(category_type(column.type))
    if isinstance(values, pa.ChunkedArray):
        values = values.combine_chunks()
    if values.type in FLOAT_BITS:
        values = pc.if_else(pc.is_nan(values), None, values)
    return untyped_if_null(values)


def untyped_if_null(categories: pa.Array) -> pa.Array:
    """Some categories, in the null type if all are null. Those say nothing of a key's type, and so match any."""
    return pa.nulls(len(categories)) if categories.null_count == len(categories) else categories


def is_missing(column: pa.ChunkedArray | pa.Array) -> NDArray[np.bool_]:
    """For each value, whether it is null or NaN."""
    if not pa.types.is_dictionary(column.type):
        return np.asarray(pc.is_null(column, nan_is_null=True), bool)
    chunks = column.chunks if isinstance(column, pa.ChunkedArray) else [column]
    return np.concatenate([np.empty(0, bool), *map(_is_missing_by_index, chunks)])


def _is_missing_by_index(chunk: pa.DictionaryArray) -> NDArray[np.bool_]:
    """`is_missing` without decoding, which would take the room of every row's text."""
    values = chunk.dictionary
    if not (values.null_count or pa.types.is_floating(values.type)):
        return np.asarray(chunk.indices.is_null(), bool)
    return np.asarray(pc.is_null(values, nan_is_null=True).take(chunk.indices).fill_null(True), bool)


def _with_canonical_values(name: object, chunk: pa.DictionaryArray) -> pa.DictionaryArray:
    values = decoded(canonical(name, pa.chunked_array([chunk.dictionary])))
    return pa.DictionaryArray.from_arrays(chunk.indices, values.combine_chunks(), safe=False)


def _without_excess_values(column: pa.ChunkedArray) -> pa.ChunkedArray:
    """A dictionary column in which no chunk has more values than rows. A slice of one keeps all the values."""
    chunks = []
    for chunk in column.chunks:
        if len(chunk.dictionary) > len(chunk):
            used = chunk.indices.dictionary_encode()
            indices = used.indices.cast(chunk.indices.type)
            values = chunk.dictionary.take(used.dictionary)
            chunk = pa.DictionaryArray.from_arrays(indices, values, ordered=column.type.ordered, safe=False)
        chunks.append(chunk)
    return pa.chunked_array(chunks, column.type)


def is_blank(column: pa.ChunkedArray) -> bool:
    """Whether a column has no value. pandas gives such a column an arbitrary type."""
    return bool(is_missing(column[:1]).all() and is_missing(column).all())
