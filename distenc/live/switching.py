"""The one change by which a publish takes effect, and which observed batches go on counting after it."""

from __future__ import annotations

import json
import math
import uuid
from collections.abc import Iterable
from dataclasses import replace

from distenc.live import entries
from distenc.live.claims import Claim
from distenc.live.served import Description, Served
from distenc.live.state import Spans, State, read_spans, spans_entry
from distenc.live.stores import Changes, Values


def switch(claim: Claim, description: Description, earlier: Served | None, new: Served) -> list[str]:
    """Make a new model the one that counts, and drop the batches that it holds. Returns any warnings that are due."""
    warnings: list[str] = []

    def decide(state: State, values: Values) -> Changes:
        handover = _Handover(earlier or new, new, read_spans(values[0]), state.batches)
        warnings[:] = handover.warnings()
        switched = replace(
            state,
            generation=new.generation,
            token=uuid.uuid4().hex,
            layout=state.layout if handover.keeps_sums else new.generation,
            batches={batch_id: state.batches[batch_id] for batch_id in handover.kept},
        )
        return {
            entries.STATE: switched.entry,
            entries.SPANS: spans_entry(handover.kept_spans),
            entries.MODEL: json.dumps(description | {"absorbed": handover.absorbed}).encode(),
        }

    claim.change([entries.SPANS], decide)
    return warnings


class _Handover:
    """What becomes of the open batches that a new model does not hold by their ids.

    If it has gained rows only in batches with ids, they all stay. But a new fit is taken to hold every row up to its
    last one. Only the batches that start after that stay. The others are *absorbed*, and so are those of the earlier
    model: a repeat of one of their rows is passed over.
    """

    def __init__(self, earlier: Served, new: Served, spans: Spans, open_batches: Iterable[str]) -> None:
        self._earlier = earlier
        self._new = new
        self._spans = spans
        #: Whether observed sums mean the same under the new model.
        self.keeps_sums = earlier.meaning_of_sums == new.meaning_of_sums
        before, after = earlier.models.journal, new.models.journal
        self._is_new_fit = (before.roots, before.unnamed) != (after.roots, after.unnamed)
        self.kept: list[str] = []
        self._dropped: list[str] = []
        for batch_id in open_batches:
            if batch_id not in new.held_batches:
                stays = self.keeps_sums and (not self._is_new_fit or self._starts_later(batch_id))
                (self.kept if stays else self._dropped).append(batch_id)

    @property
    def kept_spans(self) -> Spans:
        return {batch_id: span for batch_id, span in self._spans.items() if batch_id in self.kept}

    @property
    def absorbed(self) -> dict[str, float]:
        """The new model's `Served.absorbed`."""
        timeline = self._new.timeline
        last = timeline.last if timeline else math.inf
        absorbed = {batch_id: min(time, last) for batch_id, time in self._earlier.absorbed.items()}
        if self._is_new_fit:
            absorbed |= dict.fromkeys(self._earlier.held_batches, last)
        if timeline:  # without times, an open batch's further rows could not be told from its repeats
            absorbed |= dict.fromkeys(self._dropped, last)
        return absorbed

    def warnings(self) -> list[str]:
        warnings = []
        if self._dropped:
            reason = "is a new fit, which may hold them" if self.keeps_sums else "adds up other sums"
            warnings.append(
                f"The observed rows of the batches {self._dropped} no longer count, since the model {reason}. If it "
                "lacks some, observe those again under the id of the next batch, or wait for a model that has them."
            )
        if doubled := list(filter(self._ends_within, self.kept)):
            warnings.append(
                f"The observed batches {doubled} end before the model's latest row, but its batches are: "
                f"{self._new.models.journal.listed}. If those hold the same rows, they now count twice. Give observe "
                "the ids that the updates get. If they are only late rows or labels, all is well."
            )
        return warnings

    def _starts_later(self, batch_id: str) -> bool:
        """Whether all of a batch's rows are known to come after the model's."""
        timeline = self._new.timeline
        return timeline is not None and batch_id in self._spans and self._spans[batch_id][0] > timeline.last

    def _ends_within(self, batch_id: str) -> bool:
        """Whether a batch is known to have no row after the model's last."""
        timeline = self._new.timeline
        return timeline is not None and batch_id in self._spans and self._spans[batch_id][1] <= timeline.last
