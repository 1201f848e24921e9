"""The partitions of a Dask frame, as the block scan reads, moves and extends them."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import dask.dataframe as dd
import numpy as np
import pandas as pd

from distenc.backends.dask.runner import DaskRunner, DaskTask, as_frame, as_tasks
from distenc.backends.memory import pandas_results
from distenc.backends.memory.pandas_columns import rows_of
from distenc.blocks.partitioned.partitions import Destinations, Partitions
from distenc.rows.terms import Outputs
from distenc.spec.recipe import Recipe

# The columns that rows get for a shuffle.
_DESTINATION = "__distenc_destination"
_ORIGIN = "__distenc_origin"
_INDEX = "__distenc_index"
#: A row's origin has its position in the low bits, and its partition above those.
_POSITION_BITS = 40


@dataclass(frozen=True)
class DaskPartitions(Partitions):
    """Two reads of one frame that are cut alike, so that a fit need not read the columns that it only passes on."""

    #: Each gives a pandas frame that has at least the job's `columns`.
    narrow: list[DaskTask]
    #: Each gives the same rows with all columns.
    whole: list[DaskTask]
    columns: list[str]
    #: An empty frame with all columns.
    meta: pd.DataFrame
    #: The index values between the partitions, if Dask knows them.
    divisions: Any

    runner = DaskRunner()

    def __len__(self) -> int:
        return len(self.whole)

    def map(self, function: Callable[..., Any], *beside: Sequence[Any]) -> list[DaskTask]:
        return self.runner.map(partial(_read, function), self.narrow, *beside)

    def with_outputs(self, recipe: Recipe, encode: Callable[..., Outputs], *beside: Sequence[Any]) -> dd.DataFrame:
        tasks = self.runner.map(partial(_encode, encode, recipe.outputs), self.whole, *beside)
        return as_frame(tasks, pandas_results.with_empty_outputs(self.meta, recipe), self.divisions)

    def shuffled(self, destinations: Destinations) -> DaskPartitions:
        narrow = self.runner.map(partial(_select, self.columns), self.narrow)
        return replace(
            self,
            narrow=self._shuffle(narrow, self.meta[self.columns], destinations),
            whole=self._shuffle(self.whole, self.meta, destinations),
            divisions=None,
        )

    def _shuffle(self, tasks: list[DaskTask], meta: pd.DataFrame, destinations: Destinations) -> list[DaskTask]:
        """Move each row to its destination. `set_index` does that exactly, where `shuffle` would hash."""
        packed = self.runner.map(partial(_pack, destinations), tasks, range(len(tasks)))
        frame = as_frame(packed, _pack(destinations, meta, 0))
        # The peer-to-peer shuffle goes through Arrow, which alters or refuses many Python objects.
        method = "tasks" if any(dtype in (object, "category") for dtype in frame.dtypes) else None
        divisions = list(range(len(tasks) + 1))
        moved = as_tasks(frame.set_index(_DESTINATION, divisions=divisions, shuffle_method=method))
        return self.runner.map(partial(_unpack, meta), moved)


# The functions below run in tasks.


def _read(function: Callable[..., Any], partition: pd.DataFrame, *beside: Any) -> Any:
    return function(rows_of(partition), *beside)


def _encode(encode: Callable[..., Outputs], names: list[str], partition: pd.DataFrame, *beside: Any) -> pd.DataFrame:
    return pandas_results.with_outputs(partition, names, encode(rows_of(partition), *beside))


def _select(columns: list[str], partition: pd.DataFrame) -> pd.DataFrame:
    return partition[columns]


def _pack(destinations: Destinations, partition: pd.DataFrame, number: int) -> pd.DataFrame:
    """A partition as a shuffle can take it: its index and its columns under safe names, and where each row goes."""
    packed = partition.set_axis([f"c{position}" for position in range(partition.shape[1])], axis=1)
    packed = packed.rename_axis([f"{_INDEX}{level}" for level in range(partition.index.nlevels)]).reset_index()
    packed[_ORIGIN] = np.arange(len(partition)) + (number << _POSITION_BITS)
    packed[_DESTINATION] = destinations(rows_of(partition), number)
    return packed


def _unpack(meta: pd.DataFrame, packed: pd.DataFrame) -> pd.DataFrame:
    """Undo `_pack`. Rows arrive in any sequence, so they are sorted, and columns that are computed apart line up."""
    packed = packed.sort_values(_ORIGIN, kind="stable").drop(columns=_ORIGIN)
    partition = packed.set_index(list(packed.columns[: meta.index.nlevels]))
    return partition.rename_axis(meta.index.names).set_axis(meta.columns, axis=1)
