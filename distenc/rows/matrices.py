"""Scoring from matrix to matrix, for the columns that lie in tiles. `tiles` says what those are.

Their values stay a matrix too. A table and a lookup for each column would take longer than the encoding.
"""

from __future__ import annotations

from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from distenc import kernels
from distenc.kernels.arrays import Floats
from distenc.model.overall import Overall
from distenc.rows.rows import Rows
from distenc.rows.tiles import WIDTH, tile_means
from distenc.spec.recipe import Recipe
from distenc.stats.labels import GrandTotal

#: A value takes a quarter of the room of a running sum, so a lookup can span so many tiles.
_TILES_PER_LOOKUP = 4
#: With fewer, threads wait for each other at the output's fresh pages.
_ROWS_AT_A_TIME = 25_000


@dataclass(frozen=True)
class TileLookups:
    """The smoothed means of those columns of a matrix that lie in tiles."""

    #: For each run of such columns, by its first one: the values by column and number.
    #: The last number stands for all that were not seen.
    values: dict[int, Floats]

    @classmethod
    def fit(cls, matrix: NDArray[Any], target: pa.ChunkedArray, recipe: Recipe) -> TileLookups:
        """Fit the tiles of a matrix. The recipe has one target, and its keys do not count."""
        rows = Rows(len(matrix), lambda _: target)
        recipe = recipe.with_classes([rows.classes(recipe.targets[0], recipe.timing)])
        labels = rows.labels(recipe)
        overall = Overall(recipe, GrandTotal.of(labels, recipe.total_shape))
        overall.check_labelled()
        if not _is_row_major(matrix):
            return cls({})

        def fit_tile(first: int) -> Floats | None:
            sums = kernels.sum_tile(matrix[:, first : first + WIDTH], labels.values[:, 0])
            return None if sums is None else tile_means(sums, recipe.smoothing, overall)

        with ThreadPoolExecutor(pa.cpu_count()) as pool:
            tiles: list[Any] = list(pool.map(fit_tile, range(0, matrix.shape[1], WIDTH)))
        values = {}
        for first_tile in range(0, len(tiles), _TILES_PER_LOOKUP):
            run = tiles[first_tile : first_tile + _TILES_PER_LOOKUP]
            if all(tile is not None for tile in run):
                values[first_tile * WIDTH] = _stacked(run)
        return cls(values)

    def other_columns(self, width: int) -> list[int]:
        """The columns that lie in no tile, of a matrix that has so many."""
        tiled = {column for first, values in self.values.items() for column in range(first, first + len(values))}
        return [column for column in range(width) if column not in tiled]

    def look_up(self, matrix: NDArray[Any]) -> NDArray[Any]:
        """A new matrix like this one, in which only the columns of the tiles are written."""
        out = np.empty(matrix.shape, matrix.dtype)

        def look_up_rows(start: int) -> None:
            for first, values in self.values.items():
                part = np.s_[start : start + _ROWS_AT_A_TIME, first : first + len(values)]
                kernels.look_up_tile(matrix[part] if _is_row_major(matrix) else matrix[part].copy(), values, out[part])

        starts = range(0, len(matrix), _ROWS_AT_A_TIME)
        with ThreadPoolExecutor(pa.cpu_count()) as pool:
            list(pool.map(look_up_rows, starts) if len(starts) > 1 else map(look_up_rows, starts))
        return out


def _stacked(tiles: list[Floats]) -> Floats:
    """Several tiles' values as one array. Each is padded with its last, which stands for unseen numbers."""
    size = max(tile.shape[1] for tile in tiles)
    return np.vstack([np.pad(tile, [(0, 0), (0, size - tile.shape[1])], "edge") for tile in tiles])


def _is_row_major(matrix: NDArray[Any]) -> bool:
    return bool(matrix.flags.aligned and matrix.strides[0] >= matrix.strides[1] == matrix.itemsize)
