"""A fitted model's statistics as leaves of the ordered scan."""

from __future__ import annotations

import numpy as np
import pyarrow as pa

from distenc.backends.dask.aggregate import Summary
from distenc.backends.dask.graph import Graph, Task
from distenc.model.model import Model
from distenc.model.training import scanned_tables
from distenc.stats.labels import Moments
from distenc.stats.statistics import Statistics
from distenc.storage.parquet_tables import Stored


def history_leaves(graph: Graph, history: Model) -> list[Task]:
    """One for each file of the largest key. The first also has the tables that are in memory."""
    shared = graph.constant(history)
    count = max(len(table.files) if isinstance(table, Stored) else 1 for table in history.tables)
    leaves = [graph.add(_recall, shared, number) for number in range(count)]
    graph.persist(leaves)
    return leaves


def _recall(history: Model, number: int) -> Summary:
    """All sums are settled. The moments are left out, as the driver has them."""
    parts, nothing = [], np.zeros((1, *history.recipe.shape))
    for table in scanned_tables(history):
        if isinstance(table, Stored):
            part = table.part(number) if number < len(table.files) else None
        else:
            part = None if number else table
        part = part or Statistics(tuple(pa.nulls(1) for _ in table.types), nothing)  # no leaf is empty
        parts.append(Statistics(part.categories, np.hstack([part.sums, np.zeros_like(part.sums)])))
    return Summary(Moments.together([], history.recipe), parts)
