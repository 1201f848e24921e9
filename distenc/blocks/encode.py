"""Step four of the block scan: the training values of one shard's rows."""

from __future__ import annotations

from distenc import errors
from distenc.blocks.cells import Cells, by_key
from distenc.blocks.messages import Inbox
from distenc.blocks.summarize import TravellingLabels
from distenc.errors import InvalidValueError
from distenc.model.training import ALL_ROWS, ScanRules, scanned_keys
from distenc.rows.rows import Rows
from distenc.rows.scan import CodedKey, Scan
from distenc.rows.terms import Outputs, Terms
from distenc.rows.threads import for_each_key
from distenc.rows.timeline import Timeline
from distenc.stats.statistics import concatenate


def encode_shard(rows: Rows, inbox: Inbox, rules: ScanRules) -> Outputs:
    """Walk a shard's rows in order. Its inbox has each category's carry, and the late labels of other blocks."""
    recipe = rules.recipe
    keys = scanned_keys(recipe)
    carries = by_key(inbox.of_class(Cells))
    if len(carries) < len(keys):
        raise InvalidValueError(errors.CHANGED_BLOCK)

    def coded(rows: Rows, position: int) -> CodedKey:
        carry = concatenate(keys[position], [cells.statistics for cells in carries[position]])
        return CodedKey.with_carry(rows, keys[position], carry)

    foreign = [travelling.labels for travelling in inbox.of_class(TravellingLabels)]
    scan = Scan(recipe, Timeline.of(rows, recipe, rows.labels(recipe), foreign), rules.baseline)
    if ALL_ROWS in keys:
        scan.find_row_baselines(coded(rows, keys.index(ALL_ROWS)))
    terms = Terms(recipe, rows.size)

    def write_key(rows: Rows, position: int) -> None:
        scan.write(coded(rows, position), rules.rules[position], terms.of_key(position))

    for_each_key(rows, recipe.keys, write_key)
    return terms.outputs()
