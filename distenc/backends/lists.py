"""A backend whose frame is a list of Arrow tables, and whose tasks are plain calls.

It runs the same block scan as Dask does, without an engine to wait for. So the tests try the hard cases on it by the
hundred. It is also the smallest example of what an engine has to supply.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa

from distenc.backends.memory.on_arrow import blank_late, with_outputs
from distenc.backends.partitioned import PartitionedBackend
from distenc.backends.queries import Cutoff
from distenc.blocks.partitioned.partitions import Destinations, Partitions
from distenc.blocks.task_runner import TaskRunner
from distenc.datafiles.writers import TableWriter, Writer
from distenc.rows.rows import Rows
from distenc.rows.terms import Outputs
from distenc.spec.recipe import Recipe


@dataclass(frozen=True)
class ListFrame:
    """A frame that has an Arrow table for each partition. There is at least one, and all have the same schema."""

    tables: list[pa.Table]

    @property
    def columns(self) -> list[str]:
        return list(self.tables[0].column_names)


@dataclass(frozen=True)
class FinishedTask:
    """A task of this engine, which ran as soon as it was made."""

    result: Any


class ListRunner(TaskRunner):
    """Calls each function at once, in this thread."""

    def map(self, function: Callable[..., Any], *inputs: Sequence[Any]) -> list[FinishedTask]:
        return [FinishedTask(function(*map(_result_of, arguments))) for arguments in zip(*inputs, strict=True)]

    def collect(self, results: list[FinishedTask]) -> list[Any]:
        return [task.result for task in results]


class ListPartitions(Partitions):
    """The tables of a `ListFrame`, for a job that reads some of their columns."""

    def __init__(self, tables: list[pa.Table], columns: list[str]) -> None:
        self.runner = ListRunner()
        self._tables = tables
        self._columns = columns
        self._rows = [Rows.of_table(table.select(columns)) for table in tables]

    def __len__(self) -> int:
        return len(self._tables)

    def map(self, function: Callable[..., Any], *beside: Sequence[Any]) -> list[FinishedTask]:
        return self.runner.map(function, self._rows, *beside)

    def with_outputs(self, recipe: Recipe, encode: Callable[..., Outputs], *beside: Sequence[Any]) -> ListFrame:
        by_partition = zip(self._tables, self.runner.collect(self.map(encode, *beside)), strict=True)
        return ListFrame([with_outputs(table, recipe.outputs, outputs) for table, outputs in by_partition])

    def shuffled(self, destinations: Destinations) -> ListPartitions:
        numbers = range(len(self))
        destination_of_row = np.concatenate(self.runner.collect(self.map(destinations, numbers)))
        whole = pa.concat_tables(self._tables)
        return ListPartitions(
            [whole.filter(pa.array(destination_of_row == number)) for number in numbers], self._columns
        )


class ListBackend(PartitionedBackend):
    """A `ListFrame`."""

    def partitions(self, columns: Iterable[str]) -> ListPartitions:
        return ListPartitions(self.frame.tables, list(dict.fromkeys(columns)))

    def blank_late(self, cutoff: Cutoff, names: Sequence[str]) -> ListFrame:
        return ListFrame([blank_late(cutoff, names, table) for table in self.frame.tables])

    def writer(self) -> Writer:
        return TableWriter(pa.concat_tables(self.frame.tables))


def _result_of(argument: Any) -> Any:
    """What a function gets for an argument: the result of a task, also within a list, and any other value as it is."""
    if isinstance(argument, list):
        return list(map(_result_of, argument))
    return argument.result if isinstance(argument, FinishedTask) else argument


BACKEND = ListBackend
