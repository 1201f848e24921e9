"""NumPy arrays and lists as Arrow columns, for the fronts that take them."""

from __future__ import annotations

from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from distenc.backends.local import frames
from distenc.errors import InvalidValueError


def as_array(values: Any) -> np.typing.NDArray[Any]:
    """Left to itself, NumPy makes text of the numbers and NaNs in a list that has any text."""
    array = np.asarray(values)
    return np.asarray(values, object) if array.dtype.kind in "US" and isinstance(values, list | tuple) else array


def column_of(name: str, values: Any, rows: int | None = None) -> pa.ChunkedArray:
    """Values that are flat or of shape (n, 1), by position."""
    if not isinstance(values, pd.Series):
        array = as_array(values)
        if not array.ndim or array.shape[1:] not in ((), (1,)):
            raise InvalidValueError(f"{name} must be one column, flat or of shape (n, 1), not of shape {array.shape}.")
        # pandas would look at every object to choose a type, as Arrow does again.
        values = pd.Series(array.reshape(-1), dtype=object if array.dtype.kind in "OUST" else None, copy=False)
    if rows is not None and len(values) != rows:
        raise InvalidValueError(f"{name} has {len(values):,} values, but there are {rows:,} rows. Give one for each.")
    return frames.to_arrow(name, values)
