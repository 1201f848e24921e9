"""Polars frames."""

from __future__ import annotations

from typing import Any

import polars as pl
import pyarrow as pa
from numpy.typing import NDArray

from distenc.backends.memory.backend import LocalBackend
from distenc.backends.memory.on_arrow import output_of
from distenc.errors import InvalidTypeError
from distenc.rows.rows import Rows
from distenc.spec.recipe import Recipe

_ARROW_HAS_VIEWS = pa.cpp_version_info.major >= 18


class PolarsBackend(LocalBackend):
    def _read(self, threads: int) -> Rows:
        def read(name: str) -> pa.ChunkedArray:
            series = self.frame.get_column(name)
            # Arrow has no 128-bit integers, and would get the addresses of objects.
            if str(series.dtype) in ("Object", "Int128", "UInt128"):
                raise InvalidTypeError(f"Column {name!r} holds {series.dtype} values. Cast it to text or to Int64.")
            as_views = _ARROW_HAS_VIEWS and series.dtype in (pl.String, pl.Binary)  # as Polars holds them
            level = pl.CompatLevel.newest() if as_views else pl.CompatLevel.oldest()
            chunks = [chunk.to_arrow(compat_level=level) for chunk in series.get_chunks()]
            if series.dtype == pl.Enum:  # older releases do not say that it has an order
                chunks = [pa.DictionaryArray.from_arrays(own.indices, own.dictionary, ordered=True) for own in chunks]
            return pa.chunked_array(chunks)

        return Rows(self.frame.height, read, threads)

    def _attach(self, recipe: Recipe, outputs: NDArray[Any], *, nulls: bool = True) -> pl.DataFrame:
        named = zip(recipe.outputs, outputs, strict=True)
        return self.frame.hstack([pl.Series(name, output_of(values, nulls)) for name, values in named])


BACKEND = PolarsBackend
