"""Arrow tables and record batches."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from distenc.backends.memory.backend import LocalBackend
from distenc.rows.rows import Rows
from distenc.spec.recipe import Recipe
from distenc.stats import categories as keys


class ArrowBackend(LocalBackend):
    @property
    def names(self) -> Sequence[str]:
        return list(self.frame.schema.names)

    def _read(self, threads: int) -> Rows:
        table = self.frame if isinstance(self.frame, pa.Table) else pa.Table.from_batches([self.frame])
        return Rows(len(table), lambda name: _decodable(table.column(name)), threads)

    def _attach(self, recipe: Recipe, outputs: NDArray[Any], *, nulls: bool = True) -> Any:
        added = [output_of(values, nulls) for values in outputs]
        fields = [pa.field(name, column.type) for name, column in zip(recipe.outputs, added, strict=True)]
        schema = pa.schema([*self.frame.schema, *fields], self.frame.schema.metadata)
        return type(self.frame).from_arrays([*self.frame.columns, *added], schema=schema)


def _decodable(column: pa.ChunkedArray) -> pa.ChunkedArray:
    """Arrow cannot decode a dictionary of views, which is what Polars hands over."""
    type_ = column.type
    if pa.types.is_dictionary(type_) and keys.is_view(type_.value_type):
        return column.cast(pa.dictionary(type_.index_type, keys.category_type(type_), type_.ordered))
    return column


def output_of(values: NDArray[Any], nulls: bool) -> pa.Array:
    """An output with null for NaN. Asking Arrow to look for them takes several times as long as `min` does."""
    return pa.array(values, from_pandas=nulls and bool(np.isnan(values.min(initial=0.0))))


BACKEND = ArrowBackend
