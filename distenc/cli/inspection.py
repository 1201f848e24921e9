"""`inspect`: a model's version, or an output's lineage, as lines or as JSON."""

from __future__ import annotations

import json
import math
from typing import Any

from distenc import internal
from distenc.datafiles import lineage
from distenc.datafiles.lineage import Lineage
from distenc.errors import ModelNotFoundError
from distenc.export import captions, summary
from distenc.spec.keys import as_written
from distenc.storage.model_folders import ModelFolder
from distenc.store.descriptions import for_json, key_names, settings_of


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
    return json.dumps({"lineage": lineages}, indent=1) if as_json else "\n\n".join(map(_described_lineage, lineages))


def _described_version(folder: ModelFolder, version: int, *, as_json: bool) -> str:
    """What `inspect` prints of one version of a model: its settings, clock and batches, and each encoder's keys."""
    ledger = folder.ledger(version)
    encoder: Any = internal.load_from(folder, version)
    model = internal.model_of(encoder)
    lead = model.lead.overall
    facts: dict[str, Any] = {
        "version": version,
        "versions": folder.versions(),
        "settings": for_json(settings_of(encoder)),
        "latest": lead.order_range.last_shown if lead.order_range else None,
        "clock": lead.scoring_time_shown if lead.recipe.timing.refreshes and lead.has_begun else None,
        "batches": encoder.batches_,
        "replaceable": list(ledger.batches) if ledger else [],
        "outdated": list(ledger.outdated) if ledger else [],
    }
    lines = [
        ("Version", f"{version} (kept: {', '.join(map(str, facts['versions']))})"),
        ("Latest row", facts["latest"]),
        ("Clock", facts["clock"]),
        ("Batches", model.journal.listed),
        ("Replaceable from", next(iter(facts["replaceable"]), None)),
        ("Outputs out of date", ", ".join(facts["outdated"]) or None),
    ]
    singles = encoder.encoders_ if model.is_feature_set else [encoder]
    facts_by_encoder = []
    for single in singles:
        own_facts, own_lines = _described_encoder(single)
        facts_by_encoder.append(own_facts)
        lines += own_lines
    if as_json:
        encoder_facts = {"encoders": facts_by_encoder} if model.is_feature_set else facts_by_encoder[0]
        return json.dumps(facts | encoder_facts, indent=1)
    return "\n".join(f"{name}: {value}" for name, value in lines if value is not None)


def _described_encoder(encoder: Any) -> tuple[dict[str, Any], list[tuple[str, Any]]]:
    """The facts of one fitted encoder, and the name and the value of each line that shows them."""
    names = key_names(internal.model_of(encoder))
    model = internal.model_of(encoder).lead
    has_target = bool(model.recipe.targets)
    facts: dict[str, Any] = {
        "labelled_rows": int(model.overall.total.counts.max()),
        "waiting_labels": int(model.overall.waiting_counts.max()),
        "prior": for_json(encoder.prior_) if has_target else None,
        "keys": {},
    }
    lines = [
        ("Encoder", repr(encoder)),
        ("Labelled rows" if has_target else "Rows", f"{facts['labelled_rows']:,}"),
        ("Waiting labels", f"{facts['waiting_labels']:,}" if model.recipe.timing.delays else None),
        ("Prior", facts["prior"]),
    ]
    for position, (key, table) in enumerate(zip(model.recipe.keys, model.tables, strict=True)):
        figures = summary.figures_of(model, position)
        outputs = model.recipe.outputs_of(key)
        facts["keys"][names[key]] = {
            "categories": table.size,
            "types": list(map(str, table.types)),
            "smoothing": for_json(encoder.smoothing_[as_written(key)]) if has_target else None,
            "outputs": outputs,
            "summary": [for_json(vars(one)) for one in figures],
        }
        own_line = f"{table.size:,} categories, to {', '.join(outputs)}"
        lines.append((f"Key {names[key]}", own_line + "".join(map(_target_line, figures))))
    return facts, lines


def _target_line(figures: summary.Figures) -> str:
    """The indented line that follows a key's own, with its figures for one target."""
    parts = [f"{figures.rare:.0%} of the categories are rare"]
    if figures.smoothing is not None:
        parts.append(f"smoothing {captions.of_smoothing(figures.smoothing)}")
    if not math.isnan(figures.explained):
        parts.append(f"explains {figures.explained:.1%} of the variance")
    return f"\n  {figures.target or 'rows'}: {', '.join(parts)}"


def _described_lineage(lineage: Lineage) -> str:
    """A lineage as `inspect` prints it."""
    source = lineage["input"]
    files = [file["name"] for file in source["files"] or ()]
    lines = {
        "Written": f"{lineage['written']}, by distenc {lineage['distenc']} {lineage['command']}",
        "Model": f"{lineage['model']}, version {lineage['version']}",
        "Settings": ", ".join(f"{name}={value!r}" for name, value in lineage["settings"].items()),
        "Batch": lineage["batch_id"],
        "Input": source["path"],
        "Table version": source["table_version"],
        "Where": " and ".join(source["where"]) or None,
        "Files": ", ".join(files if len(files) <= 6 else [*files[:5], f"({len(files) - 5:,} more)"]) or None,
    }
    return "\n".join(f"{name}: {value}" for name, value in lines.items() if value is not None)
