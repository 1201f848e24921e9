"""Writing a model to a store, a part at a time, so that readers see all of it at once or none.

A publish *claims* the next generation, writes each changed category ahead, and then switches the state. Only after that
does it delete what no longer counts. One that is cut short leaves the old generation whole, and the next one tidies up.
"""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import closing
from typing import NamedTuple

from distenc import errors
from distenc.live import entries, leftovers, waiting
from distenc.live.bulk import scratch_table, sorted_entries
from distenc.live.claims import Claim
from distenc.live.served import Served, description_of
from distenc.live.state import State
from distenc.live.stores import Store, Values
from distenc.live.switching import switch
from distenc.model.sets import ModelSet

_IS_WANTED = "SELECT 1 FROM scratch WHERE key = ?"


class Published(NamedTuple):
    """What a publish did."""

    #: The number of the model's categories, of all keys together.
    categories: int
    #: How many of those were new or had changed, and how many others were deleted.
    written: int
    deleted: int


def publish(store: Store, name: str, models: ModelSet) -> Published:
    """Make some models the ones that count under a name."""
    description = description_of(models)
    store.create()
    claim = Claim(store)
    earlier = Served.read(store, name) if claim.before.generation else None
    served = Served(State(generation=claim.number), description)
    publisher = _Publisher(claim, served, models)

    categories, written, found = publisher.write_categories()
    has_others = found != claim.before.categories
    deleted = publisher.write_deletions() if has_others else 0
    publisher.write_waiting_labels()
    warnings = switch(claim, description, earlier, served)

    leftovers.delete(claim, served, has_ended_categories=has_others)
    claim.finish(categories)
    for warning in warnings:
        errors.warn(warning)
    return Published(categories, written, deleted)


class _Publisher:
    """The steps of one publish, up to its switch."""

    def __init__(self, claim: Claim, served: Served, models: ModelSet) -> None:
        self._claim = claim
        self._store = claim.store
        self._before = claim.before
        self._generation = served.generation
        self._models = list(zip(served.encoders, models, strict=True))

    def write_categories(self) -> tuple[int, int, int]:
        """Write each new or changed category ahead. Counts all categories, those, and the ones that had an entry."""
        categories = written = found = 0
        for keys, sums in self._categories():
            if self._before.categories == 0:  # a first publish, which has nothing to compare
                changes = dict(zip(keys, entries.first_entries(self._generation, sums), strict=True))
            else:
                held = self._store.read(keys)
                changes = dict(self._changed(keys, sums, held))
                found += len(keys) - held.count(None)
            self._claim.write(changes)
            categories += len(keys)
            written += len(changes)
        return categories, written, found

    def write_deletions(self) -> int:
        """Write ahead the end of each category that the models lack, and count those that readers see until then."""
        deleted = 0
        with closing(scratch_table("key BLOB PRIMARY KEY")) as wanted:
            for keys, _ in self._categories():
                wanted.executemany("INSERT INTO scratch VALUES (?)", zip(keys))
            for keys in self._store.keys(entries.PUBLISHED):
                others = [key for key in keys if not wanted.execute(_IS_WANTED, [key]).fetchall()]
                held = self._store.read(others) if others else []
                visible = [entries.visible_in(entry, self._before.generation) for entry in held]
                ends = (entries.with_next(self._generation, b"", sums) for sums in visible)
                self._claim.write(dict(zip(others, ends, strict=True)))
                deleted += sum(map(bool, visible))
        return deleted

    def write_waiting_labels(self) -> None:
        """Add the marks of the labels that have yet to arrive. Under a refresh, they wait for a later model."""
        for encoder, model in self._models:
            if model.overall.waiting and not model.recipe.timing.refreshes:
                for marks in waiting.marks_of(encoder, model, self._generation):
                    self._store.add_marks(marks)

    def _categories(self) -> Iterator[tuple[list[bytes], list[bytes]]]:
        """The keys and the sums of the models' categories, some at a time."""
        for encoder, model in self._models:
            for table_name, table in zip(encoder.tables, model.tables, strict=False):
                yield from sorted_entries(entries.PUBLISHED + table_name, table)

    def _changed(self, keys: list[bytes], new_sums: list[bytes], held: Values) -> Iterator[tuple[bytes, bytes]]:
        """The key and the new entry of each category whose entry would not give its new sums."""
        visible_generation = self._before.generation
        for key, sums, entry in zip(keys, new_sums, held, strict=True):
            visible = entries.visible_in(entry, visible_generation)
            if sums != visible or entries.is_ahead(entry, visible_generation):
                yield key, entries.with_next(self._generation, sums, visible)
