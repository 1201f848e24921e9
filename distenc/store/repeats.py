"""Noticing that a new batch has the rows of one that the model holds under another id.

Only sums are kept of a batch, and two quiet days have equal ones. So the sums must fit, and something more must tell.
"""

from __future__ import annotations

import re
from collections.abc import Mapping

import numpy as np

from distenc.backends.queries import Cutoff
from distenc.errors import InvalidValueError
from distenc.internal import Addition
from distenc.model.comparing import Overlap
from distenc.model.overall import Overall
from distenc.storage.ledgers import Outline, Record
from distenc.storage.model_folders import ModelFolder

#: This number of categories with the same unusual labels in two batches is no chance.
_TELLING_CATEGORIES = 10
#: Nor is it chance if all sums agree, and the categories have this number of different means.
_DISTINCT_VALUES = 5
#: Without times to go by, this number of the latest batches are compared, and any others that look alike.
_LATEST_BATCHES = 14


def check(folder: ModelFolder, records: Mapping[str, str], addition: Addition, source: str | None) -> None:
    """Refuse a batch that has the rows of one of some saved records, whose names are given by their batches' ids.

    `source` is the signature of the batch's input.
    """
    assert addition.history is not None
    batch = addition.alone.lead.overall
    if batch.recipe.visibility.has_clock and batch.order_range.is_later_than(addition.history.lead.overall.order_range):
        return
    for age, (batch_id, name) in enumerate(reversed(list(records.items()))):
        outline = folder.outline(name)
        is_named_alike = _parts_of_id(batch_id) == _parts_of_id(str(addition.batch_id))
        is_known = is_named_alike or (source is not None and source == outline.source)
        is_close = is_known or age < _LATEST_BATCHES
        if _is_suspect(outline, batch, is_close=is_close) and _is_repeat(folder.record(name), addition, is_known):
            raise InvalidValueError(
                f"The model holds rows of this batch as batch {batch_id!r}, and they would count twice. To correct or "
                "complete that one, pass all its rows under its own id, with replace=True. If these are other rows, "
                "pass them there beside its own."
            )


def _is_repeat(held: Record, addition: Addition, is_known: bool) -> bool:
    """Whether a batch has all rows of a held one, or only rows of it. `is_known` is a sign besides their sums."""
    rewriter = addition.backend.rewriter
    if found := held.model.overlap_with(addition.alone, rewriter):
        has_same_variety = found.is_whole and found.distinct_values >= _DISTINCT_VALUES
        is_telling = found.telling_categories >= _TELLING_CATEGORIES or has_same_variety
        return is_known or is_telling or _has_same_times(held, addition, found)
    within_held = addition.alone.overlap_with(held.model, rewriter)
    return bool(within_held and within_held.telling_categories >= _TELLING_CATEGORIES)


def _is_suspect(held: Outline, batch: Overall, *, is_close: bool) -> bool:
    """Whether a batch may have all rows of a held one, by their totals and times. `is_close` is any other sign."""
    held_range, held_total = held.overall.order_range, held.overall.total
    if batch.recipe.visibility.has_clock:
        are_apart = batch.order_range.is_later_than(held_range) or held_range.is_later_than(batch.order_range)
        return not are_apart
    if held_total.sums.shape != batch.total.sums.shape or not held_total.counts.any():
        return False
    return is_close or np.allclose(held_total.sums, batch.total.sums, rtol=1e-9, atol=0)


def _has_same_times(held: Record, addition: Addition, found: Overlap) -> bool:
    """Whether a batch starts and ends as a held one does, or has exactly as many rows within that one's range."""
    held_range = held.model.lead.overall.order_range
    if not held_range:
        return False
    new_ends = [ends.to_pylist() for ends in addition.alone.lead.overall.order_range.ends]
    has_same_ends = [ends.to_pylist() for ends in held_range.ends] == new_ends
    if has_same_ends and not held_range.is_one_value:  # all days that go by their date alone have the same ends
        return True
    if held.rows is None:
        return has_same_ends and found.is_whole
    queries = addition.backend.queries()
    rows_before = queries.count_late(Cutoff.before(held_range))
    return queries.count_late(Cutoff.through(held_range)) - rows_before == held.rows


def _parts_of_id(batch_id: str) -> list[str]:
    """The words and numbers of an id, which are the same for 2025-03-01, 2025/3/1 and 20250301."""
    with_separators = re.sub(r"^(\d{4})(\d\d)(\d\d)$", r"\1-\2-\3", batch_id)
    return [part.lstrip("0") for part in re.findall(r"\d+|[^\W\d_]+", with_separators.casefold())]
