"""NumPy arrays and lists as Arrow columns, for the fronts that take them."""

from __future__ import annotations

from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from distenc.backends import backend_for
from distenc.backends.memory import pandas_columns
from distenc.errors import InvalidValueError
from distenc.spec import schema


def as_array(values: Any) -> np.typing.NDArray[Any]:
    """Any values as a NumPy array. `np.asarray` would drop a mask, and give a list one type, which can round ids."""
    if np.ma.is_masked(values):
        return np.where(values.mask, np.array(None), values.data)
    array = np.asarray(values)  # which refuses rows of unequal length
    return np.asarray(values, object) if isinstance(values, list | tuple) else array


def as_column(name: str, values: Any, rows: int | None = None) -> pa.ChunkedArray:
    """Values that are flat or of shape (n, 1), as one column. With `rows`, there must be that number."""
    column = _column(name, values)
    if rows is not None and len(column) != rows:
        raise InvalidValueError(f"{name} has {len(column):,} values, but there are {rows:,} rows. Give one for each.")
    return column


def as_columns(name: str, values: Any, rows: int) -> dict[str, pa.ChunkedArray]:
    """One column under `name`, or several under their own names if those are text, and else numbered."""
    by_name = {name: values}
    if hasattr(values, "columns") and len(values.columns) > 1:
        headers = backend_for(values).names
        as_text = list(map(str, headers))
        schema.check_present(as_text, as_text, ignore_case=False)  # refuses a name that is there twice
        by_name = {
            header if isinstance(header, str) else f"{name}{position}": values[header]
            for position, header in enumerate(headers)
        }
    elif isinstance(values, np.ndarray | list | tuple) and np.shape(values)[1:2] > (1,):
        by_name = {f"{name}{position}": column for position, column in enumerate(as_array(values).swapaxes(0, 1))}
    return {column_name: as_column(column_name, column, rows) for column_name, column in by_name.items()}


def _column(name: str, values: Any) -> pa.ChunkedArray:
    """One column of any kind. What has types and nulls of its own does not go through NumPy."""
    if isinstance(values, pa.Array | pa.ChunkedArray):
        values = pa.table({name: values})
    elif isinstance(values, pd.api.extensions.ExtensionArray):
        values = pd.Series(values)
    if hasattr(values, "to_frame"):
        values = values.to_frame()
    if hasattr(values, "columns") and len(values.columns) == 1:
        backend: Any = backend_for(values)
        return backend.rows.read(backend.names[0])
    array = as_array(values)
    if not array.ndim or array.shape[1:] not in ((), (1,)):
        raise InvalidValueError(f"{name} must be one column, flat or of shape (n, 1), not of shape {array.shape}.")
    # pandas would look at every object to choose a type, as Arrow does again.
    series = pd.Series(array.reshape(-1), dtype=object if array.dtype.kind in "OUST" else None, copy=False)
    return pandas_columns.to_arrow(name, series)
