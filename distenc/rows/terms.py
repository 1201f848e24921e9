"""The terms of all keys for rows in memory, and the outputs that they become."""

from __future__ import annotations

from concurrent.futures import ThreadPoolExecutor
from itertools import accumulate
from typing import Any

import numpy as np
from numpy.typing import NDArray

from distenc.rows.rows import Rows
from distenc.spec.blueprint import Blueprint
from distenc.spec.blueprint_sets import BlueprintSet
from distenc.stats.aggregates import ROWS_AT_A_TIME
from distenc.values.outputs import finish

#: Values by output and row. Each output is contiguous, so that a frame can adopt it without a copy. NaN means null.
Outputs = NDArray[Any]


class Terms:
    """One encoder's array by term and row, into which each key writes its terms."""

    def __init__(self, blueprint: Blueprint, outputs: Outputs) -> None:
        """`outputs` is the encoder's part of the job's. Where it can, it holds the terms too."""
        layout = blueprint.layout
        self._blueprint = blueprint
        self._outputs = outputs
        needs_own_room = layout.has_parents or (layout.needs_finish and outputs.dtype != np.float64)
        self.values: NDArray[Any] = np.empty((layout.term_count, outputs.shape[1])) if needs_own_room else outputs

    def of_key(self, position: int) -> NDArray[Any]:
        """The part of the array that holds one key's terms."""
        return self.values[self._blueprint.layout.term_slices[position]]

    def finish(self, rows: Rows) -> None:
        """Write the outputs of some rows, once every key has written their terms."""
        layout = self._blueprint.layout
        if not layout.needs_finish:
            return
        own = rows.own(self._blueprint)

        def finish_stretch(start: int) -> None:
            stretch = slice(start, start + ROWS_AT_A_TIME)
            finished = finish(layout, list(self.values[:, stretch]), own=own.take(stretch))
            for output, values in zip(self._outputs, finished, strict=True):
                output[stretch] = values

        if rows.size <= ROWS_AT_A_TIME:
            finish_stretch(0)
            return
        with ThreadPoolExecutor(rows.threads) as pool:
            list(pool.map(finish_stretch, range(0, rows.size, ROWS_AT_A_TIME)))


class TermSet:
    """The `Terms` of each encoder of a job, for the same rows."""

    def __init__(self, blueprints: BlueprintSet, rows: Rows) -> None:
        self._rows = rows
        self._outputs = np.empty((len(blueprints.outputs), rows.size), blueprints.dtype)
        stops = accumulate(len(blueprint.outputs) for blueprint in blueprints)
        self.by_encoder = [
            Terms(blueprint, self._outputs[stop - len(blueprint.outputs) : stop])
            for blueprint, stop in zip(blueprints, stops, strict=True)
        ]

    def outputs(self) -> Outputs:
        """The outputs of all encoders, once every key has written its terms."""
        for terms in self.by_encoder:
            terms.finish(self._rows)
        return self._outputs
