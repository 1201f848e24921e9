"""One model from two. It needs no engine, and holds a large key only a part at a time.

Each function takes a `Store`, which it uses for a result if one of the tables that it merges lies in files.
"""

from __future__ import annotations

import pickle
import tempfile
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path

from distenc.model import late_labels
from distenc.model.model import Model
from distenc.model.overall import Overall
from distenc.spec.keys import Key
from distenc.stats import matching
from distenc.stats.arrow_columns import untyped_if_null
from distenc.stats.grouping import rows_of_each
from distenc.stats.hashing import hash_columns
from distenc.stats.labels import GrandTotal
from distenc.stats.statistics import Statistics, Store, Table, merge, parts_for, widest_types


def merged(first: Model, second: Model, store: Store) -> Model:
    """The model of the rows of both."""
    if first.overall.waiting or second.overall.waiting:
        clock = (first.overall + second.overall).clock
        first = with_arrived(first, clock, store)
        second = with_arrived(second, clock, store)
    return added(first, second, store)


def added(first: Model, second: Model, store: Store) -> Model:
    """The model of the rows of both, whose statistics must hold every label that arrives by the later clock."""
    overall = without_arrived(first.overall + second.overall, store)
    by_key = zip(overall.recipe.keys, first.tables, second.tables, strict=True)
    return Model.of(overall, [merged_table(key, left, right, store) for key, left, right in by_key])


def closed_through(model: Model, period: float, store: Store) -> Model:
    """The model once the period that starts at this time is over. It is the same one if its clock is that far."""
    if model.overall.has_begun and period <= model.overall.clock:
        return model
    model = with_arrived(model, period, store)
    return Model(without_arrived(replace(model.overall, closed_period=period), store), model.fitted_keys)


def with_arrived(model: Model, clock: float, store: Store) -> Model:
    """The model with the waiting labels that arrive by a time in its statistics. They are still listed as waiting."""
    recipe = model.recipe
    totals = [model.overall.total]
    arrived: list[Statistics] = []
    for part in late_labels.arrived_by(recipe, model.overall.waiting, clock):
        labels = part.weighted(recipe)
        totals.append(GrandTotal.of(labels, recipe.total_shape))
        by_key = [labels.by_category(part.key(key))[1] for key in recipe.keys]
        if arrived:
            by_key = [merge(key, both) for key, *both in zip(recipe.keys, arrived, by_key, strict=True)]
        arrived = by_key
    if not arrived:
        return model
    tables = [
        merged_table(key, fitted, new.labelled(), store)
        for key, fitted, new in zip(recipe.keys, model.tables, arrived, strict=True)
    ]
    return Model.of(replace(model.overall, total=GrandTotal.together(totals, recipe.total_shape)), tables)


def without_arrived(overall: Overall, store: Store) -> Overall:
    """The same, without the waiting labels that have arrived by its clock. The statistics must hold those already."""
    return replace(overall, waiting=late_labels.still_waiting(overall.recipe, overall.waiting, overall.clock, store))


def merged_table(key: Key, fitted: Table, batch: Table, store: Store) -> Table:
    """One key's statistics for the rows of both tables. Neither may have a category without a label."""
    batch_types = [untyped_if_null(member).type for member in batch.sample.categories]
    matching.convert_key(key, fitted.sample.categories, batch_types)  # raises as scoring the batch would
    if fitted.is_in_memory and batch.is_in_memory:
        return merge(key, [fitted.read(), batch.read()])
    return store(_merged_by_bucket(key, [fitted, batch]))


def _merged_by_bucket(key: Key, tables: Sequence[Table]) -> Iterator[Statistics]:
    """Spread all categories over files on the local disk by their hash, and then merge each file."""
    types = widest_types(key, tables)
    buckets = parts_for(sum(table.footprint for table in tables))
    with tempfile.TemporaryDirectory(prefix="distenc-") as folder:
        files = [Path(folder, str(number)) for number in range(buckets)]
        parts_per_file = 0
        for part in (part for table in tables for part in table.parts()):
            parts_per_file += 1
            for file, rows in zip(files, rows_of_each(hash_columns(part.categories) % buckets, buckets), strict=True):
                with file.open("ab") as sink:
                    pickle.dump(part.take(rows), sink)
        for file in files:
            with file.open("rb") as source:
                parts = [pickle.load(source) for _ in range(parts_per_file)]
            file.unlink()
            yield merge(key, parts, types).labelled()
