"""Deleting what a publish has made stop counting. No reader takes any of it for more than it is."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import partial

from distenc.live import entries
from distenc.live.claims import Claim
from distenc.live.served import Served
from distenc.live.state import State
from distenc.live.stores import Changes, Values, in_batches

#: Observers keep changing some entries. A change of more at once would keep clashing with theirs.
_EDITS_AT_A_TIME = 100

#: Takes the state, a key and its entry, and gives what is to be left of that.
_Edit = Callable[[State, bytes, bytes], bytes | None]


def delete(claim: Claim, served: Served, *, has_ended_categories: bool) -> None:
    """Delete earlier generations' waiting labels, any ended categories, and the sums and events of closed batches."""
    for marks in claim.store.marks(entries.WAITING):
        if outdated := [mark for mark in marks if entries.number_in(mark) < served.generation]:
            claim.store.remove_marks(outdated)
    if has_ended_categories:
        _edit_all(claim, entries.PUBLISHED, _unless_ended)
    if claim.before.generation:
        _edit_all(claim, entries.OBSERVED, partial(_of_open_batches, served))
        _edit_all(claim, entries.EVENTS, _if_of_open_batch)


def _edit_all(claim: Claim, prefix: bytes, edit: _Edit) -> None:
    for keys in claim.store.keys(prefix):
        state, *held = claim.store.read([entries.STATE, *keys])
        for stale in in_batches(_changes(edit, keys, State.of(state), held), _EDITS_AT_A_TIME):
            claim.change(stale, partial(_changes, edit, stale))


def _changes(edit: _Edit, keys: Sequence[bytes], state: State, held: Values) -> Changes:
    by_key = zip(keys, held, strict=True)
    return {key: rest for key, entry in by_key if entry and (rest := edit(state, key, entry)) != entry}


def _unless_ended(state: State, key: bytes, entry: bytes) -> bytes | None:
    return entry if entries.visible_in(entry, state.generation) else None


def _if_of_open_batch(state: State, key: bytes, entry: bytes) -> bytes | None:
    tag, _ = entries.read_event(entry)
    return entry if tag in state.open_tags else None


def _of_open_batches(served: Served, state: State, key: bytes, entry: bytes) -> bytes | None:
    if entries.number_in(key) != state.layout or state.generation != served.generation:
        return None  # in the second case a later publish has switched, and the claim then makes no change
    number, _, _ = entries.table_in(key)
    observed = entries.Observed(entry, served.encoders[number].size_of_sums)
    observed.keep(state.open_tags)
    return observed.entry or None
