"""What a fit, an update and a scoring job share: check, read, publish the output, and save the model last."""

from __future__ import annotations

import datetime
import json
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import AbstractContextManager, ExitStack, contextmanager, nullcontext, suppress
from dataclasses import dataclass
from functools import partial
from itertools import combinations
from typing import Any

from distenc import errors, internal
from distenc.backends import backend_for
from distenc.datafiles.lineage import Lineage
from distenc.datafiles.outputs import RowCount
from distenc.errors import ConcurrentSaveError, DistencError, InvalidValueError
from distenc.internal import Encoder
from distenc.model.sets import ModelSet
from distenc.spec import schema
from distenc.storage import upkeep
from distenc.storage.ledgers import Ledger
from distenc.storage.model_folders import ModelFolder
from distenc.storage.places import Place
from distenc.store import reports
from distenc.store.descriptions import for_json, settings_of
from distenc.store.destinations import OutputSettings, destination_of
from distenc.store.inputs import Input
from distenc.version import __version__

#: The number of versions that are kept without `keep_versions`.
_KEPT_VERSIONS = 14
#: The number of those that have their own tables.
_WHOLE_VERSIONS = 3


@dataclass(kw_only=True)
class Run:
    """One run of a job on a model's folder."""

    #: "fit", "update" or "transform".
    command: str
    folder: ModelFolder
    input: Input
    output_settings: OutputSettings
    batch_id: str | None = None
    #: Whether it corrects a batch that the model holds.
    replaces: bool = False
    keep_versions: int | None = None
    max_unseen: float | None = None
    #: Whether the report is to have the figures that take a pass over the keys.
    measures: bool = False
    #: Shows what is going on within a block.
    step: Callable[[str], AbstractContextManager[object]] = nullcontext

    def __post_init__(self) -> None:
        self.report = reports.Report(command=self.command, model=self.folder.shown, batch_id=self.batch_id)
        #: Tells this job from others. A rerun has the same, and that of a batch may read it from elsewhere.
        self.identity = json.dumps([self.command, self.folder.place.url, self.batch_id or self.input.shown])
        self.destination = destination_of(self.output_settings, self.identity, self.batch_id, replaces=self.replaces)
        self._output = self.destination.output if self.destination else None

    @contextmanager
    def reporting(self) -> Iterator[None]:
        """Note the warnings and the time of the block in the report."""
        start = time.monotonic()
        try:
            with errors.noting_warnings(self.report.warnings):
                yield
        finally:
            self.report.seconds = round(time.monotonic() - start, 3)

    def load(self, version: int) -> Encoder:
        with self.step("Loading the model"):
            return internal.load_from(self.folder, version)

    @contextmanager
    def reading(self, encoder: Encoder, *, for_output: bool = True) -> Iterator[Any]:
        """Check the output's place, and give the input's frame for an encoder. Any draft is deleted at the end."""
        output = self._output if for_output else None
        with ExitStack() as stack:
            if output:
                output.check()
                stack.callback(output.discard_draft)
            frame = stack.enter_context(self.input.opened(encoder, output))
            if output:
                backend = backend_for(frame)
                names = [*backend.names, *internal.recipes_of(encoder).outputs]
                schema.check_present(names, self.output_settings.partition_by, ignore_case=False)
                if output.checks_values_of(backend.names):
                    backend.load(None)
                    output.check_values(backend.writer())
            yield frame

    def measure(self, encoder: Encoder, frame: Any) -> None:
        if self.measures or self.max_unseen is not None:
            with self.step("Counting unseen and missing rows"):
                reports.measure(self.report, encoder, frame, self.max_unseen)

    def count_rows(self, encoder: Encoder, frame: Any) -> RowCount:
        """Count the rows of the input, by other means than those that encode and write them."""
        names = internal.recipes_of(encoder).inputs[:1]
        backend = backend_for(frame)
        backend.load(names)
        count = partial(backend.queries().count_rows, names)
        return RowCount(count(), count)

    def publish(self, encoder: Encoder, encoded: Any, count: RowCount, *, version: int, newest: int | None) -> None:
        """Write the output and move it into place, unless the model is no longer at its `newest` version.

        `version` is the one that the lineage names.
        """
        assert self.destination is not None
        self.report.rows = count.rows
        check = (lambda: None) if newest is None else partial(self.folder.check_newest, newest)
        with self.step("Writing the output"):
            self.destination.publish(encoded, count, self._lineage(encoder, version, count), check)

    def save(self, model: ModelSet, newest: int, ledger: Ledger | None = None) -> int:
        """Save the version after the `newest`. If another writer was quicker, this run's output is taken back."""
        with self.step("Saving the model"):
            try:
                version = self.folder.save(model, newest, ledger)
            except ConcurrentSaveError:
                if self._output and not self._was_saved_by_another(model, newest + 1):
                    self._output.withdraw()
                raise
            self.tidy()
        if self._output and self._output.was_replaced:
            raise ConcurrentSaveError(
                f"This run saved version {version}, but another replaced its output at the same time. Run it again, "
                "which writes the output once more."
            )
        return version

    def tidy(self) -> None:
        """Delete the old versions. Those that `keep_versions` asks for stay whole, for jobs that are reading them."""
        upkeep.tidy(self.folder, self.keep_versions or _KEPT_VERSIONS, self.keep_versions or _WHOLE_VERSIONS)

    def done(self, model: ModelSet, version: int, done: str) -> str:
        """Finish a run that has done its work, and give its closing line."""
        reports.describe(self.report, model)
        self.finish("done", version)
        return f"{done}, and wrote {self.destination.shown}." if self.destination else f"{done}."

    def finish(self, status: str, version: int) -> None:
        self.report.status = status
        self.report.version = version
        if self._output:
            self._output.clean_up(others_too=status == "done")

    def _was_saved_by_another(self, model: ModelSet, version: int) -> bool:
        """Whether a version is the very model that this run made, so that the output is right for that writer too."""
        with suppress(DistencError):
            saved = self.folder.load(version)
            has_same_batches = saved.journal.listed == model.journal.listed
            return has_same_batches and saved.recipes == model.recipes and saved.has_statistics_of(model)
        return False

    def _lineage(self, encoder: Encoder, version: int, count: RowCount) -> Lineage:
        return {
            "command": self.command,
            "written": datetime.datetime.now(datetime.timezone.utc).isoformat(timespec="milliseconds"),
            "distenc": __version__,
            "model": Place.of(self.folder.shown).url,
            "version": version,
            "batch_id": self.batch_id,
            "rows": count.rows,
            "settings": for_json(settings_of(encoder)),
            "input": self.input.origin.facts,
        }


def check_apart(paths: Mapping[str, str | None]) -> None:
    """Refuse a path that lies in no bucket, or in another path. Each is given by what a message calls it."""
    places = {name: Place.of(path).resolved() for name, path in paths.items() if path}
    for place in places.values():
        place.check_bucket()
    for (first, one), (second, other) in combinations(places.items(), 2):
        if one.overlaps(other):
            raise InvalidValueError(
                f"{first} {paths[first]!r} and {second} {paths[second]!r} overlap. Give each a place of its own."
            )
