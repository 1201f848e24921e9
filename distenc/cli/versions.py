"""`rollback` and `inspect`, which need only the model's folder."""

from __future__ import annotations

import json
import math
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import asdict
from typing import Any

from distenc import errors
from distenc.cli.encoder_flags import parameters_of
from distenc.cli.report import categories, written
from distenc.encoders.classes import load
from distenc.errors import InvalidValueError
from distenc.model.journal import Journal
from distenc.spec import order_ranges as spans
from distenc.spec.keys import Binned
from distenc.spec.recipe import label
from distenc.stats.smoothing import Sigmoid
from distenc.storage.model_folders import Folder


def roll_back(path: str, batch_id: str) -> str:
    """The old state is saved as a new version, so that no reader loses its files."""
    folder = Folder.of(path)
    newest = folder.choose(None)[0]
    journal = folder.journal(newest)
    if not (batch := journal.find(batch_id)):
        if any(earlier.is_related(journal) and earlier.find(batch_id) for _, earlier in _journals(folder)):
            return f"Batch {batch_id!r} has been taken out already, and the model is unchanged."
        raise InvalidValueError(f"The model holds no batch {batch_id!r}. Its batches: {_ids(journal)}.")
    version = next((version for version, earlier in _journals(folder) if earlier.state == batch.after), None)
    if version is None:
        raise InvalidValueError(
            f"No version from just before batch {batch_id!r} is kept. Fit again on the corrected rows, and raise "
            "--keep-versions to reach further back."
        )
    model = folder.load(version)
    if (model.journal.roots, model.journal.unnamed) != (journal.roots, journal.unnamed):
        errors.warn("Rows that were merged in, or added without a batch id, are taken out too. Add them again.")
    saved = folder.save(model, newest)
    later = ", ".join(str(later.id) for later in journal.batches[journal.batches.index(batch) :])
    return f"Version {saved} is a copy of version {version}. Replay these batches, in order: {later}"


def described(path: str, version: int | None, *, as_json: bool) -> str:
    folder = Folder.of(path)
    version = folder.choose(version)[0]
    encoder = load(path, version=version)
    model, span = encoder._fitted(), encoder._fitted().fitting.span
    by_key = zip(categories(model).items(), model.fitted, model.recipe.keys, strict=True)
    facts: dict[str, Any] = {
        "version": version,
        "versions": folder.versions(),
        "settings": _plain(parameters_of(encoder)),
        "labelled_rows": int(model.fitting.moments.counts.max()),
        "waiting_labels": int(model.fitting.waiting_counts.max()),
        "prior": _plain(encoder.prior_),
        "latest": spans.shown(model.recipe.scheme, span, 1) if span else None,
        "batches": encoder.batches_,
        "keys": {
            name: {
                "categories": count,
                "types": list(map(str, fitted.statistics.types)),
                "smoothing": _plain(encoder.smoothing_[label(key)]),
                "outputs": model.recipe.outputs_of(key),
            }
            for (name, count), fitted, key in by_key
        },
    }
    if as_json:
        return json.dumps(facts, indent=1)
    lines = {
        "Version": f"{version} (kept: {', '.join(map(str, facts['versions']))})",
        "Encoder": repr(encoder),
        "Labelled rows": f"{facts['labelled_rows']:,}",
        "Waiting labels": f"{facts['waiting_labels']:,}" if model.recipe.timing.delays else None,
        "Prior": facts["prior"],
        "Latest row": facts["latest"],
        "Batches": _ids(model.journal),
        **{
            f"Key {name}": f"{key['categories']:,} categories, to {', '.join(key['outputs'])}"
            for name, key in facts["keys"].items()
        },
    }
    return "\n".join(f"{name}: {value}" for name, value in lines.items() if value is not None)


def _plain(value: Any) -> Any:
    """What JSON can hold."""
    if isinstance(value, dict):
        return {written(key if isinstance(key, tuple) else (key,)): _plain(own) for key, own in value.items()}
    if isinstance(value, list | tuple):
        return list(map(_plain, value))
    if isinstance(value, Sigmoid):
        return f"sigmoid({value.midpoint},{value.width})"
    if isinstance(value, Binned):
        return asdict(value)
    return None if isinstance(value, float) and math.isnan(value) else value


def _journals(folder: Folder) -> Iterator[tuple[int, Journal]]:
    """Of the versions that can be read, newest first."""
    for version in reversed(folder.versions()):
        with suppress(InvalidValueError):
            yield version, folder.journal(version)


def _ids(journal: Journal) -> str:
    ids = [str(batch.id) for batch in journal.batches]
    return ", ".join(ids if len(ids) <= 6 else [ids[0], f"({len(ids) - 5:,} more)", *ids[-4:]]) or "none"
