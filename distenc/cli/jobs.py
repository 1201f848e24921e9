"""`fit`, `transform` and `update`: check, read, encode, publish the output, and save the model last."""

from __future__ import annotations

import json
from collections.abc import Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager, suppress
from dataclasses import replace
from itertools import combinations
from typing import Any

from distenc import errors, internal, options
from distenc.cli import console, engines, inputs
from distenc.cli.encoder_flags import check_agreement, new_encoder, number_or_word
from distenc.cli.needs import Needs
from distenc.cli.report import Report
from distenc.cli.settings import Settings
from distenc.cli.wording import flag
from distenc.datafiles.outputs import Claim, Output
from distenc.encoders.classes import load
from distenc.encoders.crosses import suggest_crosses
from distenc.encoders.ordered import OrderedEncoder
from distenc.errors import InvalidValueError
from distenc.internal import Encoder, frames
from distenc.model import journal
from distenc.spec import schema
from distenc.storage import work_folders
from distenc.storage.model_folders import ModelFolder
from distenc.storage.places import Place


def run(command: str, settings: Settings) -> str:
    """Run one of the three commands, and return a line that says what was done."""
    _check_apart(settings)
    with options.for_this_thread(settings.options), work_folders.removed_afterwards():
        job = _Job(command, settings)
        job.report.check()
        try:
            done = {"fit": job.fit, "transform": job.transform, "update": job.update}[command]()
        except Exception as error:
            with suppress(OSError):
                job.report.write("failed", None, console.one_line(error))
            raise
    return done


