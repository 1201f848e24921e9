"""From the summaries that a partitioned frame's workers keep to the model."""

from __future__ import annotations

from collections.abc import Sequence
from itertools import chain
from operator import attrgetter

from distenc.blocks import scan
from distenc.blocks.buckets import Buckets
from distenc.blocks.carry import Carrier
from distenc.blocks.task_runner import Task, TaskRunner
from distenc.model.model import Model
from distenc.spec.keys import CellKey
from distenc.spec.order_ranges import OrderRange
from distenc.spec.recipe import Recipe
from distenc.storage.budget import Budget


def fit_summaries(
    runner: TaskRunner,
    summaries: list[Task],
    recipe: Recipe,
    keys: Sequence[CellKey],
    budget: Budget,
    order_range: OrderRange,
    *,
    history: Model | None = None,
    history_summaries: Sequence[list[Task]] = (),
    is_for_folds: bool = False,
    keeps_batch: bool = False,
) -> tuple[scan.Fit[list[Task]], Buckets]:
    """Run the block scan's fit on kept summaries, with as many buckets as their size calls for."""
    all_summaries = [summaries, *history_summaries]
    footprint = sum(runner.collect(runner.map(attrgetter("footprint"), list(chain(*all_summaries)))))
    buckets = Buckets.for_footprint(footprint, budget)
    carrier = Carrier(recipe, keys, buckets, is_for_folds, keeps_batch)
    return scan.fit(runner, all_summaries, carrier, order_range, history), buckets
