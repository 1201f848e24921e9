"""The file that `--report` names."""

from __future__ import annotations

import json
from contextlib import suppress
from dataclasses import asdict

from distenc.cli.wording import with_flags
from distenc.errors import InvalidValueError
from distenc.storage.places import Place
from distenc.store.reports import Report

#: How every report's file begins.
_START = b'{\n "command":'


def check(path: str) -> None:
    """Refuse to replace anything but an earlier report, whole or cut short."""
    file = Place.of(path)
    start = file.first_bytes(len(_START)) if file.is_file() else b""
    if file.fs.isdir(file.path) or not _START.startswith(start):
        raise InvalidValueError(f"--report {path!r} exists, and is no report. Choose another.")


def write(path: str, report: Report) -> None:
    """Write a report as JSON. That of a retry, which has no figures, leaves the one of the run that did the work."""
    file = Place.of(path)
    with suppress(OSError, ValueError, LookupError, TypeError):
        earlier = json.loads(file.read() if file.is_file() else "")
        was_done = (earlier["status"], earlier["batch_id"]) == ("done", report.batch_id)
        if report.status == "skipped" and was_done and not report.warnings:
            return
    content = asdict(report) | {"warnings": list(map(with_flags, report.warnings))}
    file.write(f"{json.dumps(content, indent=1)}\n".encode())
