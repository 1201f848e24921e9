"""Fits of a whole frame in memory. Each key is fitted and encoded in one go, so that its column is hashed once.

This gives what the job over pieces gives for a single piece, and the tests hold both to the same oracle.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pyarrow as pa

from distenc import kernels
from distenc.kernels.arrays import Floats
from distenc.model import merging, training
from distenc.model.model import Model
from distenc.model.overall import FittedKey, Overall
from distenc.model.rewriting import Rewriter
from distenc.model.sets import ModelSet, with_histories
from distenc.routes.tiles import fit_tiles
from distenc.rows import row_order, thinning
from distenc.rows.coding import CodedKey, KeyWork, run_together
from distenc.rows.order import Order, order_range_of
from distenc.rows.rows import Rows
from distenc.rows.scan import Scan
from distenc.rows.terms import Outputs, Terms, TermSet
from distenc.rows.thinning import Chosen, Thinned
from distenc.rows.timeline import Timeline
from distenc.rows.validation import check_training_rows
from distenc.spec.keys import FOLDS, CellKey
from distenc.spec.recipe import Recipe
from distenc.spec.recipe_sets import RecipeSet
from distenc.spec.visibility import ALL_ROWS, Visibility
from distenc.stats.arrow_columns import untyped_if_null
from distenc.stats.labels import GrandTotal, Labels
from distenc.stats.statistics import Statistics, Table
from distenc.values import late_labels


def fit(rows: Rows, recipes: RecipeSet) -> list[Model]:
    """The model of some rows for each recipe."""
    return run_together(rows, [_plain_work(rows, recipe) for recipe in recipes])


def train(
    rows: Rows, recipes: RecipeSet, history: ModelSet | None, rewriter: Rewriter, chosen: Chosen = None
) -> tuple[list[Model], Outputs]:
    """The models of any history and of some later rows, and the training values of all those rows or of the chosen."""
    terms = TermSet(recipes.blueprints, thinning.only(rows, chosen))
    job = _TrainingJob(rows, chosen, recipes.lead.visibility, rewriter)
    works = [
        job.scan_work(recipe, earlier, own_terms) if recipe.blueprint.scans else job.cell_work(recipe, own_terms)
        for (recipe, earlier), own_terms in zip(with_histories(recipes, history), terms.by_encoder, strict=True)
    ]
    return run_together(rows, works), terms.outputs()


def train_thinned(rows: Rows, recipes: RecipeSet, wanted: int, rewriter: Rewriter) -> tuple[list[Model], Thinned]:
    """The models of some rows, and about a `wanted` number of them with the recipes' columns `beside` their values."""
    chosen = thinning.choose(rows, wanted / max(rows.size, 1))
    models, outputs = train(rows, recipes, None, rewriter, chosen)
    return models, Thinned.of(thinning.only(rows, chosen), recipes.beside, outputs)


def _plain_work(rows: Rows, recipe: Recipe) -> KeyWork[Model]:
    labels, overall = _arrived_labels(rows, recipe)

    def fit_key(coded: CodedKey, position: int) -> FittedKey:
        return overall.fit_key(position, labels.by_code(coded.factorized()))

    return _work(overall, recipe.keys, fit_key, fit_tiles(rows, overall, labels, None))


