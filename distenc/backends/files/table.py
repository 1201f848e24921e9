"""The lazy table behind `Files`: partitions of Parquet files, and outputs that are worked out as they are read."""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, Protocol

import numpy as np
import pyarrow as pa

from distenc.backends.files.engines import Engine
from distenc.backends.memory.on_arrow import with_outputs
from distenc.blocks.task_runner import Task, unchanged
from distenc.datafiles import conversions, parts
from distenc.datafiles.pieces import ParquetInput
from distenc.datafiles.writers import Writer, two_values
from distenc.errors import InvalidValueError
from distenc.model.model import Model
from distenc.rows.rows import Rows
from distenc.rows.terms import Outputs
from distenc.spec.recipe import Recipe
from distenc.storage.places import Place

#: Each partition may make three blocks of the order, and `blocks.shards` can number 131,072.
MOST_PARTITIONS = 40_000


class PartitionReader(Protocol):
    """The rows of one partition, before any is read."""

    @property
    def size(self) -> int: ...

    def read(self, names: Sequence[str], threads: int) -> pa.Table:
        """Some columns. Text may come as a dictionary, whatever its type in the schema."""


@dataclass(frozen=True)
class LazyTable(Writer):
    """A table whose partitions are read by an engine's tasks, each time that they are needed."""

    engine: Engine
    #: The file or the folder that the rows are from.
    place: Place
    schema: pa.Schema
    #: The columns without any value, whose types say nothing.
    blank: frozenset[str]
    #: For each partition, its number of rows.
    sizes: list[int]
    #: For each partition, its `PartitionReader`, or a task that gives it.
    sources: Sequence[Any]
    #: The columns whose types were guessed from folder names. The schema lacks those that nobody has asked for.
    from_folders: pa.Schema

    @classmethod
    def of(cls, parquet: ParquetInput, names: Sequence[str], engine: Engine, place: Place) -> LazyTable:
        """The table of some columns of Parquet files."""
        partitions = parquet.partitions()
        if len(partitions) > MOST_PARTITIONS:
            raise InvalidValueError(
                f"The files make {len(partitions):,} partitions, and the limit is {MOST_PARTITIONS:,}. Write larger "
                "files, or add them to the model in batches."
            )
        schema = pa.schema(map(parquet.schema.field, names))
        sizes = [partition.size for partition in partitions]
        return cls(engine, place, schema, parquet.blank, sizes, partitions, parquet.guessed_from_folders)

    @property
    def columns(self) -> list[str]:
        return list(self.schema.names)

    @property
    def threads(self) -> int:
        """How many threads each partition's task may use."""
        return self.engine.threads_per_task(len(self.sizes))

    def map(self, function: Callable[..., Any], names: Sequence[str], *beside: Sequence[Any]) -> list[Task]:
        """Call a function on an Arrow table of each partition's named columns, and on its item of each of `beside`."""
        return self.engine.runner.map(partial(_read, function, names, self.threads), self.sources, *beside)

    def collect(self, function: Callable[..., Any], names: Sequence[str], *beside: Sequence[Any]) -> list[Any]:
        """Run `map` now, and bring the results to the driver."""
        return self.engine.runner.collect(self.map(function, names, *beside))

    def extended(
        self, recipe: Recipe, inputs: Sequence[str], encode: Callable[..., Outputs], *beside: Sequence[Any]
    ) -> LazyTable:
        """The table with a recipe's outputs. `encode` takes a partition's `Rows` with these inputs, and its items."""
        output_type = pa.from_numpy_dtype(np.dtype(recipe.dtype))
        schema = pa.schema([*self.schema, *(pa.field(name, output_type) for name in recipe.outputs)])
        extend = partial(_Extended.of, inputs, recipe.outputs, encode)
        return replace(self, schema=schema, sources=self.engine.runner.map(extend, self.sources, *beside))

    def edited(self, edit: Callable[[pa.Table], pa.Table], inputs: Sequence[str]) -> LazyTable:
        """The table with other values in the same rows and columns. `edit` gets those that are read, and the inputs."""
        return replace(self, sources=self.engine.runner.map(partial(_Edited, edit, inputs), self.sources))

    def retyped(self, types: Mapping[str, pa.DataType]) -> LazyTable:
        """The table with some columns in other types."""
        if not types:
            return self
        schema = pa.schema(field.with_type(types.get(field.name, field.type)) for field in self.schema)
        from_folders = pa.schema(field for field in self.from_folders if field.name not in types)
        return replace(self.edited(partial(conversions.converted, types), []), schema=schema, from_folders=from_folders)

    def suited_to(self, model: Model, names: Collection[str]) -> LazyTable:
        """The table with those of the named columns whose types are only a guess in the types that a model has."""
        filled = pa.schema(field for field in self.schema if field.name in names and field.name not in self.blank)
        return self.retyped(conversions.as_fitted(filled, self.from_folders.names, model))

    def with_folder_columns(self, names: Collection[str]) -> LazyTable:
        """The table with those of these columns too that the path of its input holds."""
        added = (field for field in self.from_folders if field.name in names and field.name not in self.columns)
        return replace(self, schema=pa.schema([*self.schema, *added]))

    def without(self, names: Collection[str]) -> LazyTable:
        return replace(self, schema=pa.schema(field for field in self.schema if field.name not in names))

    def some_values(self, name: str) -> list[str | None]:
        return [value for values in self.collect(two_values, [name]) for value in values]

    def write(self, folder: Place, format_: str, partition_by: Sequence[str]) -> None:
        write_part = partial(parts.write_part, schema=self.schema, folder=folder, partition_by=partition_by)
        self.collect(write_part, self.schema.names, range(len(self.sizes)))
        folder.remove_drafts()

    @property
    def can_write_one_file(self) -> bool:
        return self.engine.is_in_process

    def write_one_file(self, file: Place, notes: dict[bytes, bytes]) -> None:
        parts.write_file(self._tables(), self.schema, file, notes)

    def _tables(self) -> Iterator[pa.Table]:
        """The partitions in their sequence. Only as many are held as there are threads."""
        tasks = self.map(unchanged, self.schema.names)
        for start in range(0, len(tasks), pa.cpu_count()):
            yield from self.engine.runner.collect(tasks[start : start + pa.cpu_count()])


