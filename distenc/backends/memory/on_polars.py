"""Polars frames."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np
import polars as pl
import pyarrow as pa

from distenc.backends.memory.backend import MemoryBackend
from distenc.backends.memory.on_arrow import output_array
from distenc.backends.queries import Cutoff
from distenc.rows.rows import Rows
from distenc.rows.terms import Outputs

_ARROW_HAS_VIEWS = pa.cpp_version_info.major >= 18

#: The names of Polars' integers that Arrow has no type for.
WIDEST_INTEGERS = ("Int128", "UInt128")


class PolarsBackend(MemoryBackend):
    """An eager Polars frame."""

    def _read(self, threads: int) -> Rows:
        return Rows(self.frame.height, lambda name: to_arrow(self.frame.get_column(name)), threads)

    def _with_outputs(self, names: Sequence[str], outputs: Outputs, *, may_have_nulls: bool = True) -> pl.DataFrame:
        named = zip(names, outputs, strict=True)
        return self.frame.hstack([pl.Series(name, output_array(values, may_have_nulls)) for name, values in named])

    def _as_table(self) -> pa.Table:
        return self.frame.to_arrow(compat_level=pl.CompatLevel.oldest())

    def blank_late(self, cutoff: Cutoff, names: Sequence[str]) -> Any:
        is_late = pl.Series(cutoff.late_rows(self.rows))
        return self.frame.with_columns([self.frame.get_column(name).set(is_late, None) for name in names])


def to_arrow(series: pl.Series) -> pa.ChunkedArray:
    """A series as an Arrow column."""
    if series.dtype == pl.Object:  # Arrow would get their addresses
        from distenc.backends.memory.arrays import as_column  # which loads pandas

        return as_column(series.name, np.fromiter(series, object, len(series)))
    if str(series.dtype) in WIDEST_INTEGERS:
        narrow = series.cast(pl.Int64, strict=False)
        series = narrow if narrow.null_count() == series.null_count() else series.cast(pl.String)
    as_views = _ARROW_HAS_VIEWS and series.dtype in (pl.String, pl.Binary)  # as Polars holds them
    level = pl.CompatLevel.newest() if as_views else pl.CompatLevel.oldest()
    chunks = [chunk.to_arrow(compat_level=level) for chunk in series.get_chunks()]
    if series.dtype == pl.Enum:  # older releases do not say that it has an order
        chunks = [pa.DictionaryArray.from_arrays(chunk.indices, chunk.dictionary, ordered=True) for chunk in chunks]
    return pa.chunked_array(chunks)


BACKEND = PolarsBackend
