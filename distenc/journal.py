"""Which batches a model holds."""

from __future__ import annotations

import datetime
import math
import uuid
from dataclasses import dataclass, field, replace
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
    """Where a model's rows came from, so that none is counted twice."""

    batches: tuple[Batch, ...] = ()
    #: Names these statistics, also across a save and a load.
    state: str = field(default_factory=_name)
    #: Names the first fit, and those of the models that were merged in.
    roots: tuple[str, ...] = field(default_factory=lambda: (_name(),))
    #: How many batches were added without an id.
    unnamed: int = 0
    #: The count and the sum of the labels that the model began with, unless those came as a batch with an id.
    first_labels: tuple[float, ...] = ()
    #: The batches of the models that this one replaced in its folder. Its fit may hold their rows.
    replaced: tuple[str, ...] = ()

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
        return Journal(
            batches,
            _name(),
            self.roots + other.roots,
            self.unnamed + other.unnamed,
            self.first_labels + other.first_labels,
            self.replaced + other.replaced,
        )

    def saved_over(self, earlier: Journal) -> Journal:
        """This journal as the version after another in a folder.

        A new fit may have read the rows of the earlier batches. One that has the same labels as the earlier fit
        has not: it starts the same schedule again.
        """
        replaced = [*earlier.replaced, *self.replaced]
        if not (self.is_related(earlier) or self._has_same_start(earlier)):
            replaced += [str(batch.id) for batch in earlier.batches]
        held = {str(batch.id) for batch in self.batches}
        return replace(self, replaced=tuple(name for name in dict.fromkeys(replaced) if name not in held))

    def may_hold_rows_of(self, batch_id: BatchId | None) -> bool:
        return batch_id is not None and str(batch_id) in self.replaced

    def is_related(self, other: Journal) -> bool:
        return not set(self.roots).isdisjoint(other.roots)

    def _has_same_start(self, other: Journal) -> bool:
        if len(self.first_labels) != len(other.first_labels):
            return False
        pairs = zip(self.first_labels, other.first_labels, strict=True)
        return all(math.isclose(first, second, rel_tol=1e-11) for first, second in pairs)


def extended(journal: Journal, batch_id: BatchId | None) -> Journal:
    """The journal after one more batch."""
    added = () if batch_id is None else (Batch(batch_id, journal.state),)
    return replace(journal, batches=journal.batches + added, state=_name(), unnamed=journal.unnamed + (not added))


def counted_twice(batch_id: BatchId | None) -> InvalidValueError:
    return InvalidValueError(
        f"Batch {batch_id!r} was added before the model was fitted afresh, so that fit may hold its rows, and they "
        "would count twice. If it does, there is nothing to add. If not, give the batch another id."
    )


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