class _Job:
    """One run of a command."""

    engine: engines.Engine

    def __init__(self, command: str, settings: Settings) -> None:
        self.settings = settings
        self.folder = ModelFolder.of(settings.model)
        self.report = Report(command, settings)
        #: Tells this job from others. A rerun has the same.
        self.identity = json.dumps([command, settings.input, self.folder.place.url, settings.batch_id])
        self.output = _output_of(settings, self.identity)

    def fit(self) -> str:
        encoder: Any = new_encoder(self.settings.encoder_flags)
        newest = self.folder.newest()
        claim = Claim(self.folder.place / ".claim")
        self._check_model_is_free(newest, retried=claim.is_held_by(f"{self.identity} {newest}"))
        with self._reading(Needs(internal.recipe_of(encoder), None, is_fitting=True)) as frame:
            if top := self.settings.encoder_flags.get("crosses"):
                with self._step("Choosing crosses"):
                    encoder.columns += suggest_crosses(
                        frame, encoder.columns, encoder.target, top=top, target_type=encoder.target_type
                    )
            with self._step("Fitting"):
                encoded = encoder.fit_transform(frame) if self.output else encoder.fit(frame)
            self._measure(encoder, frame)
            self._publish(encoded, newest)
            claim.take(f"{self.identity} {newest + 1}")
            version = self._save(encoder, newest)
        done = self._done(encoder, version, f"Fitted version {version} of {self.settings.model!r}")
        claim.release()
        return done

    def transform(self) -> str:
        version = self.folder.choose(self.settings.model_version)
        encoder = self._load(version)
        with self._reading(Needs(internal.recipe_of(encoder), internal.model_of(encoder), is_fitting=False)) as frame:
            self._measure(encoder, frame)
            self._publish(encoder.transform(frame), None)
        return self._done(encoder, version, f"Scored with version {version} of {self.settings.model!r}")

    def update(self) -> str:
        """Add the batch to the newest version of the model, unless that holds it already."""
        batch = journal.checked_id(self.settings.batch_id)
        newest = self.folder.choose()
        if self.folder.journal(newest).find(batch):
            self.folder.prune(self.settings.keep_versions)  # the run that added it may have died before this
            self._finish("skipped", newest)
            if self.settings.output and not Place.of(self.settings.output).exists():
                errors.warn(f"{self.settings.output!r} is not written. For its values, roll back and replay.")
            return f"The model holds batch {batch!r} already, and is unchanged."
        encoder = self._load(newest)
        until = None if self.settings.until is None else number_or_word(self.settings.until)
        if self.output and not internal.recipe_of(encoder).scheme.has_clock:
            raise InvalidValueError(
                "Only a catboost or count model that was fitted with --order-by can give a new batch training values. "
                "Drop --output, or fit again."
            )
        with self._reading(Needs(internal.recipe_of(encoder), internal.model_of(encoder), is_fitting=True)) as frame:
            self._measure(encoder, frame)
            with self._step("Adding the batch"):
                if self.output and isinstance(encoder, OrderedEncoder):
                    encoded = encoder.partial_fit_transform(frame, batch, until=until)
                else:
                    encoded = encoder.partial_fit(frame, batch, until=until)
            self._publish(encoded, newest)
            version = self._save(encoder, newest)
        return self._done(encoder, version, f"Added batch {batch!r} as version {version}")

    def _step(self, doing: str) -> AbstractContextManager[None]:
        return console.step(doing, quiet=self.settings.quiet)

    def _load(self, version: int) -> Any:
        with self._step("Loading the model"):
            encoder = load(self.settings.model, version=version)
        check_agreement(self.settings.encoder_flags, encoder)
        return encoder

    def _check_model_is_free(self, newest: int, *, retried: bool) -> None:
        shown = self.settings.model
        self.folder.check_is_folder()
        if newest and not (self.settings.overwrite or retried):
            raise InvalidValueError(
                f"{shown!r} holds a model. Pass --overwrite to replace it, or add to it with update."
            )
        foreign = [name for name in self.folder.place.names() if name != "tables" and not name.startswith(".")]
        if foreign and not newest:
            raise InvalidValueError(f"{shown!r} holds {foreign[0]!r} and no model. Give --model a folder of its own.")

    @contextmanager
    def _reading(self, needs: Needs) -> Iterator[Any]:
        """Check the output's place, start the engine, and give the input's frame. Any draft is deleted at the end."""
        with ExitStack() as stack:
            if self.output:
                self.output.check()
                stack.callback(self.output.discard_draft)
            source = inputs.locate(self.settings)
            with self._step(f"Starting {self.settings.engine}"):
                self.engine = stack.enter_context(engines.started(self.settings))
            if self.output:
                needs = replace(needs, output_format=self.output.format, beside_output=self.output.scratch)
            with self._step("Reading"):
                frame = self.engine.read(source, needs)
            if self.output:
                names = frames.column_names(frame)
                partition_by = self.settings.partition_by or []
                schema.check_present([*names, *needs.recipe.outputs], partition_by, ignore_case=False)
                self.engine.check_folder_names(frame, [name for name in partition_by if name in names])
            yield frame

    def _measure(self, encoder: Encoder, frame: Any) -> None:
        if self.settings.report or self.settings.max_unseen is not None:
            with self._step("Counting unseen and missing rows"):
                self.report.measure(encoder, frame, self.engine)

    def _publish(self, encoded: Any, newest: int | None) -> None:
        """Write any output, and move it into place, unless the model is no longer at its `newest` version."""
        if self.output:
            with self._step("Writing the output"):
                self.output.write_draft(self.engine.writer(encoded))
                if newest is not None:
                    self.folder.check_newest(newest)
                self.output.publish()

    def _save(self, encoder: Encoder, newest: int) -> int:
        with self._step("Saving the model"):
            version = self.folder.save(internal.model_of(encoder), newest)
            self.folder.prune(self.settings.keep_versions)
        return version

    def _done(self, encoder: Encoder, version: int, done: str) -> str:
        """Finish a job that has done its work, and give its closing line."""
        self.report.describe(internal.model_of(encoder))
        self._finish("done", version)
        return f"{done}, and wrote {self.settings.output!r}." if self.output else f"{done}."

    def _finish(self, status: str, version: int) -> None:
        self.report.write(status, version)
        if self.output:
            self.output.clean_up(others_too=status == "done")


def _output_of(settings: Settings, job: str) -> Output | None:
    """The job's output, if it has one."""
    format_ = settings.output_format
    if not settings.output:
        return None
    if format_ == "table" or (format_ not in (None, "parquet", "csv") and settings.engine != "spark"):
        raise InvalidValueError(f"--output-format is parquet, csv or, on Spark, a file format, not {format_}.")
    partition_by = settings.partition_by or []
    return Output(settings.output, job, format_=format_, partition_by=partition_by, overwrite=settings.overwrite)


def _check_apart(settings: Settings) -> None:
    """Refuse a path that lies in another, apart from a report beside the model's versions."""
    paths = {name: getattr(settings, name) for name in ("output", "model", "report")}
    paths["input"] = settings.input if inputs.is_path(settings) else None
    places = {name: Place.of(path).resolved() for name, path in paths.items() if path}
    for (first, one), (second, other) in combinations(places.items(), 2):
        if (one.holds(other) and (first, second) != ("model", "report")) or other.holds(one):
            raise InvalidValueError(
                f"{flag(first)} {paths[first]!r} and {flag(second)} {paths[second]!r} overlap. "
                "Give each a place of its own."
            )
