"""The hash behind folds, `Shuffled` and buckets. It equals Spark's, and equal values have one hash in any type."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from distenc import kernels
from distenc.stats.arrow_columns import as_floats, decoded, is_missing
from distenc.stats.category_types import kind_of


def hash_columns(columns: Sequence[pa.Array | pa.ChunkedArray], seed: int = 0) -> NDArray[np.int64]:
    """Each row's hash, over one or more columns in their category types."""
    return kernels.hash_rows(seed, _hashed_values(columns), len(columns[0]))


def _hashed_values(columns: Sequence[pa.ChunkedArray]) -> Iterator[pa.Array | pa.ChunkedArray]:
    """Each column's null flag and value. A number is an int64 if one holds it, and else a float64."""
    for column in map(decoded, columns):
        missing = is_missing(column)
        yield pa.array(missing.astype(np.int32))
        if column.type == pa.bool_():
            yield column.cast(pa.int32())
        elif column.type != pa.int64() and kind_of(column.type) in ("integers", "floats", "decimals"):
            whole = _is_int64(column)
            yield pc.if_else(whole, column, None).cast(pa.int64())
            yield as_floats(pc.if_else(~whole & ~missing, column, None))
        else:
            yield column


def _is_int64(column: pa.ChunkedArray) -> NDArray[np.bool_]:
    """For each number, whether an int64 holds it exactly."""
    if pa.types.is_decimal(column.type):
        held = (value is not None and value == int(value) and -(2**63) <= value < 2**63 for value in column.to_pylist())
        return np.fromiter(held, bool, len(column))
    values = np.asarray(column.fill_null(0))
    if column.type == pa.uint64():
        return np.asarray(values.view(np.int64) >= 0)
    return np.asarray((values == np.floor(values)) & (values >= -(2.0**63)) & (values < 2.0**63))
