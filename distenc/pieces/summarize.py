"""Adding a piece's labels up into cells, and addressing those to buckets.

A *block* is a range of the order, and a *shard* is the rows of one block that one task encodes. A *cell* is the sums of
one category's labels in one shard, and with folds in one fold. A *bucket* is the task that gets all cells of some
categories.

A label normally counts toward the shard of its row. A *late* label becomes known, or *arrives*, after its row's time:

- It counts toward the last block that has begun when it arrives, so that all later blocks see it.
- Within that block, only the rows after the arrival may see it, which no sum can tell them. The encoding decides that
  row by row. So if the label's own row is in another block, the label also *travels* there as it is.
- If it arrives after the *clock*, the time of the latest row, it counts toward nothing, and *waits* in the model.

A *history*, the model that a batch continues from, is the block before the first.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from distenc.pieces.cells import Cells, ShardedLabels
from distenc.pieces.messages import Divisible, Message, Result, TableRows
from distenc.pieces.shards import BEFORE_ALL, ROWLESS_PART, BlockTimes, block_of, shard_of
from distenc.pieces.survey import Extent, Findings, extent_and_segments, shards_of_rows
from distenc.rows.coding import CodedKey, KeyWork, run_together
from distenc.rows.rows import Rows
from distenc.rows.validation import check_training_rows
from distenc.spec.blueprint import Blueprint
from distenc.spec.blueprint_sets import BlueprintSet
from distenc.spec.keys import Derived
from distenc.stats.hashing import hash_columns
from distenc.stats.labels import GrandTotal
from distenc.stats.statistics import Statistics, Table
from distenc.values.late_labels import LateLabels


@dataclass(frozen=True)
class TravellingLabels(Divisible):
    """Late labels on their way to the shards among whose rows they arrive. A bucket passes them on."""

    labels: LateLabels
    shards: NDArray[np.int64]

    @classmethod
    def join(cls, parts: Sequence[TravellingLabels]) -> TravellingLabels:
        return cls(LateLabels.join([part.labels for part in parts]), np.concatenate([part.shards for part in parts]))

    def __len__(self) -> int:
        return len(self.labels)

    def __sizeof__(self) -> int:
        return int(self.labels.__sizeof__() + self.shards.nbytes)

    def take(self, rows: NDArray[np.int64]) -> TravellingLabels:
        return TravellingLabels(self.labels.take(rows), self.shards[rows])


@dataclass(frozen=True)
class BatchTotal:
    """The sums of some of a batch's own labels. A bare `GrandTotal` may be that of a history's labels too."""

    total: GrandTotal


@dataclass(frozen=True)
class Summary:
    """What some rows add to a fit."""

    #: Each of these holds cells of one key, and none is empty.
    cells: list[Cells]
    #: What the driver is to get of all labels together. The first bucket passes it on.
    totals: Sequence[object] = ()
    waiting: Sequence[Statistics] = ()
    travelling: Sequence[TravellingLabels] = ()

    def __sizeof__(self) -> int:
        return sum(content.__sizeof__() for content in (*self.cells, *self.waiting, *self.travelling))

    def with_copy(self, blueprint: Blueprint) -> Summary:
        """The summary with its total, and its keys' cells, once more at the positions after the `tallied_keys`.

        No history has those keys, so their totals are the statistics of the batch alone.
        """
        copies = [
            Cells.of_key(len(blueprint.tallied_keys) + cells.key_positions[0], BEFORE_ALL, cells.statistics)
            for cells in self.cells
            if cells.key_positions[0] < len(blueprint.keys)
        ]
        totals = [BatchTotal(total) for total in self.totals if isinstance(total, GrandTotal)]
        return replace(self, cells=self.cells + copies, totals=[*self.totals, *totals])

    def addressed(self, blueprint: Blueprint, buckets: int) -> list[Message]:
        """All of it as messages. Every cell of a category goes to the same bucket, whatever its shard or fold."""
        messages = [Message.to(0, total) for total in self.totals]
        for cells in self.cells:
            members = zip(blueprint.key_at(cells.key_positions[0]), cells.statistics.categories, strict=True)
            hashed = [values for member, values in members if member is not Derived.FOLD]
            hashes = hash_columns(hashed) if hashed and buckets > 1 else np.zeros(len(cells), np.int64)
            messages.append(Message(hashes % buckets, cells))
        for rows in self.waiting:  # these are never added up, so they are only spread evenly
            messages.append(Message(np.arange(len(rows)) % buckets, TableRows(rows)))
        for labels in self.travelling:
            messages.append(Message(block_of(labels.shards) % buckets, labels))
        return messages


@dataclass(frozen=True)
class Draft:
    """All that one encoder needs of some rows, as far as it can be added up before the blocks' times are known."""

    #: Their summary or, if labels are late, those labels.
    content: Summary | LateLabels
    #: For each late label, the group of its row.
    groups: NDArray[np.int64] | None = None

    @classmethod
    def work(cls, rows: Rows, groups: NDArray[np.int64], blueprint: Blueprint) -> KeyWork[Draft]:
        """The work that gives one encoder's draft of some rows, which lie in these groups."""
        if blueprint.timing.delays and rows.size:
            late = rows.late_labels(blueprint)
            members = {position: (member,) for position, member in enumerate(blueprint.members)}
            return KeyWork(
                members, lambda coded, _: coded.factorized(), lambda codes: cls(late.compact(codes.values()), groups)
            )
        labels = rows.labels(blueprint)
        grouped = ShardedLabels(labels, groups, uses_all_codes=True)

        def add_up(coded: CodedKey, position: int) -> Cells:
            return grouped.add_up(position, coded.factorized())

        def draft_of(cells: dict[int, Cells]) -> Draft:
            return cls(Summary(list(filter(len, cells.values())), [GrandTotal.of(labels, blueprint.total_moments)]))

        return KeyWork(dict(enumerate(blueprint.tallied_keys)), add_up, draft_of, rows.with_folds(blueprint).folds)

    def __sizeof__(self) -> int:
        return self.content.__sizeof__()

    @property
    def footprint(self) -> int | None:
        """The size of its cells, in the unit of `broadcast_rows`, if it has them."""
        if isinstance(self.content, LateLabels):
            return None
        return sum(cells.statistics.footprint for cells in self.content.cells)

    def summary(
        self, blueprint: Blueprint, times: BlockTimes, shard_of_segment: NDArray[np.int64] | None = None
    ) -> Summary:
        """The rows' summary. If their groups are segments, it takes the shard of each."""

        def shards_of(groups: NDArray[np.int64]) -> NDArray[np.int64]:
            return groups if shard_of_segment is None else shard_of_segment[groups]

        if isinstance(self.content, LateLabels):
            assert self.groups is not None
            summary = _summarize_late(self.content, shards_of(self.groups), blueprint, times)
        else:
            cells = [replace(cells, shards=shards_of(cells.shards)) for cells in self.content.cells]
            summary = replace(self.content, cells=cells)
        return summary.with_copy(blueprint) if blueprint.keeps_batch else summary


