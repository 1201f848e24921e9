"""Saving an encoder's model to a folder that a schedule may be writing too, so that the folder loses nothing by it."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import reduce
from typing import NamedTuple

from distenc.errors import ConcurrentSaveError, InvalidValueError
from distenc.model.dropping import Values
from distenc.model.journal import Journal
from distenc.model.sets import ModelSet
from distenc.storage import upkeep
from distenc.storage.erasing import Eraser
from distenc.storage.ledgers import Ledger, Record
from distenc.storage.model_folders import ModelFolder

#: Between two saves, an encoder holds the own statistics of at most this number of batches.
_MOST_STEPS = 100


class AddedBatch(NamedTuple):
    """A batch that an encoder has taken since it was saved."""

    batch_id: str
    record: Record


@dataclass(frozen=True)
class Provenance:
    """The folders that an encoder's fit is in, and what has happened to the fit since."""

    #: By the URL of each folder that the fit was loaded from or saved to, the newest version there at that time.
    seen_versions: Mapping[str, int] = field(default_factory=dict)
    #: The `Journal.state` of a saved version that has a ledger, if the `steps` lead from that version to the fit.
    saved_state: str | None = None
    #: Each is a batch, or the weight below which categories were pruned.
    steps: tuple[AddedBatch | float, ...] = ()
    #: What was given to each `forget`. It is None after a pickle, which must not hold those values.
    forgotten: tuple[Values, ...] | None = ()
    #: The URLs of the folders from which all of that has been erased.
    erased_from: frozenset[str] = frozenset()

    @property
    def follows_ledger(self) -> bool:
        """Whether a save can continue a ledger, if it has the own statistics of each new batch."""
        return self.saved_state is not None

    @property
    def has_to_erase(self) -> bool:
        """Whether values were forgotten, and some folder that the fit came from may still hold them."""
        return self.forgotten != () and not self.erased_from.issuperset(self.seen_versions)

    def in_version(self, folder: ModelFolder, version: int, newest: int) -> Provenance:
        """The provenance of a fit that is a version of a folder."""
        return replace(
            self,
            seen_versions={**self.seen_versions, folder.place.url: newest},
            saved_state=folder.journal(version).state if folder.ledger(version) else None,
            steps=(),
        )

    def after(self, step: AddedBatch | float | None) -> Provenance:
        """The provenance after a step. None stands for one that a ledger has no place for."""
        if step is None or not self.follows_ledger or len(self.steps) == _MOST_STEPS:
            return replace(self, saved_state=None, steps=())
        return replace(self, steps=(*self.steps, step))

    def after_forget(self, values: Values) -> Provenance:
        """The provenance once some values are forgotten, also in the batches that it holds."""
        steps = [
            step._replace(record=replace(step.record, model=_without([values], step.record.model)))
            if isinstance(step, AddedBatch)
            else step
            for step in self.steps
        ]
        forgotten = None if self.forgotten is None else (*self.forgotten, values)
        return replace(self, steps=tuple(steps), forgotten=forgotten, erased_from=frozenset())

    def merged(self, other: Provenance) -> Provenance:
        """The provenance of the merge of two fits."""
        forgotten = None if self.forgotten is None or other.forgotten is None else self.forgotten + other.forgotten
        return Provenance({**other.seen_versions, **self.seen_versions}, forgotten=forgotten)


def save(folder: ModelFolder, model: ModelSet, provenance: Provenance) -> tuple[ModelSet, Provenance]:
    """Add a model to a folder as its next version. Returns the model as it is there, and its provenance."""
    url = folder.place.url
    newest = folder.newest()
    after = min(newest, provenance.seen_versions.get(url, newest))
    folder.check_newest(after)
    if after and url not in provenance.seen_versions:
        _check_loses_no_batch(folder, model, folder.journal(newest))
    ledger = _ledger(folder, model, provenance) if after else None
    if not after or provenance.forgotten == () or url in provenance.erased_from:
        version = folder.save(model, after, ledger)
    elif provenance.forgotten is None:
        raise InvalidValueError(
            f"The encoder has forgotten values that the versions in {folder.shown!r} may hold, but its pickle does not "
            "say which. Call ModelStore.forget on that folder and load it again, or save to an empty one."
        )
    else:
        forgotten = provenance.forgotten
        version = upkeep.rewrite(folder, lambda earlier: _without(forgotten, earlier), after, model, ledger)
        model = model if model.is_in_memory else folder.load(version)  # its files may have been rewritten too
    # Only the folder knows which batches this fit replaced, and a later `partial_fit` must refuse them.
    if after and (saved := folder.journal(version)).replaced != model.journal.replaced:
        model = replace(model, journal=saved)
    erased_from = provenance.erased_from | {url}
    return model, replace(provenance.in_version(folder, version, version), erased_from=erased_from)


def _check_loses_no_batch(folder: ModelFolder, model: ModelSet, saved: Journal) -> None:
    """Refuse to save a model that came from a copy of a folder, once the folder itself has gone further."""
    if saved.is_related(model.journal) and (
        lost := [one.id for one in saved.batches if not model.journal.find(one.id)]
    ):
        raise ConcurrentSaveError(
            f"{folder.shown!r} continues the same fit, and holds batch {lost[0]!r}, which this encoder lacks and the "
            "save would lose. Load the model from there, and add to that."
        )


def _ledger(folder: ModelFolder, model: ModelSet, provenance: Provenance) -> Ledger | None:
    """The ledger of the version that a model came from, with the steps since. None if it cannot go on."""
    journals = dict(folder.readable_journals())
    states = (provenance.saved_state, model.journal.state)
    start = next((version for version, journal in journals.items() if journal.state in states), None)
    ledger = None if start is None else folder.ledger(start)
    if start is None or ledger is None:
        return None
    unsaved_steps = provenance.steps if journals[start].state == provenance.saved_state else ()
    for step in unsaved_steps:
        if isinstance(step, AddedBatch):
            ledger = ledger.with_batch(step.batch_id, step.record)
        else:
            last = ledger.records[-1]
            if isinstance(last, str):
                last = folder.record(last)
                last = replace(last, model=_without(provenance.forgotten or (), last.model))
            ledger = ledger.with_last(replace(last, prune_below=max(step, last.prune_below or 0)))
    return ledger


def _without(forgotten: Sequence[Values], model: ModelSet) -> ModelSet:
    erasers = (Eraser(name, values[name], ignores_spaces=False) for values in forgotten for name in values)
    return reduce(lambda rest, eraser: eraser.without_values(rest), erasers, model)
