"""Statistics of each partition, merged in a tree."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import pandas as pd

from distenc import errors, options
from distenc.backends.dask.graph import Graph, Task
from distenc.backends.dask.large import LargeKeys, within
from distenc.backends.memory.pandas_columns import rows_of
from distenc.errors import InvalidValueError
from distenc.model.training import cell_keys, totals_and_seen
from distenc.rows.order import span_of
from distenc.spec import order_ranges as spans
from distenc.spec.order_ranges import Span
from distenc.spec.recipe import Recipe
from distenc.spec.schemes import Scheme
from distenc.spec.targets import Target
from distenc.spec.timing import Timing
from distenc.stats.categories import Key
from distenc.stats.labels import Moments
from distenc.stats.statistics import Statistics, merge
from distenc.storage.parquet_tables import Stored


@dataclass(frozen=True)
class Summary:
    """What fitting keeps of some partitions."""

    moments: Moments
    #: By key. Once a key has outgrown `broadcast_rows`, the tree has None for it, and the result a `Stored`.
    statistics: list[Any]

    def __sizeof__(self) -> int:
        return sum(statistics.__sizeof__() for statistics in self.statistics)


@dataclass(frozen=True)
class Totals(Summary):
    #: One for each partition, if the statistics are by cell.
    fingerprints: list[tuple[int, int]]
    span: Span
    #: By position, the statistics by category of the keys that are stored.
    totals: dict[int, Stored] = field(default_factory=dict)


@dataclass(frozen=True)
class _Job:
    recipe: Recipe
    by_cell: bool
    budget: int
    keys: Sequence[Key | None]
    #: Labels that arrive after it are left out.
    clock: float | None


def aggregate(
    graph: Graph,
    parts: Sequence[Task],
    recipe: Recipe,
    offsets: Sequence[int] | None = None,
    clock: float | None = None,
) -> Totals:
    """Add the labels up by category or, given each partition's first position, by cell."""
    keys = recipe.keys if offsets is None else cell_keys(recipe)
    job = _Job(recipe, offsets is not None, options.current().broadcast_rows, keys, clock)

    def leaves(job: Task) -> list[Task]:
        return [graph.add(_summarize, part, job, offsets[at] if offsets else 0) for at, part in enumerate(parts)]

    shared = graph.constant(job)
    found: Totals = graph.compute([graph.reduce(leaves(shared), _merge, shared)])[0]
    large = {at: key for at, key in enumerate(keys) if found.statistics[at] is None}
    if not large:
        return found

    # The tree has let go of these keys, so they are read again.
    again = leaves(graph.constant(replace(job, keys=[large.get(at) for at in range(len(keys))])))
    graph.persist(again)
    plan = LargeKeys.of(graph, again, large)
    buckets, planned = plan.deal(graph, again), graph.constant(plan)
    counts = graph.compute([graph.add(_store, bucket, at, planned, shared) for at, bucket in enumerate(buckets)])
    graph.forget(again)
    if sum(counts) != found.moments.counts.sum() * len(large):
        raise InvalidValueError(errors.changed_input("the number of labels differs"))
    totals = {at: plan.written("totals", at, len(recipe.keys[at])) for at in large}
    stored = {at: plan.written("cells", at) for at in large} if job.by_cell else totals
    return replace(
        found, statistics=[stored.get(at, table) for at, table in enumerate(found.statistics)], totals=totals
    )


def clock(graph: Graph, parts: Sequence[Task], recipe: Recipe) -> float:
    """The partitions need only the order column and any `label_time`."""
    shared = graph.constant(recipe.scheme)
    found = graph.compute([graph.add(_span, part, shared) for part in parts])
    return spans.clock(recipe.scheme, spans.covering(recipe.scheme, found))


def classes(graph: Graph, parts: Sequence[Task], target: Target, timing: Timing) -> list[str]:
    """The first partition may be enough to tell that there are too many."""
    shared, timed = graph.constant(target), graph.constant(timing)
    tasks = [graph.add(_classes, part, shared, timed) for part in parts]
    found: list[str] = graph.compute(tasks[:1])[0] if target.is_multiclass else []
    return found if len(found) > target.most_classes else graph.compute([graph.reduce(tasks, _unite, shared)])[0]


def _summarize(frame: pd.DataFrame, job: _Job, offset: int) -> Totals:
    rows = rows_of(frame, offset=offset)
    rows.check(job.recipe)
    labels = rows.labels(job.recipe)
    if job.clock is not None:
        labels = labels.without(rows.arrival_times(job.recipe) > job.clock)
    if job.by_cell:
        rows = rows.with_folds(job.recipe.scheme)
    statistics = [key and labels.by_category(rows.key(key))[1] for key in job.keys]
    fingerprints = [rows.fingerprint(job.recipe)] if job.by_cell else []
    return Totals(Moments.of(labels, job.recipe), statistics, fingerprints, span_of(rows, job.recipe.scheme))


def _merge(parts: list[Totals], job: _Job) -> Totals:
    by_key = zip(job.keys, zip(*(part.statistics for part in parts), strict=True), strict=True)
    merged = [merge(key, tables) if key and all(tables) else None for key, tables in by_key]
    merged = within(job.budget, merged, len(job.recipe.keys))
    fingerprints = [fingerprint for part in parts for fingerprint in part.fingerprints]
    span = spans.covering(job.recipe.scheme, [part.span for part in parts])
    return Totals(Moments.together((part.moments for part in parts), job.recipe), merged, fingerprints, span)


def _store(letters: list[dict[int, Statistics]], bucket: int, large: LargeKeys, job: _Job) -> float:
    """Write a bucket's files, and count the labels in them."""
    labels = 0.0
    for position, key in large.keys.items():
        parts = [letter[position] for letter in letters]
        merged = merge(key, parts, large.types[position])
        if job.by_cell:
            # Merging adds the null category, which belongs in one bucket only.
            has_null = any(np.all([member.is_null() for member in part.categories], axis=0).any() for part in parts)
            large.write("cells", position, bucket, merged.take(slice(0 if has_null else 1, None)))
            merged = totals_and_seen(job.recipe, merged)[0]
        large.write("totals", position, bucket, merged.labelled())
        labels += merged.counts.sum()
    return labels


def _span(frame: pd.DataFrame, scheme: Scheme) -> Span:
    rows = rows_of(frame)
    rows.check_scheme(scheme)
    return span_of(rows, scheme)


def _classes(frame: pd.DataFrame, target: Target, timing: Timing) -> list[str]:
    return rows_of(frame).classes(target, timing)


def _unite(parts: list[list[str]], target: Target) -> list[str]:
    return sorted(set().union(*parts))[: target.most_classes + 1]
