"""Which batches a model holds."""

from __future__ import annotations

import datetime
import uuid
from dataclasses import dataclass, field
from numbers import Integral
from typing import Any

from distenc.errors import InvalidTypeError, InvalidValueError

BatchId = str | int


@dataclass(frozen=True)
class Batch:
    id: BatchId
    #: The state that it was added to, which is what a rollback looks for. None if there was no model yet.
    after: str | None


def _name() -> str:
    return uuid.uuid4().hex


@dataclass(frozen=True)
class Journal:
    batches: tuple[Batch, ...] = ()
    #: Names these statistics, also across a save and a load.
    state: str = field(default_factory=_name)
    #: Names the first fit, and those of the models that were merged in.
    roots: tuple[str, ...] = field(default_factory=lambda: (_name(),))
    #: How many batches were added without an id.
    unnamed: int = 0

    def find(self, batch_id: BatchId | None) -> Batch | None:
        """Ids compare as text, since a command line has nothing else."""
        return next((batch for batch in self.batches if batch_id is not None and str(batch.id) == str(batch_id)), None)

    def merged(self, other: Journal) -> Journal:
        held = {str(batch.id) for batch in self.batches}
        if twice := [batch.id for batch in other.batches if str(batch.id) in held]:
            raise InvalidValueError(
                f"Both encoders hold the batch {twice[0]!r}, which would count twice. Merge encoders of different rows."
            )
        if self.is_related(other):
            raise InvalidValueError(
                "Both encoders continue the same fit, whose rows would count twice. Fit the new rows on a fresh "
                "encoder, and merge that."
            )
        batches = (*self.batches, *(Batch(batch.id, None) for batch in other.batches))
        return Journal(batches, _name(), self.roots + other.roots, self.unnamed + other.unnamed)

    def is_related(self, other: Journal) -> bool:
        return not set(self.roots).isdisjoint(other.roots)


def extended(journal: Journal | None, batch_id: BatchId | None) -> Journal:
    added = () if batch_id is None else (Batch(batch_id, journal.state if journal else None),)
    if journal is None:
        return Journal(added)
    return Journal(journal.batches + added, _name(), journal.roots, journal.unnamed + (not added))


def checked_id(value: Any) -> BatchId | None:
    if isinstance(value, datetime.date):
        return value.isoformat().removesuffix("T00:00:00")  # pandas holds a date as its midnight
    if isinstance(value, Integral) and not isinstance(value, bool):
        return int(value)
    if not (value is None or isinstance(value, str)):
        raise InvalidTypeError(f"batch_id must be text, an integer or a date, not {value!r}.")
    if value is not None and not value.strip():
        raise InvalidValueError("The batch id is empty. Give one that no other batch has, such as its date.")
    return None if value is None else str(value)
