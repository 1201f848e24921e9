"""The backend of a Dask frame."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from functools import cached_property, partial

import dask
import dask.dataframe as dd
import pandas as pd
import pyarrow as pa
from distributed import LocalCluster

from distenc.backends.dask import lifetimes
from distenc.backends.dask.partitions import DaskPartitions
from distenc.backends.dask.runner import DaskRunner, DaskTask, as_frame, as_tasks, current_client
from distenc.backends.dask.writer import DaskWriter
from distenc.backends.memory import pandas_columns, pandas_results
from distenc.backends.partitioned import PartitionedBackend
from distenc.backends.queries import Cutoff
from distenc.datafiles.writers import Writer
from distenc.model.model import Model
from distenc.rows.lookup import look_up
from distenc.rows.validation import check_declared_order
from distenc.spec.recipe import Recipe
from distenc.storage.budget import Budget
from distenc.storage.work_folders import WorkFolder


class DaskBackend(PartitionedBackend):
    """A Dask frame."""

    text_advice = (
        " Dask makes text of Python objects, such as dates, decimals and booleans beside nulls, unless its setting "
        "'dataframe.convert-string' is off."
    )

    @property
    def budget(self) -> Budget:
        client = current_client()
        return Budget.current(on_this_machine=client is None or isinstance(client.cluster, LocalCluster))

    def type_of(self, name: str) -> pa.DataType:
        series = self._meta[name]
        if isinstance(series.dtype, pd.CategoricalDtype) and not dd.utils.has_known_categories(series):
            return pa.null()
        return pandas_columns.to_arrow(name, series).type

    def check(self, recipe: Recipe, *, training_values: bool) -> None:
        check_declared_order(pandas_columns.rows_of(self._meta), recipe.scheme)

    def keeping_folders(self, result: dd.DataFrame, folders: set[WorkFolder]) -> dd.DataFrame:
        return lifetimes.keeping_folders(result, folders) if folders else result

    def partitions(self, columns: Iterable[str]) -> DaskPartitions:
        names = list(dict.fromkeys(columns))
        whole = self._whole_partitions
        narrow = as_tasks(self.frame[names])
        if len(narrow) != len(whole):  # the two reads must be cut alike
            narrow = whole
        divisions = self.frame.divisions if len(whole) == self.frame.npartitions else None
        return DaskPartitions(narrow, whole, names, self._meta, divisions)

    def score(self, model: Model) -> dd.DataFrame:
        placed = self.budget.applied_to(model)
        if not placed.is_in_memory:
            return super().score(model)
        # In this form Dask can still push a selection of partitions, such as `head`, down to the read.
        shared = dask.delayed(placed, name=f"distenc-model-{placed.token}", traverse=False)
        meta = pandas_results.with_empty_outputs(self._meta, model.recipe)
        return self.frame.map_partitions(_score, shared, meta=meta, enforce_metadata=False)

    def blank_late(self, cutoff: Cutoff, names: Sequence[str]) -> dd.DataFrame:
        tasks = DaskRunner().map(partial(pandas_results.blank_late, cutoff=cutoff, names=names), self._whole_partitions)
        return as_frame(tasks, self._meta)

    def writer(self) -> Writer:
        return DaskWriter(self.frame, tuple(pandas_results.as_table(self._meta).column_names))

    @cached_property
    def _meta(self) -> pd.DataFrame:
        return dd.utils.make_meta(self.frame)

    @cached_property
    def _whole_partitions(self) -> list[DaskTask]:
        return as_tasks(self.frame)


def _score(partition: pd.DataFrame, model: Model) -> pd.DataFrame:
    outputs = look_up(pandas_columns.rows_of(partition), model.recipe, model.lookups)
    return pandas_results.with_outputs(partition, model.recipe.outputs, outputs)


BACKEND = DaskBackend
