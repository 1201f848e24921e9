"""A fast way for keys that are neighbouring columns of a matrix and hold small whole numbers, such as codes.

Such a number is its own code. A *tile* of these keys is fitted by a few calls that run outside the GIL, where one key
after another would keep the threads waiting for it.
"""

from __future__ import annotations

from concurrent.futures import ThreadPoolExecutor
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from distenc import kernels
from distenc.kernels.arrays import Floats
from distenc.model.overall import FittedKey, Overall
from distenc.rows.rows import Rows
from distenc.spec.keys import Key
from distenc.stats.category_types import category_type
from distenc.stats.formulas import Sums
from distenc.stats.labels import Labels
from distenc.stats.smoothing import shrunk
from distenc.stats.statistics import Statistics

#: The most keys in a tile: a multiple of the 16 values that are coded at once. More sums would not stay in the cache.
WIDTH = 32
_FEWEST_VALUES = 200_000
#: The types that matrices have. Each further one would cost a compilation.
_TYPES = (np.dtype(np.float64), np.dtype(np.float32), np.dtype(np.int64), np.dtype(np.int32))


def fit_tiles(rows: Rows, overall: Overall, labels: Labels, outputs: NDArray[Any] | None) -> dict[int, FittedKey]:
    """By position, the fit of each key that lies in a tile. Their in-sample values are written to any `outputs`."""
    recipe = overall.recipe
    is_plain = recipe.shape[0] == 1 and recipe.aggregate.fields == ("count", "sum")
    wants_only_means = is_plain and recipe.kinds == ("mean",) and not recipe.layout.has_parents
    if rows.size * len(recipe.keys) < _FEWEST_VALUES or not wants_only_means or len(recipe.smoothings) > 1:
        return {}

    def fit_some_keys(start: int) -> dict[int, FittedKey]:
        columns = [_as_numbers(rows, key) for key in recipe.keys[start : start + WIDTH]]
        fitted: dict[int, FittedKey] = {}
        for offset, tile in kernels.tiles_of(columns):
            first = start + offset
            tile_outputs = None if outputs is None else outputs[first : first + tile.shape[1]]
            fitted.update(enumerate(_fit_tile(tile, labels, overall, tile_outputs), first))
        return fitted

    with ThreadPoolExecutor(rows.threads) as pool:
        batches = pool.map(fit_some_keys, range(0, len(recipe.keys), WIDTH))
        return {position: fitted for batch in batches for position, fitted in batch.items()}


def tile_means(sums: Floats, smoothing: Any, overall: Overall) -> Floats:
    """By column and number, the smoothed means of a tile, from the sums that `kernels.sum_tile` gives."""
    seen = Sums.of(np.moveaxis(sums, -1, 0))
    return np.asarray(shrunk(smoothing, overall.recipe.min_count, seen, seen.total, overall.priors[0]))


def _as_numbers(rows: Rows, key: Key) -> NDArray[Any]:
    """A key's column as a NumPy array if it could lie in a tile, and else an empty array."""
    view = rows.read_numbers(key[0]) if len(key) == 1 and isinstance(key[0], str) else None
    return view if view is not None and view.dtype in _TYPES else np.empty(0)


def _fit_tile(tile: NDArray[Any], labels: Labels, overall: Overall, outputs: NDArray[Any] | None) -> list[FittedKey]:
    """The fit of each of a tile's columns, or of none if its values are not all small whole numbers."""
    codes = None if outputs is None else np.empty(tile.shape, np.uint16)
    sums = kernels.sum_tile(tile, labels.values[:, 0], codes)
    if sums is None:
        return []
    numbers = pa.array(np.arange(sums.shape[1]).astype(tile.dtype))
    categories = numbers.cast(category_type(numbers.type))
    # All keys ask for the same smoothing, so the first stands for each.
    fitted = [overall.fit_key(0, Statistics.of_moments((categories,), column_sums[:, None])) for column_sums in sums]
    if outputs is not None and codes is not None:
        smoothing: Any = overall.recipe.smoothings[0]
        if smoothing == "auto":
            smoothing = np.array([key.smoothing for key in fitted])
        kernels.gather_tile(tile_means(sums, smoothing, overall), codes, outputs)
    return fitted
