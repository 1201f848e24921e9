"""The terms of all keys for rows in memory, and the outputs that they become."""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy.typing import NDArray

from distenc.model.outputs import finish
from distenc.spec.recipe import Recipe

#: Rows for which formulas are worked out at a time, so that their temporaries stay in the cache.
#: With a power of two, those would all compete for the same lines of it.
TILE = 32_000


class Terms:
    def __init__(self, recipe: Recipe, rows: int) -> None:
        self._layout, self._dtype = recipe.layout, recipe.dtype
        dtype = "float64" if self._layout.has_parents else recipe.dtype
        self.values: NDArray[Any] = np.empty((self._layout.places[-1].stop, rows), dtype)

    def __getitem__(self, position: int) -> NDArray[Any]:
        """One key's, with a row for each."""
        return self.values[self._layout.places[position]]

    def outputs(self) -> NDArray[Any]:
        """One after the other, so that a frame can adopt them without a copy."""
        layout, rows = self._layout, self.values.shape[1]
        if not layout.has_parents:
            return self.values
        outputs = np.empty((len(layout.terms) * len(layout.outputs), rows), self._dtype)
        for start in range(0, rows, TILE):
            for out, values in zip(outputs, finish(layout, list(self.values[:, start : start + TILE])), strict=True):
                out[start : start + TILE] = values
        return outputs
