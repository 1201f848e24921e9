"""What `fit`, `transform` and `update` share: check, read, encode, publish the output, and save the model last."""

from __future__ import annotations

import importlib.util
import json
from collections.abc import Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager
from dataclasses import replace
from functools import cached_property
from typing import Any

from distenc import internal
from distenc.cli import console, engines, inputs, origins
from distenc.cli.encoder_flags import check_agreement, declare_text
from distenc.cli.needs import Needs
from distenc.cli.report import Report
from distenc.cli.settings import Settings
from distenc.datafiles import lineage
from distenc.datafiles.delta_output import DeltaOutput
from distenc.datafiles.listing import MARKER
from distenc.datafiles.outputs import Output
from distenc.datafiles.sources import Source
from distenc.encoders.classes import load
from distenc.errors import InvalidValueError
from distenc.internal import Encoder, frames
from distenc.model.model import Model
from distenc.spec import schema
from distenc.storage import upkeep
from distenc.storage.ledgers import Ledger
from distenc.storage.model_folders import ModelFolder
from distenc.storage.places import Place

#: Without --keep-versions, so many versions are kept, and so many of those with their own tables.
_KEPT_VERSIONS = 14
_WHOLE_VERSIONS = 3


class Job:
    """One run of a command."""

    #: It exists once `reading` has started it.
    engine: engines.Engine

    def __init__(self, command: str, settings: Settings) -> None:
        self.command = command
        self.settings = settings
        self.folder = ModelFolder.of(settings.model)
        self.report = Report(command, settings)
        #: Tells this job from others. A rerun has the same.
        self.identity = json.dumps([command, settings.input, self.folder.place.url, settings.batch_id])
        self.output = _output_of(settings, self.identity)

    @cached_property
    def source(self) -> Source:
        """The input. Its files, or its table's version, are fixed for the whole job."""
        return inputs.locate(self.settings)

    @cached_property
    def origin(self) -> origins.Origin:
        return origins.Origin.of(self.source, self.settings)

    def step(self, doing: str) -> AbstractContextManager[None]:
        return console.step(doing, quiet=self.settings.quiet)

    def load(self, version: int) -> Any:
        with self.step("Loading the model"):
            encoder = load(self.settings.model, version=version)
        check_agreement(self.settings.encoder_flags, encoder)
        declare_text(encoder, self.settings.key_types)
        return encoder

    @contextmanager
    def reading(self, needs: Needs, *, for_output: bool = True) -> Iterator[Any]:
        """Check the output's place, start the engine, and give the input's frame. Any draft is deleted at the end."""
        output = self.output if for_output else None
        with ExitStack() as stack:
            if output:
                output.check()
                stack.callback(output.discard_draft)
                output.has_guessed_types = self.source.format == "csv"
                needs = self._with_output(needs, output)
            source = self.source
            with self.step(f"Starting {self.settings.engine}"):
                self.engine = stack.enter_context(engines.started(self.settings))
            with self.step("Reading"):
                frame = self.engine.read(source, needs)
            if output:
                names = [*frames.column_names(frame), *needs.recipe.outputs]
                schema.check_present(names, needs.partition_by, ignore_case=False)
                output.check_values(self.engine.writer(frame))
            yield frame

    def _with_output(self, needs: Needs, output: Output) -> Needs:
        return replace(
            needs,
            output_format=output.format,
            beside_output=output.scratch,
            partition_by=self.settings.partition_by or (),
            output_types={field.name: field.type for field in output.held_types()},
        )

    def measure(self, encoder: Encoder, frame: Any) -> None:
        if self.settings.report or self.settings.max_unseen is not None:
            with self.step("Counting unseen and missing rows"):
                self.report.measure(encoder, frame, self.engine)

    def publish(self, encoded: Any, encoder: Encoder, *, version: int, newest: int | None) -> None:
        """Write any output, and move it into place, unless the model is no longer at its `newest` version.

        `version` is the one that the lineage names.
        """
        if self.output:
            with self.step("Writing the output"):
                origin = origins.lineage_of(self.command, self.settings, self.origin, encoder, version)
                self.output.write_draft(self.engine.writer(encoded), origin)
                if newest is not None:
                    self.folder.check_newest(newest)
                self.output.publish()

    def save(self, model: Model, newest: int, ledger: Ledger | None = None) -> int:
        with self.step("Saving the model"):
            version = self.folder.save(model, newest, ledger)
            self.tidy()
        return version

    def tidy(self) -> None:
        """Delete the old versions. Those that --keep-versions asks for stay whole, for jobs that are reading them."""
        keep = self.settings.keep_versions
        upkeep.tidy(self.folder, keep or _KEPT_VERSIONS, keep or _WHOLE_VERSIONS)

    def done(self, model: Model, version: int, done: str) -> str:
        """Finish a job that has done its work, and give its closing line."""
        self.report.describe(model)
        self.finish("done", version)
        return f"{done}, and wrote {self.settings.output!r}." if self.output else f"{done}."

    def finish(self, status: str, version: int) -> None:
        self.report.write(status, version)
        if self.output:
            self.output.clean_up(others_too=status == "done")


def needs_of(encoder: Encoder, *, is_fitting: bool) -> Needs:
    """What a job that starts from a fitted encoder needs of its input."""
    return Needs(internal.recipe_of(encoder), internal.model_of(encoder), is_fitting=is_fitting)


def _output_of(settings: Settings, job: str) -> Output | None:
    """The job's output, if it has one."""
    format_ = settings.output_format
    if not settings.output:
        return None
    partition_by = settings.partition_by or []
    overwrite = settings.overwrite or (settings.replace and not _is_of_other_batch(settings))
    on_spark = settings.engine == "spark"
    if format_ == "delta" and not (on_spark and _is_left_to_spark(settings.output)):
        return DeltaOutput(
            settings.output, job, batch_id=settings.batch_id, partition_by=partition_by, overwrite=overwrite
        )
    if format_ == "table" or (format_ not in (None, "parquet", "csv") and not on_spark):
        raise InvalidValueError(f"--output-format is parquet, csv, delta or, on Spark, a file format, not {format_}.")
    return Output(settings.output, job, format_=format_, partition_by=partition_by, overwrite=overwrite)


def _is_of_other_batch(settings: Settings) -> bool:
    """Whether the output's lineage shows that it holds other rows than those of the job's batch."""
    lineages = lineage.read(Place.of(settings.output or ""))
    return bool(lineages) and all(entry["batch_id"] != settings.batch_id for entry in lineages)


def _is_left_to_spark(output: str) -> bool:
    """Whether Spark writes a Delta output like any other format, as a table that holds only this job's rows."""
    return importlib.util.find_spec("deltalake") is None or (Place.of(output) / MARKER).exists()