@dataclass(frozen=True)
class Drafts:
    """A `Draft` of the same rows for each encoder of a job."""

    by_encoder: Sequence[Draft]

    @classmethod
    def of(cls, rows: Rows, groups: NDArray[np.int64], blueprints: BlueprintSet) -> Drafts:
        """The drafts of some checked rows. Each row's group is its shard or, until that is known, its segment."""
        return cls(run_together(rows, [Draft.work(rows, groups, blueprint) for blueprint in blueprints]))

    def __sizeof__(self) -> int:
        return sum(draft.__sizeof__() for draft in self.by_encoder)

    @property
    def footprint(self) -> int | None:
        """The size of their cells, in the unit of `broadcast_rows`, if all have them."""
        footprints = [draft.footprint for draft in self.by_encoder if draft.footprint is not None]
        return sum(footprints) if len(footprints) == len(self.by_encoder) else None

    def addressed(self, mailing: Mailing, shard_of_segment: NDArray[np.int64] | None = None) -> list[Message]:
        """All that they hold, as messages. If the rows' groups are segments, it takes the shard of each."""
        by_encoder = zip(self.by_encoder, mailing.blueprints, mailing.times, strict=True)
        return [
            message
            for number, (draft, blueprint, times) in enumerate(by_encoder)
            for message in mailing.addressed(number, draft.summary(blueprint, times, shard_of_segment))
        ]


@dataclass(frozen=True)
class Mailing:
    """All that a task needs to know to send sums to the buckets."""

    blueprints: BlueprintSet
    #: For each encoder, what its late labels find their blocks by.
    times: Sequence[BlockTimes]
    #: The number of buckets.
    buckets: int

    def addressed(self, number: int, summary: Summary) -> list[Message]:
        """The summary of the encoder that has a number, as messages."""
        messages = summary.addressed(self.blueprints.blueprints[number], self.buckets)
        return [message.of_encoder(number) for message in messages]


class HistoryPart(NamedTuple):
    """A part of a fitted table, of a size that suits one task."""

    #: That of its encoder.
    number: int
    #: That of its key, or None for the waiting labels.
    position: int | None
    table: Table


