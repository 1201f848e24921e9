"""The plan of a job over pieces: which shard each segment of each piece is, by the rule for ties in `shards`.

Stored pieces are planned from their order columns alone. Any others cost much to read, so their one read also adds
their labels up, by segment, and those *drafts* wait with the workers until the shards are known.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from itertools import accumulate, pairwise

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from distenc.pieces import summarize
from distenc.pieces.frames import Pieces
from distenc.pieces.runner import Stage
from distenc.pieces.shards import BEFORE_ALL, ShardTimes, shard_of
from distenc.pieces.survey import SEGMENTS, Extent, Findings, extent_of
from distenc.rows.order import by_period, sortable
from distenc.spec.blueprint_sets import BlueprintSet
from distenc.spec.order_ranges import OrderRange


@dataclass(frozen=True)
class Plan:
    """Some pieces, and where they lie in the order."""

    pieces: Pieces
    blueprints: BlueprintSet
    extents: Sequence[Extent]
    #: Unless the pieces are stored, the stage that has read them. It reports their `Surveyed`, and keeps their drafts.
    drafts: Stage | None = None
    surveyed: Sequence[summarize.Surveyed] = ()

    @classmethod
    def of(cls, pieces: Pieces, blueprints: BlueprintSet) -> Plan:
        """Survey some pieces."""
        if pieces.sizes is None:
            # Only folds need the rows' positions this early, and to count the rows takes a pass.
            folds_by_position = any(one.has_folds and not one.visibility.columns for one in blueprints)
            sizes = pieces.count_rows(blueprints.inputs) if folds_by_position else [0] * len(pieces)
            draft = partial(summarize.draft_piece, blueprints=blueprints, piece_count=len(pieces))
            drafts = pieces.run(draft, blueprints.inputs, first_positions(sizes))
            surveyed = drafts.reports()
            return cls(pieces, blueprints, [piece.extent for piece in surveyed], drafts, surveyed)
        extents = pieces.extents
        if extents is None and any(blueprint.needs_extents for blueprint in blueprints):
            extents = pieces.collect(partial(extent_of, blueprint=blueprints.lead), blueprints.lead.order_columns)
        return cls(pieces, blueprints, extents or list(map(Extent, pieces.sizes)))

    @property
    def first_positions(self) -> list[int]:
        """The position of each piece's first row in the frame."""
        return first_positions([extent.size for extent in self.extents])

    @property
    def size(self) -> int:
        """The number of rows in all pieces."""
        return sum(extent.size for extent in self.extents)

    @cached_property
    def order_range(self) -> OrderRange:
        """The range of all rows. A fit that needs it only afterwards finds it empty."""
        return OrderRange.covering(extent.order_range for extent in self.extents)

    @property
    def overlaps(self) -> bool:
        """Whether the pieces overlap in the order, so that rows must move before they can have shards."""
        return self._blocks is None

    @cached_property
    def shards(self) -> list[NDArray[np.int64]]:
        """For each piece, the shard of each segment."""
        assert self._blocks is not None
        if not self.blueprints.lead.encodes:
            return list(np.full_like(self._blocks, BEFORE_ALL))
        return list(shard_of(self._blocks, np.arange(len(self.extents))[:, None]))

    def shard_times(self) -> ShardTimes:
        """When the shards begin and end, if the job measures time."""
        segments = [
            (shards[segment], *times)
            for extent, shards in zip(self.extents, self.shards, strict=True)
            for segment, times in extent.segment_times.items()
        ]
        return ShardTimes(*zip(*segments, strict=True))

    @property
    def footprint(self) -> int | None:
        """The footprint of all pieces' cells, if they have been added up already."""
        footprints = [piece.footprint for piece in self.surveyed if piece.footprint is not None]
        return sum(footprints) if len(footprints) == len(self.extents) else None

    def summarize(self, mailing: summarize.Mailing) -> tuple[list[list[Findings]], Stage]:
        """The findings by piece and encoder, and the stage that sends the pieces' cells to the buckets."""
        buckets = mailing.buckets
        if self.drafts:
            send = partial(summarize.send_drafts, mailing=mailing)
            stage = self.pieces.runner.run(send, self.drafts.kept(), self.shards, addresses=buckets)
            return [piece.findings for piece in self.surveyed], stage
        send = partial(summarize.send_piece, mailing=mailing, piece_count=len(self.pieces))
        stage = self.pieces.run(send, self.blueprints.inputs, self.first_positions, self.shards, addresses=buckets)
        return stage.reports(), stage

    @cached_property
    def _blocks(self) -> NDArray[np.int64] | None:
        """By piece and segment, its block. None if the pieces overlap. Without order columns, each piece is a block."""
        blocks = np.repeat(np.arange(len(self.extents))[:, None], len(SEGMENTS), axis=1)
        samples = {number: extent.sample for number, extent in enumerate(self.extents) if extent.sample is not None}
        if not samples:
            return blocks
        ends = concatenated([sample.take([0, len(sample) - 1]) for sample in samples.values()])
        ranks = np.unique(sortable(by_period(ends, self.blueprints.lead.visibility)), return_inverse=True)[1]
        # Ranks are doubled, so that the odd numbers can stand for "just after".
        firsts, lasts = 2 * ranks[::2], 2 * ranks[1::2]
        starts = _block_starts(firsts, lasts)
        if starts is None:
            return None
        blocks[list(samples)] = np.searchsorted(starts, np.column_stack([firsts, firsts + 1, lasts]), "right")
        return blocks


def first_positions(sizes: Sequence[int]) -> list[int]:
    """The position of each piece's first row in the frame, given each piece's number of rows."""
    return [0, *accumulate(sizes[:-1])]


def concatenated(tables: Sequence[pa.Table]) -> pa.Table:
    """The order values of several pieces, whose types may differ, end to end."""
    return pa.concat_tables(tables, promote_options="permissive")


def _block_starts(firsts: NDArray[np.int64], lasts: NDArray[np.int64]) -> list[int] | None:
    """Where each block but the first begins, given each piece's first and last place. None if some pieces overlap.

    Each piece starts a block. Where two meet in a tie, that value is a block of its own, with a shard in each of them.
    """
    starts = set()
    for earlier, later in pairwise(np.lexsort((lasts, firsts))):
        if firsts[later] < lasts[earlier]:
            return None
        starts.add(firsts[later])
        if firsts[later] == lasts[earlier]:
            starts.add(firsts[later] + 1)
    return sorted(starts)
