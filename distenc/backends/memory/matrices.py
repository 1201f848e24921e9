"""A fit from matrix to matrix, for the columns that lie in tiles.

Their values stay a matrix too. A table and a lookup for each column would take longer than the encoding.
"""

from __future__ import annotations

from concurrent.futures import ThreadPoolExecutor
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from distenc import kernels
from distenc.backends.memory.tiles import WIDTH
from distenc.kernels.arrays import Floats
from distenc.model.overall import Fitting
from distenc.stats.formulas import Sums
from distenc.stats.smoothing import shrunk

#: A value takes a quarter of the room of a running sum, so a lookup can be that much wider.
_LOOKUP_WIDTH = 4 * WIDTH
#: With fewer, threads wait for each other at the output's fresh pages.
_ROWS_AT_A_TIME = 25_000


class FittedTiles:
    def __init__(self, matrix: NDArray[Any], labels: Floats, fitting: Fitting) -> None:
        def fit(first: int) -> Floats | None:
            if (sums := kernels.sum_tile(matrix[:, first : first + WIDTH], labels)) is None:
                return None
            recipe, seen = fitting.recipe, Sums.of(np.moveaxis(sums, -1, 0))
            return np.asarray(shrunk(recipe.smoothing, recipe.min_count, seen, seen.total, fitting.priors[0]))

        starts = range(0, matrix.shape[1] if _is_row_major(matrix) else 0, WIDTH)
        with ThreadPoolExecutor(pa.cpu_count()) as pool:
            fitted: list[Any] = list(pool.map(fit, starts))
        #: By a tile's first column, the values of its columns and numbers. The last number stands for all others.
        self._values: dict[int, Floats] = {}
        for first in starts[:: _LOOKUP_WIDTH // WIDTH]:
            parts = fitted[first // WIDTH : (first + _LOOKUP_WIDTH) // WIDTH]
            if all(part is not None for part in parts):
                size = max(part.shape[1] for part in parts)
                self._values[first] = np.vstack([np.pad(p, [(0, 0), (0, size - p.shape[1])], "edge") for p in parts])

    def __contains__(self, column: int) -> bool:
        return column - column % _LOOKUP_WIDTH in self._values

    def look_up(self, matrix: NDArray[Any]) -> NDArray[Any]:
        """A new matrix like this one, in which the columns of the tiles are written."""
        out = np.empty(matrix.shape, matrix.dtype)

        def look_up_rows(start: int) -> None:
            for first, values in self._values.items():
                part = np.s_[start : start + _ROWS_AT_A_TIME, first : first + len(values)]
                kernels.look_up_tile(matrix[part] if _is_row_major(matrix) else matrix[part].copy(), values, out[part])

        starts = range(0, len(matrix), _ROWS_AT_A_TIME)
        with ThreadPoolExecutor(pa.cpu_count()) as pool:
            list((pool.map if len(starts) > 1 else map)(look_up_rows, starts))
        return out


def _is_row_major(matrix: NDArray[Any]) -> bool:
    return bool(matrix.flags.aligned and matrix.strides[0] >= matrix.strides[1] == matrix.itemsize)
