"""pandas frames."""

from __future__ import annotations

from typing import Any

import pandas as pd
from numpy.typing import NDArray

from distenc.backends.memory import pandas_columns as frames
from distenc.backends.memory import pandas_results as results
from distenc.backends.memory.backend import LocalBackend
from distenc.rows.rows import Rows
from distenc.spec.recipe import Recipe


class PandasBackend(LocalBackend):
    def _read(self, threads: int) -> Rows:
        return frames.rows_of(self.frame, threads=threads)

    def _attach(self, recipe: Recipe, outputs: NDArray[Any], *, nulls: bool = True) -> pd.DataFrame:
        return results.attach(self.frame, recipe.outputs, outputs, self.rows.threads)


BACKEND = PandasBackend
