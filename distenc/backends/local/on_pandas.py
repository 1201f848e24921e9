"""pandas frames."""

from __future__ import annotations

from typing import Any

import pandas as pd
from numpy.typing import NDArray

from distenc.backends.local import frames, results
from distenc.backends.local.backend import LocalBackend
from distenc.backends.local.rows import Rows
from distenc.recipe import Recipe


class PandasBackend(LocalBackend):
    def _read(self, threads: int) -> Rows:
        return frames.rows_of(self.frame, threads=threads)

    def _attach(self, recipe: Recipe, outputs: NDArray[Any], *, nulls: bool = True) -> pd.DataFrame:
        return results.attach(self.frame, recipe.outputs, outputs, self.rows.threads)


BACKEND = PandasBackend
