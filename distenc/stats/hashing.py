"""The hash behind folds and `Shuffled`. Equal values have the same, whatever their types."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from distenc import kernels
from distenc.stats import categories as keys
from distenc.stats.grouping import rows_of_each


def hash_columns(columns: Sequence[pa.Array | pa.ChunkedArray], seed: int) -> NDArray[np.int64]:
    """Each row's hash, over one or more columns in their category types."""
    return kernels.hash_rows(seed, _arguments(columns), len(columns[0]))


def buckets_of(columns: Sequence[pa.Array], buckets: int) -> list[NDArray[np.int64]]:
    """The rows of each bucket."""
    return rows_of_each(hash_columns(columns, 0) % buckets, buckets)


def _arguments(columns: Sequence[pa.ChunkedArray]) -> Iterator[Any]:
    """Each column's null flag and value. A number is an int64 if one holds it, and else a float64."""
    for column in map(keys.decoded, columns):
        missing = keys.is_missing(column)
        yield pa.array(missing.astype(np.int32))
        if column.type == pa.bool_():
            yield column.cast(pa.int32())
        elif column.type != pa.int64() and keys.kind(column.type) in ("integers", "floats", "decimals"):
            whole = _is_int64(column)
            yield pc.if_else(whole, column, None).cast(pa.int64())
            yield keys.floats(pc.if_else(~whole & ~missing, column, None))
        else:
            yield column


def _is_int64(column: pa.ChunkedArray) -> NDArray[np.bool_]:
    if pa.types.is_decimal(column.type):
        numbers = column.to_pylist()
        return np.array([n is not None and n == int(n) and -(2**63) <= n < 2**63 for n in numbers], bool)
    values = np.asarray(column.fill_null(0))
    if column.type == pa.uint64():
        return np.asarray(values.view(np.int64) >= 0)
    return np.asarray((values == np.floor(values)) & (values >= -(2.0**63)) & (values < 2.0**63))
