"""Running `fit`, `transform` and `update`. The last has a module of its own."""

from __future__ import annotations

from contextlib import suppress
from dataclasses import replace
from itertools import combinations
from typing import Any

from distenc import errors, internal, options
from distenc.cli import console, inputs
from distenc.cli.encoder_flags import declare_text, new_encoder
from distenc.cli.job import Job, needs_of
from distenc.cli.needs import Needs
from distenc.cli.settings import Settings
from distenc.cli.updates import update
from distenc.cli.wording import flag
from distenc.datafiles.outputs import Claim
from distenc.encoders.crosses import suggest_crosses
from distenc.errors import InvalidValueError
from distenc.storage import work_folders
from distenc.storage.model_folders import TABLES
from distenc.storage.places import Place

#: A fit without an output notes up to this number of its files, so that `transform` knows them again.
_MOST_NOTED_FILES = 1000


def run(command: str, settings: Settings) -> str:
    """Run one of the three commands, and return a line that says what was done."""
    _check_apart(settings)
    with options.for_this_thread(settings.options), work_folders.removed_afterwards():
        job = Job(command, settings)
        job.report.check()
        try:
            with errors.noting_warnings(job.report.warnings):
                return {"fit": _fit, "transform": _transform, "update": update}[command](job)
        except Exception as error:
            with suppress(OSError):
                job.report.write("failed", None, console.one_line(error))
            raise


def _fit(job: Job) -> str:
    settings = job.settings
    encoder: Any = new_encoder(settings.encoder_flags)
    declare_text(encoder, settings.key_types)
    newest = job.folder.newest()
    claim = Claim(job.folder.place / ".claim")
    _check_model_is_free(job, newest, retried=claim.is_held_by(f"{job.identity} {newest}"))
    with job.reading(Needs(internal.recipe_of(encoder), None, is_fitting=True)) as frame:
        if top := settings.encoder_flags.get("crosses"):
            with job.step("Choosing crosses"):
                encoder.columns += suggest_crosses(
                    frame, encoder.columns, encoder.target, top=top, target_type=encoder.target_type
                )
        with job.step("Fitting"):
            encoded = encoder.fit_transform(frame) if job.output else encoder.fit(frame)
        model = internal.model_of(encoder)
        if not job.output and model.recipe.hidden_targets:
            unencoded_files = tuple(sorted(job.origin.file_hashes)[:_MOST_NOTED_FILES])
            model = replace(model, journal=replace(model.journal, unencoded_files=unencoded_files))
        job.measure(encoder, frame)
        job.publish(encoded, encoder, version=newest + 1, newest=newest)
        claim.take(f"{job.identity} {newest + 1}")
        version = job.save(model, newest)
    done = job.done(model, version, f"Fitted version {version} of {settings.model!r}")
    claim.release()
    return done


def _transform(job: Job) -> str:
    version = job.folder.choose(job.settings.model_version)
    encoder = job.load(version)
    unencoded_files = internal.model_of(encoder).journal.unencoded_files
    if unencoded_files and not job.origin.file_hashes.isdisjoint(unencoded_files):
        raise InvalidValueError(
            f"The model was fitted on files of {job.settings.input!r}, so transform would give each of their rows its "
            "own label. For training values, run fit with --output. To look the rows up all the same, pass a copy "
            "without the target."
        )
    with job.reading(needs_of(encoder, is_fitting=False)) as frame:
        job.measure(encoder, frame)
        job.publish(encoder.transform(frame), encoder, version=version, newest=None)
    return job.done(internal.model_of(encoder), version, f"Scored with version {version} of {job.settings.model!r}")


def _check_model_is_free(job: Job, newest: int, *, retried: bool) -> None:
    shown = job.settings.model
    job.folder.check_is_folder()
    if newest and not (job.settings.overwrite or retried):
        raise InvalidValueError(f"{shown!r} holds a model. Pass --overwrite to replace it, or add to it with update.")
    foreign = [name for name in job.folder.place.names() if name != TABLES and not name.startswith(".")]
    if foreign and not newest:
        raise InvalidValueError(f"{shown!r} holds {foreign[0]!r} and no model. Give --model a folder of its own.")


def _check_apart(settings: Settings) -> None:
    """Refuse a path that lies in no bucket or in another path, apart from a report beside the model's versions."""
    paths = {name: getattr(settings, name) for name in ("output", "model", "report")}
    paths["input"] = settings.input if inputs.is_path(settings) else None
    places = {name: Place.of(path).resolved() for name, path in paths.items() if path}
    for place in places.values():
        place.check_bucket()
    for (first, one), (second, other) in combinations(places.items(), 2):
        if (one.holds(other) and (first, second) != ("model", "report")) or other.holds(one):
            raise InvalidValueError(
                f"{flag(first)} {paths[first]!r} and {flag(second)} {paths[second]!r} overlap. "
                "Give each a place of its own."
            )
