"""The terms of all keys for rows in memory, and the outputs that they become."""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy.typing import NDArray

from distenc.spec.blueprint import Blueprint
from distenc.stats.aggregates import ROWS_AT_A_TIME
from distenc.values.outputs import finish

#: Values by output and row. Each output is contiguous, so that a frame can adopt it without a copy. NaN means null.
Outputs = NDArray[Any]


class Terms:
    """An array by term and row, into which each key writes its terms."""

    def __init__(self, blueprint: Blueprint, rows: int) -> None:
        self._blueprint = blueprint
        dtype = "float64" if blueprint.layout.has_parents else blueprint.dtype
        self.values: NDArray[Any] = np.empty((blueprint.layout.term_count, rows), dtype)

    def of_key(self, position: int) -> NDArray[Any]:
        """The part of the array that holds one key's terms."""
        return self.values[self._blueprint.layout.term_slices[position]]

    def outputs(self) -> Outputs:
        """The outputs, once every key has written its terms."""
        layout = self._blueprint.layout
        if not layout.has_parents:
            return self.values
        rows = self.values.shape[1]
        outputs = np.empty((len(self._blueprint.outputs), rows), self._blueprint.dtype)
        for start in range(0, rows, ROWS_AT_A_TIME):
            stretch = slice(start, start + ROWS_AT_A_TIME)
            for output, values in zip(outputs, finish(layout, list(self.values[:, stretch])), strict=True):
                output[stretch] = values
        return outputs