class Surveyed(NamedTuple):
    """What the driver learns of a piece whose drafts stay with the workers."""

    extent: Extent
    #: For each encoder.
    findings: list[Findings]
    footprint: int | None


def send_piece(
    rows: Rows, first_position: int, shard_of_segment: NDArray[np.int64], *, mailing: Mailing, piece_count: int
) -> Result:
    """The task that summarizes a stored piece, and reports each encoder's `Findings`."""
    blueprints = mailing.blueprints
    rows = checked(rows, blueprints).starting_at(first_position)
    drafts = Drafts.of(rows, shards_of_rows(rows, blueprints.lead, shard_of_segment), blueprints)
    findings = [Findings.of(rows, blueprint, piece_count, may_change=False) for blueprint in blueprints]
    return Result(findings, drafts.addressed(mailing))


def draft_piece(rows: Rows, first_position: int, *, blueprints: BlueprintSet, piece_count: int) -> Result:
    """The task that reads a piece before the plan. It reports what it has `Surveyed`, and keeps its `Drafts`."""
    rows = checked(rows, blueprints).starting_at(first_position)
    extent, segments = extent_and_segments(rows, blueprints.lead)
    drafts = Drafts.of(rows, segments, blueprints)
    findings = [Findings.of(rows, blueprint, piece_count, may_change=True) for blueprint in blueprints]
    return Result(Surveyed(extent, findings, drafts.footprint), kept=drafts)


def checked(rows: Rows, blueprints: BlueprintSet) -> Rows:
    """Some rows, once it is certain that every encoder can use them."""
    for blueprint in blueprints:
        check_training_rows(rows, blueprint)
    return rows


def footprint_per_row(rows: Rows, *, blueprints: BlueprintSet) -> float:
    """The task that tries a piece out: the footprint of its cells over its number of rows. Labels must not be late."""
    surveyed = draft_piece(rows, 0, blueprints=blueprints, piece_count=1).report
    return float(surveyed.footprint / max(rows.size, 1))


def send_drafts(drafts: Drafts, shard_of_segment: NDArray[np.int64], *, mailing: Mailing) -> Result:
    """The task that sends a piece's cells, once the plan has given its segments their shards."""
    return Result(messages=drafts.addressed(mailing, shard_of_segment))


def send_history(part: HistoryPart, *, mailing: Mailing) -> Result:
    """The task that sends a part of a fitted table."""
    statistics = part.table.read()
    if part.position is None:
        blueprint = mailing.blueprints.blueprints[part.number]
        late = LateLabels.from_waiting(statistics, blueprint).compact()
        summary = _summarize_late(late, np.full(len(late), BEFORE_ALL), blueprint, mailing.times[part.number])
    else:
        summary = Summary([Cells.of_key(part.position, BEFORE_ALL, statistics)] if len(statistics) else [])
    return Result(messages=mailing.addressed(part.number, summary))


def _summarize_late(late: LateLabels, shards: NDArray[np.int64], blueprint: Blueprint, times: BlockTimes) -> Summary:
    """The summary of rows whose labels are late, given each row's shard. `late` has all rows, and is compact."""
    has_arrived = late.labels.is_labelled & (late.arrivals <= times.clock)
    arrival_shards, has_later_rows = times.place(late.arrivals)
    arrival_blocks = block_of(arrival_shards)
    leaves_its_block = has_arrived & (arrival_blocks != block_of(shards))
    labels = late.weighted(blueprint).blanked(~has_arrived)

    # Every row has a cell in its own shard, even if its label goes elsewhere, so that the shard gets its carry.
    staying = ShardedLabels(labels.blanked(leaves_its_block), shards)
    # A label that leaves is added to an extra shard of its new block, which has no rows.
    leaving_rows = np.flatnonzero(leaves_its_block)
    leaving = ShardedLabels(labels.take(leaving_rows), shard_of(arrival_blocks[leaving_rows], ROWLESS_PART))
    cells = []
    for position, key in enumerate(map(late.factorize, blueprint.tallied_keys)):
        cells.append(staying.add_up(position, key))
        cells.append(leaving.add_up(position, replace(key, codes=key.codes[leaving_rows])))

    travelling_rows = np.flatnonzero(leaves_its_block & has_later_rows)
    travelling = []
    if len(travelling_rows):
        travelling.append(TravellingLabels(late.take(travelling_rows), arrival_shards[travelling_rows]))
    total = GrandTotal.of(labels, blueprint.total_moments)
    return Summary(list(filter(len, cells)), [total], late.waiting(times.clock), travelling)
