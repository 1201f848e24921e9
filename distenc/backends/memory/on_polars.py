"""Polars frames."""

from __future__ import annotations

import polars as pl
import pyarrow as pa

from distenc.backends.memory.backend import MemoryBackend
from distenc.backends.memory.on_arrow import output_array
from distenc.errors import InvalidTypeError
from distenc.rows.rows import Rows
from distenc.rows.terms import Outputs
from distenc.spec.recipe import Recipe

_ARROW_HAS_VIEWS = pa.cpp_version_info.major >= 18


class PolarsBackend(MemoryBackend):
    """An eager Polars frame."""

    def _read(self, threads: int) -> Rows:
        return Rows(self.frame.height, lambda name: _to_arrow(self.frame.get_column(name)), threads)

    def _with_outputs(self, recipe: Recipe, outputs: Outputs, *, may_have_nulls: bool = True) -> pl.DataFrame:
        named = zip(recipe.outputs, outputs, strict=True)
        return self.frame.hstack([pl.Series(name, output_array(values, may_have_nulls)) for name, values in named])


def _to_arrow(series: pl.Series) -> pa.ChunkedArray:
    # Arrow has no 128-bit integers, and would get the addresses of objects.
    if str(series.dtype) in ("Object", "Int128", "UInt128"):
        raise InvalidTypeError(f"Column {series.name!r} holds {series.dtype} values. Cast it to text or to Int64.")
    as_views = _ARROW_HAS_VIEWS and series.dtype in (pl.String, pl.Binary)  # as Polars holds them
    level = pl.CompatLevel.newest() if as_views else pl.CompatLevel.oldest()
    chunks = [chunk.to_arrow(compat_level=level) for chunk in series.get_chunks()]
    if series.dtype == pl.Enum:  # older releases do not say that it has an order
        chunks = [pa.DictionaryArray.from_arrays(chunk.indices, chunk.dictionary, ordered=True) for chunk in chunks]
    return pa.chunked_array(chunks)


BACKEND = PolarsBackend
