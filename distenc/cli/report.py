"""A run's figures, for `--report` and `--max-unseen`."""

from __future__ import annotations

import json
import time
from contextlib import suppress
from dataclasses import replace
from typing import Any

from distenc import internal
from distenc.cli.encoder_flags import as_typed
from distenc.cli.engines import Engine
from distenc.cli.settings import Settings
from distenc.cli.wording import with_flags
from distenc.errors import InvalidValueError
from distenc.internal import Encoder
from distenc.model.model import Model
from distenc.spec.targets import EVERY_ROW
from distenc.storage.places import Place

#: How every report's file begins.
_START = b'{\n "command":'


class Report:
    """Gathers the figures of one run, and writes them to the file that --report names, if any."""

    def __init__(self, command: str, settings: Settings) -> None:
        self._command = command
        self._settings = settings
        self._start = time.monotonic()
        self._rows: int | None = None
        self._figures_by_key: dict[str, dict[str, float | None]] = {}
        #: The warnings of the run.
        self.warnings: list[str] = []
        #: How many rows were behind the model's clock, once an update with an output knows that.
        self.late_rows: int | None = None
        #: After a replacement, the ids of the batches whose outputs are out of date.
        self.outdated: list[str] | None = None

    def check(self) -> None:
        """Refuse to replace anything but an earlier report, whole or cut short."""
        if not self._settings.report:
            return
        file = Place.of(self._settings.report)
        start = file.first_bytes(len(_START)) if file.is_file() else b""
        if file.fs.isdir(file.path) or not _START.startswith(start):
            raise InvalidValueError(f"--report {self._settings.report!r} exists, and is no report. Choose another.")

    def measure(self, encoder: Encoder, frame: Any, engine: Engine) -> None:
        """Count a frame's rows, and for each key those that are unseen or missing. Raises past --max-unseen."""
        model = internal.model_of(encoder)
        probe = _probe(model)
        outputs = [probe.recipe.outputs_of(key)[:2] for key in probe.recipe.keys]  # the first target's count and mean
        probed = internal.with_model(encoder, probe).transform(frame)
        counts = engine.queries(probed).count([name for pair in outputs for name in pair])
        self._rows = counts.rows
        self.describe(model)

        rows = max(counts.rows, 1)
        unseen_by_key = {}
        for (key, figures), (count_name, mean_name) in zip(self._figures_by_key.items(), outputs, strict=True):
            unseen = unseen_by_key[key] = counts.nulls[mean_name]
            figures.update(unseen_share=unseen / rows, missing_share=(counts.zeros[count_name] - unseen) / rows)
        most, key = max((unseen, key) for key, unseen in unseen_by_key.items())
        limit = self._settings.max_unseen
        if limit is not None and most / rows > limit:
            raise InvalidValueError(
                f"Key {key!r} has an unseen category in {most:,} of {rows:,} rows ({most / rows:.1%}), more than "
                f"--max-unseen {limit:g} allows. Nothing was published."
            )

    def describe(self, model: Model) -> None:
        """Note each key's number of categories."""
        for key, count in category_counts(model).items():
            blank: dict[str, float | None] = dict.fromkeys(("categories", "unseen_share", "missing_share"))
            self._figures_by_key.setdefault(key, blank)["categories"] = count

    def write(self, status: str, version: int | None, error: str | None = None) -> None:
        """Write the report, if there is to be one. The status is "done", "skipped" or "failed"."""
        if not self._settings.report:
            return
        file = Place.of(self._settings.report)
        with suppress(OSError, ValueError, LookupError, TypeError):
            earlier = json.loads(file.read() if file.is_file() else "")
            was_done = (earlier["status"], earlier["batch_id"]) == ("done", self._settings.batch_id)
            if status == "skipped" and was_done and not self.warnings:
                return  # a retry has no figures to put in place of these
        content = {
            "command": self._command,
            "status": status,
            "error": error,
            "warnings": list(map(with_flags, self.warnings)),
            "model": self._settings.model,
            "version": version,
            "batch_id": self._settings.batch_id,
            "rows": self._rows,
            "late_rows": self.late_rows,
            "outdated": self.outdated,
            "seconds": round(time.monotonic() - self._start, 3),
            "keys": self._figures_by_key,
        }
        file.write(f"{json.dumps(content, indent=1)}\n".encode())


def category_counts(model: Model) -> dict[str, int]:
    """Each key's number of categories, by a name that no other key has."""
    names = [as_typed(key) for key in model.recipe.keys]
    names = [name if names.count(name) == 1 else repr(key) for name, key in zip(names, model.recipe.keys, strict=True)]
    return {name: table.size for name, table in zip(names, model.tables, strict=True)}


def _probe(model: Model) -> Model:
    """A model that scores an unseen category with a null mean, and both that and a missing one with the count 0."""
    recipe = replace(
        model.recipe,
        targets=model.recipe.targets or (EVERY_ROW,),
        kinds=("count", "mean"),
        parent_positions=(None,) * len(model.recipe.keys),
        prior=0.0,
        unseen="null",
        missing="prior",
        prefix="distenc_probe_",
    )
    return Model(replace(model.overall, recipe=recipe), model.fitted_keys)
