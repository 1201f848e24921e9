"""The block scan's fit, for an engine that gives each row its shard by a query of its own, as Spark does.

Such an engine may cut a frame differently at each read. So a change in the input is noticed by shard, and not by
partition: the engine gives each row a *digest* of its values, and the fit adds those up.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from distenc.blocks import scan
from distenc.blocks.carry import Carrier
from distenc.blocks.messages import DRIVER, Divisible, Message
from distenc.blocks.plan import BlockTimes, ShardTimes
from distenc.blocks.runner import Results, Runner
from distenc.blocks.summarize import Summary, summarize, summarize_late
from distenc.kernels.arrays import Floats
from distenc.model.model import Model
from distenc.rows.rows import Rows
from distenc.rows.validation import check_training_rows
from distenc.spec.order_ranges import OrderRange
from distenc.spec.recipe import Recipe
from distenc.storage.places import Place

#: By shard, its number of rows and the sum of their digests.
Checksums = dict[int, tuple[float, float]]


class ShardedRows(NamedTuple):
    """Any rows of a frame, and for each its shard and its digest."""

    rows: Rows
    shards: NDArray[np.int64]
    #: Whole numbers, so small that they add up exactly.
    digests: Floats


@dataclass(frozen=True)
class _ShardTotals(Divisible):
    """The `Checksums` of some rows, on their way to the driver. As all go there, joining can add them up by shard."""

    shards: NDArray[np.int64]
    row_counts: NDArray[Any]
    digest_sums: NDArray[Any]

    @classmethod
    def added_up(cls, shards: NDArray[np.int64], row_counts: Floats, digest_sums: Floats) -> _ShardTotals:
        distinct, positions = np.unique(shards, return_inverse=True)
        return cls(distinct, np.bincount(positions, row_counts), np.bincount(positions, digest_sums))

    @classmethod
    def join(cls, parts: Sequence[_ShardTotals]) -> _ShardTotals:
        return cls.added_up(
            np.concatenate([part.shards for part in parts]),
            np.concatenate([part.row_counts for part in parts]),
            np.concatenate([part.digest_sums for part in parts]),
        )

    def __len__(self) -> int:
        return len(self.shards)

    def take(self, rows: NDArray[np.int64]) -> _ShardTotals:
        return _ShardTotals(self.shards[rows], self.row_counts[rows], self.digest_sums[rows])

    def as_checksums(self) -> Checksums:
        sums = zip(self.row_counts.tolist(), self.digest_sums.tolist(), strict=True)
        return dict(zip(self.shards.tolist(), sums, strict=True))


def fit(
    runner: Runner[Results],
    parts: Results,
    carrier: Carrier,
    order_range: OrderRange,
    shard_times: Callable[[], ShardTimes] = ShardTimes,
    history: Model | None = None,
    inbox_folder: Place | None = None,
) -> tuple[scan.Fit[Results], Checksums]:
    """Fit a frame, given as results that each are `ShardedRows`. `scan.fit` describes the other arguments.

    `shard_times` is called only if labels are late. By default there are no blocks, as in a fit that encodes no rows.
    """
    recipe = carrier.recipe
    if history:
        history.overall.check_precedes(order_range)
    times = BlockTimes.of(0)
    if recipe.timing.delays:
        times = BlockTimes.of(scan.clock_after(recipe, history, order_range), shard_times())
    summaries = runner.map(partial(_summarize, recipe=recipe, keys=carrier.keys, times=times), parts)
    history_summaries = scan.history_summaries(runner, history, times)
    result = scan.fit(runner, [summaries, *history_summaries], carrier, order_range, history, inbox_folder)
    totals = result.received.of_class(_ShardTotals)  # an inbox has joined them into one, if there are any
    return result, totals[0].as_checksums() if totals else {}


def count_rows(checksums: Checksums) -> int:
    """The number of rows that a fit has read."""
    return int(sum(rows for rows, _ in checksums.values()))


def _summarize(part: ShardedRows, recipe: Recipe, keys: Sequence[Any], times: BlockTimes) -> Summary:
    rows, shards, digests = part
    check_training_rows(rows, recipe)
    if recipe.timing.delays:
        summary = summarize_late(rows.late_labels(recipe).compact(), shards, recipe, keys, times)
    else:
        summary = summarize(rows, shards, recipe, keys)
    summary.messages.append(Message.to(DRIVER, _ShardTotals.added_up(shards, np.ones(rows.size), digests)))
    return summary