@dataclass(frozen=True)
class _TrainingJob:
    """What all encoders share in a fit that gives training values."""

    rows: Rows
    chosen: Chosen
    #: The visibility that decides the order.
    lead: Visibility
    rewriter: Rewriter

    @cached_property
    def order(self) -> Order:
        return Order.of(self.rows, self.lead)

    def cell_work(self, recipe: Recipe, terms: Terms) -> KeyWork[Model]:
        """The work of an encoder under which all rows of a cell have the same training values."""
        blueprint = recipe.blueprint
        labels, overall = _arrived_labels(self.rows, recipe)
        rows = self.rows.with_folds(blueprint)
        rules = training.common_rules(overall, labels.by_category(rows.key(FOLDS))[1] if blueprint.has_folds else None)

        def fit_key(coded: CodedKey, position: int) -> FittedKey:
            cells = labels.by_code(coded.factorized())
            totals, seen = recipe.visibility.totals_and_seen(cells)
            fitted = overall.fit_key(position, totals)
            rule = overall.training_rule(position, fitted)
            values = rules.cell_values(position, rule, cells.with_rows(cells.categories, seen))
            kernels.gather(values, thinning.codes_of(coded, self.chosen), terms.of_key(position))
            return fitted

        takes_tiles = not blueprint.has_folds and self.chosen is None
        tiled = fit_tiles(rows, overall, labels, terms.values) if takes_tiles else {}
        return _work(overall, blueprint.carried_keys, fit_key, tiled, rows.folds)

    def scan_work(self, recipe: Recipe, history: Model | None, terms: Terms) -> KeyWork[Model]:
        """The work of an ordered encoder, whose rows follow any history."""
        blueprint = recipe.blueprint
        labels, overall = _arrived_labels(self.rows, recipe)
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
            history = merging.with_arrived(history, clock, self.rewriter)
            overall = merging.without_arrived(history.overall + overall, self.rewriter.store)
        scan = Scan(rules, Timeline.of(self.rows, blueprint, self.order, labels, foreign).only(self.chosen))

        def carry_of(coded: CodedKey, position: int) -> Floats | None:
            return _fitted_sums(earlier_tables[position], coded) if history else None

        def fit_key(coded: CodedKey, position: int) -> FittedKey:
            statistics = labels.by_code(coded.factorized())
            table: Table = statistics
            if history:
                table = self.rewriter.merged(recipe.keys[position], [history.tables[position], statistics.labelled()])
            fitted = overall.fit_key(position, table)
            rule = rules.by_key[position] if history else overall.training_rule(position, fitted)
            scan.write(coded, carry_of(coded, position), rule, terms.of_key(position))
            return fitted

        def fit_key_by_its_scan(coded: CodedKey, position: int) -> FittedKey:
            without_rows = overall.fit_key(
                position, Statistics.empty(len(coded.key), recipe.shape[0], recipe.aggregate)
            )
            sums = scan.write_and_add_up(coded, overall.training_rule(position, without_rows), terms.of_key(position))
            return overall.fit_key(position, Statistics(coded.factorized().categories, sums, recipe.aggregate))

        if blueprint.visible_terms:
            all_rows = CodedKey.of(self.rows, ALL_ROWS)
            scan.find_row_baselines(all_rows, carry_of(all_rows, len(recipe.keys)))
        # The scan's own sums will do if they are of just the model's labels, and no smoothing has to wait for them.
        scan_suffices = not (history or recipe.timing.delays or recipe.chooses_smoothing)
        return _work(overall, recipe.keys, fit_key_by_its_scan if scan_suffices else fit_key, {})


def _arrived_labels(rows: Rows, recipe: Recipe) -> tuple[Labels, Overall]:
    """The checked rows' labels that have arrived by the last row, and what holds for all keys."""
    blueprint = recipe.blueprint
    check_training_rows(rows, blueprint)
    order_range = order_range_of(rows, recipe.visibility)
    waiting: tuple[Table, ...] = ()
    if recipe.timing.delays:
        late = rows.late_labels(blueprint)
        clock = recipe.clock_of(order_range)
        labels = blueprint.weighted(late.labels.blanked(late.arrivals > clock), late.times)
        waiting = late.waiting(clock, rows.threads)
    else:
        labels = rows.labels(blueprint)
    return labels, Overall(recipe, GrandTotal.of(labels, blueprint.total_moments), order_range, waiting)


def _work(
    overall: Overall,
    keys: Sequence[CellKey],
    fit_key: Callable[[CodedKey, int], FittedKey],
    done: dict[int, FittedKey],
    folds: pa.ChunkedArray | None = None,
) -> KeyWork[Model]:
    """The work that gives a model, by fitting each key whose position is not among those that are `done`."""

    def model_of(fitted: dict[int, FittedKey]) -> Model:
        by_position = done | fitted
        return Model(overall, tuple(by_position[position] for position in range(len(keys))))

    remaining = {position: key for position, key in enumerate(keys) if position not in done}
    return KeyWork(remaining, fit_key, model_of, folds)


def _fitted_sums(fitted: Table, coded: CodedKey) -> Floats:
    """For each code of a batch's key, the sums that a fitted table has for it."""
    categories = [untyped_if_null(member) for member in coded.factorized().categories]
    types = [member.type for member in categories]
    index = kernels.Index(types)
    codes = index.add(categories, len(coded.index))
    by_code = np.zeros((len(index) + 1, *fitted.sample.sums.shape[1:]))  # the last row takes those of the code -1
    for part in fitted.parts():
        converted = part.converted(coded.key, types)
        by_code[index.find(converted.categories, len(converted))] = converted.sums
    return by_code[codes]
