"""Scoring rows from a store: their categories' published, observed and waiting sums, added up and faded.

Each encoder takes all rows and keys at once:

    places       by row and table: each key's, and then that of all rows
    parts        for each place, the sums that its row sees of each kind
    sums         by channel, field, row and table
    terms        by row and term, of all keys in turn
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from distenc import errors
from distenc.errors import InvalidValueError
from distenc.export import row_values
from distenc.export.row_values import Row
from distenc.kernels.arrays import Floats
from distenc.live import entries
from distenc.live.served import Served, ServedEncoder
from distenc.live.state import State, clock_of, read_spans
from distenc.live.stores import Store
from distenc.spec.durations import Duration
from distenc.spec.keys import as_written
from distenc.stats.formulas import Growth, Sums, faded_channels


def score(store: Store, served: Served, rows: Sequence[Row], max_gap: Duration | None) -> list[dict[str, float]] | None:
    """The outputs of some rows, from one read. None if another model counts by now."""
    timings = [encoder.recipe.timing for encoder in served.encoders]
    needs_times = not served.refreshes and any(timing.fades or timing.delays for timing in timings)
    times = list(map(served.timeline.time_of, rows)) if served.timeline and needs_times else []
    questions = [_Question(served, encoder, rows, times) for encoder in served.encoders]

    keys = [key for question in questions for key in question.keys]
    ranges = [waiting for question in questions for waiting in question.ranges]
    state_entry, spans_entry, *values = store.read([entries.STATE, entries.SPANS, *keys], ranges)
    state = State.of(state_entry)
    if state.token != served.token:
        return None
    if not rows:
        return []
    clock = clock_of(read_spans(spans_entry)) if times else None
    if served.timeline and times:
        served.timeline.check_are_near(times, clock, max_gap, moves_clock=False)

    outputs: list[dict[str, float]] = [{} for _ in rows]
    found, found_marks = values[: len(keys)], values[len(keys) :]
    for question in questions:
        own, found = found[: len(question.keys)], found[len(question.keys) :]
        own_marks, found_marks = found_marks[: len(question.ranges)], found_marks[len(question.ranges) :]
        sums = question.seen_sums(state, clock, iter(own), iter(own_marks))
        for row, terms, of_row in zip(rows, question.terms(sums, clock).tolist(), outputs, strict=True):
            of_row |= row_values.finished(question.encoder.blueprint, terms, row)
    return outputs


class _Question:
    """What one encoder asks a store about some rows, and what it makes of the answer."""

    def __init__(self, served: Served, encoder: ServedEncoder, rows: Sequence[Row], times: Sequence[float]) -> None:
        self.encoder = encoder
        #: Empty unless the values depend on the rows' own times.
        self._times = times
        self._members = list(map(encoder.members_of, rows))
        places_by_row = list(map(encoder.places, self._members))
        prefixes = entries.PUBLISHED, served.observed_prefix
        #: For each place, the key of its published sums and that of its observed sums.
        self.keys = [prefix + place for places in places_by_row for place in places for prefix in prefixes]
        #: With late labels, for each place the range of its marks that arrive before its row.
        self.ranges: list[tuple[bytes, bytes]] = []
        #: For each row, what the stamps of the labels that it sees sort before, whatever the clock.
        self._stamps = [entries.SETTLED] * len(rows)
        if times and encoder.recipe.timing.delays:
            self._stamps = list(map(entries.stamp, times))
            waiting = entries.numbered(entries.WAITING, served.generation)
            for places, stamp in zip(places_by_row, self._stamps, strict=True):
                self.ranges += [(waiting + place, waiting + place + stamp) for place in places]

    def seen_sums(
        self, state: State, clock: float | None, found: Iterator[bytes | None], found_marks: Iterator[bytes | None]
    ) -> Floats:
        """By channel, field, row and table, the sums that the rows see, given what the `keys` and `ranges` found."""
        encoder = self.encoder
        size = encoder.size_of_sums
        # What a place without a published entry has. The sums of all rows are in the model itself.
        default_by_table = [bytes(size)] * len(encoder.readers) + [encoder.total]
        parts: list[bytes] = []
        sizes = []
        through_clock = entries.through(clock)
        for stamp in self._stamps:
            arrived_before = max(through_clock, stamp)
            for default in default_by_table:
                earlier_parts = len(parts)
                parts.append(entries.visible_in(next(found), state.generation) or default)
                if observed := next(found):
                    for tag, sums in entries.arrived(observed, size, arrived_before):
                        if tag in state.open_tags:
                            parts.append(sums)
                if self.ranges and (mark := next(found_marks)):
                    parts.append(mark[-size:])
                sizes.append(len(parts) - earlier_parts)
        return encoder.pooled(parts, sizes).reshape(len(self._stamps), -1, *encoder.shape).transpose(2, 3, 0, 1)

    def terms(self, sums: Floats, clock: float | None) -> Floats:
        """By row, the terms of all keys, given the `seen_sums`."""
        encoder = self.encoder
        if encoder.recipe.unseen == "error":
            self._check_are_seen(sums)

        growths = self._growths(clock)
        overall = encoder.model.overall
        baseline = overall.baseline | overall.baseline_of(encoder.moving_terms, _channels(sums[..., -1:]), growths)
        terms = np.empty((len(self._members), encoder.recipe.layout.term_count))
        for positions, rule, term_places in encoder.key_groups:
            seen = faded_channels(_channels(sums.take(positions, axis=3)), growths)
            is_missing = self._is_missing[:, positions] if encoder.blueprint.overrides_missing else None
            by_term = encoder.rules.values(rule, seen, baseline, is_missing)
            for places, values in zip(term_places, by_term, strict=True):
                terms[:, places] = values
        return terms

    @cached_property
    def _is_missing(self) -> NDArray[np.bool_]:
        """By row and key, whether a member is null."""
        return np.array([[entries.NULL in members for members in by_key] for by_key in self._members])

    def _growths(self, clock: float | None) -> list[Growth]:
        """For each channel, a column of the times to which the rows' labels fade. It is empty if none do."""
        encoder = self.encoder
        if not encoder.recipe.timing.fades:
            return []
        # No sums can be told as of a time before their latest row.
        earliest = encoder.scoring_time if clock is None else max(encoder.scoring_time, clock)
        eras, factors = encoder.growths_at([max(time, earliest) for time in self._times] or [earliest])
        return list(map(Growth, eras.T[:, :, np.newaxis], factors.T[:, :, np.newaxis]))

    def _check_are_seen(self, sums: Floats) -> None:
        """Refuse an unseen category of a key whose policy is "error"."""
        model = self.encoder.model
        for position, key in enumerate(model.recipe.keys):
            scoring = model.scoring(position)
            is_known = scoring.is_seen_by_all_targets(_channels(sums[..., position]))
            if self.encoder.blueprint.overrides_missing:
                is_known |= self._is_missing[:, position]
            if scoring.unseen_policy == "error" and not is_known.all():
                raise InvalidValueError(errors.unseen_category(as_written(key)))


def _channels(sums: Floats) -> list[Sums]:
    """Sums by channel and field, as the formulas read them."""
    return list(map(Sums.of, sums))
