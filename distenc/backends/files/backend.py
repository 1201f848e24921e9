"""The backend of `Files`."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import pyarrow as pa

from distenc.backends.files.frame import Files, frame_of, table_of
from distenc.backends.files.table import LazyTable
from distenc.backends.memory.on_arrow import blank_late
from distenc.backends.pieces import PiecesBackend
from distenc.backends.queries import Cutoff
from distenc.model.sets import ModelSet
from distenc.pieces.frames import Pieces
from distenc.rows.rows import Rows
from distenc.rows.terms import Outputs
from distenc.spec.blueprint_sets import BlueprintSet
from distenc.storage.budget import Budget
from distenc.storage.work_folders import WorkFolder


class FilesBackend(PiecesBackend):
    """The backend of a `Files`, whose pieces are those of its lazy table."""

    def __init__(self, frame: Files, *, in_task: bool = False) -> None:
        super().__init__(frame, in_task=in_task)
        self._table = table_of(frame)
        self.pieces = _FilePieces(self._table)
        self.ignores_case = self._table.engine.ignores_case

    @property
    def budget(self) -> Budget:
        return self._table.engine.budget()

    def type_of(self, name: str) -> pa.DataType:
        return pa.null() if name in self._table.blank else self._table.schema.field(name).type

    def suited_to(self, model: ModelSet, names: Sequence[str]) -> FilesBackend:
        return FilesBackend(frame_of(self._table.suited_to(model, names)), in_task=self.in_task)

    def keeping_folders(self, result: Files, folders: set[WorkFolder]) -> Files:
        table = table_of(result)
        return frame_of(replace(table, folders=table.folders | folders))

    def blank_late(self, cutoff: Cutoff, names: Sequence[str]) -> Files:
        return frame_of(self._table.edited(partial(blank_late, cutoff, names), cutoff.names))

    def writer(self) -> LazyTable:
        return self._table


class _FilePieces(Pieces):
    """The pieces of a lazy table. They are stored, since a file that changes is refused when it is read."""

    def __init__(self, table: LazyTable) -> None:
        self.runner = table.engine.runner
        self.sizes = table.sizes
        self._table = table

    def __len__(self) -> int:
        return len(self._table.sizes)

    def sources(self, columns: Sequence[str]) -> tuple[Callable[[Any], Rows], Sequence[Any]]:
        return partial(_as_rows, self._table.reader(columns), self._table.threads), self._table.sources

    def with_outputs(
        self, blueprints: BlueprintSet, columns: Sequence[str], encode: Callable[..., Outputs], *beside: Sequence[Any]
    ) -> Files:
        return frame_of(self._table.extended(blueprints, columns, encode, *beside))


def _as_rows(read: Callable[[Any], pa.Table], threads: int, source: Any) -> Rows:
    return Rows.of_table(read(source), threads)


BACKEND = FilesBackend
