"""The training values of a piece's rows, from the carries that the buckets have sent it."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cache, partial

import numpy as np
from numpy.typing import NDArray

from distenc import errors, kernels
from distenc.errors import InvalidValueError
from distenc.kernels.arrays import Floats
from distenc.pieces.cells import Cells, by_key
from distenc.pieces.messages import Inbox, OfEncoder, Parcel
from distenc.pieces.summarize import TravellingLabels
from distenc.pieces.survey import Checksum, shards_of_rows
from distenc.rows import thinning
from distenc.rows.coding import CodedKey, KeyWork, run_together
from distenc.rows.order import Order
from distenc.rows.rows import Rows
from distenc.rows.scan import Scan
from distenc.rows.terms import Outputs, Terms, TermSet
from distenc.rows.thinning import Chosen, Thinned
from distenc.rows.timeline import Timeline
from distenc.spec.blueprint_sets import BlueprintSet
from distenc.spec.visibility import ALL_ROWS
from distenc.stats.grouping import rows_by_number
from distenc.stats.statistics import Statistics, concatenate
from distenc.values.training import TrainingRules


@dataclass(frozen=True)
class Encoding:
    """The last step of a job that gives training values. It is small, so every task has a copy."""

    blueprints: BlueprintSet
    #: The rules of each encoder.
    rules: Sequence[TrainingRules]

    def of_piece(
        self,
        rows: Rows,
        first_position: int,
        shard_of_segment: NDArray[np.int64],
        checksums: Sequence[Checksum | None],
        parcels: Sequence[Parcel],
    ) -> Outputs:
        """The outputs of a piece, which is encoded a shard at a time."""
        shards = list(self._shards(rows.starting_at(first_position), shard_of_segment, checksums, parcels))
        if len(shards) == 1:
            return self.of_shard(*shards[0][1:])
        outputs = np.empty((len(self.blueprints.outputs), rows.size), self.blueprints.dtype)
        for positions, shard_rows, inbox in shards:
            outputs[:, positions] = self.of_shard(shard_rows, inbox)
        return outputs

    def thinned_piece(
        self,
        rows: Rows,
        first_position: int,
        shard_of_segment: NDArray[np.int64],
        checksums: Sequence[Checksum | None],
        parcels: Sequence[Parcel],
        *,
        share: float,
    ) -> list[Thinned]:
        """About a share of each of a piece's shards, with the blueprints' columns `beside` the outputs."""
        shards = self._shards(rows.starting_at(first_position), shard_of_segment, checksums, parcels)
        parts = []
        for _, shard_rows, inbox in shards:
            chosen = thinning.choose(shard_rows, share)
            if chosen is None or len(chosen):
                outputs = self.of_shard(shard_rows, inbox, chosen)
                parts.append(Thinned.of(thinning.only(shard_rows, chosen), self.blueprints.beside, outputs))
        return parts

    def of_shard(self, rows: Rows, inbox: Inbox, chosen: Chosen = None) -> Outputs:
        """The outputs of a shard's rows. Its inbox has each cell's carry, and the late labels of other blocks."""
        terms = TermSet(self.blueprints, thinning.only(rows, chosen))
        order = cache(partial(Order.of, rows, self.blueprints.lead.visibility))
        works = []
        for number, (rules, own_terms) in enumerate(zip(self.rules, terms.by_encoder, strict=True)):
            shard = _Shard(rows, chosen, inbox.of_encoder(number), rules, own_terms)
            works.append(shard.scan_work(order()) if rules.blueprint.scans else shard.cell_work())
        run_together(rows, works)
        return terms.outputs()

    def _shards(
        self,
        rows: Rows,
        shard_of_segment: NDArray[np.int64],
        checksums: Sequence[Checksum | None],
        parcels: Sequence[Parcel],
    ) -> Iterator[tuple[NDArray[np.int64], Rows, Inbox]]:
        """For each of a piece's shards: the positions of its rows in the piece, those rows, and its inbox."""
        for checksum, blueprint in zip(checksums, self.blueprints, strict=True):
            if checksum:
                checksum.check(rows.with_folds(blueprint), blueprint)
        inbox = Inbox.of(parcels)
        rows_by_shard = rows_by_number(shards_of_rows(rows, self.blueprints.lead, shard_of_segment))
        for shard, positions in rows_by_shard.items():
            if len(rows_by_shard) == 1:
                yield positions, rows, inbox
            else:
                received = inbox.of_class(OfEncoder)
                of_shard = (part.take(np.flatnonzero(part.content.shards == shard)) for part in received)
                yield positions, rows.take(positions), Inbox(list(filter(len, of_shard)))


class _Shard:
    """One encoder's view of a shard."""

    def __init__(self, rows: Rows, chosen: Chosen, inbox: Inbox, rules: TrainingRules, terms: Terms) -> None:
        self._blueprint = rules.blueprint
        self._rows = rows.with_folds(rules.blueprint)
        self._chosen = chosen
        self._inbox = inbox
        self._rules = rules
        self._terms = terms
        self._cells_by_key = by_key(inbox.of_class(Cells))
        if len(self._cells_by_key) < len(self._blueprint.carried_keys):
            raise InvalidValueError(errors.CHANGED_BLOCK)

    def cell_work(self) -> KeyWork[None]:
        """The work of an encoder under which all rows of a cell have the same training values."""

        def look_up_key(coded: CodedKey, position: int) -> None:
            seen = self._carries(position)
            values = self._rules.cell_values(position, self._rules.by_key[position], seen)
            by_code = coded.by_code(seen.categories, values)
            kernels.gather(by_code, thinning.codes_of(coded, self._chosen), self._terms.of_key(position))

        return KeyWork(dict(enumerate(self._blueprint.carried_keys)), look_up_key, lambda _: None, self._rows.folds)

    def scan_work(self, order: Order) -> KeyWork[None]:
        """The work of an ordered encoder."""
        blueprint = self._blueprint
        foreign = [travelling.labels for travelling in self._inbox.of_class(TravellingLabels)]
        timeline = Timeline.of(self._rows, blueprint, order, self._rows.labels(blueprint), foreign)
        scan = Scan(self._rules, timeline.only(self._chosen))

        def carry_of(coded: CodedKey, position: int) -> Floats:
            carries = self._carries(position)
            return coded.by_code(carries.categories, carries.sums)

        def scan_key(coded: CodedKey, position: int) -> None:
            scan.write(coded, carry_of(coded, position), self._rules.by_key[position], self._terms.of_key(position))

        if blueprint.visible_terms:
            all_rows = CodedKey.of(self._rows, ALL_ROWS)
            scan.find_row_baselines(all_rows, carry_of(all_rows, len(blueprint.keys)))
        return KeyWork(dict(enumerate(blueprint.keys)), scan_key, lambda _: None)

    def _carries(self, position: int) -> Statistics:
        key = self._blueprint.carried_keys[position]
        return concatenate(key, [cells.statistics for cells in self._cells_by_key[position]])
