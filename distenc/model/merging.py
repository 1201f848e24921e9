"""One model from several, and a model whose clock has moved on. A `Rewriter` does the work on the tables."""

from __future__ import annotations

import operator
from collections.abc import Sequence
from dataclasses import replace
from functools import reduce

from distenc.model.model import Model
from distenc.model.overall import Overall
from distenc.model.rewriting import Rewriter
from distenc.stats.labels import GrandTotal
from distenc.stats.statistics import Statistics, Store, Table, merge
from distenc.values import late_labels


def merged(models: Sequence[Model], rewriter: Rewriter) -> Model:
    """The model of the rows of one or more models."""
    overall = reduce(operator.add, (model.overall for model in models))
    total, arrived = _arrived(overall, overall.clock)
    overall = without_arrived(replace(overall, total=total), rewriter.store)
    return _of_tables(overall, [*(model.tables for model in models), *arrived], rewriter)


def added(first: Model, second: Model, rewriter: Rewriter) -> Model:
    """The model of the rows of both, whose statistics must hold every label that arrives by the later clock."""
    overall = without_arrived(first.overall + second.overall, rewriter.store)
    return _of_tables(overall, [first.tables, second.tables], rewriter)


def closed_through(model: Model, period: float | None, rewriter: Rewriter) -> Model:
    """The model once the period that starts at this time is over. It is the same one if its clock is that far."""
    if period is None or (model.overall.has_begun and period <= model.overall.clock):
        return model
    model = with_arrived(model, period, rewriter)
    return Model(without_arrived(replace(model.overall, closed_period=period), rewriter.store), model.fitted_keys)


def with_arrived(model: Model, clock: float, rewriter: Rewriter) -> Model:
    """The model with the waiting labels that arrive by a time in its statistics. They are still listed as waiting."""
    total, arrived = _arrived(model.overall, clock)
    if not arrived:
        return model
    return _of_tables(replace(model.overall, total=total), [model.tables, *arrived], rewriter)


def without_arrived(overall: Overall, store: Store) -> Overall:
    """An `Overall` without the waiting labels that have arrived by its clock. Its total must hold those already."""
    return replace(
        overall, waiting=late_labels.still_waiting(overall.recipe.blueprint, overall.waiting, overall.clock, store)
    )


def _arrived(overall: Overall, clock: float) -> tuple[GrandTotal, list[Sequence[Table]]]:
    """What the waiting labels that arrive by a time add.

    That is the new total and, unless there are no such labels, one list of their statistics for each key.
    """
    recipe = overall.recipe
    totals = [overall.total]
    arrived: list[Statistics] = []
    for part in late_labels.arrived_by(recipe.blueprint, overall.waiting, clock):
        labels = part.weighted(recipe.blueprint)
        totals.append(GrandTotal.of(labels, recipe.blueprint.total_moments))
        by_key = [labels.by_category(part.key(key))[1] for key in recipe.keys]
        if arrived:
            by_key = [merge(key, both) for key, *both in zip(recipe.keys, arrived, by_key, strict=True)]
        arrived = by_key
    total = GrandTotal.together(totals, recipe.total_shape)
    return total, [[statistics.labelled() for statistics in arrived]] if arrived else []


def _of_tables(overall: Overall, tables_by_source: Sequence[Sequence[Table]], rewriter: Rewriter) -> Model:
    """The model in which each key has the sums of its table from every source."""
    by_key = zip(overall.recipe.keys, *tables_by_source, strict=True)
    return Model.of(overall, [rewriter.merged(key, tables) for key, *tables in by_key])
