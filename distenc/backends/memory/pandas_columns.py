"""The columns of a pandas frame as Arrow columns."""

from __future__ import annotations

from datetime import datetime
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
from numpy.typing import NDArray

from distenc.errors import InvalidTypeError
from distenc.rows.rows import Rows
from distenc.stats.foreign_types import stand_in_for

#: A categorical with up to this number of categories is converted whole.
_FEW_CATEGORIES = 1000
#: What pandas infers for objects that are all of one kind.
_ONE_KIND = {"string", "bytes", "integer", "floating", "mixed-integer-float", "decimal", "boolean", "empty"}


def rows_of(frame: pd.DataFrame, threads: int = 1) -> Rows:
    """A frame's rows, for work in this number of threads."""
    converted: dict[str, pa.ChunkedArray] = {}

    def read(name: str) -> pa.ChunkedArray:
        if name in converted:
            return converted[name]
        series = frame[name]
        column = to_arrow(name, series)
        if not holds_numpy_numbers(series):  # may be slow to convert, and is read again
            converted[name] = column
        return column

    def read_numbers(name: str) -> NDArray[Any] | None:
        series = frame[name]
        return series.values if holds_numpy_numbers(series) else None

    return Rows(len(frame), read, threads, read_numbers)


def holds_numpy_numbers(series: pd.Series) -> bool:
    return isinstance(series.dtype, np.dtype) and series.dtype.kind in "fiu"


def to_arrow(name: str, series: pd.Series) -> pa.ChunkedArray:
    """A series as an Arrow column. `name` is the column's, for the error."""
    try:
        return _chunked(_from_series(series))
    except (pa.ArrowException, TypeError, OverflowError, UnicodeError) as error:
        raise InvalidTypeError(f"Column {name!r} cannot be read as one type ({error}). Cast it to one.") from error


def _chunked(array: pa.Array | pa.ChunkedArray) -> pa.ChunkedArray:
    return array if isinstance(array, pa.ChunkedArray) else pa.chunked_array([array])


def _from_series(series: pd.Series) -> pa.Array | pa.ChunkedArray:
    if isinstance(series.dtype, pd.SparseDtype):
        return _from_series(series.sparse.to_dense())
    if series.dtype == object or series.dtype.kind == "c":
        return _from_objects(series.to_numpy(object))
    if series.dtype == np.float16:  # older releases of Arrow cannot cast those
        return pa.array(series.to_numpy(np.float32))
    if holds_numpy_numbers(series):
        return pa.array(series.to_numpy())  # the kernels know NaN as missing
    if isinstance(series.dtype, pd.CategoricalDtype):
        return _from_categorical(series.array)
    return pa.array(series)


def _from_categorical(values: pd.Categorical) -> pa.Array:
    """A categorical as a dictionary array, without most unused categories: a partition has those of its whole frame."""
    has_excess = len(values) > 0 and len(values.categories) > max(len(values), _FEW_CATEGORIES)
    # An order that is not that of the values must stay visible, so that it is refused as the rows' order.
    if has_excess and (not values.ordered or values.categories.is_monotonic_increasing):
        is_present = values.codes >= 0
        used = np.unique(values.codes[is_present])
        codes = np.where(is_present, np.searchsorted(used, values.codes), -1)
        values = pd.Categorical.from_codes(codes, values.categories.take(used), values.ordered)
    categories = _from_series(pd.Series(values.categories))
    if isinstance(categories, pa.ChunkedArray):
        categories = categories.combine_chunks()
    codes = pa.array(values.codes, mask=values.codes < 0)
    return pa.DictionaryArray.from_arrays(codes, categories, ordered=values.ordered, safe=False)


def _from_objects(objects: NDArray[Any]) -> pa.Array:
    if pd.api.types.infer_dtype(objects, skipna=True) not in _ONE_KIND:
        # Arrow would quietly make dates of timestamps, bytes of text, and instants of wall times.
        missing = pd.isna(objects)
        kinds = {_describe(value) for value in objects[~missing]}
        if len(kinds) > 1:
            raise TypeError(f"it mixes {' and '.join(sorted(kinds))}")
        objects = np.where(missing, np.array(None), objects)
        class_ = type(objects[missing.argmin()])
        if class_ in (pd.Period, pd.Interval):
            return pa.array(_in_own_type(objects, class_))
        if stand_in := stand_in_for(class_):
            return _from_objects(np.array([None if value is None else stand_in(value) for value in objects], object))
    try:
        return pa.array(objects, from_pandas=True)
    except OverflowError:
        return _from_large_integers(objects)


def _from_large_integers(objects: NDArray[Any]) -> pa.Array:
    """Integers as unsigned ones if they fit, and else as text, as Polars' widest are."""
    try:
        return pa.array(objects, pa.uint64(), from_pandas=True)
    except OverflowError:
        if pd.api.types.infer_dtype(objects, skipna=True) != "integer":
            raise
        return pa.array(list(map(str, objects)), mask=pd.isna(objects))


def _in_own_type(objects: NDArray[Any], class_: type) -> Any:
    """Periods or intervals in the array that pandas has for them."""
    try:
        return pd.PeriodIndex(objects).array if class_ is pd.Period else pd.arrays.IntervalArray(objects)
    except ValueError as error:  # they differ in their length, or in which end is closed
        raise TypeError(str(error)) from error


def _describe(value: object) -> str:
    if isinstance(value, datetime):
        return "zoned timestamps" if value.tzinfo else "naive timestamps"
    if pd.api.types.is_integer(value) or pd.api.types.is_float(value):
        return "numbers"
    return type(value.item() if isinstance(value, np.generic) else value).__name__
