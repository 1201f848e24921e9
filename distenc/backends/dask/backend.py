"""The backend of a Dask frame, whose partitions are the pieces of a job."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import cached_property, partial
from typing import Any

import dask
import dask.dataframe as dd
import pandas as pd
import pyarrow as pa

from distenc.backends.dask import lifetimes
from distenc.backends.dask.runner import DaskRunner, DaskTask, as_frame, as_tasks, budget_of, calls, current_client
from distenc.backends.dask.writer import DaskWriter
from distenc.backends.memory import pandas_columns, pandas_results
from distenc.backends.pieces import PiecesBackend
from distenc.backends.queries import Cutoff
from distenc.datafiles.writers import Writer
from distenc.model.sets import ModelSet
from distenc.pieces.frames import Pieces
from distenc.rows.lookup import look_up
from distenc.rows.rows import Rows
from distenc.rows.terms import Outputs
from distenc.rows.validation import check_declared_order
from distenc.spec.blueprint_sets import BlueprintSet
from distenc.spec.recipe import Recipe
from distenc.storage.budget import Budget
from distenc.storage.work_folders import WorkFolder


class DaskPieces(Pieces):
    """The partitions of a Dask frame. A fit reads only its own columns, and the result all."""

    runner = DaskRunner()

    def __init__(self, frame: dd.DataFrame) -> None:
        self._frame = frame

    def __len__(self) -> int:
        return len(self.whole)

    @cached_property
    def meta(self) -> pd.DataFrame:
        """An empty frame with all columns."""
        return dd.utils.make_meta(self._frame)

    @cached_property
    def whole(self) -> list[DaskTask]:
        """For each partition, the task that gives it with all columns."""
        return as_tasks(self._frame)

    def sources(self, columns: Sequence[str]) -> tuple[Callable[[Any], Rows], Sequence[Any]]:
        narrow = as_tasks(self._frame[list(columns)])
        is_cut_alike = len(narrow) == len(self.whole)
        return pandas_columns.rows_of, narrow if is_cut_alike else self.whole

    def with_outputs(
        self, blueprints: BlueprintSet, columns: Sequence[str], encode: Callable[..., Outputs], *beside: Sequence[Any]
    ) -> dd.DataFrame:
        tasks = calls(partial(_encode, encode, blueprints.outputs), zip(self.whole, *beside, strict=True))
        divisions = self._frame.divisions if len(self) == self._frame.npartitions else None
        return as_frame(tasks, pandas_results.with_empty_outputs(self.meta, blueprints), divisions)


class DaskBackend(PiecesBackend):
    """A Dask frame."""

    text_advice = (
        " Dask makes text of Python objects, such as dates, decimals and booleans beside nulls, unless its setting "
        "'dataframe.convert-string' is off."
    )

    pieces: DaskPieces

    def __init__(self, frame: dd.DataFrame, *, in_task: bool = False) -> None:
        super().__init__(frame, in_task=in_task)
        self.pieces = DaskPieces(frame)

    @property
    def budget(self) -> Budget:
        return budget_of(current_client())

    def type_of(self, name: str) -> pa.DataType:
        series = self.pieces.meta[name]
        if isinstance(series.dtype, pd.CategoricalDtype) and not dd.utils.has_known_categories(series):
            return pa.null()
        return pandas_columns.to_arrow(name, series).type

    def check(self, recipe: Recipe, *, training_values: bool) -> None:
        check_declared_order(pandas_columns.rows_of(self.pieces.meta), recipe.visibility)

    def keeping_folders(self, result: dd.DataFrame, folders: set[WorkFolder]) -> dd.DataFrame:
        return lifetimes.keeping_folders(result, folders)

    def score(self, model: ModelSet) -> dd.DataFrame:
        placed = model.with_each(self.budget.applied_to)
        if not placed.is_in_memory:
            return super().score(model)
        # In this form Dask can still push a selection of partitions, such as `head`, down to the read.
        shared = dask.delayed(placed, name=f"distenc-model-{placed.token}", traverse=False)
        meta = pandas_results.with_empty_outputs(self.pieces.meta, model.blueprints)
        return self.frame.map_partitions(_score, shared, meta=meta, enforce_metadata=False)

    def blank_late(self, cutoff: Cutoff, names: Sequence[str]) -> dd.DataFrame:
        blank = partial(pandas_results.blank_late, cutoff=cutoff, names=names)
        tasks = calls(blank, ([partition] for partition in self.pieces.whole))
        return as_frame(tasks, self.pieces.meta)

    def writer(self) -> Writer:
        return DaskWriter(self.frame, tuple(pandas_results.as_table(self.pieces.meta).column_names))


def _encode(
    encode: Callable[..., Outputs], names: Sequence[str], partition: pd.DataFrame, *beside: Any
) -> pd.DataFrame:
    return pandas_results.with_outputs(partition, names, encode(pandas_columns.rows_of(partition), *beside))


def _score(partition: pd.DataFrame, model: ModelSet) -> pd.DataFrame:
    outputs = look_up(pandas_columns.rows_of(partition), model.blueprints, model.lookups)
    return pandas_results.with_outputs(partition, model.blueprints.outputs, outputs)


BACKEND = DaskBackend
