"""A run that adds a batch to a model, puts a corrected batch in its place, or finds that the model holds it already."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from distenc import errors, internal
from distenc.backends import backend_for
from distenc.backends.queries import Cutoff
from distenc.datafiles.outputs import RowCount
from distenc.errors import DistencError, InvalidValueError, NotLaterError
from distenc.internal import Addition, Encoder
from distenc.model import journal
from distenc.model.sets import ModelSet
from distenc.spec.keys import as_written
from distenc.storage.ledgers import Ledger, Outline, Record
from distenc.store import repeats
from distenc.store.going_back import model_before
from distenc.store.runs import Run

#: Why a batch may have no record, and what is left to do then.
_WITHOUT_RECORD = (
    "The batch is older than keep_batches, or it was added by release 0.1 or outside a store. If a version from just "
    "before it is kept, roll back to that, and run each later update. Otherwise fit again."
)


@dataclass(frozen=True, kw_only=True)
class BatchSettings:
    """How a batch is to be added. `ModelStore.update` describes each field."""

    until: Any
    max_gap: Any
    late_rows: str
    prune_below: float | None
    allow_empty: bool
    keep_batches: int


def update(run: Run, settings: BatchSettings) -> str:
    """Run an update on the newest version of the model. Returns a line that says what was done."""
    assert run.batch_id is not None
    newest = run.folder.choose()
    batch = _Update(run, settings, run.batch_id, newest, run.folder.journal(newest), run.folder.ledger(newest))
    if run.replaces:
        return batch.correct()
    return batch.retry() if batch.journal.find(run.batch_id) else batch.add()


@dataclass(frozen=True)
class _Update:
    """One batch, and the version that it meets."""

    run: Run
    settings: BatchSettings
    batch_id: str
    #: The number of the newest version, and then its journal and its ledger.
    newest: int
    journal: journal.Journal
    ledger: Ledger | None

    def add(self) -> str:
        """Add a batch that the model does not hold."""
        run = self.run
        encoder = self._load()
        with run.reading(encoder) as frame:
            addition, model, encoded = self._added(encoder, frame)
            ledger = None
            if self.settings.keep_batches:
                ledger = self.ledger or Ledger(Record(internal.model_of(encoder)))
                ledger = self._shortened(ledger.with_batch(self.batch_id, self._record(addition)), addition)
            self._publish(encoder, encoded, addition, self.newest + 1)
            version = run.save(model, self.newest, ledger)
        return run.done(model, version, f"Added batch {self.batch_id!r} as version {version}")

    def correct(self) -> str:
        """Put a batch in place of the one that has its id, and add the later ones again from their records."""
        run = self.run
        ledger, name = self._check_can_replace()
        encoder = self._load()
        with run.reading(encoder) as frame:
            addition, model, encoded = self._added(self._before_batch(encoder, frame), frame)
            old = run.folder.record(name)
            record = self._record(addition)
            record = replace(record, has_output=record.has_output or old.has_output)
            is_same = record.prune_below == old.prune_below and old.model.has_statistics_of(record.model)
            outdated = run.report.outdated = self._outdated(has_changed=not is_same)
            if is_same and record.notes == old.notes and tuple(outdated) == ledger.outdated:
                self._publish(encoder, encoded, addition, self.newest)
                run.tidy()
                model, version = internal.model_of(encoder), self.newest
                done = f"Batch {self.batch_id!r} has not changed, so the model stays at version {version}"
            else:
                model = self._with_later_batches(model, addition)
                ledger = replace(ledger.with_batch(self.batch_id, record), outdated=tuple(outdated))
                self._publish(encoder, encoded, addition, self.newest + 1)
                version = run.save(model, self.newest, ledger)
                done = f"Replaced batch {self.batch_id!r} in version {version}"
        line = run.done(model, version, done)
        if outdated:
            line += f"\nThe outputs of these batches are out of date: {', '.join(outdated)}"
            line += "\nTo renew one, run its update again with replace=True."
        return line

    def retry(self) -> str:
        """Leave a model that holds the batch as it is. It fails for other rows, and writes a missing output."""
        run = self.run
        run.tidy()  # the run that added it may have died before this
        name = self._records.get(self.batch_id)
        outline = None if name is None else run.folder.outline(name)
        if run.destination and not self._has_its_output(outline):
            return self._write_output_again()
        if name is None or outline is None:
            errors.warn(
                f"Whether batch {self.batch_id!r} has the same rows is unknown: the folder lacks its statistics."
            )
        elif self._may_have_changed(outline.source):
            encoder = run.load(self.newest)
            with run.reading(encoder, for_output=False) as frame, run.step("Comparing"):
                addition = internal.addition_of(encoder, frame, self.batch_id, None, None, training_values=False)
                self._check_same_rows(run.folder.record(name), addition)
        run.finish("skipped", self.newest)
        return f"The model holds batch {self.batch_id!r} already, and is unchanged."

    @property
    def _records(self) -> dict[str, str]:
        """By id, the name of the record of each batch that has one."""
        by_batch = self.ledger.batches if self.ledger else {}
        return {batch_id: str(name) for batch_id, name in by_batch.items()}

    def _has_its_output(self, outline: Outline | None) -> bool:
        """Whether the destination holds the training values of the batch as the model has it."""
        assert self.run.destination is not None
        if outline and (not outline.has_output or (self.ledger and self.batch_id in self.ledger.outdated)):
            return False
        output = self.run.destination.output
        if output is None:  # what a function did is out of sight
            return True
        lineage = output.lineage_of(self.batch_id)
        if not lineage:  # release 0.1 wrote none, and partitions without any row have no place for it
            return lineage is not None and (outline is None or outline.rows == 0)
        has_all_rows = outline is None or outline.rows in (None, lineage["rows"])
        return has_all_rows and lineage["version"] <= self.newest  # a later one is a correction that died unsaved

    def _write_output_again(self) -> str:
        """Write the training values of a batch that the model holds, from the model before it."""
        run = self.run
        assert run.destination is not None
        if not (self.ledger and (name := self._records.get(self.batch_id))):
            raise InvalidValueError(
                f"The model holds batch {self.batch_id!r}, but {run.destination.shown} lacks its rows or was restored "
                f"since, and the folder lacks the statistics to encode them again. {_WITHOUT_RECORD}"
            )
        encoder = self._load()
        held = run.folder.record(name)
        if run.destination.output:
            run.destination.output.may_replace_batch(self.batch_id)
        model, version = internal.model_of(encoder), self.newest
        with run.reading(encoder) as frame:
            earlier = self._before_batch(encoder, frame)
            with run.step("Encoding the batch"):
                addition = self._addition(earlier, frame)
                _, encoded = self._encoded(addition)
            self._check_same_rows(held, addition)
            self._publish(encoder, encoded, addition, self.newest)
            ledger = replace(self.ledger, outdated=tuple(self._outdated(has_changed=False)))
            if not held.has_output:  # or a correction of an earlier batch would not list it
                ledger = ledger.with_batch(self.batch_id, replace(held, has_output=True))
            if ledger != self.ledger:
                version = run.save(model, self.newest, ledger)
        return run.done(model, version, f"The model held batch {self.batch_id!r} already")

    def _may_have_changed(self, held_source: str | None) -> bool:
        """Whether the input must be read to tell if it has the rows that it had. One that is gone is not."""
        try:
            signature = self.run.input.origin.signature
        except (DistencError, OSError) as error:
            errors.warn(f"Whether batch {self.batch_id!r} still has the same rows is unknown: {error}")
            return False
        return signature is None or signature != held_source

    def _check_same_rows(self, held: Record, addition: Addition) -> None:
        """Refuse a retry whose rows are not those of the held batch."""
        if held.rows in (None, addition.rows) and _has_same_labels(held.model, addition):
            return
        self._check_not_empty(addition)
        raise InvalidValueError(
            f"The model holds batch {self.batch_id!r} with other rows than {self.run.input.shown} has now. To "
            "correct it, pass replace=True. If these are further rows, give them a batch id of their own."
        )

    def _load(self) -> Encoder:
        encoder = self.run.load(self.newest)
        if self.run.destination and not internal.recipes_of(encoder).can_continue:
            raise InvalidValueError(
                "Only a model whose encoders were all fitted with order_by can give a new batch training values. "
                "Drop the output, or fit again."
            )
        return encoder

    def _before_batch(self, encoder: Encoder, frame: Any) -> Encoder:
        """The encoder as it was before the batch, which must have a record."""
        assert self.ledger is not None
        with self.run.step("Going back to before the batch"):
            rewriter = backend_for(frame).rewriter
            earlier = model_before(self.run.folder, self.ledger, self.batch_id, self.journal, rewriter)
        return internal.with_model(encoder, earlier)

    def _addition(self, encoder: Encoder, frame: Any) -> Addition:
        until, max_gap = self.settings.until, self.settings.max_gap
        has_output = bool(self.run.destination)
        return internal.addition_of(encoder, frame, self.batch_id, until, max_gap, training_values=has_output)

    def _added(self, encoder: Encoder, frame: Any) -> tuple[Addition, ModelSet, Any]:
        """The batch's addition to an encoder, the model after it and any pruning, and any training values."""
        run = self.run
        run.measure(encoder, frame)
        with run.step("Adding the batch"):
            addition = self._addition(encoder, frame)
            try:
                model, encoded = self._encoded(addition) if run.destination else (addition.added(), None)
            except NotLaterError:
                self._check_not_repeated(addition)
                raise
            self._check_not_empty(addition)
            self._check_not_repeated(addition)
            if self.settings.max_gap is None and (warning := addition.gap_warning(model)):
                errors.warn(warning)
            if run.destination and self.settings.keep_batches:
                _check_read_alike(internal.model_of(encoder), addition.alone, model)
            if self.settings.prune_below is not None:
                model = _pruned(model, self.settings.prune_below, addition)
        run.report.rows = addition.rows
        return addition, model, encoded

    def _encoded(self, addition: Addition) -> tuple[ModelSet, Any]:
        """The model after the batch, and the batch's training values. Late rows get null, if they are to count."""
        report = self.run.report
        try:
            model, encoded = addition.encoded(keeps_batch=bool(self.settings.keep_batches))
            report.late_rows = 0
            return model, encoded
        except NotLaterError:
            if self.settings.late_rows != "count":
                raise
        assert addition.history is not None
        model, encoded = addition.encoded_with_late_rows()
        report.late_rows = addition.backend.queries().count_late(Cutoff.of(addition.history.lead.overall))
        rows = "1 row is" if report.late_rows == 1 else f"{report.late_rows:,} rows are"
        errors.warn(f"{rows} behind the model's clock. Such rows' labels count, and their outputs are null.")
        return model, encoded

    def _check_not_repeated(self, addition: Addition) -> None:
        others = {batch_id: name for batch_id, name in self._records.items() if batch_id != self.batch_id}
        if others and self.settings.keep_batches:
            repeats.check(self.run.folder, others, addition, self.run.input.origin.signature)

    def _check_not_empty(self, addition: Addition) -> None:
        if not (addition.rows or self.settings.allow_empty or self.settings.until is not None):
            raise InvalidValueError(
                f"Batch {self.batch_id!r} has no rows in {self.run.input.shown}. If they have not landed yet, run this "
                "again once they have. If it truly has none, pass allow_empty=True."
            )

    def _publish(self, encoder: Encoder, encoded: Any, addition: Addition, version: int) -> None:
        if self.run.destination:
            self.run.publish(encoder, encoded, RowCount(addition.rows), version=version, newest=self.newest)

    def _record(self, addition: Addition) -> Record:
        source = self.run.input.origin.signature
        return Record(addition.alone, source, self.settings.prune_below, bool(self.run.destination), addition.rows)

    def _shortened(self, ledger: Ledger, addition: Addition) -> Ledger:
        """The ledger with its oldest batches merged into the base, once it has outgrown `keep_batches`."""
        first_kept = ledger.first_to_keep(self.settings.keep_batches)
        if first_kept is None:
            return ledger
        with self.run.step("Adding up the oldest batches"):
            base = self.run.folder.replay(ledger.before(first_kept).records, addition.backend.rewriter)
        return ledger.since(first_kept, Record(base))

    def _check_can_replace(self) -> tuple[Ledger, str]:
        """The ledger, and the name of the batch's record. It raises if the batch cannot be replaced."""
        if not self.journal.find(self.batch_id):
            raise InvalidValueError(
                f"The model holds no batch {self.batch_id!r} to replace. Its batches: {self.journal.listed}. To add "
                "this one, drop replace=True."
            )
        if not self.settings.keep_batches:
            raise InvalidValueError("replace=True needs the batches' statistics, which keep_batches=0 gives up.")
        if self.ledger and (name := self._records.get(self.batch_id)):
            return self.ledger, name
        raise InvalidValueError(
            f"The folder lacks the statistics of batch {self.batch_id!r}, which replace=True needs. {_WITHOUT_RECORD}"
        )

    def _outdated(self, *, has_changed: bool) -> list[str]:
        """The ids of the batches whose outputs are out of date once this run is done, from the oldest."""
        assert self.ledger is not None
        ids = list(self._records)
        outdated = set(self.ledger.outdated)
        if has_changed:
            later_ids = ids[ids.index(self.batch_id) :]
            outdated.update(one for one in later_ids if self.run.folder.outline(self._records[one]).has_output)
        if self.run.destination:
            outdated.discard(self.batch_id)
        return [batch_id for batch_id in ids if batch_id in outdated]

    def _with_later_batches(self, model: ModelSet, addition: Addition) -> ModelSet:
        """The model that has the corrected batch as its last, with those after it added again."""
        later_batches = self.journal.batches[len(model.journal.batches) :]
        with self.run.step("Adding the later batches"):
            records: list[str | Record] = [Record(model), *(self._records[str(batch.id)] for batch in later_batches)]
            replayed = self.run.folder.replay(records, addition.backend.rewriter)
        new_journal = model.journal
        for batch in later_batches:
            new_journal = journal.extended(new_journal, batch.id)
        return replace(replayed, journal=new_journal)


