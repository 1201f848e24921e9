"""A bucket's task: for each of its categories, the total and what each cell's rows see of other shards.

A *cell* is the sums of one category's labels in one shard, and with folds in one fold. Categories are spread by their
hash over tasks called *buckets*, so that a bucket has every cell of its categories.

A cell's *carry* is sent back to its shard. In an order it is the category's sums in all earlier blocks, and with folds
those in all other folds. The totals are reported to the driver, and are the model.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from distenc import kernels
from distenc.kernels.arrays import Codes
from distenc.pieces.buckets import Buckets, Role
from distenc.pieces.cells import Cells, by_key
from distenc.pieces.messages import Inbox, Message, OfEncoder, Parcel, Result, TableRows
from distenc.pieces.shards import block_of, has_rows, part_of
from distenc.pieces.summarize import TravellingLabels
from distenc.spec.blueprint import Blueprint
from distenc.spec.blueprint_sets import BlueprintSet
from distenc.spec.visibility import CodedCells
from distenc.stats.factorizing import Factorized, factorize
from distenc.stats.grouping import stable_sequence
from distenc.stats.statistics import Statistics, concatenate, merge


@dataclass(frozen=True)
class FoldTotals:
    """The statistics of the folds themselves, which one bucket reports."""

    statistics: Statistics


def carry_to_pieces(bucket: int, parcels: Sequence[Parcel], *, blueprints: BlueprintSet, buckets: Buckets) -> Result:
    """A bucket's task in a job over pieces: what `carry` gives, with each message addressed to its shard's piece."""
    report, messages, _ = carry(bucket, Inbox.of(parcels), blueprints=blueprints, buckets=buckets)
    return Result(report, [replace(message, addresses=part_of(message.addresses)) for message in messages])


def carry(bucket: int, inbox: Inbox, *, blueprints: BlueprintSet, buckets: Buckets) -> Result:
    """A bucket's report, which is a parcel for the driver, and its messages, which are addressed to shards."""
    report = [content for content in inbox.contents if not isinstance(content, OfEncoder)]
    messages = []
    for number, blueprint in enumerate(blueprints):
        result = _carry_of_encoder(bucket, inbox.of_encoder(number), blueprint, buckets.of_encoder(number))
        report += [OfEncoder(number, content) for content in result.report]
        messages += [message.of_encoder(number) for message in result.messages]
    return Result(report, messages)


def _carry_of_encoder(bucket: int, inbox: Inbox, blueprint: Blueprint, buckets: Buckets) -> Result:
    messages = [Message(labels.shards, labels) for labels in inbox.of_class(TravellingLabels)]
    totals = {}
    for position, cells in by_key(inbox.of_class(Cells)).items():
        if position < len(blueprint.carried_keys):
            totals[position], carries = run_through_shards(position, cells, blueprint)
            messages.append(Message(carries.shards, carries))
        else:
            totals[position] = merge(blueprint.key_at(position), [some.statistics for some in cells])

    report = [content for content in inbox.contents if not isinstance(content, Cells | TravellingLabels | TableRows)]
    report += buckets.hand_over(bucket, Role.TOTALS, _of_keys(totals, 0, blueprint))
    report += buckets.hand_over(bucket, Role.BATCH, _of_keys(totals, len(blueprint.tallied_keys), blueprint))
    if waiting := [labels.rows for labels in inbox.of_class(TableRows)]:
        report += buckets.hand_over(bucket, Role.WAITING, {0: concatenate(blueprint.waiting_key, waiting)})
    if blueprint.has_folds and len(blueprint.keys) in totals:
        report.append(FoldTotals(totals[len(blueprint.keys)]))
    return Result(report, messages)


def run_through_shards(position: int, cells: Sequence[Cells], blueprint: Blueprint) -> tuple[Statistics, Cells]:
    """The totals and the carries of the key at a position, from all its cells."""
    received = concatenate(blueprint.key_at(position), [some.statistics for some in cells])
    shards = np.concatenate([some.shards for some in cells])
    factorized = factorize(received.categories, len(received))  # gives each category a code
    codes = factorized.codes

    # A shard's number has its block in the high bits, so cells that are sorted by shard are sorted by block.
    if (shards[1:] < shards[:-1]).any():
        received, codes, shards = _sorted_by_shard(received, factorized, shards)

    by_code = received.with_rows(factorized.categories, np.zeros((factorized.size, *received.sums.shape[1:])))
    totals, seen = blueprint.visibility.totals_and_carries(CodedCells(by_code, codes, block_of(shards), received.sums))

    # A shard that holds only a history or late labels has no rows to encode, and needs no carry.
    is_wanted = has_rows(shards)
    carries = received.with_rows(received.categories, seen).select(is_wanted)
    return totals, Cells.of_key(position, shards[is_wanted], carries)


def _sorted_by_shard(
    cells: Statistics, factorized: Factorized, shards: NDArray[np.int64]
) -> tuple[Statistics, Codes, NDArray[np.int64]]:
    """Some cells by rising shard, with their codes and shards. Those that several senders have sums for are merged."""
    by_shard = stable_sequence(shards)
    numbers, codes, sorted_shards = kernels.number_cells(factorized.codes, factorized.size, by_shard, shards[by_shard])
    sums = np.zeros((len(codes), *cells.sums.shape[1:]))
    cells.aggregate.merge(numbers, cells.sums.take(by_shard, axis=0), sums)
    return cells.with_rows((member.take(codes) for member in factorized.categories), sums), codes, sorted_shards


def _of_keys(totals: dict[int, Statistics], first: int, blueprint: Blueprint) -> dict[int, Statistics]:
    """By the position of each of the blueprint's `keys`, its labelled totals among those from the `first` on."""
    positions = range(len(blueprint.keys))
    return {position: totals[first + position].labelled() for position in positions if first + position in totals}
