"""Arrow tables and record batches."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from distenc.backends.memory.backend import MemoryBackend
from distenc.backends.queries import Cutoff
from distenc.rows.rows import Rows
from distenc.rows.terms import Outputs
from distenc.stats.category_types import category_type, is_view


class ArrowBackend(MemoryBackend):
    """An Arrow table or record batch."""

    @property
    def names(self) -> Sequence[str]:
        return list(self.frame.schema.names)

    def _read(self, threads: int) -> Rows:
        table = self._as_table()
        return Rows(len(table), lambda name: _decodable(table.column(name)), threads)

    def _as_table(self) -> pa.Table:
        return self.frame if isinstance(self.frame, pa.Table) else pa.Table.from_batches([self.frame])

    def blank_late(self, cutoff: Cutoff, names: Sequence[str]) -> Any:
        return blank_late(cutoff, names, self.frame)

    def _with_outputs(self, names: Sequence[str], outputs: Outputs, *, may_have_nulls: bool = True) -> Any:
        return with_outputs(self.frame, names, outputs, may_have_nulls=may_have_nulls)


def with_outputs(frame: Any, names: Sequence[str], outputs: Outputs, *, may_have_nulls: bool = True) -> Any:
    """A new table or record batch, with the outputs after the columns of this one."""
    added = [output_array(values, may_have_nulls) for values in outputs]
    fields = [pa.field(name, column.type) for name, column in zip(names, added, strict=True)]
    schema = pa.schema([*frame.schema, *fields], frame.schema.metadata)
    return type(frame).from_arrays([*frame.columns, *added], schema=schema)


def blank_late(cutoff: Cutoff, names: Sequence[str], frame: Any) -> Any:
    """A table or a record batch with null in its late rows, in those of some columns that it has."""
    is_late = pa.array(cutoff.late_rows(ArrowBackend(frame).rows))
    named = zip(frame.schema.names, frame.columns, strict=True)
    columns = [pc.if_else(is_late, None, column) if name in names else column for name, column in named]
    return type(frame).from_arrays(columns, schema=frame.schema)


def output_array(values: NDArray[Any], may_have_nulls: bool) -> pa.Array:
    """One output, with null for NaN. Asking Arrow to look for those takes several times as long as `min` does."""
    return pa.array(values, from_pandas=may_have_nulls and bool(np.isnan(values.min(initial=0.0))))


def _decodable(column: pa.ChunkedArray) -> pa.ChunkedArray:
    """A column that Arrow can decode. Polars hands over dictionaries of views, which it cannot."""
    type_ = column.type
    if pa.types.is_dictionary(type_) and is_view(type_.value_type):
        return column.cast(pa.dictionary(type_.index_type, category_type(type_), type_.ordered))
    return column


BACKEND = ArrowBackend
