"""An engine whose frame is a list of Arrow tables, and whose tasks are plain calls.

It runs the same job as Dask does, without an engine to wait for, so the tests try the hard cases on it by the hundred.
It is also the smallest example of what an engine has to supply.
"""

from dataclasses import dataclass

import pyarrow as pa

from distenc import backends
from distenc.backends.memory.on_arrow import blank_late, with_outputs
from distenc.backends.pieces import PiecesBackend
from distenc.datafiles.writers import TableWriter
from distenc.pieces.frames import Pieces
from distenc.pieces.runner import Runner, Tasks
from distenc.rows.rows import Rows


@dataclass(frozen=True)
class ListFrame:
    """A frame that has an Arrow table for each piece. There is at least one, and all have the same schema."""

    tables: list

    @property
    def columns(self):
        return self.tables[0].column_names


class FinishedTasks(Tasks):
    """Tasks that have run. Each output is its own handle."""

    def __init__(self, outcomes):
        self._outcomes = outcomes

    def reports(self):
        return [report for report, _ in self._outcomes]

    def outputs(self, position):
        return [outputs[position] for _, outputs in self._outcomes]


class ListRunner(Runner):
    fan_out = 8

    def start(self, task, arguments, *, has_outputs):
        return FinishedTasks([task(*of_task) for of_task in arguments])


class ListPieces(Pieces):
    def __init__(self, tables):
        self.runner = ListRunner()
        self._tables = tables

    def __len__(self):
        return len(self._tables)

    def sources(self, columns):
        return Rows.of_table, [table.select(list(columns)) for table in self._tables]

    def with_outputs(self, blueprints, columns, encode, *beside):
        read, sources = self.sources(columns)
        by_piece = zip(self._tables, map(encode, map(read, sources), *beside), strict=True)
        return ListFrame([with_outputs(table, blueprints.outputs, outputs) for table, outputs in by_piece])


class ListBackend(PiecesBackend):
    def __init__(self, frame, *, in_task=False):
        super().__init__(frame, in_task=in_task)
        self.pieces = ListPieces(frame.tables)

    def blank_late(self, cutoff, names):
        return ListFrame([blank_late(cutoff, names, table) for table in self.frame.tables])

    def writer(self):
        return TableWriter(pa.concat_tables(self.frame.tables))


BACKEND = ListBackend
backends.FRAMES.append((__name__, "ListFrame", __name__))
