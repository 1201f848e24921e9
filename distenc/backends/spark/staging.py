"""A Spark frame as pieces. One pass writes its rows to a work folder as Arrow files, and the job reads those.

The frame is read only that once, so it need not give the same rows again. The files hold the user's data. They are
deleted once the result, and every frame that is made from it, is no longer in use.
"""

from __future__ import annotations

import math
import os
import uuid
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from functools import partial
from itertools import pairwise
from operator import attrgetter
from typing import Any

import numpy as np
import pyarrow as pa
from pyspark import TaskContext
from pyspark.errors import AnalysisException
from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from distenc.backends.memory.on_arrow import with_outputs
from distenc.backends.spark.delivery import frame_of_pieces
from distenc.backends.spark.job_frame import JobFrame
from distenc.backends.spark.lazy import MOST_TASKS, Batches, Lazy
from distenc.backends.spark.runner import SparkRunner
from distenc.pieces.frames import Pieces
from distenc.pieces.survey import Extent, extent_of
from distenc.rows.rows import Rows
from distenc.rows.terms import Outputs
from distenc.spec.blueprint import Blueprint
from distenc.spec.blueprint_sets import BlueprintSet
from distenc.storage.budget import Budget
from distenc.storage.places import Place

#: Fewer rows than this are not worth a piece or a Spark task of their own.
FEWEST_ROWS = 100_000
#: A piece ends early at this size, since one value may be a document or an image.
MOST_BYTES = 256 << 20


@contextmanager
def staged(frame: JobFrame, budget: Budget) -> Iterator[StagedPieces]:
    """A frame as pieces in a new work folder. An error within the block deletes that at once.

    The error's traceback would otherwise keep the rows on disk, in a notebook until the next error.
    """
    folder = budget.new_folder()
    assert folder.owner is not None
    if budget.on_this_machine and folder.is_local:  # a cluster's executors may run as another user
        os.makedirs(folder.path, mode=0o700, exist_ok=True)
    try:
        yield StagedPieces(frame, folder, None if budget.on_this_machine else "lz4")
    except BaseException:
        with suppress(OSError):
            folder.owner.remove()
        raise


class StagedPieces(Pieces):
    """The rows of a Spark frame, in a work folder."""

    def __init__(self, frame: JobFrame, folder: Place, compression: str | None) -> None:
        """Read the frame now, and write it to the folder."""
        self._frame = frame
        self._folder = folder
        self._files = _StagedFiles(self._folder, frame.passed_names, frame.passed_name_of, compression)
        cut = partial(_cut, fewest_rows=FEWEST_ROWS, most_rows=frame.rows_per_task, most_bytes=MOST_BYTES)
        stage = partial(_stage, self._files, frame.recipe.blueprint, cut)
        written = sorted(Lazy(_with_sources(frame), stage).collect(), key=attrgetter("place"))
        self._names = [piece.name for piece in written] or [None]
        self.extents = [piece.extent for piece in written] or [Extent(0)]
        self.sizes = [extent.size for extent in self.extents]
        most_tasks = min(math.ceil(max(sum(self.sizes), 1) / FEWEST_ROWS), MOST_TASKS)
        self.runner = SparkRunner(frame.session, self._folder.url, most_tasks)

    def __len__(self) -> int:
        return len(self._names)

    def sources(self, columns: Sequence[str]) -> tuple[Callable[[Any], Rows], Sequence[Any]]:
        return self._files.read_rows, self._names

    def with_outputs(
        self, blueprints: BlueprintSet, columns: Sequence[str], encode: Callable[..., Outputs], *beside: Sequence[Any]
    ) -> DataFrame:
        frame = self._frame
        sources = list(zip(self._names, *beside, strict=True))
        table_of = partial(_encoded, self._files, encode)
        encoded = frame_of_pieces(frame.session, table_of, sources, frame.result_schema, [self._folder.owner])
        return frame.with_names_restored(encoded)


def _with_sources(frame: JobFrame) -> DataFrame:
    """The passed columns and, if it helps and Spark tells it, a "source" that differs between the splits of files.

    Spark packs files into a task by their size. One piece of them all would overlap with others in the order, although
    the files may not, and its rows would have to move.
    """
    if not frame.recipe.blueprint.cuts_blocks or not frame.recipe.visibility.has_clock:
        return frame.passed
    try:
        rows = frame.passed.withColumn("source", F.xxhash64(F.input_file_name(), F.input_file_block_start()))
        rows.schema  # noqa: B018  Connect looks at the plan only now
    except AnalysisException:  # a join has no single source, and Unity Catalog refuses these functions
        return frame.passed
    return rows


