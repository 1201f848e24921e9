"""Fits of a partitioned frame that need no scan: the model alone, and training values by cell.

The partitions' statistics are merged in a tree, which takes one pass and little memory. If they outgrow the budget on
the way, or if labels are late, they go through the block scan's buckets instead, as a single block.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from functools import partial
from itertools import accumulate
from typing import Any

import numpy as np

from distenc import errors
from distenc.blocks.buckets import Part, Role
from distenc.blocks.partitioned.lookups import look_up_partitions
from distenc.blocks.partitioned.partitions import Checksum, Partitions
from distenc.blocks.partitioned.summaries import fit_summaries
from distenc.blocks.plan import BlockTimes
from distenc.blocks.shards import BEFORE_ALL
from distenc.blocks.summarize import Summary, summarize, summarize_late
from distenc.blocks.task_runner import Task
from distenc.errors import InvalidValueError
from distenc.model import folds
from distenc.model.folds import CellRules
from distenc.model.model import Model
from distenc.model.overall import Overall
from distenc.rows.order import order_range_of
from distenc.rows.rows import Rows
from distenc.rows.validation import check_scheme, check_training_rows
from distenc.spec.keys import CellKey
from distenc.spec.order_ranges import OrderRange
from distenc.spec.recipe import Recipe
from distenc.spec.schemes import Folded, Scheme
from distenc.stats.labels import GrandTotal
from distenc.stats.statistics import Statistics, Table, merge
from distenc.storage.budget import Budget


@dataclass(frozen=True)
class _Sums:
    """What a node of the tree has of the partitions below it."""

    total: GrandTotal
    order_range: OrderRange
    #: For each key that is added up, its statistics. None once they have outgrown the budget.
    tables: list[Statistics] | None
    #: If the frame is to be read again, one for each partition.
    checksums: list[Checksum] = field(default_factory=list)

    def __sizeof__(self) -> int:
        return sum(table.__sizeof__() for table in self.tables or ())


def fit(read: Callable[[Iterable[str]], Partitions], recipe: Recipe, budget: Budget) -> Model:
    """The model of a frame. `read` gives its partitions, for a pass that needs certain columns."""
    partitions = read(recipe.inputs)
    if recipe.timing.delays:
        return _fit_late(partitions, read(recipe.scheme.columns + recipe.timing.columns), recipe, budget)
    leaves = partitions.map(partial(_sum_categories, recipe=recipe))
    sums = _add_up_in_tree(partitions, recipe, recipe.keys, budget, leaves)
    if sums.tables is not None:
        return Model.of(Overall(recipe, sums.total, sums.order_range), sums.tables)
    summaries = partitions.runner.keep(partitions.map(partial(_summarize, recipe=recipe, keys=recipe.keys)))
    result, _ = fit_summaries(partitions.runner, summaries, recipe, recipe.keys, budget, sums.order_range)
    _check_same_labels(result.model, sums)
    return result.model


def fit_by_cell(partitions: Partitions, recipe: Recipe, budget: Budget) -> tuple[Model, Any]:
    """The model of a frame, and that frame with its out-of-fold or in-sample training values."""
    keys = folds.cell_keys(recipe)
    key_count = len(recipe.keys)
    starts = _first_positions(partitions, recipe.scheme)
    sums = _add_up_in_tree(partitions, recipe, keys, budget, partitions.map(partial(_sum_cells, recipe=recipe), starts))
    cells: Sequence[Table]
    if sums.tables is not None:
        cells = sums.tables
        totals = [folds.category_totals(recipe, table) for table in sums.tables[:key_count]]
        model = Model.of(Overall(recipe, sums.total), totals)
    else:
        model, cells = _cells_through_buckets(partitions, recipe, budget, starts)
        _check_same_labels(model, sums)
    rules = CellRules.of(model.overall, cells[key_count].read() if folds.FOLDS in keys else None)
    tables = [rules.lookup_table(model, position, cells[position]) for position in range(key_count)]
    prepare = partial(_checked_with_folds, recipe=recipe, starts=starts, checksums=sums.checksums)
    return model, look_up_partitions(partitions, recipe, tables, prepare)


def _fit_late(partitions: Partitions, time_columns: Partitions, recipe: Recipe, budget: Budget) -> Model:
    """The model of a frame whose labels are late. `time_columns` is the same frame, for a first read of its clock."""
    runner = partitions.runner
    order_range = OrderRange.covering(runner.collect(time_columns.map(partial(_order_range, scheme=recipe.scheme))))
    times = BlockTimes.of(recipe.clock_of(order_range))
    summaries = runner.keep(partitions.map(partial(_summarize_late, recipe=recipe, times=times)))
    result, _ = fit_summaries(runner, summaries, recipe, recipe.keys, budget, order_range)
    return result.model


def _cells_through_buckets(
    partitions: Partitions, recipe: Recipe, budget: Budget, starts: list[int]
) -> tuple[Model, list[Table]]:
    """The model, and the table of each of the `cell_keys`."""
    runner = partitions.runner
    keys = folds.cell_keys(recipe)
    summaries = runner.keep(partitions.map(partial(_summarize_cells, recipe=recipe), starts))
    result, buckets = fit_summaries(runner, summaries, recipe, keys, budget, OrderRange(), is_for_folds=True)
    parts = result.received.of_class(Part)
    cells = buckets.assemble(Role.CELLS, keys[: len(recipe.keys)], parts, recipe.shape)
    return result.model, cells + buckets.assemble(Role.FOLDS, keys[len(recipe.keys) :], parts, recipe.shape)


def _first_positions(partitions: Partitions, scheme: Scheme) -> list[int]:
    """Each partition's first position in the frame, if the folds are made from positions. That takes a pass."""
    if not isinstance(scheme, Folded) or scheme.columns:
        return [0] * len(partitions)
    return [0, *accumulate(partitions.sizes()[:-1])]


