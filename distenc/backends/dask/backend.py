"""Dask frames, on any scheduler."""

from __future__ import annotations

import math
from functools import partial

import dask.dataframe as dd
import pandas as pd
import pyarrow as pa

from distenc import errors
from distenc.backends import Backend
from distenc.backends.dask import aggregate, lifetimes, lookup, sample, scan, waiting
from distenc.backends.dask.graph import FAN_IN, Graph, meta_of, work_folder
from distenc.backends.memory import pandas_columns as frames
from distenc.model.model import Model
from distenc.model.overall import Fitting
from distenc.rows.sampling import Sample
from distenc.spec.recipe import Recipe
from distenc.spec.targets import Target
from distenc.spec.timing import Timing
from distenc.stats import categories as keys
from distenc.storage.parquet_tables import Table
from distenc.storage.places import Place
from distenc.storage.work_folders import WorkFolder


class DaskBackend(Backend):
    """A Dask frame. Its tasks run the code for rows in memory on each partition."""

    text_advice = (
        " Dask makes text of Python objects, such as dates, decimals and booleans beside nulls, unless its setting "
        "'dataframe.convert-string' is off."
    )

    def __init__(self, frame: dd.DataFrame, *, in_task: bool = False) -> None:
        super().__init__(frame, in_task=in_task)
        self._meta = meta_of(frame)

    def type_of(self, name: str) -> pa.DataType:
        series = self._meta[name]
        if isinstance(series.dtype, pd.CategoricalDtype) and not dd.utils.has_known_categories(series):
            return pa.null()
        return frames.to_arrow(name, series).type

    def check(self, recipe: Recipe, *, training_values: bool) -> None:
        frames.rows_of(self._meta).check_declared_order(recipe.scheme)

    def work_folder(self) -> Place:
        return work_folder()

    def keeping_folders(self, result: dd.DataFrame, folders: set[WorkFolder]) -> dd.DataFrame:
        return lifetimes.keeping_folders(result, folders) if folders else result

    def some_text(self, name: str) -> list[str]:
        if keys.kind(self.type_of(name)) not in ("text", "nulls"):
            return []
        graph = Graph()
        parts = graph.partitions(self.frame[[name]])
        sampled = parts[:: math.ceil(len(parts) / FAN_IN)]
        by_partition = graph.compute(graph.add(partial(_some_text, name=name), part) for part in sampled)
        return [text for texts in by_partition for text in texts]

    def count_dropped_labels(self, recipe: Recipe) -> int:
        graph = Graph()
        names = dict.fromkeys([*recipe.timing.columns, *(target.name for target in recipe.targets)])
        shared = graph.constant(recipe)
        counts = [graph.add(_count_dropped_labels, part, shared) for part in graph.partitions(self.frame[list(names)])]
        return int(graph.compute([graph.reduce(counts, sum)])[0])

    def classes(self, target: Target, timing: Timing) -> list[str]:
        kind = keys.kind(self.type_of(target.name))
        if not (target.has_classes(kind) or kind == "nulls"):
            return []
        graph = Graph()
        names = list(dict.fromkeys([target.name, *timing.columns]))
        found = aggregate.classes(graph, graph.partitions(self.frame[names]), target, timing)
        numbers = pd.to_numeric(pd.Series(found), errors="coerce")
        if not target.is_multiclass and len(found) == 2 and numbers.notna().all() and list(numbers) != [0, 1]:
            errors.warn(
                f"The target {target.name!r} holds numbers as text, which count as the classes {found}. "
                f"Cast it to numbers.{self.text_advice}"
            )
        return found

    def aggregate(self, recipe: Recipe) -> Model:
        graph = Graph()
        parts, clock, late = graph.partitions(self.frame[recipe.inputs]), None, tuple[Table, ...]()
        if recipe.timing.delays:
            times = list(dict.fromkeys(recipe.scheme.columns + recipe.timing.columns))
            clock, shared = aggregate.clock(graph, graph.partitions(self.frame[times]), recipe), graph.constant(recipe)
            late = waiting.after(graph, [graph.add(waiting.of_partition, p, shared) for p in parts], recipe, clock)
        summary = aggregate.aggregate(graph, parts, recipe, clock=clock)
        return Model.of(Fitting(recipe, summary.moments, summary.span, late), summary.statistics)

    def scan(self, recipe: Recipe, history: Model | None) -> tuple[Model, dd.DataFrame]:
        return scan.scan(self.frame, recipe, history and history.for_broadcast(work_folder))

    def look_up_cells(self, recipe: Recipe) -> tuple[Model, dd.DataFrame]:
        return lookup.look_up_cells(self.frame, recipe)

    def look_up(self, model: Model) -> dd.DataFrame:
        return lookup.look_up(self.frame, model)

    def sample(self, recipe: Recipe, wanted: int) -> Sample:
        return sample.sample(self.frame, recipe, wanted)


def _some_text(partition: pd.DataFrame, name: str) -> list[str]:
    return frames.rows_of(partition).some_text(name)


def _count_dropped_labels(partition: pd.DataFrame, recipe: Recipe) -> int:
    return frames.rows_of(partition).count_dropped_labels(recipe)


BACKEND = DaskBackend
