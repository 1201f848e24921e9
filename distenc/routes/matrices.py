"""Scoring from matrix to matrix, for the columns that lie in tiles. `tiles` says what those are.

Here a tile may also hold other floats than small whole numbers, if it has few. A `TileIndex` first gives them codes.

The values stay a matrix too. A table and a lookup for each column would take longer than the encoding.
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
from distenc.routes.tiles import WIDTH, tile_means
from distenc.rows.rows import Rows
from distenc.spec.recipe import Recipe
from distenc.stats.labels import GrandTotal

#: A value takes a quarter of the room of a running sum, so a lookup can span this number of tiles.
_TILES_PER_LOOKUP = 4
#: With fewer, threads wait for each other at the output's fresh pages.
_ROWS_AT_A_TIME = 25_000


@dataclass(frozen=True)
class TileLookups:
    """The smoothed means of those columns of a matrix that lie in tiles."""

    #: For each run of such columns, by its first one: the values by column and code.
    #: The last code stands for all categories that were not seen.
    values: dict[int, Floats]
    #: The index of each run whose numbers are not their own codes.
    indexes: dict[int, kernels.TileIndex]

    @classmethod
    def fit(cls, matrix: NDArray[Any], target: pa.ChunkedArray, recipe: Recipe) -> TileLookups:
        """Fit the tiles of a matrix. The recipe has one target, and its keys do not count."""
        rows = Rows(len(matrix), lambda _: target)
        recipe = recipe.with_classes([rows.classes(recipe.targets[0])])
        labels = rows.labels(recipe.blueprint)
        overall = Overall(recipe, GrandTotal.of(labels, recipe.blueprint.total_moments))
        overall.check_labelled()
        if not _is_row_major(matrix):
            return cls({}, {})

        indexes = {}

        def fit_tile(first: int) -> Floats | None:
            tile = matrix[:, first : first + WIDTH]
            sums = kernels.sum_tile(tile, labels.values[:, 0])
            if sums is None and (indexed := kernels.TileIndex.of(tile)):
                indexes[first], codes = indexed
                sums = kernels.sum_tile(codes, labels.values[:, 0])
            return None if sums is None else tile_means(sums, recipe.smoothing, overall)

        firsts = range(0, matrix.shape[1], WIDTH)
        with ThreadPoolExecutor(pa.cpu_count()) as pool:
            by_tile = zip(firsts, pool.map(fit_tile, firsts), strict=True)
            values = {first: means for first, means in by_tile if means is not None}
        for start in range(0, len(firsts), _TILES_PER_LOOKUP):
            run = firsts[start : start + _TILES_PER_LOOKUP]
            if all(first in values and first not in indexes for first in run):
                values[run[0]] = _stacked([values.pop(first) for first in run])
        return cls(values, indexes)

    @classmethod
    def of_arrays(cls, values: dict[int, Floats], categories: dict[int, Floats]) -> TileLookups:
        """The lookups that have these `values` and `categories`."""
        return cls(values, {first: kernels.TileIndex.of_categories(held) for first, held in categories.items()})

    @property
    def categories(self) -> dict[int, Floats]:
        """What each of the `indexes` holds, as a plain array."""
        return {first: index.categories() for first, index in self.indexes.items()}

    def other_columns(self, width: int) -> list[int]:
        """The columns that lie in no tile, of a matrix that has this `width`."""
        tiled = {column for first, values in self.values.items() for column in range(first, first + len(values))}
        return [column for column in range(width) if column not in tiled]

    def look_up(self, matrix: NDArray[Any]) -> NDArray[Any]:
        """A new matrix like this one, in which only the columns of the tiles are written."""
        out = np.empty(matrix.shape, matrix.dtype)

        def look_up_rows(start: int) -> None:
            for first, values in self.values.items():
                part = np.s_[start : start + _ROWS_AT_A_TIME, first : first + len(values)]
                tile = matrix[part] if _is_row_major(matrix) else matrix[part].copy()
                codes = self.indexes[first].find(tile) if first in self.indexes else tile
                kernels.look_up_tile(codes, values, out[part])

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
