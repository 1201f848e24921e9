"""Dask. Each partition is read and written as pandas would."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import contextmanager, nullcontext
from functools import partial
from typing import Any

import dask.dataframe as dd
import pandas as pd
import pyarrow as pa
from distributed import Client

from distenc.backends.dask import graph
from distenc.backends.dask.graph import Graph
from distenc.cli.engines import Engine, Input, local
from distenc.cli.inputs import Source
from distenc.cli.needs import Needs
from distenc.cli.parquet import Piece
from distenc.cli.settings import Settings
from distenc.storage.places import Place


class DaskEngine(Engine):
    """The current client, or threads in this process."""

    def work_folder(self) -> Place:
        return graph.work_folder()

    def read_stored(self, source: Source, needs: Needs) -> Input:
        schema, pieces = self.pieces(source, needs)
        meta = local.to_frame(schema.empty_table())
        frame = dd.from_map(_read, pieces, schema=schema, meta=meta, enforce_metadata=False)
        return Input(frame, lambda: sum(piece.rows for piece in pieces))

    def count(self, frame: Any, names: list[str], value: float) -> tuple[int, list[tuple[int, int]]]:
        tasks = Graph()
        parts = tasks.partitions(frame[names])
        rows, counts = tasks.compute(
            [
                tasks.reduce([tasks.add(len, part) for part in parts], sum),
                tasks.reduce(
                    [tasks.add(partial(local.counted, names=names, value=value), part) for part in parts], sum
                ),
            ]
        )
        return rows, list(map(tuple, counts.tolist()))

    def write(self, frame: Any, folder: Place, format_: str, partition_by: Sequence[str]) -> None:
        tasks, write = Graph(), partial(local.write_part, folder=folder, partition_by=partition_by)
        tasks.compute(tasks.add(partial(write, number=at), part) for at, part in enumerate(tasks.partitions(frame)))


@contextmanager
def started(settings: Settings) -> Iterator[Engine]:
    with Client(settings.scheduler) if settings.scheduler else nullcontext(), graph.untouched_objects():
        yield DaskEngine(settings)


def _read(piece: Piece, schema: pa.Schema, columns: list[str] | None = None) -> pd.DataFrame:
    """Dask passes `columns` when only some are used."""
    return local.to_frame(
        piece.read(schema if columns is None else pa.schema(map(schema.field, columns)), threads=False)
    )
