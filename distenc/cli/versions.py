"""`rollback` and `inspect`, which need only the model's folder."""

from __future__ import annotations

import json
import math
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import asdict
from typing import Any

from distenc import errors, internal
from distenc.cli.encoder_flags import settings_of
from distenc.cli.report import as_typed, category_counts
from distenc.encoders.classes import load
from distenc.errors import InvalidValueError
from distenc.model.journal import Journal
from distenc.spec.keys import Binned, as_written
from distenc.spec.visible import Visible
from distenc.stats.sigmoid import Sigmoid
from distenc.storage.model_folders import ModelFolder


def roll_back(path: str, batch_id: str) -> str:
    """Save the model's state from before a batch as a new version, so that no reader loses its files."""
    folder = ModelFolder.of(path)
    newest = folder.choose()
    journal = folder.journal(newest)
    if not (batch := journal.find(batch_id)):
        if any(earlier.is_related(journal) and earlier.find(batch_id) for _, earlier in _journals(folder)):
            return f"Batch {batch_id!r} has been taken out already, and the model is unchanged."
        raise InvalidValueError(f"The model holds no batch {batch_id!r}. Its batches: {_ids(journal)}.")
    version = next((version for version, earlier in _journals(folder) if earlier.state == batch.state_before), None)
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
    """What `inspect` prints of a version, by default the newest."""
    folder = ModelFolder.of(path)
    version = folder.choose(version)
    encoder: Any = load(path, version=version)
    model = internal.model_of(encoder)
    order_range = model.overall.order_range
    has_clock = model.recipe.timing.refreshes and model.overall.has_begun
    has_target = bool(model.recipe.targets)
    by_key = zip(category_counts(model).items(), model.tables, model.recipe.keys, strict=True)
    facts: dict[str, Any] = {
        "version": version,
        "versions": folder.versions(),
        "settings": _for_json(settings_of(encoder)),
        "labelled_rows": int(model.overall.total.counts.max()),
        "waiting_labels": int(model.overall.waiting_counts.max()),
        "prior": _for_json(encoder.prior_) if has_target else None,
        "latest": order_range.last_shown if order_range else None,
        "clock": model.overall.scoring_time_shown if has_clock else None,
        "batches": encoder.batches_,
        "keys": {
            name: {
                "categories": count,
                "types": list(map(str, table.types)),
                "smoothing": _for_json(encoder.smoothing_[as_written(key)]) if has_target else None,
                "outputs": model.recipe.outputs_of(key),
            }
            for (name, count), table, key in by_key
        },
    }
    if as_json:
        return json.dumps(facts, indent=1)
    lines = {
        "Version": f"{version} (kept: {', '.join(map(str, facts['versions']))})",
        "Encoder": repr(encoder),
        "Labelled rows" if has_target else "Rows": f"{facts['labelled_rows']:,}",
        "Waiting labels": f"{facts['waiting_labels']:,}" if model.recipe.timing.delays else None,
        "Prior": facts["prior"],
        "Latest row": facts["latest"],
        "Clock": facts["clock"],
        "Batches": _ids(model.journal),
        **{
            f"Key {name}": f"{key['categories']:,} categories, to {', '.join(key['outputs'])}"
            for name, key in facts["keys"].items()
        },
    }
    return "\n".join(f"{name}: {value}" for name, value in lines.items() if value is not None)


def _for_json(value: Any) -> Any:
    """A value in a form that JSON can hold."""
    if isinstance(value, dict):
        return {_as_json_key(key): _for_json(entry) for key, entry in value.items()}
    if isinstance(value, list | tuple):
        return list(map(_for_json, value))
    if isinstance(value, Sigmoid):
        return f"sigmoid({value.midpoint},{value.width})"
    if isinstance(value, Visible):
        return f"visible({value.fallback})"
    if isinstance(value, Binned):
        return asdict(value)
    return None if isinstance(value, float) and math.isnan(value) else value


def _as_json_key(key: Any) -> str:
    """A key, or the name of a channel, as text."""
    parts = key if isinstance(key, tuple) else (key,)
    return as_typed(tuple(part if isinstance(part, str | Binned) else str(part).lower() for part in parts))


def _journals(folder: ModelFolder) -> Iterator[tuple[int, Journal]]:
    """The number and the journal of each version that can be read, newest first."""
    for version in reversed(folder.versions()):
        with suppress(InvalidValueError):
            yield version, folder.journal(version)


def _ids(journal: Journal) -> str:
    """The batch ids for a message. Of many, it has only the first and the last few."""
    ids = [str(batch.id) for batch in journal.batches]
    return ", ".join(ids if len(ids) <= 6 else [ids[0], f"({len(ids) - 5:,} more)", *ids[-4:]]) or "none"
