"""What a run did, and its figures."""

from __future__ import annotations

from dataclasses import dataclass, field, replace
from typing import Any

from distenc import internal
from distenc.backends import backend_for
from distenc.errors import InvalidValueError
from distenc.internal import Encoder
from distenc.model.model import Model
from distenc.model.sets import ModelSet
from distenc.spec.keys import Key
from distenc.spec.targets import Target
from distenc.spec.visibility import Everything
from distenc.store.descriptions import category_counts


@dataclass(kw_only=True)
class Report:
    """What one run did. Its fields are those of the command line's ``--report``, and None where it has no figure."""

    command: str
    #: "done", or "skipped" if the model held the batch. Until the run has finished, it is "failed".
    status: str = "failed"
    error: str | None = None
    warnings: list[str] = field(default_factory=list)
    model: str
    #: The version that was saved or used.
    version: int | None = None
    batch_id: str | None
    rows: int | None = None
    #: With an output, how many rows of a batch were behind the model's clock.
    late_rows: int | None = None
    #: After a correction, the ids of the batches whose outputs are out of date.
    outdated: list[str] | None = None
    seconds: float | None = None
    #: By key, its "categories" after the run, and the "unseen_share" and "missing_share" of the rows.
    keys: dict[str, dict[str, float | None]] = field(default_factory=dict)


def describe(report: Report, model: ModelSet) -> None:
    """Note each key's number of categories."""
    for key, count in category_counts(model).items():
        blank: dict[str, float | None] = dict.fromkeys(("categories", "unseen_share", "missing_share"))
        report.keys.setdefault(key, blank)["categories"] = count


def measure(report: Report, encoder: Encoder, frame: Any, max_unseen: float | None) -> None:
    """Count a frame's rows, and for each key those that are unseen or missing. It raises past `max_unseen`."""
    model = internal.model_of(encoder)
    probe = _probe(model)
    outputs = [recipe.outputs_of(key)[:2] for recipe in probe.recipes for key in recipe.keys]  # a count and a mean
    names = [name for pair in outputs for name in pair]
    probed = backend_for(internal.with_model(encoder, probe).transform(frame))
    probed.load(names)
    counts = probed.queries().count(names)
    report.rows = counts.rows
    describe(report, model)

    rows = max(counts.rows, 1)
    unseen_by_key = {}
    for (key, figures), (count_name, mean_name) in zip(report.keys.items(), outputs, strict=True):
        unseen = unseen_by_key[key] = counts.nulls[mean_name]
        figures.update(unseen_share=unseen / rows, missing_share=(counts.zeros[count_name] - unseen) / rows)
    most, key = max((unseen, key) for key, unseen in unseen_by_key.items())
    if max_unseen is not None and most / rows > max_unseen:
        raise InvalidValueError(
            f"Key {key!r} has an unseen category in {most:,} of {rows:,} rows ({most / rows:.1%}), more than "
            f"max_unseen {max_unseen:g} allows. Nothing was published."
        )


def _probe(models: ModelSet) -> ModelSet:
    """Models that score an unseen category with a null mean, and both that and a missing one with the count 0.

    They have each key once, from the first encoder that has it. Each channel is a target, and nothing fades.
    """
    probes: list[Model] = []
    probed: set[Key] = set()
    for model in models:
        by_key = zip(model.recipe.keys, model.fitted_keys, strict=True)
        fitted_keys = {key: fitted for key, fitted in by_key if key not in probed}
        probed.update(fitted_keys)
        if fitted_keys:
            recipe = replace(
                model.recipe,
                keys=tuple(fitted_keys),
                parent_positions=(None,) * len(fitted_keys),
                targets=tuple(Target(str(channel)) for channel in range(model.recipe.shape[0])),
                values=(),
                visibility=Everything(),
                kinds=("count", "mean"),
                prior=0.0,
                unseen="null",
                missing="prior",
                prefix=f"distenc_probe_{len(probes)}_",
            )
            probes.append(Model(replace(model.overall, recipe=recipe), tuple(fitted_keys.values())))
    return replace(models, models=tuple(probes))
