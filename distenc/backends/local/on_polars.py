"""Polars frames."""

from __future__ import annotations

from typing import Any

import polars as pl
import pyarrow as pa
from numpy.typing import NDArray

from distenc.backends.local.backend import LocalBackend
from distenc.backends.local.on_arrow import rows_of, with_nulls
from distenc.backends.local.rows import Rows
from distenc.errors import InvalidTypeError
from distenc.recipe import Recipe


class PolarsBackend(LocalBackend):
    def _read(self, threads: int) -> Rows:
        def read(name: str) -> pa.ChunkedArray:
            series = self.frame.get_column(name)
            # Arrow has no 128-bit integers, and would get the addresses of objects.
            if str(series.dtype) in ("Object", "Int128", "UInt128"):
                raise InvalidTypeError(f"Column {name!r} holds {series.dtype} values. Cast it to text or to Int64.")
            return pa.chunked_array([chunk.to_arrow() for chunk in series.get_chunks()])

        return rows_of(self.frame.height, read, threads)

    def _attach(self, recipe: Recipe, outputs: NDArray[Any]) -> pl.DataFrame:
        named = zip(recipe.outputs, outputs, strict=True)
        return self.frame.hstack([pl.Series(name, with_nulls(values)) for name, values in named])


BACKEND = PolarsBackend
