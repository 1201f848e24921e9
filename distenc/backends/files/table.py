"""The lazy table behind `Files`: pieces of Parquet files, and outputs that are worked out as they are read."""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, Protocol

import numpy as np
import pyarrow as pa

from distenc.backends.files.engines import Engine
from distenc.backends.memory.on_arrow import with_outputs
from distenc.datafiles import conversions, parts
from distenc.datafiles.pieces import ParquetInput
from distenc.datafiles.writers import Writer, two_values
from distenc.errors import InvalidValueError
from distenc.model.sets import ModelSet
from distenc.rows.rows import Rows
from distenc.rows.terms import Outputs
from distenc.spec.blueprint_sets import BlueprintSet
from distenc.storage.places import Place
from distenc.storage.work_folders import WorkFolder

#: The driver holds something of every piece, and of every parcel that they send.
MOST_PIECES = 40_000


class PieceReader(Protocol):
    """The rows of one piece, before any is read."""

    @property
    def size(self) -> int: ...

    def read(self, names: Sequence[str], threads: int) -> pa.Table:
        """Some columns. Text may come as a dictionary, whatever its type in the schema."""


Step = Callable[[PieceReader, Sequence[Any]], PieceReader]


@dataclass(frozen=True)
class LazyTable(Writer):
    """A table whose pieces are read by an engine's tasks, each time that they are needed."""

    engine: Engine
    #: The file or the folder that the rows are from.
    place: Place
    schema: pa.Schema
    #: The columns without any value, whose types say nothing.
    blank: frozenset[str]
    #: The columns that are known to have no null.
    complete: frozenset[str]
    #: For each piece, its number of rows.
    sizes: list[int]
    #: For each piece: the `PieceReader` of its files, and then for each of the `steps` a list of its arguments.
    sources: Sequence[list[Any]]
    #: The columns whose types were guessed from folder names. The schema lacks those that nobody has asked for.
    from_folders: pa.Schema
    #: Each makes a `PieceReader` of the one before it and of its arguments.
    steps: Sequence[Step] = ()
    #: The work folders of the models that the steps read.
    folders: frozenset[WorkFolder] = frozenset()

    @classmethod
    def of(cls, parquet: ParquetInput, names: Sequence[str], engine: Engine, place: Place) -> LazyTable:
        """The table of some columns of Parquet files."""
        pieces = parquet.pieces()
        if len(pieces) > MOST_PIECES:
            raise InvalidValueError(
                f"The files make {len(pieces):,} partitions, and the limit is {MOST_PIECES:,}. Write larger "
                "files, or add them to the model in batches."
            )
        schema = pa.schema(map(parquet.schema.field, names))
        sizes = [piece.size for piece in pieces]
        sources = [[piece] for piece in pieces]
        return cls(engine, place, schema, parquet.blank, parquet.complete, sizes, sources, parquet.guessed_from_folders)

    @property
    def columns(self) -> list[str]:
        return list(self.schema.names)

    @property
    def threads(self) -> int:
        """How many threads each piece's task may use."""
        return max(int(pa.cpu_count()) // len(self.sizes), 1) if self.engine.is_in_process else 1

    def reader(self, names: Sequence[str]) -> Callable[[list[Any]], pa.Table]:
        """A function that gives the named columns of one of the `sources`, in a task."""
        return partial(_read, self.steps, names, self.threads)

    def collect(self, function: Callable[..., Any], names: Sequence[str], *beside: Sequence[Any]) -> list[Any]:
        """Call a function now on each piece's named columns, as an Arrow table, and on its item of each of `beside`."""
        return self.engine.runner.collect(partial(_on_table, function, self.reader(names)), self.sources, *beside)

    def extended(
        self, blueprints: BlueprintSet, inputs: Sequence[str], encode: Callable[..., Outputs], *beside: Sequence[Any]
    ) -> LazyTable:
        """The table with a job's outputs. `encode` takes a piece's `Rows` with these inputs, and its items."""
        output_type = pa.from_numpy_dtype(np.dtype(blueprints.dtype))
        schema = pa.schema([*self.schema, *(pa.field(name, output_type) for name in blueprints.outputs)])
        return replace(self._with_step(partial(_Extended, inputs, blueprints.outputs, encode), *beside), schema=schema)

    def edited(self, edit: Callable[[pa.Table], pa.Table], inputs: Sequence[str]) -> LazyTable:
        """The table with other values in the same rows and columns. `edit` gets those that are read, and the inputs."""
        return self._with_step(partial(_Edited, edit, inputs))

    def retyped(self, types: Mapping[str, pa.DataType]) -> LazyTable:
        """The table with some columns in other types."""
        if not types:
            return self
        schema = pa.schema(field.with_type(types.get(field.name, field.type)) for field in self.schema)
        from_folders = pa.schema(field for field in self.from_folders if field.name not in types)
        converted = self.edited(partial(conversions.converted, types), [])
        return replace(converted, schema=schema, from_folders=from_folders, complete=self.complete.difference(types))

    def suited_to(self, model: ModelSet, names: Collection[str]) -> LazyTable:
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
        """The pieces in their sequence. Only as many are held as there are threads."""
        read = self.reader(self.schema.names)
        for start in range(0, len(self.sources), pa.cpu_count()):
            yield from self.engine.runner.collect(read, self.sources[start : start + pa.cpu_count()])

    def _with_step(self, step: Step, *beside: Sequence[Any]) -> LazyTable:
        sources = [[*source, arguments] for source, *arguments in zip(self.sources, *beside, strict=True)]
        return replace(self, sources=sources, steps=[*self.steps, step])


@dataclass(frozen=True)
class _Extended:
    """A `PieceReader` with outputs after its columns. They are worked out only by a read that asks for one."""

    inputs: Sequence[str]
    outputs: Sequence[str]
    encode: Callable[..., Outputs]
    source: PieceReader
    #: What `encode` takes after the rows.
    arguments: Sequence[Any]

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
    """A `PieceReader` whose rows pass through a function."""

    edit: Callable[..., pa.Table]
    inputs: Sequence[str]
    source: PieceReader
    #: What `edit` takes after the rows.
    arguments: Sequence[Any]

    @property
    def size(self) -> int:
        return self.source.size

    def read(self, names: Sequence[str], threads: int) -> pa.Table:
        table = self.source.read(list(dict.fromkeys([*names, *self.inputs])), threads)
        return self.edit(table, *self.arguments).select(names)


def _read(steps: Sequence[Step], names: Sequence[str], threads: int, source: list[Any]) -> pa.Table:
    reader, *arguments_by_step = source
    for step, arguments in zip(steps, arguments_by_step, strict=True):
        reader = step(reader, arguments)
    return reader.read(names, threads)


def _on_table(function: Callable[..., Any], read: Callable[[Any], pa.Table], source: list[Any], *beside: Any) -> Any:
    return function(read(source), *beside)
