"""Polars' lazy frames. Scoring is a step of the query, and a fit runs the query once."""

from __future__ import annotations

import re
from collections.abc import Sequence
from functools import partial
from typing import Any

import polars as pl
import pyarrow as pa

from distenc.backends.memory.on_polars import WIDEST_INTEGERS, PolarsBackend, to_arrow
from distenc.backends.queries import Cutoff
from distenc.model.sets import ModelSet
from distenc.rows.terms import Outputs


class LazyPolarsBackend(PolarsBackend):
    """A `LazyFrame`. Until `load` is called, `frame` is a frame with its columns and no rows."""

    def __init__(self, frame: pl.LazyFrame, *, in_task: bool = False) -> None:
        super().__init__(pl.DataFrame(schema=frame.collect_schema()), in_task=in_task)
        self._query = frame
        self._empty = self.frame

    @property
    def names(self) -> Sequence[str]:
        return list(self._empty.columns)

    def type_of(self, name: str) -> pa.DataType:
        return pa.null() if str(self._empty[name].dtype) in _TYPED_BY_VALUES else to_arrow(self._empty[name]).type

    def load(self, names: Sequence[str] | None) -> None:
        self.frame = (self._query if names is None else self._query.select(*map(_column, names))).collect()

    def score(self, model: ModelSet) -> pl.LazyFrame:
        blueprints = model.blueprints
        output_type = pl.Float32 if blueprints.dtype == "float32" else pl.Float64
        outputs = pl.struct(*map(_column, blueprints.scored_columns)).map_batches(
            partial(_score, model), pl.Struct(dict.fromkeys(blueprints.outputs, output_type)), is_elementwise=True
        )
        name = "_" * (1 + max(map(len, [*self.names, *blueprints.outputs])))  # no column has it
        return self._query.with_columns(outputs.alias(name)).unnest(name)

    def blank_late(self, cutoff: Cutoff, names: Sequence[str]) -> pl.LazyFrame:
        return super().blank_late(cutoff, names).lazy()

    def _with_outputs(self, names: Sequence[str], outputs: Outputs, *, may_have_nulls: bool = True) -> pl.LazyFrame:
        return super()._with_outputs(names, outputs, may_have_nulls=may_have_nulls).lazy()


#: The types whose Arrow type depends on their values.
_TYPED_BY_VALUES = ("Object", *WIDEST_INTEGERS)


def _column(name: str) -> pl.Expr:
    """The column of exactly this name. Polars takes * for all columns, and ^...$ for a pattern."""
    is_pattern = name == "*" or (name.startswith("^") and name.endswith("$"))
    return pl.col(f"^{re.escape(name)}$" if is_pattern else name)


def _score(model: ModelSet, keys: pl.Series, **_: Any) -> pl.Series:
    """The outputs of some rows as a struct, given a struct of the columns that scoring reads."""
    columns = keys.struct.unnest()
    scored = PolarsBackend(columns).score(model)
    return scored[:, columns.width :].to_struct(keys.name)


BACKEND = LazyPolarsBackend
