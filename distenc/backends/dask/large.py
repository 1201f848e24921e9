"""Fitting keys that are too large for the tree: each bucket is merged in one task, and written to a file."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import pyarrow as pa

from distenc.backends.dask.exchange import exchange
from distenc.backends.dask.graph import Graph, Task, work_folder
from distenc.model.training import FOLD
from distenc.stats import categories as keys
from distenc.stats.categories import Key
from distenc.stats.hashing import buckets_of
from distenc.stats.statistics import Statistics
from distenc.storage import parquet_tables as stored
from distenc.storage.parquet_tables import Stored
from distenc.storage.places import Place


@dataclass(frozen=True)
class LargeKeys:
    #: By position among a leaf's statistics.
    keys: dict[int, Key]
    types: dict[int, list[pa.DataType]]
    buckets: int
    folder: Place

    @classmethod
    def of(cls, graph: Graph, leaves: Sequence[Task], large: dict[int, Key]) -> LargeKeys:
        """The leaves must be persisted, and have `statistics`."""
        folder, shapes = work_folder(), graph.compute([graph.add(_shape, leaf, list(large)) for leaf in leaves])
        types = {
            position: [keys.widest(name, [found[position][at] for _, found in shapes]) for at, name in enumerate(key)]
            for position, key in large.items()
        }
        return cls(large, types, math.ceil(sum(weight for weight, _ in shapes) / stored.ROWS_PER_FILE), folder)

    def deal(self, graph: Graph, leaves: Sequence[Task]) -> list[Task]:
        """For each bucket: by leaf, then by position, its part of the statistics."""
        shared = graph.constant(self)
        return exchange(graph, [graph.add(_split, leaf, shared) for leaf in leaves], self.buckets)

    def write(self, name: str, position: int, bucket: int, statistics: Statistics) -> None:
        stored.file_in(self.folder / f"{name}-{position}", bucket).write_from_task(stored.to_parquet(statistics))

    def written(self, name: str, position: int, members: int | None = None) -> Stored:
        return Stored.of(self.folder / f"{name}-{position}", self.types[position][:members], self.buckets)


def within(budget: int, statistics: Sequence[Statistics | None], keys: int) -> list[Statistics | None]:
    """Drop those of the first `keys` tables that the budget does not admit. Any others are small by nature."""
    # Each has a row for the null category, even if no row is null.
    weights = [math.inf if table is None else stored.weight(table) - 1 for table in statistics[:keys]]
    fits = stored.admitted(weights, budget)
    return [table if at >= keys or fits[at] else None for at, table in enumerate(statistics)]


def _shape(leaf: Any, positions: list[int]) -> tuple[int, dict[int, list[pa.DataType]]]:
    tables = {position: leaf.statistics[position] for position in positions}
    types = {at: [keys.untyped_if_null(member).type for member in table.categories] for at, table in tables.items()}
    return sum(map(stored.weight, tables.values())), types


def _split(leaf: Any, large: LargeKeys) -> list[dict[int, Statistics]]:
    letters: list[dict[int, Statistics]] = [{} for _ in range(large.buckets)]
    for position, key in large.keys.items():
        table = leaf.statistics[position]
        members = table.categories[: len(key) - (FOLD in key)]  # a category's folds stay together
        for letter, rows in zip(letters, buckets_of(members, large.buckets), strict=True):
            letter[position] = table.take(rows)
    return letters
