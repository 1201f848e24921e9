"""The outputs that compare a row's own value or time with its category's history."""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from typing import Any

import pyarrow as pa

from distenc.spec import schema
from distenc.spec.blueprint import Blueprint
from distenc.spec.layout import Layout, Term
from distenc.spec.timing import scale_of
from distenc.stats.formulas import Operations

_TICKS_PER_SECOND = 1e6
#: A mean that is this many times smaller than a row's value counts as 0. It is what rounding leaves of a sum such as
#: 19.99 + 5.01 - 25, and would differ from one partitioning to the next.
_LARGEST_RATIO = 1e12


@dataclass(frozen=True)
class OwnRow:
    """What the outputs read of the rows themselves. Each field holds numbers, arrays or an engine's columns."""

    #: By the name of a column.
    values: Mapping[str, Any]
    #: In ticks. None unless an output needs it.
    time: Any = None
    ticks_per_unit: float = 1.0

    @classmethod
    def of(
        cls,
        blueprint: Blueprint,
        read_values: Callable[[str], Any],
        read_time: Callable[[str], tuple[Any, pa.DataType]],
    ) -> OwnRow:
        """What a blueprint needs. `read_values` gives a column as floats, and `read_time` its ticks and its type."""
        values = {name: read_values(name) for name in blueprint.layout.own_values}
        if not blueprint.layout.reads_own_time:
            return cls(values)
        (name,) = blueprint.visibility.columns
        time, type_ = read_time(name)
        schema.check_time(name, type_, blueprint.fitted_time_type)
        return cls(values, time, 1.0 if scale_of(type_) == "numbers" else _TICKS_PER_SECOND)

    def take(self, rows: slice) -> OwnRow:
        """Some of the rows, whose fields must be arrays."""
        values = {name: column[rows] for name, column in self.values.items()}
        return replace(self, values=values, time=None if self.time is None else self.time[rows])

    def output(self, layout: Layout, term: Term, of_category: Any, operations: Operations) -> Any:
        """An output, given the term that the row's category has for it."""
        null = operations.constant(math.nan)
        if term.kind == "ratio":
            own_value = self.values[layout.channels[term.channel].target.name]
            ratio = operations.where((of_category > 0) | (of_category < 0), own_value / of_category, null)
            return operations.where((ratio > _LARGEST_RATIO) | (ratio < -_LARGEST_RATIO), null, ratio)
        if term.kind == "since":
            elapsed = (self.time - of_category) / self.ticks_per_unit
            return operations.where(elapsed > 0, elapsed, null)
        return of_category
