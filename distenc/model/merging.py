"""One model from two. It needs no engine, and holds a large key only a bucket at a time."""

from __future__ import annotations

import math
import pickle
import tempfile
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from pathlib import Path

from distenc.model import late_labels as arrivals
from distenc.model.late_labels import Arrivals
from distenc.model.model import Model
from distenc.model.overall import Fitting
from distenc.stats import categories as keys
from distenc.stats.categories import Key
from distenc.stats.hashing import buckets_of
from distenc.stats.labels import Moments
from distenc.stats.statistics import Statistics, merge
from distenc.storage import parquet_tables as stored
from distenc.storage.parquet_tables import Stored, Table
from distenc.storage.places import Place

WorkFolder = Callable[[], Place]


def merged(first: Model, second: Model, work_folder: WorkFolder) -> Model:
    if first.fitting.waiting or second.fitting.waiting:
        clock = (first.fitting + second.fitting).clock
        first, second = (with_due(model, clock, work_folder) for model in (first, second))
    return _merged(first.fitting + second.fitting, first, second, work_folder)


def continued(history: Model | None, batch: Model, work_folder: WorkFolder) -> Model:
    """The model after a batch, which must be later than any history, and must hold its labels that were due."""
    return batch if history is None else _merged(batch.fitting.after(history.fitting), history, batch, work_folder)


def with_due(model: Model, clock: float, work_folder: WorkFolder) -> Model:
    """With the waiting labels that arrive by then in its statistics. They are still listed as waiting too."""
    recipe, moments, added = model.recipe, model.fitting.moments, list[Statistics]()
    for part in arrivals.due(model.fitting.waiting, clock):
        own, tables = Arrivals.waiting_in(part, recipe).totals(recipe, recipe.keys)
        moments = Moments.together([moments, own], recipe)
        added = [merge(key, both) for key, *both in zip(recipe.keys, added, tables, strict=True)] if added else tables
    if not added:
        return model
    by_key = zip(recipe.keys, model.tables, map(Statistics.labelled, added), strict=True)
    return Model.of(replace(model.fitting, moments=moments), [merged_table(*both, work_folder) for both in by_key])


def merged_table(key: Key, first: Table, second: Table, work_folder: WorkFolder) -> Table:
    """Neither may have a category without a label."""
    check_comparable(key, first, second)
    if isinstance(first, Statistics) and isinstance(second, Statistics):
        return merge(key, [first, second])
    return Stored.written(_buckets(key, [first, second]), work_folder())


def check_comparable(key: Key, fitted: Table, batch: Table) -> None:
    types = [keys.untyped_if_null(member).type for member in stored.sample_of(batch).categories]
    keys.convert_key(key, stored.sample_of(fitted).categories, types)


def _merged(fitting: Fitting, first: Model, second: Model, work_folder: WorkFolder) -> Model:
    by_key = zip(fitting.recipe.keys, first.tables, second.tables, strict=True)
    return Model.of(fitting.with_remaining(work_folder), [merged_table(*both, work_folder) for both in by_key])


def _buckets(key: Key, tables: Sequence[Table]) -> Iterator[Statistics]:
    """Deal all categories to files on the local disk by their hash, then merge each file."""
    types = [keys.widest(name, [stored.sample_of(table).types[at] for table in tables]) for at, name in enumerate(key)]
    count = max(math.ceil(sum(stored.weight(p) for t in tables for p in stored.parts_of(t)) / stored.ROWS_PER_FILE), 1)
    with tempfile.TemporaryDirectory(prefix="distenc-") as folder:
        files, letters = [Path(folder, str(number)) for number in range(count)], 0
        for part in (part for table in tables for part in stored.parts_of(table)):
            letters += 1
            for file, rows in zip(files, buckets_of(part.categories, count), strict=True):
                with file.open("ab") as sink:
                    pickle.dump(part.take(rows), sink)
        for file in files:
            with file.open("rb") as source:
                yield merge(key, [pickle.load(source) for _ in range(letters)], types).labelled()
            file.unlink()
