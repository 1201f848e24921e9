"""The right to change a store's published entries. It needs no lock that could outlive a killed process."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import replace

from distenc.errors import ConcurrentSaveError
from distenc.live import entries
from distenc.live.state import State
from distenc.live.stores import Changes, Store, Values


class Claim:
    """A publish's or a `forget`'s turn. The latest to begin has it, and any earlier one fails at its next change."""

    def __init__(self, store: Store) -> None:
        def take(values: Values) -> tuple[Changes, State]:
            state = State.of(values[0])
            return {entries.STATE: state.claimed().entry}, state

        self.store = store
        #: The state before this claim.
        self.before = store.change([entries.STATE], take)
        self.number = self.before.claimed().claim

    def change(self, keys: Sequence[bytes], decide: Callable[[State, Values], Changes]) -> None:
        """Make the changes that a function decides on, given the state and some keys' values."""

        def guarded(values: Values) -> tuple[Changes, None]:
            state = State.of(values[0])
            if state.claim != self.number:
                raise ConcurrentSaveError(
                    f"Another publish or forget on {self.store.shown} has begun, so this one has stopped. Once that "
                    "one is done, run this again if it is still needed."
                )
            return decide(state, values[1:]), None

        self.store.change([entries.STATE, *keys], guarded)

    def write(self, changes: Changes) -> None:
        """Make some changes that depend on no entry."""
        if changes:
            self.change([], lambda *_: changes)

    def finish(self, categories: int) -> None:
        """Note the number of published entries, by which the next publish can tell that it has none to delete."""
        self.change([], lambda state, _: {entries.STATE: replace(state, categories=categories).entry})
