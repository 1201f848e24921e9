"""The commands that work on a model's folder: from their flags to a run of the store, and back to a closing line."""

from __future__ import annotations

import json
from contextlib import suppress
from dataclasses import asdict, replace
from functools import partial
from typing import Any

from distenc import internal, options
from distenc.cli import console, inputs
from distenc.cli.encoder_flags import new_encoder, number_or_word
from distenc.cli.path_input import PathInput
from distenc.cli.settings import Settings
from distenc.cli.wording import with_flags
from distenc.errors import InvalidValueError
from distenc.model import journal
from distenc.storage import work_folders
from distenc.storage.model_folders import ModelFolder
from distenc.storage.places import Place
from distenc.store import fits, going_back, updates
from distenc.store.destinations import OutputSettings
from distenc.store.reports import Report
from distenc.store.runs import Run, check_apart

#: How every report's file begins.
_REPORT_START = b'{\n "command":'


def run(command: str, settings: Settings) -> str:
    """Run `fit`, `transform` or `update`, and return a line that says what was done."""
    _check_paths(settings)
    with options.for_this_thread(settings.options), work_folders.removed_afterwards():
        job = _run_of(command, settings)
        try:
            with job.reporting():
                done = _carry_out(job, settings)
        except Exception as error:
            if settings.report:
                with suppress(OSError):
                    _write_report(settings.report, replace(job.report, status="failed", error=console.one_line(error)))
            raise
    if settings.report:
        _write_report(settings.report, job.report)
    return with_flags(done)


def roll_back(path: str, batch_id: str) -> str:
    """Run `rollback`, and return a line that says what was done."""
    done = going_back.roll_back(ModelFolder.of(path), batch_id)
    if done is None:
        return f"Batch {batch_id!r} has been taken out already, and the model is unchanged."
    origin = f"the model from before batch {batch_id!r}" if done.copied is None else f"a copy of version {done.copied}"
    return f"Version {done.version} is {origin}. Replay these batches, in order: {', '.join(done.batch_ids)}"


def publish(path: str, version: int | None, url: str, name: str) -> str:
    """Run `publish`, and return a line that says what was done."""
    from distenc.live.front import Live

    live = Live(url, name=name)
    folder = ModelFolder.of(path)
    chosen = folder.choose(version)
    with work_folders.removed_afterwards(), console.step("Publishing", quiet=False):
        done = live.publish(internal.load_from(folder, chosen))
    return (
        f"Published version {chosen} as {name!r}. Categories: {done.categories:,}. "
        f"Written: {done.written:,}. Deleted: {done.deleted:,}."
    )


def _run_of(command: str, settings: Settings) -> Run:
    output = OutputSettings(
        settings.output,
        settings.output_format,
        settings.partition_by or (),
        settings.overwrite,
        is_on_spark=settings.engine == "spark",
    )
    return Run(
        command=command,
        folder=ModelFolder.of(settings.model),
        input=PathInput(command, settings),
        output_settings=output,
        batch_id=None if settings.batch_id is None else str(journal.checked_id(settings.batch_id)),
        replaces=settings.replace,
        keep_versions=settings.keep_versions,
        max_unseen=settings.max_unseen,
        measures=bool(settings.report),
        step=partial(console.step, quiet=settings.quiet),
    )


def _carry_out(job: Run, settings: Settings) -> str:
    if job.command == "transform":
        return fits.score(job, settings.model_version)
    if job.command == "fit":
        return fits.fit(job, new_encoder(settings.encoder_flags), _parsed(settings.max_gap))
    batch_settings = updates.BatchSettings(
        until=_parsed(settings.until),
        max_gap=_parsed(settings.max_gap),
        late_rows=settings.late_rows,
        prune_below=settings.prune_below,
        allow_empty=settings.allow_empty,
        keep_batches=settings.keep_batches,
    )
    return updates.update(job, batch_settings)


def _parsed(time: str | None) -> Any:
    return None if time is None else number_or_word(time)


def _check_paths(settings: Settings) -> None:
    """Refuse paths that lie in one another, and a report that would replace another file. It may lie in the model."""
    paths = {"--output": settings.output, "--model": settings.model}
    if settings.report and not Place.of(settings.model).resolved().holds(
        Place.of(settings.report).resolved().parents()[0]
    ):
        paths["--report"] = settings.report
    check_apart(paths | {"INPUT": settings.input if inputs.is_path(settings) else None})
    if settings.report:
        _check_report(settings.report)


def _check_report(path: str) -> None:
    """Refuse to replace anything but an earlier report, whole or cut short."""
    file = Place.of(path)
    start = file.first_bytes(len(_REPORT_START)) if file.is_file() else b""
    if file.fs.isdir(file.path) or not _REPORT_START.startswith(start):
        raise InvalidValueError(f"--report {path!r} exists, and is no report. Choose another.")


def _write_report(path: str, report: Report) -> None:
    """Write a report as JSON. That of a retry, which has no figures, leaves the one of the run that did the work."""
    file = Place.of(path)
    with suppress(OSError, ValueError, LookupError, TypeError):
        earlier = json.loads(file.read() if file.is_file() else "")
        was_done = (earlier["status"], earlier["batch_id"]) == ("done", report.batch_id)
        if report.status == "skipped" and was_done and not report.warnings:
            return
    content = asdict(report) | {"warnings": list(map(with_flags, report.warnings))}
    file.write(f"{json.dumps(content, indent=1)}\n".encode())
