"""A sample of a Dask frame. Only hashes and labels are shuffled."""

from __future__ import annotations

import dask.dataframe as dd
import pandas as pd

from distenc.backends.dask.graph import Graph, meta_of
from distenc.backends.memory.pandas_columns import rows_of
from distenc.rows.sample import groups_of, kept
from distenc.rows.sampling import Sample, chance_of
from distenc.spec.recipe import Recipe


def sample(frame: dd.DataFrame, recipe: Recipe, wanted: int) -> Sample:
    labelled = frame[[target.name for target in recipe.targets]].notnull().any(axis=1).sum().compute()
    graph, chance, narrow = Graph(), chance_of(wanted, int(labelled)), frame[recipe.inputs]
    shared = graph.constant(recipe)
    tasks = [graph.add(_groups, part, shared) for part in graph.partitions(narrow)]
    meta = _groups(meta_of(narrow), recipe)
    groups = graph.frame(tasks, meta).shuffle("digest", ignore_index=True)
    return Sample.of(groups.map_partitions(kept, chance, meta=meta).compute(), chance, recipe)


def _groups(frame: pd.DataFrame, recipe: Recipe) -> pd.DataFrame:
    return groups_of(rows_of(frame), recipe)
