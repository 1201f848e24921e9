"""Dask. Each partition is read and written as pandas would."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import contextmanager, nullcontext
from functools import partial
from typing import Any

import dask
import dask.dataframe as dd
import pandas as pd
import pyarrow as pa
from distributed import Client

from distenc.cli.engines import Counts, Engine, Input, local
from distenc.cli.inputs import Source
from distenc.cli.needs import Needs
from distenc.cli.parquet import Piece
from distenc.cli.settings import Settings
from distenc.internal.dask import current_budget, for_each_partition
from distenc.storage.budget import Budget
from distenc.storage.places import Place


class DaskEngine(Engine):
    """The current client, or threads in this process."""

    @property
    def budget(self) -> Budget:
        return current_budget()

    def read_typed(self, source: Source, needs: Needs) -> Input:
        schema, pieces = self.pieces(source, needs)
        meta = local.to_frame(schema.empty_table())
        frame = dd.from_map(_read, pieces, schema=schema, meta=meta, enforce_metadata=False)
        return Input(frame, lambda: sum(piece.rows for piece in pieces))

    def count(self, frame: Any, names: list[str]) -> Counts:
        return Counts.together(for_each_partition(frame[names], _count))

    def write(self, frame: Any, folder: Place, format_: str, partition_by: Sequence[str]) -> None:
        for_each_partition(frame, partial(local.write_part, folder=folder, partition_by=partition_by))


@contextmanager
def started(settings: Settings) -> Iterator[Engine]:
    client = Client(settings.scheduler) if settings.scheduler else nullcontext()
    with client, dask.config.set({"dataframe.convert-string": False}):
        yield DaskEngine(settings)


def _read(piece: Piece, schema: pa.Schema, columns: list[str] | None = None) -> pd.DataFrame:
    """One partition. Dask passes `columns` when only some are used."""
    wanted = schema if columns is None else pa.schema(map(schema.field, columns))
    return local.to_frame(piece.read(wanted, threads=False))


def _count(partition: pd.DataFrame, number: int) -> Counts:
    return local.counts_of(partition)
