"""Keys that are neighbouring columns of a matrix, and hold small whole numbers, as label-encoded data does.

Such a number is its own code. A *tile* of these keys is fitted by a few calls that run outside the
GIL, where one key after another would keep the threads waiting for it.
"""

from __future__ import annotations

from concurrent.futures import ThreadPoolExecutor
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from distenc import kernels, keys
from distenc.backends.local.rows import Rows
from distenc.model import FittedKey, Fitting
from distenc.smoothing import Rule
from distenc.statistics import Floats, Statistics

_WIDTH = 25
_FEWEST_VALUES = 200_000
#: The types that matrices have. Each further one would cost a compilation.
_TYPES = (np.dtype(np.float64), np.dtype(np.float32), np.dtype(np.int64), np.dtype(np.int32))


def fit_tiles(rows: Rows, fitting: Fitting, labels: Floats, outputs: NDArray[Any] | None) -> dict[int, FittedKey]:
    """Fit the keys that lie in tiles, by position, and write their in-sample values to any `outputs`."""
    listed = fitting.recipe.keys
    if rows.size * len(listed) < _FEWEST_VALUES:
        return {}

    def fit_some(start: int) -> dict[int, FittedKey]:
        own = enumerate(listed[start : start + _WIDTH], start)
        views = {at: rows.numbers(key[0]) for at, key in own if len(key) == 1}
        columns = {at: view for at, view in views.items() if view is not None and view.dtype in _TYPES}
        fitted: dict[int, FittedKey] = {}
        for positions, codes in kernels.narrowed_tiles(columns):
            fitted.update(zip(positions, fit_tile(positions, codes, columns[positions[0]].dtype), strict=True))
        return fitted

    def fit_tile(positions: list[int], codes: NDArray[np.uint16], dtype: Any) -> list[FittedKey]:
        numbers = pa.array(np.arange(int(codes.max()) + 1).astype(dtype))
        categories, sums = numbers.cast(keys.category_type(numbers.type)), kernels.sum_tile(codes, labels, len(numbers))
        fitted = [fitting.fit(Statistics((categories,), own)) for own in sums]
        if outputs is not None:
            rule = fitting.rule(fitted[0])
            if fitting.recipe.smoothing == "auto":
                rule = Rule(np.array([[key.smoothing] for key in fitted]), rule.min_count)
            values = rule.value(sums[:, :, 0], sums[:, :, 1], fitting.prior)
            kernels.gather_tile(values, codes, np.array(positions), outputs)
        return fitted

    with ThreadPoolExecutor(rows.threads) as pool:
        return {at: key for some in pool.map(fit_some, range(0, len(listed), _WIDTH)) for at, key in some.items()}
