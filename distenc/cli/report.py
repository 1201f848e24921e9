"""A run's figures, for `--report` and `--max-unseen`."""

from __future__ import annotations

import copy
import json
import time
from contextlib import suppress
from dataclasses import replace
from typing import Any

from distenc.cli.engines import Engine
from distenc.cli.settings import Settings
from distenc.encoders.base import Encoder
from distenc.errors import InvalidValueError
from distenc.model.model import Model
from distenc.spec import keys as bins
from distenc.stats.categories import Key
from distenc.storage import parquet_tables as stored
from distenc.storage.places import Place

_START = b'{\n "command":'


class Report:
    def __init__(self, command: str, settings: Settings) -> None:
        self._command, self._settings, self._start = command, settings, time.monotonic()
        self._rows: int | None = None
        self._keys: dict[str, dict[str, float | None]] = {}

    def check(self) -> None:
        """Only an earlier report, whole or cut short, may be replaced."""
        if not self._settings.report:
            return
        file = Place.of(self._settings.report)
        start = file.first_bytes(len(_START)) if file.is_file() else b""
        if file.fs.isdir(file.path) or not _START.startswith(start):
            raise InvalidValueError(f"--report {self._settings.report!r} exists, and is no report. Choose another.")

    def measure(self, encoder: Encoder, frame: Any, engine: Engine) -> None:
        probe = _probe(encoder)
        recipe = probe._fitted().recipe
        names = [name for key in recipe.keys for name in recipe.outputs_of(key)[:2]]  # of the first target
        self._rows, found = engine.count(probe.transform(frame), names, 0.0)
        counts = [(unseen, neither - unseen) for (_, neither), (unseen, _) in zip(found[::2], found[1::2], strict=True)]
        self.describe(encoder._fitted())
        rows, limit = max(self._rows, 1), self._settings.max_unseen
        for figures, (unseen, missing) in zip(self._keys.values(), counts, strict=True):
            figures.update(unseen_share=unseen / rows, missing_share=missing / rows)
        worst, name = max((unseen, name) for name, (unseen, _) in zip(self._keys, counts, strict=True))
        if limit is not None and worst / rows > limit:
            raise InvalidValueError(
                f"Key {name!r} has an unseen category in {worst:,} of {rows:,} rows ({worst / rows:.1%}), more than "
                f"--max-unseen {limit:g} allows. Nothing was published."
            )

    def describe(self, model: Model) -> None:
        for name, count in categories(model).items():
            figures = self._keys.setdefault(name, dict.fromkeys(("categories", "unseen_share", "missing_share")))
            figures["categories"] = count

    def write(self, status: str, version: int | None, error: str | None = None) -> None:
        if not self._settings.report:
            return
        file = Place.of(self._settings.report)
        with suppress(OSError, ValueError, LookupError, TypeError):
            earlier = json.loads(file.read() if file.is_file() else "")
            if (status, earlier["status"], earlier["batch_id"]) == ("skipped", "done", self._settings.batch_id):
                return  # a retry has no figures to put in place of these
        content = {
            "command": self._command,
            "status": status,
            "error": error,
            "model": self._settings.model,
            "version": version,
            "batch_id": self._settings.batch_id,
            "rows": self._rows,
            "seconds": round(time.monotonic() - self._start, 3),
            "keys": self._keys,
        }
        file.write(f"{json.dumps(content, indent=1)}\n".encode())


def written(key: Key) -> str:
    return "+".join(map(bins.title, key))


def categories(model: Model) -> dict[str, int]:
    names = [written(key) for key in model.recipe.keys]
    names = [name if names.count(name) == 1 else repr(key) for name, key in zip(names, model.recipe.keys, strict=True)]
    return dict(zip(names, map(stored.size, model.tables), strict=True))


def _probe(encoder: Encoder) -> Encoder:
    """By the usual lookup, it gives an unseen category a null mean. That one and a missing one have the count 0."""
    model, probe = encoder._fitted(), copy.copy(encoder)
    recipe = replace(model.recipe, prior=0.0, unseen="null", missing="prior", prefix="distenc_probe_")
    recipe = replace(recipe, kinds=("count", "mean"), parents=(None,) * len(recipe.keys))
    probe._model = Model(replace(model.fitting, recipe=recipe), model.fitted)
    return probe
