"""Adding events to a store's observed sums, in one change and each only once."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence

import numpy as np

from distenc import errors
from distenc.errors import InvalidValueError
from distenc.live import entries
from distenc.live.events import Event
from distenc.live.served import Served, ServedEncoder
from distenc.live.state import State, clock_of, read_spans, spans_entry
from distenc.live.stores import Changes, Store, Values
from distenc.spec.durations import Duration

#: The most times at which a category's observed labels have yet to arrive. They are read with each of its rows.
MOST_WAITING = 100_000


def observe(
    store: Store, served: Served, events: Sequence[Event], batch_id: str, max_gap: Duration | None
) -> list[bool] | None:
    """For each event, whether it added anything. None, without any change, if another model counts by now."""
    prefix = served.observed_prefix
    new_events = [event for event in events if not served.holds(batch_id, event.time)]
    places = {place for event in new_events for added in event.contributions for place in added.places}
    keys = [entries.STATE, entries.SPANS, *{event.key for event in new_events}, *map(prefix.__add__, places)]

    def decide(values: Values) -> tuple[Changes, list[bool] | None]:
        held = dict(zip(keys, values, strict=True))
        state = State.of(held[entries.STATE])
        if state.token != served.token:
            return {}, None
        change = _Change(held, prefix, state, batch_id)
        have_added = [not served.holds(batch_id, event.time) and change.add(event) for event in events]

        spans = read_spans(held[entries.SPANS])
        if served.timeline and change.times:
            served.timeline.check_are_near(change.times, clock_of(spans), max_gap, moves_clock=True)
            ends = [*change.times, *spans.get(batch_id, ())]
            spans[batch_id] = min(ends), max(ends)
        changes: dict[bytes, bytes | None] = {entries.SPANS: spans_entry(spans), **change.new_entries(clock_of(spans))}
        if change.state is not state:
            changes[entries.STATE] = change.state.entry
        return {key: value for key, value in changes.items() if value != held[key]}, have_added

    return store.change(keys, decide)


class _Change:
    """What the events of one batch add to the entries that a store holds."""

    def __init__(self, held: Mapping[bytes, bytes | None], prefix: bytes, state: State, batch_id: str) -> None:
        self.state = state
        #: The times of the events that are no mere repeats.
        self.times: list[float] = []
        self._held = held
        self._prefix = prefix
        self._batch_id = batch_id
        self._event_entries: dict[bytes, bytes] = {}
        #: By encoder and place, the arrival and the sums of each new row.
        self._added: dict[ServedEncoder, dict[bytes, list[tuple[bytes, bytes]]]] = defaultdict(dict)

    def add(self, event: Event) -> bool:
        """Add what has not been counted of an event, and tell whether there was any such thing."""
        counted_before = self._counted(event)
        counted = counted_before or 0
        for contribution in event.contributions:
            if uncounted := contribution.labelled & ~counted:
                counted |= uncounted
                new_row = contribution.arrival, contribution.sums_of(uncounted)
                by_place = self._added[contribution.encoder]
                for place in contribution.places:
                    by_place.setdefault(place, []).append(new_row)
        if counted != counted_before:  # also a new row without a label moves the clock
            self.state = self.state.with_batch(self._batch_id)
            self._event_entries[event.key] = entries.event_entry(self.state.tag_of(self._batch_id), counted)
            if event.time is not None:
                self.times.append(event.time)
        return counted != (counted_before or 0)

    def new_entries(self, clock: float | None) -> dict[bytes, bytes]:
        """The new entries of the events and of their categories. The labels that arrive by the clock are settled."""
        changed = dict(self._event_entries)
        for encoder in self._added:
            changed.update(self._observed_entries(encoder, entries.through(clock)))
        return changed

    def _counted(self, event: Event) -> int | None:
        """The bits of the channels in which an event counts already. None if it is new."""
        if entry := self._event_entries.get(event.key) or self._held[event.key]:
            tag, counted = entries.read_event(entry)
            if tag in self.state.open_tags:  # else its batch has gone, with all that it had counted
                return counted
        return None

    def _observed_entries(self, encoder: ServedEncoder, settled_before: bytes) -> Iterator[tuple[bytes, bytes]]:
        """The key and the new entry of each category of an encoder. All their sums are added up in one go."""
        size = encoder.size_of_sums
        tag = self.state.tag_of(self._batch_id)
        observed_by_key = {}
        records = []
        parts = []
        sizes = []
        for place, new_rows in self._added[encoder].items():
            key = self._prefix + place
            observed = observed_by_key[key] = entries.Observed(self._held[key], size)
            for head, of_record in _parts_by_head(observed, new_rows, tag, settled_before).items():
                records.append((observed, head))
                parts += of_record
                sizes.append(len(of_record))

        sums = encoder.pooled(parts, sizes)
        if not np.isfinite(sums).all():
            channel = encoder.recipe.layout.channels[np.isfinite(sums).all(axis=(0, 2)).argmin()]
            raise InvalidValueError(errors.too_large_to_add(channel.target.name))
        all_sums = sums.tobytes()
        for number, (observed, head) in enumerate(records):
            observed.put(head, all_sums[number * size : (number + 1) * size])
        if max(map(len, observed_by_key.values())) > MOST_WAITING:
            raise InvalidValueError(
                f"More than {MOST_WAITING:,} observed labels arrive after the latest observed row, the most that a "
                "store takes. Observe each row when it happens, without its label, and again once that is known."
            )
        return ((key, observed.entry) for key, observed in observed_by_key.items())


def _parts_by_head(
    observed: entries.Observed, new_rows: Sequence[tuple[bytes, bytes]], tag: bytes, settled_before: bytes
) -> dict[bytes, list[bytes]]:
    """Take out the records that a batch's new rows change, and give the sums that each new record is made of."""
    by_head: dict[bytes, list[bytes]] = {}
    for own_tag, sums in observed.take_arrived(settled_before):
        by_head.setdefault(entries.SETTLED + own_tag, []).append(sums)
    for arrival, sums in new_rows:
        head = (entries.SETTLED if arrival < settled_before else arrival) + tag
        if head not in by_head:
            by_head[head] = observed.take(head)
        by_head[head].append(sums)
    return by_head
