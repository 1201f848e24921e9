"""The training values of a piece's rows, from the carries that the buckets have sent it."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from distenc import errors
from distenc.errors import InvalidValueError
from distenc.pieces.cells import Cells, by_key
from distenc.pieces.messages import Inbox, Parcel
from distenc.pieces.summarize import TravellingLabels
from distenc.pieces.survey import Checksum, shards_of_rows
from distenc.rows.lookup import write_terms
from distenc.rows.rows import Rows
from distenc.rows.scan import CodedKey, Scan
from distenc.rows.terms import Outputs, Terms
from distenc.rows.threads import for_each_key
from distenc.rows.timeline import Timeline
from distenc.spec.visibility import ALL_ROWS
from distenc.stats.grouping import rows_by_number
from distenc.stats.statistics import Statistics, concatenate
from distenc.values.training import TrainingRules


def encode_piece(
    rows: Rows,
    first_position: int,
    shard_of_segment: NDArray[np.int64],
    checksum: Checksum | None,
    parcels: Sequence[Parcel],
    *,
    rules: TrainingRules,
) -> Outputs:
    """The outputs of a piece, which is encoded a shard at a time."""
    blueprint = rules.blueprint
    rows = rows.with_folds(blueprint, first_position)
    if checksum:
        checksum.check(rows, blueprint)
    inbox = Inbox.of(parcels)
    rows_by_shard = rows_by_number(shards_of_rows(rows, blueprint, shard_of_segment))
    if len(rows_by_shard) == 1:
        return encode_shard(rows, inbox, rules)
    outputs = np.empty((len(blueprint.outputs), rows.size), blueprint.dtype)
    for shard, positions in rows_by_shard.items():
        of_shard = (content.take(np.flatnonzero(content.shards == shard)) for content in inbox.contents)
        outputs[:, positions] = encode_shard(rows.take(positions), Inbox(list(filter(len, of_shard))), rules)
    return outputs


def encode_shard(rows: Rows, inbox: Inbox, rules: TrainingRules) -> Outputs:
    """The outputs of a shard's rows. Its inbox has each cell's carry, and the late labels of other blocks."""
    blueprint = rules.blueprint
    keys = blueprint.carried_keys
    cells_by_key = by_key(inbox.of_class(Cells))
    if len(cells_by_key) < len(keys):
        raise InvalidValueError(errors.CHANGED_BLOCK)
    terms = Terms(blueprint, rows.size)

    def carries(position: int) -> Statistics:
        return concatenate(keys[position], [cells.statistics for cells in cells_by_key[position]])

    def look_up_key(rows: Rows, position: int) -> None:
        write_terms(rows, rules.cell_lookup(position, carries(position)), terms.of_key(position))

    def scan_key(rows: Rows, position: int) -> None:
        coded = CodedKey.with_carry(rows, blueprint.keys[position], carries(position))
        scan.write(coded, rules.by_key[position], terms.of_key(position))

    if blueprint.scans:
        foreign = [travelling.labels for travelling in inbox.of_class(TravellingLabels)]
        scan = Scan(rules, Timeline.of(rows, blueprint, rows.labels(blueprint), foreign))
        if blueprint.visible_terms:
            scan.find_row_baselines(CodedKey.with_carry(rows, ALL_ROWS, carries(len(blueprint.keys))))
    for_each_key(rows, blueprint.keys, scan_key if blueprint.scans else look_up_key)
    return terms.outputs()
