"""The terms of all keys for rows in memory, and the outputs that they become."""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy.typing import NDArray

from distenc.model.outputs import finish
from distenc.spec.recipe import Recipe

#: Formulas are worked out for so many rows at a time, so that their temporary arrays stay in the cache.
#: With a power of two, those would all compete for the same lines of it.
ROWS_AT_A_TIME = 32_000

#: Values by output and row. Each output is contiguous, so that a frame can adopt it without a copy. NaN means null.
Outputs = NDArray[Any]


class Terms:
    """An array by term and row, into which each key writes its terms."""

    def __init__(self, recipe: Recipe, rows: int) -> None:
        self._recipe = recipe
        dtype = "float64" if recipe.layout.has_parents else recipe.dtype
        self.values: NDArray[Any] = np.empty((recipe.layout.term_count, rows), dtype)

    def of_key(self, position: int) -> NDArray[Any]:
        """The part of the array that holds one key's terms."""
        return self.values[self._recipe.layout.term_slices[position]]

    def outputs(self) -> Outputs:
        """The outputs, once every key has written its terms."""
        layout = self._recipe.layout
        if not layout.has_parents:
            return self.values
        rows = self.values.shape[1]
        outputs = np.empty((len(self._recipe.outputs), rows), self._recipe.dtype)
        for start in range(0, rows, ROWS_AT_A_TIME):
            stretch = slice(start, start + ROWS_AT_A_TIME)
            for output, values in zip(outputs, finish(layout, list(self.values[:, stretch])), strict=True):
                output[stretch] = values
        return outputs