@dataclass(frozen=True)
class _Extended:
    """A `PartitionReader` with outputs after its columns. They are worked out only by a read that asks for one."""

    source: PartitionReader
    inputs: Sequence[str]
    outputs: Sequence[str]
    encode: Callable[..., Outputs]
    #: What `encode` takes after the rows.
    arguments: Sequence[Any]

    @classmethod
    def of(
        cls,
        inputs: Sequence[str],
        outputs: Sequence[str],
        encode: Callable[..., Outputs],
        source: PartitionReader,
        *rest: Any,
    ) -> _Extended:
        return cls(source, inputs, outputs, encode, rest)

    @property
    def size(self) -> int:
        return self.source.size

    def read(self, names: Sequence[str], threads: int) -> pa.Table:
        passed = [name for name in names if name not in self.outputs]
        if len(passed) == len(names):
            return self.source.read(names, threads)
        table = self.source.read(list(dict.fromkeys([*passed, *self.inputs])), threads)
        outputs = self.encode(Rows(self.size, table.column, threads), *self.arguments)
        return with_outputs(table, self.outputs, outputs).select(names)


@dataclass(frozen=True)
class _Edited:
    """A `PartitionReader` whose rows pass through a function."""

    edit: Callable[[pa.Table], pa.Table]
    inputs: Sequence[str]
    source: PartitionReader

    @property
    def size(self) -> int:
        return self.source.size

    def read(self, names: Sequence[str], threads: int) -> pa.Table:
        return self.edit(self.source.read(list(dict.fromkeys([*names, *self.inputs])), threads)).select(names)


def _read(
    function: Callable[..., Any], names: Sequence[str], threads: int, source: PartitionReader, *beside: Any
) -> Any:
    return function(source.read(names, threads), *beside)
