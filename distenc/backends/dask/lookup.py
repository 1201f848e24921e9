"""Values from lookups that are in the graph once."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import accumulate

import dask
import dask.dataframe as dd
import pandas as pd

from distenc.backends.dask import join
from distenc.backends.dask.aggregate import aggregate
from distenc.backends.dask.graph import Graph, Reads, meta_of, work_folder
from distenc.backends.memory import pandas_columns as frames
from distenc.backends.memory import pandas_results as results
from distenc.model.lookup import Lookup, StoredLookup
from distenc.model.model import Model
from distenc.model.overall import Fitting
from distenc.model.training import fit_cells
from distenc.rows.lookup import look_up as look_up_rows
from distenc.rows.rows import Rows
from distenc.spec.recipe import Recipe
from distenc.spec.schemes import Folded


@dataclass(frozen=True)
class _Reader:
    """Reads a partition's rows: to score them, or given what the fit met, to train on them."""

    recipe: Recipe
    offsets: Sequence[int] = ()
    fingerprints: Sequence[tuple[int, int]] = ()

    def __call__(self, frame: pd.DataFrame, number: int) -> Rows:
        if not self.offsets:
            return frames.rows_of(frame)
        rows = frames.rows_of(frame, offset=self.offsets[number]).with_folds(self.recipe.scheme)
        rows.check_unchanged(self.recipe, self.fingerprints[number])
        return rows


@dataclass(frozen=True)
class _Job:
    read: _Reader
    lookups: Sequence[Lookup | StoredLookup]


def look_up(frame: dd.DataFrame, model: Model) -> dd.DataFrame:
    model = model.for_broadcast(work_folder)
    if model.has_stored_keys:
        graph = Graph()
        return _looked_up(
            graph, frame, Reads.of(graph, frame, model.recipe.members), _Job(_Reader(model.recipe), model.lookups)
        )
    # In this form Dask can still push a selection of partitions, such as `head`, down to the read.
    shared = dask.delayed(model, name=f"distenc-model-{model.token}", traverse=False)
    meta = results.with_empty_outputs(meta_of(frame), model.recipe)
    return frame.map_partitions(_score, shared, meta=meta, enforce_metadata=False)


def look_up_cells(frame: dd.DataFrame, recipe: Recipe) -> tuple[Model, dd.DataFrame]:
    graph = Graph()
    reads = Reads.of(graph, frame, recipe.inputs)
    offsets = [0] * len(reads.narrow)
    if isinstance(recipe.scheme, Folded) and not recipe.scheme.columns:
        offsets = [0, *accumulate(graph.compute([graph.add(len, part) for part in reads.narrow]))][:-1]
    found = aggregate(graph, reads.narrow, recipe, offsets)
    model, rules = fit_cells(Fitting(recipe, found.moments), found.statistics, found.totals)
    lookups = [rules.lookup_of(model, position, found.statistics[position]) for position in range(len(recipe.keys))]
    return model, _looked_up(graph, frame, reads, _Job(_Reader(recipe, offsets, found.fingerprints), lookups))


def _looked_up(graph: Graph, frame: dd.DataFrame, reads: Reads, job: _Job) -> dd.DataFrame:
    stored = {at: lookup for at, lookup in enumerate(job.lookups) if isinstance(lookup, StoredLookup)}
    # Asked for from a read of its own, a partition need not wait in memory for the answers.
    fetched = join.fetch(graph, reads.narrow, stored, job.read) if stored else [None] * len(reads.whole)
    shared = graph.constant(job)
    parts = [graph.add(_encode, part, number, shared, fetched[number]) for number, part in enumerate(reads.whole)]
    return graph.frame(parts, results.with_empty_outputs(meta_of(frame), job.read.recipe), reads.divisions)


def _score(frame: pd.DataFrame, model: Model) -> pd.DataFrame:
    return _encode(frame, 0, _Job(_Reader(model.recipe), model.lookups), None)


def _encode(frame: pd.DataFrame, number: int, job: _Job, fetched: join.Fetched | None) -> pd.DataFrame:
    recipe, rows, lookups = job.read.recipe, job.read(frame, number), job.lookups
    if fetched:
        fetched.check(rows)
        lookups = [fetched.parts.get(at, lookup) for at, lookup in enumerate(lookups)]
    return results.attach(frame, recipe.outputs, look_up_rows(rows, lookups, recipe))
