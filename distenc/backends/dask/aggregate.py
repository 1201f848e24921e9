"""Statistics of each partition, merged in a tree."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import pandas as pd

from distenc.backends.dask.graph import Graph, Task
from distenc.backends.local.aggregate import aggregate as aggregate_rows
from distenc.backends.local.frames import rows_of
from distenc.keys import Key
from distenc.recipe import Recipe
from distenc.statistics import Moments, Statistics, merge
from distenc.training import cell_keys


@dataclass(frozen=True)
class Summary:
    """What fitting keeps of some partitions."""

    moments: Moments
    statistics: list[Statistics]

    def __sizeof__(self) -> int:
        return sum(statistics.__sizeof__() for statistics in self.statistics)


@dataclass(frozen=True)
class Totals(Summary):
    #: One for each partition, if the statistics are by cell.
    fingerprints: list[tuple[int, int]]


@dataclass(frozen=True)
class _Job:
    recipe: Recipe
    by_cell: bool

    @property
    def keys(self) -> Sequence[Key]:
        return cell_keys(self.recipe) if self.by_cell else self.recipe.keys


def aggregate(graph: Graph, parts: Sequence[Task], recipe: Recipe, offsets: Sequence[int] | None = None) -> Totals:
    """Add the labels up by category or, given each partition's first position, by cell."""
    job = graph.constant(_Job(recipe, by_cell=offsets is not None))
    leaves = [graph.add(_summarize, part, job, offsets[at] if offsets else 0) for at, part in enumerate(parts)]
    summary: Totals = graph.compute([graph.reduce(leaves, _merge, job)])[0]
    return summary


def classes(graph: Graph, parts: Sequence[Task], target: str) -> list[str]:
    name = graph.constant(pd.Index([target]))
    found: list[str] = graph.compute([graph.reduce([graph.add(_classes, part, name) for part in parts], _unite)])[0]
    return found


def _summarize(frame: pd.DataFrame, job: _Job, offset: int) -> Totals:
    rows = rows_of(frame, offset=offset)
    labels = rows.labels(job.recipe)
    rows.check(job.recipe)
    if job.by_cell:
        rows = rows.with_folds(job.recipe.scheme)
    statistics = [aggregate_rows(rows.key(key), labels)[1] for key in job.keys]
    return Totals(Moments.of(labels), statistics, [rows.fingerprint(job.recipe)] if job.by_cell else [])


def _merge(parts: list[Totals], job: _Job) -> Totals:
    merged = [merge(key, [part.statistics[at] for part in parts]) for at, key in enumerate(job.keys)]
    fingerprints = [fingerprint for part in parts for fingerprint in part.fingerprints]
    return Totals(sum((part.moments for part in parts), Moments()), merged, fingerprints)


def _classes(frame: pd.DataFrame, name: pd.Index) -> list[str]:
    return rows_of(frame).classes(name[0])


def _unite(parts: list[list[str]]) -> list[str]:
    return sorted(set().union(*parts))[:3]
