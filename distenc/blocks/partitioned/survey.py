"""The first pass of an ordered fit, which both summarizes each partition and finds out where it lies in the order.

A partition's shards are known only once all partitions' ranges are, since it may tie with a neighbour at either end.
So that the keys need not be read twice, each partition is summarized in three *segments*, which are then given shards:

    FIRST   the rows that have its first order value
    MIDDLE  the rows between
    LAST    the rows that have its last order value, unless that is the first

With a refresh, an order value is a whole period.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from distenc.blocks.partitioned.partitions import Checksum
from distenc.blocks.plan import BlockTimes, ShardTimes, cuts_between
from distenc.blocks.shards import shard_of
from distenc.blocks.summarize import Summary, summarize, summarize_late
from distenc.kernels.arrays import Floats
from distenc.model.late_labels import LateLabels
from distenc.model.training import scanned_keys
from distenc.rows import row_order
from distenc.rows.order import by_period, order_values, sortable, sorting_permutation
from distenc.rows.rows import Rows
from distenc.rows.validation import check_scheme, check_training_rows
from distenc.spec.recipe import Recipe
from distenc.spec.schemes import Scheme
from distenc.stats.grouping import rows_by_number

FIRST, MIDDLE, LAST = range(3)
_SAMPLED_ROWS = 64


@dataclass(frozen=True)
class Extent:
    """Where one partition lies in the order."""

    #: Its number of rows.
    size: int
    #: Evenly spaced order values, from its first to its last. None without rows, or without order columns.
    sample: pa.Table | None

    @classmethod
    def of(cls, rows: Rows, scheme: Scheme) -> Extent:
        check_scheme(rows, scheme)
        return cls(rows.size, segments_and_sample(rows, scheme)[1])


@dataclass(frozen=True)
class Findings(Extent):
    """What the driver learns of one partition."""

    checksum: Checksum
    #: The segments that have rows.
    segments: list[int]
    #: If labels are late, the times of the first and the last row of each of those.
    segment_times: list[tuple[Any, Any]]
    #: If the rows go by their position, what `row_order.sample` gives.
    sampled_labels: Floats | None = None


@dataclass(frozen=True)
class Surveyed:
    """What stays with a worker of one partition. Late labels cannot be summarized before the blocks are known."""

    findings: Findings
    #: The summary by segment. None if labels are late.
    summary: Summary | None
    #: If they are, the labels and each one's segment.
    late: tuple[LateLabels, NDArray[np.int8]] | None

    def __sizeof__(self) -> int:
        return self.late[0].__sizeof__() if self.late else self.summary.__sizeof__()

    def summary_by_shard(self, shards: NDArray[np.int64], recipe: Recipe, times: BlockTimes) -> Summary:
        """The partition's summary, given the shard of each segment."""
        if self.late:
            labels, segments = self.late
            return summarize_late(labels, shards[segments], recipe, scanned_keys(recipe), times)
        assert self.summary is not None
        return self.summary.renumbered(shards)


def survey(rows: Rows, recipe: Recipe, partitions: int) -> Surveyed:
    """Check the rows of one of a frame's `partitions`, and read all that an ordered fit needs of them."""
    check_training_rows(rows, recipe)
    segments, sample = segments_and_sample(rows, recipe.scheme)
    rows_by_segment = rows_by_number(segments)
    checksum = Checksum.of(rows, recipe)
    if not (recipe.timing.delays and rows.size):
        summary = summarize(rows, segments, recipe, scanned_keys(recipe))
        labels = row_order.sample(rows.labels(recipe), partitions) if row_order.is_checked(recipe) else None
        return Surveyed(Findings(rows.size, sample, checksum, list(rows_by_segment), [], labels), summary, None)
    late = rows.late_labels(recipe).compact()
    starts = recipe.timing.period_starts(late.times)
    times = [(starts[positions].min(), starts[positions].max()) for positions in rows_by_segment.values()]
    return Surveyed(
        Findings(rows.size, sample, checksum, list(rows_by_segment), times), None, (late, segments.astype(np.int8))
    )


def segments_and_sample(rows: Rows, scheme: Scheme) -> tuple[NDArray[np.int64], pa.Table | None]:
    """Each row's segment, and the `Extent.sample` of a partition."""
    segments = np.full(rows.size, MIDDLE, np.int64)
    if not (scheme.columns and rows.size):
        return segments, None
    values = order_values(rows, scheme)
    numbers = sortable(values)
    periods = by_period(values, scheme)
    tying = numbers if periods is values else sortable(periods)
    segments[tying == tying.max()] = LAST
    segments[tying == tying.min()] = FIRST
    positions = np.linspace(0, rows.size - 1, min(rows.size, _SAMPLED_ROWS)).astype(np.int64)
    permutation = sorting_permutation(numbers)
    return segments, values.take(positions if permutation is None else permutation[positions])


def shards_in_place(findings: Sequence[Extent], scheme: Scheme) -> NDArray[np.int64] | None:
    """By partition and segment, its shard. None if the partitions overlap in the order, so that rows must move."""
    partitions = np.arange(len(findings))
    blocks = np.repeat(partitions[:, None], 3, axis=1)  # without order columns, each partition is a block
    sampled = [number for number, finding in enumerate(findings) if finding.sample is not None]
    if sampled:
        ranks = np.unique(sortable(by_period(ends_of(findings), scheme)), return_inverse=True)[1]
        firsts = ranks[::2]
        lasts = ranks[1::2]
        cuts = cuts_between(firsts, lasts)
        if cuts is None:
            return None
        # Ranks are doubled, so that the odd numbers can stand for "just after".
        cut_places = [2 * firsts[cut.position] + cut.is_after for cut in cuts]
        segment_places = np.column_stack([2 * firsts, 2 * firsts + 1, 2 * lasts])
        blocks[sampled] = np.searchsorted(cut_places, segment_places, "right")
    return np.asarray(shard_of(blocks, partitions[:, None]), np.int64)


def block_times(findings: Sequence[Findings], shards: NDArray[np.int64], clock: float) -> BlockTimes:
    """The times of the blocks, given the shards by partition and segment. There are none unless labels are late."""
    segments = [
        (partition_shards[segment], first, last)
        for finding, partition_shards in zip(findings, shards, strict=True)
        if finding.segment_times
        for segment, (first, last) in zip(finding.segments, finding.segment_times, strict=True)
    ]
    return BlockTimes.of(clock, ShardTimes(*zip(*segments, strict=True)))


def ends_of(findings: Sequence[Extent]) -> pa.Table:
    """The first and then the last order value of each partition that has a sample. Some must have one."""
    samples = [finding.sample for finding in findings if finding.sample is not None]
    return concatenated([sample.take([0, len(sample) - 1]) for sample in samples])


def concatenated(tables: Sequence[pa.Table]) -> pa.Table:
    """The order values of several partitions, whose types may differ, end to end."""
    return pa.concat_tables(tables, promote_options="permissive")
