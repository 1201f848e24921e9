"""Values from lookups that are in the graph once."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import accumulate

import dask
import dask.dataframe as dd
import pandas as pd

from distenc.backends.dask.aggregate import aggregate
from distenc.backends.dask.graph import Graph, Reads, meta_of
from distenc.backends.local import frames, results
from distenc.backends.local.lookup import look_up as look_up_rows
from distenc.lookup import Lookup
from distenc.model import Model
from distenc.recipe import Recipe
from distenc.schemes import Folded
from distenc.training import fit_lookups


@dataclass(frozen=True)
class _Cells:
    recipe: Recipe
    lookups: Sequence[Lookup]
    offsets: Sequence[int]
    fingerprints: Sequence[tuple[int, int]]


def look_up(frame: dd.DataFrame, model: Model) -> dd.DataFrame:
    shared = dask.delayed(model, name=f"distenc-model-{model.token}", traverse=False)
    meta = results.with_empty_outputs(meta_of(frame), model.recipe)
    return frame.map_partitions(_score, shared, meta=meta, enforce_metadata=False)


def look_up_cells(frame: dd.DataFrame, recipe: Recipe) -> tuple[Model, dd.DataFrame]:
    graph = Graph()
    reads = Reads.of(graph, frame, recipe.inputs)
    offsets = [0] * len(reads.narrow)
    if isinstance(recipe.scheme, Folded) and not recipe.scheme.columns:
        offsets = [0, *accumulate(graph.compute([graph.add(len, part) for part in reads.narrow]))][:-1]
    totals = aggregate(graph, reads.narrow, recipe, offsets)
    model, lookups = fit_lookups(recipe, totals.moments, totals.statistics)
    cells = graph.constant(_Cells(recipe, lookups, offsets, totals.fingerprints))
    parts = [graph.add(_encode, part, cells, number) for number, part in enumerate(reads.whole)]
    return model, graph.frame(parts, results.with_empty_outputs(meta_of(frame), recipe), reads.divisions)


def _score(frame: pd.DataFrame, model: Model) -> pd.DataFrame:
    recipe = model.recipe
    return results.attach(frame, recipe.outputs, look_up_rows(frames.rows_of(frame), model.lookups, recipe.dtype))


def _encode(frame: pd.DataFrame, cells: _Cells, number: int) -> pd.DataFrame:
    recipe = cells.recipe
    rows = frames.rows_of(frame, offset=cells.offsets[number]).with_folds(recipe.scheme)
    rows.check_unchanged(recipe, cells.fingerprints[number])
    return results.attach(frame, recipe.outputs, look_up_rows(rows, cells.lookups, recipe.dtype))
