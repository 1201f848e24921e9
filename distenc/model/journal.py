"""The record of which batches a model holds, so that none is counted twice."""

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
    """A batch that was added with an id."""

    id: BatchId
    #: The `Journal.state` that it was added to, which is what a rollback looks for. None if there was no model yet.
    state_before: str | None


def _random_name() -> str:
    return uuid.uuid4().hex


@dataclass(frozen=True)
class Journal:
    """Where a model's rows came from."""

    batches: tuple[Batch, ...] = ()
    #: A name for the model's statistics, which lasts through a save and a load.
    state: str = field(default_factory=_random_name)
    #: A name for the first fit, and those of the models that were merged in.
    roots: tuple[str, ...] = field(default_factory=lambda: (_random_name(),))
    #: How many batches were added without an id.
    unnamed: int = 0
    #: The `Model.fingerprint` of the first version in its folder that came from this fit.
    first_fingerprint: tuple[float, ...] = ()
    #: The number of batches in that version.
    first_batches: int = 0
    #: The batch ids of the models that this one replaced in its folder. Its fit may hold their rows.
    replaced: tuple[str, ...] = ()
    #: A hash of each of some files that `distenc fit` read without giving their rows training values.
    unencoded_files: tuple[str, ...] = ()

    def find(self, batch_id: BatchId | None) -> Batch | None:
        """The batch with this id, if the model holds it. Ids compare as text, since a command line has nothing else."""
        if batch_id is None:
            return None
        return next((batch for batch in self.batches if str(batch.id) == str(batch_id)), None)

    def may_hold_rows_of(self, batch_id: BatchId | None) -> bool:
        """Whether a model that this one replaced held the batch."""
        return batch_id is not None and str(batch_id) in self.replaced

    def is_related(self, other: Journal) -> bool:
        """Whether both continue the same fit."""
        return not set(self.roots).isdisjoint(other.roots)

    def before(self, batch: Batch) -> Journal:
        """The journal as it was before one of its batches, if only batches with ids have been added since."""
        assert batch.state_before is not None
        return replace(self, batches=self.batches[: self.batches.index(batch)], state=batch.state_before)

    def after_edit(self) -> Journal:
        """The journal once the statistics have changed without a batch."""
        return replace(self, state=_random_name())

    def merged(self, other: Journal) -> Journal:
        """The journal of a merge of two models. It raises if they have rows in common."""
        held = self._ids()
        if twice := [batch.id for batch in other.batches if str(batch.id) in held]:
            raise InvalidValueError(
                f"Both encoders hold the batch {twice[0]!r}, which would count twice. Merge encoders of different rows."
            )
        if self.is_related(other):
            raise InvalidValueError(
                "Both encoders continue the same fit, whose rows would count twice. Fit the new rows on a fresh "
                "encoder, and merge that."
            )
        return Journal(
            batches=(*self.batches, *(Batch(batch.id, None) for batch in other.batches)),
            roots=self.roots + other.roots,
            unnamed=self.unnamed + other.unnamed,
            replaced=self.replaced + other.replaced,
            unencoded_files=self.unencoded_files + other.unencoded_files,
        )

    def saved_over(self, earlier: Journal | None, fingerprint: Callable[[], tuple[float, ...]]) -> Journal:
        """This journal as the version after any `earlier` one in a folder. `fingerprint` gives that of its model.

        A new fit may have read the rows of the earlier batches, so their ids are remembered. But a fit that looks
        just like the earlier one's first version is taken for the start of the same schedule, run again.
        """
        replaced = [*self.replaced, *(earlier.replaced if earlier else ())]
        if earlier and self.is_related(earlier):
            journal = replace(self, first_fingerprint=earlier.first_fingerprint, first_batches=earlier.first_batches)
        else:
            journal = replace(self, first_fingerprint=fingerprint(), first_batches=len(self.batches))
            if earlier:
                is_rerun = _are_alike(journal.first_fingerprint, earlier.first_fingerprint)
                suspects = earlier.batches[: earlier.first_batches] if is_rerun else earlier.batches
                replaced += [str(batch.id) for batch in suspects]
        held = self._ids()
        return replace(journal, replaced=tuple(name for name in dict.fromkeys(replaced) if name not in held))

    @property
    def listed(self) -> str:
        """The batch ids for a message. Of many, it has only the first and the last few."""
        ids = [str(batch.id) for batch in self.batches]
        return ", ".join(ids if len(ids) <= 6 else [ids[0], f"({len(ids) - 5:,} more)", *ids[-4:]]) or "none"

    def _ids(self) -> set[str]:
        return {str(batch.id) for batch in self.batches}


def extended(journal: Journal | None, batch_id: BatchId | None) -> Journal:
    """The journal after one more batch. Without a journal so far, that batch is the first fit."""
    if journal is None:
        return Journal(() if batch_id is None else (Batch(batch_id, None),))
    if batch_id is None:
        return replace(journal, state=_random_name(), unnamed=journal.unnamed + 1)
    return replace(journal, state=_random_name(), batches=(*journal.batches, Batch(batch_id, journal.state)))


def counted_twice(batch_id: BatchId | None) -> InvalidValueError:
    """The error for a batch whose rows a fresh fit may hold."""
    return InvalidValueError(
        f"Batch {batch_id!r} was added before the model was fitted afresh, so that fit may hold its rows, and they "
        "would count twice. If it does, there is nothing to add. If not, give the batch another id."
    )


def checked_id(value: Any) -> BatchId | None:
    """A user's batch id as text or an integer. A date becomes its ISO text."""
    if value is None:
        return None
    if isinstance(value, datetime.date):
        return value.isoformat().removesuffix("T00:00:00")  # pandas holds a date as its midnight
    if isinstance(value, Integral) and not isinstance(value, bool):
        return int(value)
    if not isinstance(value, str):
        if hasattr(value, "shape") and hasattr(value, "__len__"):
            raise InvalidTypeError(
                "The second argument names the batch. The labels belong in the frame, as its target column."
            )
        raise InvalidTypeError(f"batch_id must be text, an integer or a date, not {value!r}.")
    if not value.strip():
        raise InvalidValueError("The batch id is empty. Give one that no other batch has, such as its date.")
    return str(value)


def _are_alike(first: tuple[float, ...], second: tuple[float, ...]) -> bool:
    """Whether two fingerprints agree, but for rounding. An empty one agrees with none."""
    return 0 < len(first) == len(second) and all(map(partial(math.isclose, rel_tol=1e-11), first, second))
