"""Deleting every entry and mark of a store whose category has one of some values."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

from distenc.live import entries, leftovers
from distenc.live.claims import Claim
from distenc.live.served import Served
from distenc.live.stores import Store
from distenc.model import dropping


def forget(store: Store, name: str, values: Mapping[str, Sequence[Any]]) -> None:
    """Delete some values of each of some columns from what is published and observed under a name."""
    _check_can_forget(Served.read(store, name), values)
    claim = Claim(store)
    served = Served.read(store, name)
    unwanted = _Unwanted(served, values)
    leftovers.delete(claim, served, has_ended_categories=claim.before.categories is None)
    categories = 0
    for keys in store.keys(entries.PUBLISHED):
        deletions = dict.fromkeys(filter(unwanted.is_in, keys))
        claim.write(deletions)
        categories += len(keys) - len(deletions)
    for keys in store.keys(served.observed_prefix):
        claim.write(dict.fromkeys(filter(unwanted.is_in, keys)))
    for marks in store.marks(entries.WAITING):
        # A mark of another generation was left by a publish that never finished.
        earlier = (mark for mark in marks if entries.number_in(mark) < claim.number)
        if found := [mark for mark in earlier if entries.number_in(mark) != served.generation or unwanted.is_in(mark)]:
            store.remove_marks(found)
    claim.finish(categories)
    store.scrub()


def _check_can_forget(served: Served, values: Mapping[str, Sequence[Any]]) -> None:
    """Refuse a wrong column or type before the claim, which would stop any publish that is running."""
    _Unwanted(served, values)


class _Unwanted:
    """Some values, as parts of a CATEGORY. It raises for those that no key can have."""

    def __init__(self, served: Served, values: Mapping[str, Sequence[Any]]) -> None:
        for column in values:
            dropping.check_can_forget(served.models.recipes, column)
        #: By TABLE, the unwanted values of each member of its key. It has only the tables that can hold any.
        self._by_table: dict[bytes, list[set[bytes]]] = {}
        for encoder in served.encoders:
            for table_name, key, readers in zip(encoder.tables, encoder.recipe.keys, encoder.readers, strict=False):
                by_member = []
                for member, reader in zip(key, readers, strict=True):
                    listed = values.get(member, ()) if isinstance(member, str) else ()
                    by_member.append({reader.of_row({str(member): value}) for value in listed})
                if any(by_member):
                    self._by_table[table_name] = by_member

    def is_in(self, key: bytes) -> bool:
        """Whether a key or a mark of the served generation has one of the values."""
        _, table, category = entries.table_in(key)
        by_member = self._by_table.get(table, [])
        members = entries.members_in(category, len(by_member))
        return any(member in unwanted for member, unwanted in zip(members, by_member, strict=True))
