"""`rollback` and `inspect`, which need no engine."""

from __future__ import annotations

import json
import math
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from typing import Any

from distenc import errors, internal
from distenc.cli import origins
from distenc.cli.encoder_flags import for_json, settings_of
from distenc.cli.report import category_counts
from distenc.datafiles import lineage
from distenc.encoders.classes import load
from distenc.errors import InvalidValueError, ModelNotFoundError
from distenc.export import captions, summary
from distenc.model.journal import Journal
from distenc.model.model import Model
from distenc.model.rewriting import Rewriter
from distenc.spec.keys import as_written
from distenc.storage import upkeep
from distenc.storage.budget import Budget
from distenc.storage.ledgers import Ledger
from distenc.storage.model_folders import ModelFolder


def roll_back(path: str, batch_id: str) -> str:
    """Save the model's state from before a batch as a new version, so that no reader loses its files."""
    folder = ModelFolder.of(path)
    newest = folder.choose()
    upkeep.finish_rewrite(folder)  # or a forgotten value could come back
    journal = folder.journal(newest)
    if not (batch := journal.find(batch_id)):
        if any(earlier.is_related(journal) and earlier.find(batch_id) for _, earlier in _journals(folder)):
            return f"Batch {batch_id!r} has been taken out already, and the model is unchanged."
        raise InvalidValueError(f"The model holds no batch {batch_id!r}. Its batches: {listed(journal)}.")
    later = ", ".join(str(later.id) for later in journal.batches[journal.batches.index(batch) :])
    advice = f"Replay these batches, in order: {later}"
    version = next((version for version, earlier in _journals(folder) if earlier.state == batch.state_before), None)
    ledger = folder.ledger(newest)
    position = ledger and ledger.position_of(batch_id, journal)
    if ledger and position:
        if version is None:
            model = model_before(folder, ledger, position, journal, Budget.current().rewriter)
        else:
            model = folder.load(version)
        kept_ids = ledger.batch_ids(journal)[: position - 1]
        ledger = Ledger(ledger.records[:position], tuple(name for name in ledger.outdated if name in kept_ids))
    elif version is not None:
        model = folder.load(version)
        ledger = None
    else:
        raise InvalidValueError(
            f"The folder has neither the statistics of batch {batch_id!r} nor a version from just before it. Fit again "
            "on the corrected rows. To reach further back, raise --keep-batches or --keep-versions."
        )
    if (model.journal.roots, model.journal.unnamed) != (journal.roots, journal.unnamed):
        errors.warn("Rows that were merged in, or added without a batch id, are taken out too. Add them again.")
    saved = folder.save(model, newest, ledger)
    origin = f"the model from before batch {batch_id!r}" if version is None else f"a copy of version {version}"
    return f"Version {saved} is {origin}. {advice}"


def model_before(folder: ModelFolder, ledger: Ledger, position: int, journal: Journal, rewriter: Rewriter) -> Model:
    """The model as it was before the batch at a position in a version's ledger, given that version's journal."""
    replayed = folder.replay(ledger.records[:position], rewriter)
    return replace(replayed, journal=journal.before(journal.batches[position - len(ledger.records)]))


def described(path: str, version: int | None, *, as_json: bool) -> str:
    """What `inspect` prints of an output, or of a model's version, by default the newest."""
    folder = ModelFolder.of(path)
    if folder.versions():
        return _described_version(folder, folder.choose(version), as_json=as_json)
    lineages = lineage.read(folder.place)
    if not lineages:
        raise ModelNotFoundError(
            f"There is no saved model in {path!r}, and no output with a lineage. Release 0.1 recorded none."
        )
    return json.dumps({"lineage": lineages}, indent=1) if as_json else "\n\n".join(map(origins.described, lineages))


def _described_version(folder: ModelFolder, version: int, *, as_json: bool) -> str:
    """What `inspect` prints of one version of a model: its settings, clock, batches and keys."""
    ledger = folder.ledger(version)
    encoder: Any = load(folder.shown, version=version)
    model = internal.model_of(encoder)
    order_range = model.overall.order_range
    has_clock = model.recipe.timing.refreshes and model.overall.has_begun
    has_target = bool(model.recipe.targets)
    by_key = zip(category_counts(model).items(), model.tables, model.recipe.keys, strict=True)
    figures = [summary.figures_of(model, position) for position in range(len(model.tables))]
    facts: dict[str, Any] = {
        "version": version,
        "versions": folder.versions(),
        "settings": for_json(settings_of(encoder)),
        "labelled_rows": int(model.overall.total.counts.max()),
        "waiting_labels": int(model.overall.waiting_counts.max()),
        "prior": for_json(encoder.prior_) if has_target else None,
        "latest": order_range.last_shown if order_range else None,
        "clock": model.overall.scoring_time_shown if has_clock else None,
        "batches": encoder.batches_,
        "replaceable": ledger.batch_ids(model.journal) if ledger else [],
        "outdated": list(ledger.outdated) if ledger else [],
        "keys": {
            name: {
                "categories": count,
                "types": list(map(str, table.types)),
                "smoothing": for_json(encoder.smoothing_[as_written(key)]) if has_target else None,
                "outputs": model.recipe.outputs_of(key),
                "summary": [for_json(vars(one)) for one in key_figures],
            }
            for ((name, count), table, key), key_figures in zip(by_key, figures, strict=True)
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
        "Batches": listed(model.journal),
        "Replaceable from": next(iter(facts["replaceable"]), None),
        "Outputs out of date": ", ".join(facts["outdated"]) or None,
        **{
            f"Key {name}": f"{key['categories']:,} categories, to {', '.join(key['outputs'])}"
            + "".join(map(_target_line, key_figures))
            for (name, key), key_figures in zip(facts["keys"].items(), figures, strict=True)
        },
    }
    return "\n".join(f"{name}: {value}" for name, value in lines.items() if value is not None)


def _target_line(figures: summary.Figures) -> str:
    """The indented line that follows a key's own, with its figures for one target."""
    parts = [f"{figures.rare:.0%} of the categories are rare"]
    if figures.smoothing is not None:
        parts.append(f"smoothing {captions.of_smoothing(figures.smoothing)}")
    if not math.isnan(figures.explained):
        parts.append(f"explains {figures.explained:.1%} of the variance")
    return f"\n  {figures.target or 'rows'}: {', '.join(parts)}"


def _journals(folder: ModelFolder) -> Iterator[tuple[int, Journal]]:
    """The number and the journal of each version that can be read, newest first."""
    for version in reversed(folder.versions()):
        with suppress(InvalidValueError):
            yield version, folder.journal(version)


def listed(journal: Journal) -> str:
    """The batch ids for a message. Of many, it has only the first and the last few."""
    ids = [str(batch.id) for batch in journal.batches]
    return ", ".join(ids if len(ids) <= 6 else [ids[0], f"({len(ids) - 5:,} more)", *ids[-4:]]) or "none"
