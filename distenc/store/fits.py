"""A run that fits a new model, and one that scores with the model that is there."""

from __future__ import annotations

from dataclasses import replace
from typing import Any

from distenc import internal
from distenc.datafiles.outputs import Claim
from distenc.errors import InvalidValueError
from distenc.internal import Encoder
from distenc.storage.model_folders import TABLES, ModelFolder
from distenc.store.runs import Run

#: A fit without an output notes up to this number of its files, so that `score` knows them again.
_MOST_NOTED_FILES = 1000


def fit(run: Run, encoder: Encoder, max_gap: Any) -> str:
    """Fit an encoder, and save it as the folder's next version. Returns a line that says what was done."""
    newest = run.folder.newest()
    claim = Claim(run.folder.place / ".claim")
    _check_is_free(
        run.folder, may_replace=run.output_settings.overwrite or claim.is_held_by(f"{run.identity} {newest}")
    )
    with run.reading(encoder) as frame:
        with run.step("Fitting"):
            encoded = (encoder.fit_transform if run.destination else encoder.fit)(frame, max_gap=max_gap)
        model = internal.model_of(encoder)
        run.measure(encoder, frame)
        if run.destination:
            run.publish(encoder, encoded, run.count_rows(encoder, frame), version=newest + 1, newest=newest)
        elif model.recipes.hidden_targets:
            unencoded_files = tuple(sorted(run.input.origin.file_hashes)[:_MOST_NOTED_FILES])
            model = replace(model, journal=replace(model.journal, unencoded_files=unencoded_files))
        claim.take(f"{run.identity} {newest + 1}")
        version = run.save(model, newest)
    internal.note_saved(encoder, run.folder, version)
    done = run.done(model, version, f"Fitted version {version} of {run.folder.shown!r}")
    claim.release()
    return done


def score(run: Run, version: int | None) -> str:
    """Score with a version, by default the newest. Returns a line that says what was done."""
    version = run.folder.choose(version)
    encoder = run.load(version)
    model = internal.model_of(encoder)
    if model.journal.unencoded_files and not run.input.origin.file_hashes.isdisjoint(model.journal.unencoded_files):
        raise InvalidValueError(
            f"The model was fitted on files of {run.input.shown}, so transform would give each of their rows its own "
            "label. For training values, run fit with --output. To look the rows up all the same, pass a copy without "
            "the target."
        )
    with run.reading(encoder) as frame:
        run.measure(encoder, frame)
        run.publish(encoder, encoder.transform(frame), run.count_rows(encoder, frame), version=version, newest=None)
    return run.done(model, version, f"Scored with version {version} of {run.folder.shown!r}")


def _check_is_free(folder: ModelFolder, *, may_replace: bool) -> None:
    folder.check_is_folder()
    if folder.versions():
        if not may_replace:
            raise InvalidValueError(
                f"{folder.shown!r} holds a model. Pass overwrite=True to replace it, or add to it with update."
            )
    elif foreign := [name for name in folder.place.names() if name != TABLES and not name.startswith(".")]:
        raise InvalidValueError(
            f"{folder.shown!r} holds {foreign[0]!r} and no model. Give the model a folder of its own."
        )
