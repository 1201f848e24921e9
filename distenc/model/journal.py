"""Which batches a model holds."""

from __future__ import annotations

import datetime
import math
import uuid
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import partial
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
    #: The `Model.fingerprint` of the first version in its folder that came from this fit, and the batches in that.
    first_fingerprint: tuple[float, ...] = ()
    first_batches: int = 0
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
        roots, unnamed = self.roots + other.roots, self.unnamed + other.unnamed
        return Journal(batches, _name(), roots, unnamed, replaced=self.replaced + other.replaced)

    def saved_over(self, earlier: Journal | None, fingerprint: Callable[[], tuple[float, ...]]) -> Journal:
        """This journal as the version after any other in a folder. `fingerprint` gives that of its model.

        A new fit may have read the rows of the earlier batches, so their ids are remembered. But a fit that looks
        just like the earlier one's first version is taken for the start of the same schedule, run again.
        """
        replaced = [*self.replaced, *(earlier.replaced if earlier else ())]
        if earlier and self.is_related(earlier):
            first_fingerprint, first_batches = earlier.first_fingerprint, earlier.first_batches
        else:
            first_fingerprint, first_batches = fingerprint(), len(self.batches)
            suspects = earlier.batches if earlier else ()
            if earlier and _are_alike(first_fingerprint, earlier.first_fingerprint):
                suspects = suspects[: earlier.first_batches]
            replaced += [str(batch.id) for batch in suspects]
        held = {str(batch.id) for batch in self.batches}
        remembered = tuple(name for name in dict.fromkeys(replaced) if name not in held)
        return replace(self, first_fingerprint=first_fingerprint, first_batches=first_batches, replaced=remembered)

    def may_hold_rows_of(self, batch_id: BatchId | None) -> bool:
        return batch_id is not None and str(batch_id) in self.replaced

    def is_related(self, other: Journal) -> bool:
        return not set(self.roots).isdisjoint(other.roots)


def _are_alike(first: tuple[float, ...], second: tuple[float, ...]) -> bool:
    """Whether two fingerprints agree, but for rounding. An empty one agrees with none."""
    return 0 < len(first) == len(second) and all(map(partial(math.isclose, rel_tol=1e-11), first, second))


def extended(journal: Journal | None, batch_id: BatchId | None) -> Journal:
    """The journal after one more batch, which may be the first."""
    added = () if batch_id is None else (Batch(batch_id, journal.state if journal else None),)
    if journal is None:
        return Journal(added)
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
