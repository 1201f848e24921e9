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

from distenc import kernels
from distenc.model.overall import FittedKey, Fitting
from distenc.rows.rows import Rows
from distenc.stats import categories as keys
from distenc.stats.categories import Key
from distenc.stats.formulas import Sums
from distenc.stats.labels import Labels
from distenc.stats.smoothing import shrunk
from distenc.stats.statistics import Statistics

#: A multiple of the 16 values that are coded at once. The sums of more keys would not stay in the cache.
WIDTH = 32
_FEWEST_VALUES = 200_000
#: The types that matrices have. Each further one would cost a compilation.
_TYPES = (np.dtype(np.float64), np.dtype(np.float32), np.dtype(np.int64), np.dtype(np.int32))


def fit_tiles(rows: Rows, fitting: Fitting, labels: Labels, outputs: NDArray[Any] | None) -> dict[int, FittedKey]:
    """Fit the keys that lie in tiles, by position, and write their in-sample values to any `outputs`."""
    recipe, listed = fitting.recipe, fitting.recipe.keys
    is_plain = recipe.shape == (1, 2) and recipe.kinds == ("mean",) and not recipe.layout.has_parents
    if rows.size * len(listed) < _FEWEST_VALUES or not is_plain:
        return {}

    def numbers(key: Key) -> NDArray[Any]:
        view = rows.numbers(key[0]) if len(key) == 1 and isinstance(key[0], str) else None
        return view if view is not None and view.dtype in _TYPES else np.empty(0)

    def fit_some(start: int) -> dict[int, FittedKey]:
        fitted: dict[int, FittedKey] = {}
        for first, tile in kernels.tiles_of(list(map(numbers, listed[start : start + WIDTH]))):
            fitted.update(enumerate(fit_tile(start + first, tile), start + first))
        return fitted

    def fit_tile(first: int, tile: NDArray[Any]) -> list[FittedKey]:
        codes = None if outputs is None else np.empty(tile.shape, np.uint16)
        if (sums := kernels.sum_tile(tile, labels.values[:, 0], codes)) is None:
            return []
        numbered = pa.array(np.arange(sums.shape[1]).astype(tile.dtype))
        categories = numbered.cast(keys.category_type(numbered.type))
        fitted = [fitting.fit(Statistics((categories,), own[:, None])) for own in sums]
        if outputs is not None and codes is not None:
            smoothing = np.array([key.smoothing for key in fitted]) if recipe.smoothing == "auto" else recipe.smoothing
            seen = Sums.of(np.moveaxis(sums, -1, 0))
            values = shrunk(smoothing, recipe.min_count, seen, seen.total, fitting.priors[0])
            kernels.gather_tile(values, codes, outputs[first : first + len(fitted)])
        return fitted

    with ThreadPoolExecutor(rows.threads) as pool:
        return {at: key for some in pool.map(fit_some, range(0, len(listed), WIDTH)) for at, key in some.items()}
