"""The backend of `Files`."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import pyarrow as pa

from distenc.backends.files.frame import Files, frame_of, table_of
from distenc.backends.files.shuffle import ShuffledPartitions
from distenc.backends.files.table import LazyTable
from distenc.backends.memory.on_arrow import blank_late
from distenc.backends.partitioned import PartitionedBackend
from distenc.backends.queries import Cutoff, Queries, RowQueries
from distenc.blocks.partitioned.partitions import Destinations, Partitions
from distenc.blocks.task_runner import Task
from distenc.model.model import Model
from distenc.rows.rows import Rows
from distenc.rows.terms import Outputs
from distenc.spec.recipe import Recipe
from distenc.storage.budget import Budget


class FilesBackend(PartitionedBackend):
    """A `Files`. Its lazy results refer to the work folders that they read, and so keep them."""

    def __init__(self, frame: Files, *, in_task: bool = False) -> None:
        super().__init__(frame, in_task=in_task)
        self._table = table_of(frame)
        self.ignores_case = self._table.engine.ignores_case

    @property
    def budget(self) -> Budget:
        return self._table.engine.budget

    def type_of(self, name: str) -> pa.DataType:
        return pa.null() if name in self._table.blank else self._table.schema.field(name).type

    def suited_to(self, model: Model, names: Sequence[str]) -> FilesBackend:
        return FilesBackend(frame_of(self._table.suited_to(model, names)), in_task=self.in_task)

    def partitions(self, columns: Iterable[str]) -> Partitions:
        return _FilePartitions(self._table, list(dict.fromkeys(columns)))

    def queries(self) -> Queries:
        return _FileQueries(self._collect, sum(self._table.sizes))

    def blank_late(self, cutoff: Cutoff, names: Sequence[str]) -> Files:
        return frame_of(self._table.edited(partial(blank_late, cutoff, names), cutoff.names))

    def writer(self) -> LazyTable:
        return self._table


@dataclass(frozen=True)
class _FileQueries(RowQueries):
    """The answers for files, whose footers tell their number of rows."""

    rows: int

    def count_rows(self, names: Sequence[str]) -> int:
        return self.rows


@dataclass
class _FilePartitions(Partitions):
    """The partitions of a lazy table, for a job that reads some of its columns."""

    table: LazyTable
    columns: list[str]

    is_cheap_to_read_again = True

    def __post_init__(self) -> None:
        self.runner = self.table.engine.runner

    def __len__(self) -> int:
        return len(self.table.sizes)

    def sizes(self) -> list[int]:
        return self.table.sizes

    def map(self, function: Callable[..., Any], *beside: Sequence[Any]) -> list[Task]:
        return self.table.map(partial(_as_rows, function, self.table.threads), self.columns, *beside)

    def with_outputs(self, recipe: Recipe, encode: Callable[..., Outputs], *beside: Sequence[Any]) -> Files:
        return frame_of(self.table.extended(recipe, self.columns, encode, *beside))

    def shuffled(self, destinations: Destinations) -> Partitions:
        return ShuffledPartitions(self.table, self.columns, destinations)


def _as_rows(function: Callable[..., Any], threads: int, table: pa.Table, *beside: Any) -> Any:
    return function(Rows.of_table(table, threads), *beside)


BACKEND = FilesBackend