def _has_same_labels(held: ModelSet, addition: Addition) -> bool:
    """Whether a batch has the statistics of a held one, apart from what has been forgotten of that."""
    rewriter = addition.backend.rewriter
    given = addition.alone.closed_through(held.lead.overall.closed_period, rewriter)
    if held.has_statistics_of(given):
        return True
    found = held.overlap_with(given, rewriter) if any(model.overall.dropped for model in held) else None
    has_late_labels = any(recipe.timing.delays for recipe in held.recipes)  # a waiting label is forgotten whole
    return bool(found and (found.is_whole or has_late_labels))


def _pruned(model: ModelSet, least_weight: float, addition: Addition) -> ModelSet:
    """The model after `prune_below`, with a warning if that leaves nothing of a key."""
    pruned = model.pruned(least_weight, addition.backend.rewriter)
    for key, before, after in zip(model.keys, model.tables, pruned.tables, strict=True):
        if before.footprint and not after.footprint:
            errors.warn(
                f"prune_below has dropped every category of {as_written(key)!r}, and the model forgets its type "
                "with them. Check the clock and, for CSV input, pass --key-types from now on."
            )
    return pruned


def _check_read_alike(history: ModelSet, batch: ModelSet, both: ModelSet) -> None:
    """Refuse a batch that had other labels for its record than for its training values."""

    def labels(models: ModelSet) -> Any:
        return np.concatenate([model.overall.total.counts + model.overall.waiting_counts for model in models])

    if (labels(history) + labels(batch) != labels(both)).any():
        raise InvalidValueError(errors.changed_input("the number of labels differs"))
