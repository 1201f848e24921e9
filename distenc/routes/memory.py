"""Fits of a whole frame in memory. Each key is fitted and encoded in one go, so that its column is hashed once.

This gives what the job over pieces gives for a single piece, and the tests hold both to the same oracle.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from distenc import kernels
from distenc.kernels.arrays import Floats
from distenc.model import merging, training
from distenc.model.model import Model
from distenc.model.overall import FittedKey, Overall
from distenc.model.rewriting import Rewriter
from distenc.routes.tiles import fit_tiles
from distenc.rows import row_order
from distenc.rows.order import order_range_of
from distenc.rows.rows import Rows
from distenc.rows.scan import CodedKey, Scan
from distenc.rows.terms import Outputs, Terms
from distenc.rows.threads import for_each_key
from distenc.rows.timeline import Timeline
from distenc.rows.validation import check_training_rows
from distenc.spec.keys import FOLDS, Key
from distenc.spec.recipe import Recipe
from distenc.spec.visibility import ALL_ROWS
from distenc.stats.arrow_columns import untyped_if_null
from distenc.stats.factorizing import Factorized
from distenc.stats.labels import GrandTotal, Labels
from distenc.stats.statistics import Statistics, Table
from distenc.values import late_labels


def fit(rows: Rows, recipe: Recipe) -> Model:
    """The model of some rows."""
    labels, overall = _arrived_labels(rows, recipe)

    def fit_key(rows: Rows, position: int) -> FittedKey:
        _, statistics = labels.by_category(rows.key(recipe.keys[position]))
        return overall.fit_key(position, statistics)

    return _fit_keys(rows, overall, fit_key, fit_tiles(rows, overall, labels, None))


def train(rows: Rows, recipe: Recipe, history: Model | None, rewriter: Rewriter) -> tuple[Model, Outputs]:
    """The model of any history and of some later rows, and the training values of those rows."""
    if recipe.blueprint.scans:
        return _train_by_scan(rows, recipe, history, rewriter)
    return _train_by_cell(rows, recipe)


def _train_by_cell(rows: Rows, recipe: Recipe) -> tuple[Model, Outputs]:
    blueprint = recipe.blueprint
    labels, overall = _arrived_labels(rows, recipe)
    rows = rows.with_folds(blueprint)
    rules = training.common_rules(overall, labels.by_category(rows.key(FOLDS))[1] if blueprint.has_folds else None)
    terms = Terms(blueprint, rows.size)

    def fit_key(rows: Rows, position: int) -> FittedKey:
        codes, cells = labels.by_category(rows.key(blueprint.tallied_keys[position]))
        totals, seen = recipe.visibility.totals_and_seen(cells)
        fitted = overall.fit_key(position, totals)
        rule = overall.training_rule(position, fitted)
        values = rules.cell_values(position, rule, cells.with_rows(cells.categories, seen))
        kernels.gather(values, codes, terms.of_key(position))
        return fitted

    tiled = {} if blueprint.has_folds else fit_tiles(rows, overall, labels, terms.values)
    return _fit_keys(rows, overall, fit_key, tiled), terms.outputs()


def _train_by_scan(rows: Rows, recipe: Recipe, history: Model | None, rewriter: Rewriter) -> tuple[Model, Outputs]:
    """The model of any history and of some later rows, and those rows' ordered training values."""
    blueprint = recipe.blueprint
    labels, overall = _arrived_labels(rows, recipe)
    if row_order.is_checked(blueprint):
        row_order.check(blueprint, [row_order.sample(labels)])
    rules = training.common_rules(overall, None)
    earlier_tables = []
    foreign = []
    if history:
        history.overall.check_precedes(overall.order_range)
        rules = training.rules_of(history, history)  # no label of a batch moves them, so they are known now
        earlier_tables = training.tallied_tables(history)
        clock = (history.overall + overall).clock
        foreign = list(late_labels.arrived_by(blueprint, history.overall.waiting, clock))
        history = merging.with_arrived(history, clock, rewriter)
        overall = merging.without_arrived(history.overall + overall, rewriter.store)
    scan = Scan(rules, Timeline.of(rows, blueprint, labels, foreign))
    terms = Terms(blueprint, rows.size)

    def code_key(rows: Rows, key: Key, position: int) -> tuple[CodedKey, Statistics]:
        """A key as the scan takes it, and its statistics in these rows."""
        coded = CodedKey.of(rows, key)
        statistics = labels.by_code(Factorized(coded.codes, coded.index.categories(), len(coded.index)))
        if history:
            coded = replace(coded, carry=_fitted_sums(earlier_tables[position], key, statistics))
        return coded, statistics

    def fit_key(rows: Rows, position: int) -> FittedKey:
        key = recipe.keys[position]
        coded, statistics = code_key(rows, key, position)
        table: Table = statistics
        if history:
            table = rewriter.merged(key, [history.tables[position], statistics.labelled()])
        fitted = overall.fit_key(position, table)
        rule = rules.by_key[position] if history else overall.training_rule(position, fitted)
        scan.write(coded, rule, terms.of_key(position))
        return fitted

    if blueprint.visible_terms:
        all_rows, _ = code_key(rows, ALL_ROWS, len(recipe.keys))
        scan.find_row_baselines(all_rows)
    return _fit_keys(rows, overall, fit_key, {}), terms.outputs()


def _arrived_labels(rows: Rows, recipe: Recipe) -> tuple[Labels, Overall]:
    """The checked rows' labels that have arrived by the last row, and what holds for all keys."""
    blueprint = recipe.blueprint
    check_training_rows(rows, blueprint)
    order_range = order_range_of(rows, recipe.visibility)
    waiting: tuple[Table, ...] = ()
    if recipe.timing.delays:
        late = rows.late_labels(blueprint)
        clock = recipe.clock_of(order_range)
        labels = recipe.timing.weighted(late.labels.blanked(late.arrivals > clock), late.times)
        waiting = late.waiting(clock, rows.threads)
    else:
        labels = rows.labels(blueprint)
    return labels, Overall(recipe, GrandTotal.of(labels, blueprint.total_moments), order_range, waiting)


def _fit_keys(
    rows: Rows, overall: Overall, fit_key: Callable[[Rows, int], FittedKey], done: dict[int, FittedKey]
) -> Model:
    """The model, after fitting each key whose position is not among those that are `done`."""
    keys = overall.recipe.keys
    remaining = [position for position in range(len(keys)) if position not in done]
    remaining_keys = [keys[position] for position in remaining]
    results = for_each_key(rows, remaining_keys, lambda rows, index: fit_key(rows, remaining[index]))
    fitted = done | dict(zip(remaining, results, strict=True))
    return Model(overall, tuple(fitted[position] for position in range(len(keys))))


def _fitted_sums(fitted: Table, key: Key, batch: Statistics) -> Floats:
    """For each of a batch's categories, the sums that a fitted table has for it."""
    categories = [untyped_if_null(member) for member in batch.categories]
    types = [member.type for member in categories]
    index = kernels.Index(types)
    codes = index.add(categories, len(batch))
    by_code = np.zeros((len(index) + 1, *batch.sums.shape[1:]))  # the last row takes the categories of the code -1
    for part in fitted.parts():
        part = part.converted(key, types)
        by_code[index.find(part.categories, len(part))] = part.sums
    return by_code[codes]
