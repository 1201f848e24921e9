"""Files that overlap in the order. Only the job's columns move, with text as codes, and the outputs come back.

A row's place in a file is the same at every read. So each row travels with its *origin*, the number of its partition
and its position there, and the task that finally reads the whole row puts the returned outputs in their places.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from distenc.backends.files.frame import Files, frame_of
from distenc.backends.files.table import LazyTable
from distenc.blocks.messages import Divisible, Inbox, Message
from distenc.blocks.partitioned.partitions import Destinations, Partitions
from distenc.blocks.task_runner import Task, Traffic
from distenc.datafiles.footers import is_text
from distenc.datafiles.pieces import in_schema
from distenc.rows.rows import Rows
from distenc.rows.terms import Outputs
from distenc.spec.recipe import Recipe
from distenc.stats.arrow_columns import taken
from distenc.stats.factorizing import factorize


@dataclass(frozen=True)
class _MovingRows(Divisible):
    """The job's columns of some rows, and each row's origin."""

    table: pa.Table
    partitions: NDArray[np.int32]
    positions: NDArray[np.int32]

    @classmethod
    def join(cls, parts: Sequence[_MovingRows]) -> _MovingRows:
        return cls(
            pa.concat_tables(part.table for part in parts),
            np.concatenate([part.partitions for part in parts]),
            np.concatenate([part.positions for part in parts]),
        )

    def __len__(self) -> int:
        return len(self.positions)

    def __sizeof__(self) -> int:
        return int(self.table.get_total_buffer_size() + self.partitions.nbytes + self.positions.nbytes)

    @property
    def kind(self) -> tuple[pa.DataType, ...]:
        return tuple(self.table.schema.types)

    def take(self, rows: NDArray[np.int64]) -> _MovingRows:
        indices = pa.array(rows)
        table = pa.table([taken(column, indices) for column in self.table.columns], names=self.table.column_names)
        return _MovingRows(table, self.partitions[rows], self.positions[rows])


@dataclass(frozen=True)
class _ReturningOutputs(Divisible):
    """The outputs of some rows, and each row's position in the partition that it came from."""

    outputs: Outputs
    positions: NDArray[np.int32]

    @classmethod
    def join(cls, parts: Sequence[_ReturningOutputs]) -> _ReturningOutputs:
        outputs = np.concatenate([part.outputs for part in parts], axis=1)
        return cls(outputs, np.concatenate([part.positions for part in parts]))

    def __len__(self) -> int:
        return len(self.positions)

    def __sizeof__(self) -> int:
        return int(self.outputs.nbytes + self.positions.nbytes)

    def take(self, rows: NDArray[np.int64]) -> _ReturningOutputs:
        return _ReturningOutputs(self.outputs.take(rows, axis=1), self.positions[rows])


class ShuffledPartitions(Partitions):
    """The job's columns of a table's rows, each in the partition of its destination."""

    def __init__(self, table: LazyTable, columns: list[str], destinations: Destinations) -> None:
        self.runner = table.engine.runner
        self._table = table
        senders = table.map(partial(_send, destinations=destinations), columns, range(len(self)))
        gather = partial(_gather, schema=pa.schema(map(table.schema.field, columns)))
        self._moved = self.runner.keep(self.runner.map(gather, self._inboxes(senders)))

    def __len__(self) -> int:
        return len(self._table.sizes)

    def map(self, function: Callable[..., Any], *beside: Sequence[Any]) -> list[Task]:
        return self.runner.map(partial(_as_rows, function), self._moved, *beside)

    def with_outputs(self, recipe: Recipe, encode: Callable[..., Outputs], *beside: Sequence[Any]) -> Files:
        senders = self.runner.map(partial(_encode_and_return, encode), self._moved, *beside)
        return frame_of(self._table.extended(recipe, [], partial(_in_place, recipe=recipe), self._inboxes(senders)))

    def shuffled(self, destinations: Destinations) -> Partitions:
        raise AssertionError("One shuffle puts the partitions in order.")

    def _inboxes(self, senders: list[Task]) -> list[Task]:
        """Each partition's inbox."""
        by_number = self.runner.inboxes(senders, Traffic.to_all(np.arange(len(self))))
        return [by_number[number] for number in range(len(self))]


# The functions below run in tasks.


def _send(table: pa.Table, partition: int, destinations: Destinations) -> list[Message]:
    size = len(table)
    rows = _MovingRows(table, np.full(size, partition, np.int32), np.arange(size, dtype=np.int32))
    return [Message(destinations(Rows.of_table(table), partition), rows)]


def _gather(inbox: Inbox, schema: pa.Schema) -> _MovingRows:
    """The rows of a new partition. A column that only some files store as a dictionary is decoded."""
    parts = inbox.of_class(_MovingRows) or [_MovingRows(schema.empty_table(), *np.empty((2, 0), np.int32))]
    mixed = [name for name in schema.names if len({part.table[name].type for part in parts}) > 1]
    alike = []
    for part in parts:
        wanted = pa.schema(schema.field(field.name) if field.name in mixed else field for field in part.table.schema)
        alike.append(_MovingRows(in_schema(part.table, wanted), part.partitions, part.positions))
    gathered = _MovingRows.join(alike)
    table = pa.table(list(map(_with_one_dictionary, gathered.table.columns)), names=gathered.table.column_names)
    return replace(gathered, table=table)


def _with_one_dictionary(column: pa.ChunkedArray) -> pa.ChunkedArray:
    """A text column with its senders' dictionaries merged into one, so that later passes hash each value once.

    A null becomes that dictionary's first value, so only `is_missing` finds it. Other columns stay as they are.
    """
    if not (pa.types.is_dictionary(column.type) and is_text(column.type.value_type)) or column.type.ordered:
        return column
    factorized = factorize([column], len(column))
    return pa.chunked_array([pa.DictionaryArray.from_arrays(factorized.codes, factorized.categories[0], safe=False)])


def _as_rows(function: Callable[..., Any], moved: _MovingRows, *beside: Any) -> Any:
    return function(Rows.of_table(moved.table), *beside)


def _encode_and_return(encode: Callable[..., Outputs], moved: _MovingRows, *beside: Any) -> list[Message]:
    outputs = _as_rows(encode, moved, *beside)
    return [Message(moved.partitions.astype(np.int64), _ReturningOutputs(outputs, moved.positions))]


def _in_place(rows: Rows, inbox: Inbox, recipe: Recipe) -> Outputs:
    """A partition's outputs, in the sequence of its rows."""
    if not rows.size:
        return np.empty((len(recipe.outputs), 0), recipe.dtype)
    (returned,) = inbox.of_class(_ReturningOutputs)
    assert len(returned) == rows.size
    place_of_row = np.empty(rows.size, np.int64)
    place_of_row[returned.positions] = np.arange(rows.size)
    return returned.outputs.take(place_of_row, axis=1)