@dataclass(frozen=True)
class _StagedFiles:
    """The files of a job's pieces. Each has one with the job's columns, and one with any others."""

    folder: Place
    #: The names under which all columns are passed, and by the name of each of the job's columns, that one's.
    passed_names: Sequence[str]
    passed_name_of: dict[str, str]
    compression: str | None

    def write(self, table: pa.Table) -> str:
        """Write a piece, under a name that no other attempt of the task has. Returns that."""
        name = uuid.uuid4().hex
        options = pa.ipc.IpcWriteOptions(compression=self.compression, use_threads=False)
        for suffix, columns in self._columns_by_suffix.items():
            rows = table.select(columns)
            with (
                (self.folder / f"{name}.{suffix}").opened_for_writing() as file,
                pa.ipc.new_stream(file, rows.schema, options=options) as writer,
            ):
                writer.write_table(rows)
        return name

    def read_rows(self, name: str | None) -> Rows:
        """The job's columns of a piece. A frame without rows has one piece, and that has no name."""
        if name is None:
            return Rows(0, lambda _: pa.chunked_array([pa.nulls(0)]))
        return self.as_rows(self._read(name, "inputs"))

    def read_whole(self, name: str) -> pa.Table:
        """All columns of a piece."""
        tables = [self._read(name, suffix) for suffix in self._columns_by_suffix]
        fields = [field for table in tables for field in table.schema]
        whole = pa.table([column for table in tables for column in table.columns], schema=pa.schema(fields))
        return whole.select(self.passed_names)

    def as_rows(self, table: pa.Table) -> Rows:
        return passed_rows(table, self.passed_name_of)

    @property
    def _columns_by_suffix(self) -> dict[str, list[str]]:
        inputs = list(self.passed_name_of.values())
        others = sorted(set(self.passed_names).difference(inputs))
        return {"inputs": inputs, "others": others} if others else {"inputs": inputs}

    def _read(self, name: str, suffix: str) -> pa.Table:
        content = (self.folder / f"{name}.{suffix}").read_expected()
        return pa.ipc.open_stream(content, options=pa.ipc.IpcReadOptions(use_threads=False)).read_all()


@dataclass(frozen=True)
class _Staged:
    """What the driver is told of a staged piece."""

    #: The number of its Spark partition, and its own number in that.
    place: tuple[int, int]
    name: str
    extent: Extent


# The functions below run in tasks.


def passed_rows(table: pa.Table, passed_name_of: dict[str, str]) -> Rows:
    """The rows of a table that Spark has passed to a task, with the job's columns under their own names."""
    return Rows(len(table), lambda name: table[passed_name_of[name]])


def _stage(
    files: _StagedFiles, blueprint: Blueprint, cut: Callable[[Batches], Iterator[pa.Table]], batches: Batches
) -> Iterator[_Staged]:
    context = TaskContext.get()
    assert context is not None
    for number, table in enumerate(cut(batches)):
        extent = extent_of(files.as_rows(table), blueprint)
        yield _Staged((context.partitionId(), number), files.write(table), extent)


def _cut(batches: Batches, *, fewest_rows: int, most_rows: int, most_bytes: int) -> Iterator[pa.Table]:
    """A partition's rows as pieces. One ends when it is full, and where the source changes after `fewest_rows`."""
    gathered: list[pa.RecordBatch] = []
    size = 0
    size_in_bytes = 0
    rows_of_source = 0
    last_source = None
    for source, batch in _by_source(batches, most_rows):
        starts_source = source != last_source and rows_of_source >= fewest_rows
        is_full = size + len(batch) > most_rows or size_in_bytes >= most_bytes
        if gathered and (starts_source or is_full):
            yield pa.Table.from_batches(gathered)
            gathered = []
            size = 0
            size_in_bytes = 0
        gathered.append(batch)
        size += len(batch)
        size_in_bytes += batch.nbytes
        rows_of_source = len(batch) if starts_source else rows_of_source + len(batch)
        last_source = source
    if gathered:
        yield pa.Table.from_batches(gathered)


def _by_source(batches: Batches, most_rows: int) -> Iterator[tuple[int, pa.RecordBatch]]:
    """The rows in batches that each have one source and at most `most_rows`, with that source. None is empty."""
    for batch in batches:
        sources = batch["source"].to_numpy() if "source" in batch.schema.names else np.zeros(len(batch), np.int64)
        changes = np.flatnonzero(sources[1:] != sources[:-1]) + 1
        for start, stop in pairwise(sorted({*changes, *range(0, len(batch), most_rows), len(batch)})):
            yield sources[start], batch.slice(start, stop - start)


def _encoded(files: _StagedFiles, encode: Callable[..., Outputs], arguments: list[Any]) -> pa.Table:
    name, *beside = arguments
    if name is None:
        return pa.table({})
    table = files.read_whole(name)
    outputs = encode(files.as_rows(table), *beside)
    return with_outputs(table, JobFrame.output_names(len(outputs)), outputs)
