"""Which files of a folder its writer has committed. A task that failed, or that still runs, leaves others behind.

Spark's streams list their files in a log, the folder `_spark_metadata`. Databricks puts a write's id in the name of
each of its files. Beside them it writes first `_started_<id>`, and at last `_committed_<id>`, which lists the files
that the write added and removed.
"""

from __future__ import annotations

import json
import re
from collections.abc import Sequence
from contextlib import suppress
from typing import Any

from distenc.errors import InvalidValueError
from distenc.storage.places import Place

STREAM_LOG = "_spark_metadata"
#: A file of a stream's log: its number, and whether it has the entries of all earlier ones too.
_LOG_FILE = re.compile(r"(\d+)(\.compact)?")
_MARKER = re.compile(r"(?P<folder>(?:.*/)?)_(?P<kind>started|committed)_(?P<write>\w+)", re.DOTALL)
_FILE_OF_WRITE = re.compile(r"(?P<folder>(?:.*/)?)(?P<name>[^/]*-tid-(?P<write>\d+)-[^/]*)", re.DOTALL)


def uncommitted(folder: Place, names: Sequence[str]) -> set[str]:
    """Those of a folder's files that a commit record leaves out. `names` are the paths of all of them within it."""
    return _left_out_by_streams(folder, names) | _left_out_by_databricks(folder, names)


def _left_out_by_streams(folder: Place, names: Sequence[str]) -> set[str]:
    """The files that a stream's log lacks. The stream's output may be the folder, lie above it, or lie in it."""
    inner_paths = {name.partition(f"/{STREAM_LOG}/")[0] for name in names if f"/{STREAM_LOG}/" in name}
    outputs = [(f"{path}/", folder / path) for path in inner_paths]
    outputs += [("", output) for output in (folder, *folder.resolved().parents())]
    left_out: set[str] = set()
    for prefix, output in outputs:
        if (committed := _logged_names(output / STREAM_LOG)) is not None:
            files = (name for name in names if name.startswith(prefix))
            left_out.update(name for name in files if name.rpartition("/")[2] not in committed)
    return left_out


def _logged_names(log: Place) -> set[str] | None:
    """The names of the files in a stream's log, if there is one. They are unique, and outlast a move of the folder."""
    log_files = None
    with suppress(OSError):  # a folder above may be closed to this user
        log_files = log.names() if log.exists() else None
    if log_files is None:
        return None
    names: set[str] = set()
    for log_file in sorted(filter(None, map(_LOG_FILE.fullmatch, log_files)), key=lambda match: -int(match[1])):
        entries = _parsed(log / log_file[0], skipped_lines=1)
        names.update(entry["path"].rpartition("/")[2] for entry in entries if entry.get("action") != "delete")
        if log_file[2]:
            break
    return names


def _left_out_by_databricks(folder: Place, names: Sequence[str]) -> set[str]:
    """The files that a later write has removed, or whose own write has started and has not committed them."""
    added_by_write: dict[tuple[str, str], set[str]] = {}
    left_out: set[str] = set()
    for marker in filter(None, map(_MARKER.fullmatch, names)):
        added = added_by_write.setdefault((marker["folder"], marker["write"]), set())
        for record in _parsed(folder / marker[0]) if marker["kind"] == "committed" else ():
            added.update(record.get("added", ()))
            left_out.update(marker["folder"] + name for name in record.get("removed", ()))
    for file in filter(None, map(_FILE_OF_WRITE.fullmatch, names)):
        # Without any marker, the write is an old one whose markers were cleared away.
        if file["name"] not in added_by_write.get((file["folder"], file["write"]), {file["name"]}):
            left_out.add(file[0])
    return left_out


def _parsed(record: Place, skipped_lines: int = 0) -> list[dict[str, Any]]:
    """The JSON objects of a file that has one on each line."""
    try:
        return [json.loads(line) for line in record.read().splitlines()[skipped_lines:] if line]
    except ValueError as error:
        raise InvalidValueError(
            f"The commit record {record.url!r} is damaged, so which files count is unknown. Mend it or, if all files "
            "count, delete all such records."
        ) from error