def _add_up_in_tree(
    partitions: Partitions, recipe: Recipe, keys: Sequence[CellKey], budget: Budget, leaves: list[Task]
) -> _Sums:
    runner = partitions.runner
    root = runner.reduce(partial(_merge, recipe=recipe, keys=keys, budget=budget), leaves)
    sums: _Sums = runner.collect([root])[0]
    return sums


def _check_same_labels(model: Model, first_read: _Sums) -> None:
    if np.any(model.overall.total.counts != first_read.total.counts):
        raise InvalidValueError(errors.changed_input("the number of labels differs"))


# The functions below run in tasks.


def _sum_categories(rows: Rows, recipe: Recipe) -> _Sums:
    check_training_rows(rows, recipe)
    labels = rows.labels(recipe)
    tables = [labels.by_category(rows.key(key))[1] for key in recipe.keys]
    return _Sums(GrandTotal.of(labels, recipe.total_shape), order_range_of(rows, recipe.scheme), tables)


def _sum_cells(rows: Rows, start: int, recipe: Recipe) -> _Sums:
    check_training_rows(rows, recipe)
    rows = rows.with_folds(recipe.scheme, start)
    labels = rows.labels(recipe)
    tables = [labels.by_category(rows.key(key))[1] for key in folds.cell_keys(recipe)]
    return _Sums(GrandTotal.of(labels, recipe.total_shape), OrderRange(), tables, [Checksum.of(rows, recipe)])


def _merge(children: list[_Sums], recipe: Recipe, keys: Sequence[CellKey], budget: Budget) -> _Sums:
    tables = None
    by_child = [child.tables for child in children if child.tables is not None]
    if len(by_child) == len(children):
        tables = [merge(key, parts) for key, *parts in zip(keys, *by_child, strict=True)]
        # Each table has a row for the null category, even if no row is null.
        if not all(budget.admits([table.footprint - 1 for table in tables[: len(recipe.keys)]])):
            tables = None
    return _Sums(
        GrandTotal.together((child.total for child in children), recipe.total_shape),
        OrderRange.covering(child.order_range for child in children),
        tables,
        [checksum for child in children for checksum in child.checksums],
    )


def _summarize(rows: Rows, recipe: Recipe, keys: Sequence[CellKey]) -> Summary:
    return summarize(rows, np.full(rows.size, BEFORE_ALL), recipe, keys)


def _summarize_cells(rows: Rows, start: int, recipe: Recipe) -> Summary:
    return _summarize(rows.with_folds(recipe.scheme, start), recipe, folds.cell_keys(recipe))


def _summarize_late(rows: Rows, recipe: Recipe, times: BlockTimes) -> Summary:
    check_training_rows(rows, recipe)
    late = rows.late_labels(recipe).compact()
    return summarize_late(late, np.full(rows.size, BEFORE_ALL), recipe, recipe.keys, times)


def _order_range(rows: Rows, scheme: Scheme) -> OrderRange:
    check_scheme(rows, scheme)
    return order_range_of(rows, scheme)


def _checked_with_folds(
    rows: Rows, partition: int, recipe: Recipe, starts: Sequence[int], checksums: Sequence[Checksum]
) -> Rows:
    rows = rows.with_folds(recipe.scheme, starts[partition])
    checksums[partition].check(rows, recipe)
    return rows
