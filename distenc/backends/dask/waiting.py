"""The labels that arrive after a frame's last row, as the model's table of them."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import pandas as pd
import pyarrow as pa

from distenc import options
from distenc.backends.dask.graph import Graph, Task, work_folder
from distenc.backends.memory.pandas_columns import rows_of
from distenc.model import late_labels as arrivals
from distenc.model.late_labels import Arrivals
from distenc.spec.recipe import Recipe
from distenc.stats import categories as keys
from distenc.stats.statistics import Statistics, unite
from distenc.storage import parquet_tables as stored
from distenc.storage.parquet_tables import Stored, Table
from distenc.storage.places import Place


def after(graph: Graph, labels: Sequence[Task], recipe: Recipe, clock: float) -> tuple[Table, ...]:
    """Of these `Arrivals`, the ones after the clock. Past `broadcast_rows`, they go to files."""
    parts = [graph.add(Arrivals.waiting, own, clock) for own in labels]
    graph.persist(parts)
    shapes = graph.compute([graph.add(_shape, part) for part in parts])
    found = [(part, *shape) for part, shape in zip(parts, shapes, strict=True) if shape]
    if not found:
        return ()
    tasks, weights, by_part = zip(*found, strict=True)
    if sum(weights) <= options.current().broadcast_rows:
        return arrivals.remaining(recipe, [own for (own,) in graph.compute(tasks)], clock, work_folder)
    types = list(map(keys.widest, arrivals.waiting_key(recipe), zip(*by_part, strict=True)))
    files = _Files(recipe, types, work_folder())
    shared = graph.constant(files)
    graph.compute([graph.add(_Files.write, shared, task, number) for number, task in enumerate(tasks)])
    return (Stored.of(files.folder, types, len(tasks)),)


def of_partition(frame: pd.DataFrame, recipe: Recipe) -> Arrivals:
    rows = rows_of(frame)
    rows.check(recipe)
    return rows.arrivals(recipe)


@dataclass(frozen=True)
class _Files:
    recipe: Recipe
    types: list[pa.DataType]
    folder: Place

    def write(self, parts: tuple[Statistics], number: int) -> None:
        categories = unite(arrivals.waiting_key(self.recipe), parts, self.types)
        content = stored.to_parquet(Statistics(tuple(categories), parts[0].sums))
        stored.file_in(self.folder, number).write_from_task(content)


def _shape(parts: tuple[Statistics, ...]) -> tuple[int, tuple[pa.DataType, ...]] | None:
    return (stored.weight(parts[0]), parts[0].types) if parts else None
