"""`update`: add a batch to a model, put a corrected batch in its place, or notice that the model holds it already."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import Any

from distenc import errors, internal
from distenc.cli import console
from distenc.cli.encoder_flags import number_or_word
from distenc.cli.engines.queries import Cutoff
from distenc.cli.gaps import ClockMove
from distenc.cli.job import Job, needs_of
from distenc.cli.needs import Needs
from distenc.cli.versions import listed, model_before
from distenc.errors import DistencError, InvalidValueError, NotLaterError
from distenc.internal import Addition, Encoder, frames
from distenc.model import dropping, journal, merging
from distenc.model.comparing import have_same_statistics
from distenc.model.model import Model
from distenc.spec.keys import as_written
from distenc.storage.ledgers import Ledger, Record


def update(job: Job) -> str:
    """Run the command on the newest version of the model, and return its closing line."""
    batch_id = str(journal.checked_id(job.settings.batch_id))
    newest = job.folder.choose()
    run = _Update(job, batch_id, newest, job.folder.journal(newest), job.folder.ledger(newest))
    if job.settings.replace:
        return run.correct()
    return run.skip() if run.journal.find(batch_id) else run.add()


@dataclass(frozen=True)
class _Update:
    """One run of the command."""

    job: Job
    batch_id: str
    #: The number of the newest version, and then its journal and its ledger.
    newest: int
    journal: journal.Journal
    ledger: Ledger | None

    def add(self) -> str:
        """Add a batch that the model does not hold."""
        job = self.job
        encoder = job.load(self.newest)
        with job.reading(self._needs(encoder)) as frame:
            addition, model, encoded = self._added(encoder, frame)
            ledger = None
            if job.settings.keep_batches:
                ledger = self.ledger or Ledger((Record(internal.model_of(encoder)),))
                ledger = self._shortened(ledger.with_record(len(ledger.records), self._record(addition)), addition)
            job.publish(encoded, encoder, version=self.newest + 1, newest=self.newest)
            version = job.save(model, self.newest, ledger)
        return job.done(model, version, f"Added batch {self.batch_id!r} as version {version}")

    def correct(self) -> str:
        """Put a batch in place of the one that has its id, and add the later ones again from their records."""
        job = self.job
        ledger, position = self._place_in_ledger()
        encoder = job.load(self.newest)
        with job.reading(self._needs(encoder)) as frame:
            with job.step("Going back to before the batch"):
                earlier = model_before(job.folder, ledger, position, self.journal, frames.rewriter_for(frame))
            addition, model, encoded = self._added(internal.with_model(encoder, earlier), frame)
            old = job.folder.record(str(ledger.records[position]))
            record = self._record(addition)
            record = replace(record, has_output=record.has_output or old.has_output)
            is_same = record.prune_below == old.prune_below and have_same_statistics(old.model, record.model)
            outdated = self._outdated(ledger, position, has_changed=not is_same)
            job.report.outdated = outdated
            is_retry = is_same and record.source is not None and record.notes == old.notes
            if is_retry and tuple(outdated) == ledger.outdated:
                job.publish(encoded, encoder, version=self.newest, newest=self.newest)
                job.tidy()
                model, version = internal.model_of(encoder), self.newest
                done = f"Batch {self.batch_id!r} has not changed, so the model stays at version {version}"
            else:
                model = self._with_later_batches(model, ledger, position, addition)
                ledger = replace(ledger.with_record(position, record), outdated=tuple(outdated))
                job.publish(encoded, encoder, version=self.newest + 1, newest=self.newest)
                version = job.save(model, self.newest, ledger)
                done = f"Replaced batch {self.batch_id!r} in version {version}"
        line = job.done(model, version, done)
        if outdated:
            line += f"\nThe outputs of these batches are out of date: {', '.join(outdated)}"
            line += "\nTo renew one, run its update again with --replace."
        return line

    def skip(self) -> str:
        """Leave a model that holds the batch as it is, but warn if the batch has other rows now."""
        job = self.job
        job.tidy()  # the run that added it may have died before this
        try:
            self._warn_if_changed()
        except (DistencError, OSError) as error:
            errors.warn(
                f"Whether batch {self.batch_id!r} still has the same rows is unknown: {console.one_line(error)}"
            )
        job.finish("skipped", self.newest)
        if job.output and not job.output.is_written():
            errors.warn(f"{job.settings.output!r} is not written. For its values, pass --replace.")
        return f"The model holds batch {self.batch_id!r} already, and is unchanged."

    def _warn_if_changed(self) -> None:
        """Compare the input with the batch's record, if that is kept. The same files as then are not read."""
        job = self.job
        position = self.ledger and self.ledger.position_of(self.batch_id, self.journal)
        if not (self.ledger and position):
            return
        name = str(self.ledger.records[position])
        if job.origin.signature is not None and job.origin.signature == job.folder.notes(name)["source"]:
            return
        encoder = job.load(self.newest)
        held = job.folder.record(name).model
        with job.reading(needs_of(encoder, is_fitting=True), for_output=False) as frame, job.step("Comparing"):
            addition = internal.addition_of(encoder, frame, self.batch_id, None, training_values=False)
            given = merging.closed_through(addition.alone, held.overall.closed_period, addition.backend.rewriter)
            if not have_same_statistics(held, given):
                errors.warn(
                    f"The model holds batch {self.batch_id!r} with other rows than {job.settings.input!r} has now. To "
                    "correct it, pass --replace. If these are further rows, give them a batch id of their own."
                )

    def _needs(self, encoder: Encoder) -> Needs:
        if self.job.output and not internal.recipe_of(encoder).scheme.has_clock:
            raise InvalidValueError(
                "Only a catboost or count model that was fitted with --order-by can give a new batch training values. "
                "Drop --output, or fit again."
            )
        return needs_of(encoder, is_fitting=True)

    def _added(self, encoder: Encoder, frame: Any) -> tuple[Addition, Model, Any]:
        """The batch's addition to an encoder, the model after it and any pruning, and any training values."""
        job = self.job
        settings = job.settings
        history = internal.model_of(encoder)
        job.measure(encoder, frame)
        until = None if settings.until is None else number_or_word(settings.until)
        with job.step("Adding the batch"):
            addition = internal.addition_of(encoder, frame, self.batch_id, until, training_values=bool(job.output))
            model, encoded = self._encoded(addition, frame) if job.output else (addition.added(), None)
            move = ClockMove(history.overall, model.overall, job.engine.queries(frame))
            if settings.max_gap is not None:
                move.check_max_gap(settings.max_gap)
            elif warning := move.warning():
                errors.warn(warning)
            if job.output and settings.keep_batches:
                _check_read_alike(history, addition.alone, model)
            if settings.prune_below is not None:
                model = _pruned(model, settings.prune_below, addition)
        return addition, model, encoded

    def _encoded(self, addition: Addition, frame: Any) -> tuple[Model, Any]:
        """The model after the batch, and the batch's training values. Under --late-rows count, late rows get null."""
        job = self.job
        job.report.late_rows = 0
        try:
            return addition.encoded()
        except NotLaterError:
            job.report.late_rows = None
            if job.settings.late_rows != "count":
                raise
        assert addition.history is not None
        cutoff = Cutoff.of(addition.history.overall)
        model, encoded = addition.encoded_with_late_rows()
        job.report.late_rows = late_rows = job.engine.queries(frame).count_late(cutoff)
        rows = "1 row is" if late_rows == 1 else f"{late_rows:,} rows are"
        errors.warn(f"{rows} behind the model's clock. Such rows' labels count, and their outputs are null.")
        return model, job.engine.queries(encoded).blank_late(cutoff, model.recipe.outputs)

    def _record(self, addition: Addition) -> Record:
        job = self.job
        return Record(addition.alone, job.origin.signature, job.settings.prune_below, has_output=bool(job.output))

    def _shortened(self, ledger: Ledger, addition: Addition) -> Ledger:
        """The ledger with its oldest batches merged into the base, once it has outgrown --keep-batches."""
        count = ledger.records_to_merge(self.job.settings.keep_batches)
        if not count:
            return ledger
        with self.job.step("Adding up the oldest batches"):
            base = self.job.folder.replay(ledger.records[:count], addition.backend.rewriter)
        shortened = Ledger((Record(base), *ledger.records[count:]))
        kept_ids = shortened.batch_ids(journal.extended(self.journal, self.batch_id))
        return replace(shortened, outdated=tuple(batch_id for batch_id in ledger.outdated if batch_id in kept_ids))

    def _place_in_ledger(self) -> tuple[Ledger, int]:
        """The ledger, and the position of the batch's record in it. It raises if the batch cannot be replaced."""
        if not self.journal.find(self.batch_id):
            raise InvalidValueError(
                f"The model holds no batch {self.batch_id!r} to replace. Its batches: {listed(self.journal)}. To add "
                "this one, drop --replace."
            )
        if not self.job.settings.keep_batches:
            raise InvalidValueError("--replace needs the batches' statistics, which --keep-batches 0 gives up.")
        if self.ledger and (position := self.ledger.position_of(self.batch_id, self.journal)):
            return self.ledger, position
        raise InvalidValueError(
            f"The folder lacks the statistics of batch {self.batch_id!r}, which --replace needs. The batch is older "
            "than --keep-batches, or it was added by release 0.1, or before a save from Python. If a version from just "
            "before it is kept, run distenc rollback, and then each later update. Otherwise fit again."
        )

    def _outdated(self, ledger: Ledger, position: int, *, has_changed: bool) -> list[str]:
        """The ids of the batches whose outputs are out of date once this one is replaced, from the oldest."""
        ids = ledger.batch_ids(self.journal)
        outdated = set(ledger.outdated)
        if has_changed:
            by_batch = zip(ids[position - 1 :], ledger.records[position:], strict=True)
            outdated.update(batch_id for batch_id, record in by_batch if self.job.folder.notes(record)["has_output"])
        if self.job.output:
            outdated.discard(self.batch_id)
        return [batch_id for batch_id in ids if batch_id in outdated]

    def _with_later_batches(self, model: Model, ledger: Ledger, position: int, addition: Addition) -> Model:
        """The model that has the corrected batch as its last, with those after it added again."""
        with self.job.step("Adding the later batches"):
            records = [Record(model), *ledger.records[position + 1 :]]
            replayed = self.job.folder.replay(records, addition.backend.rewriter)
        new_journal = model.journal
        for batch in self.journal.batches[len(new_journal.batches) :]:
            new_journal = journal.extended(new_journal, batch.id)
        return replace(replayed, journal=new_journal)


def _pruned(model: Model, least_weight: float, addition: Addition) -> Model:
    """The model after --prune-below, with a warning if that leaves nothing of a key."""
    pruned = dropping.pruned(model, least_weight, addition.backend.rewriter)
    for key, before, after in zip(model.recipe.keys, model.tables, pruned.tables, strict=True):
        if before.footprint and not after.footprint:
            errors.warn(
                f"--prune-below has dropped every category of {as_written(key)!r}, and the model forgets its type "
                "with them. Check the clock and, for CSV input, pass --key-types from now on."
            )
    return pruned


def _check_read_alike(history: Model, batch: Model, both: Model) -> None:
    """Refuse a batch that had other labels for its record than for its training values."""

    def labels(model: Model) -> Any:
        return model.overall.total.counts + model.overall.waiting_counts

    if (labels(history) + labels(batch) != labels(both)).any():
        raise InvalidValueError(errors.changed_input("the number of labels differs"))
