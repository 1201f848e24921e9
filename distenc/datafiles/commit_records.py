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


def uncommitted(folder: Place, names: Sequence[str], links: Sequence[Place]) -> set[str]:
    """The files that a commit record leaves out. `names` are the paths of all files within the folder."""
    return _left_out_by_streams(folder, names, links) | _left_out_by_databricks(folder, names)


def _left_out_by_streams(folder: Place, names: Sequence[str], links: Sequence[Place]) -> set[str]:
    """The files that a stream's log lacks. Its output may be the folder, lie in it, or lie above it or a link."""
    inner_paths = {name.partition(f"/{STREAM_LOG}/")[0] for name in names if f"/{STREAM_LOG}/" in name}
    outputs = [(f"{path}/", folder / path) for path in inner_paths]
    outputs += [("", output) for output in (folder, *folder.resolved().parents())]
    for link in links:
        path = link.path.removeprefix(f"{folder.path}/") + ("" if link.is_file() else "/")
        outputs += [(path, output) for output in link.resolved().parents()]
    logs = {output.path: output / STREAM_LOG for _, output in outputs}
    committed_by_output = {path: _logged_names(log) for path, log in logs.items()}
    left_out: set[str] = set()
    for prefix, output in outputs:
        if (committed := committed_by_output[output.path]) is not None:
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
    newest_first = sorted(filter(None, map(_LOG_FILE.fullmatch, log_files)), key=lambda match: -int(match[1]))
    for age, log_file in enumerate(newest_first):
        entries = _parsed(log / log_file[0], skipped_lines=1)
        has_gap = int(log_file[1]) != int(newest_first[0][1]) - age
        if has_gap or not all("path" in entry for entry in entries):
            raise _damaged(log)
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
        if marker["kind"] != "committed":
            continue
        for record in _parsed(folder / marker[0]):
            added.update(record.get("added", ()))
            left_out.update(marker["folder"] + name for name in record.get("removed", ()))
    for file in filter(None, map(_FILE_OF_WRITE.fullmatch, names)):
        added_names = added_by_write.get((file["folder"], file["write"]))  # an old write's markers are cleared away
        if added_names is not None and file["name"] not in added_names:
            left_out.add(file[0])
    return left_out


def _parsed(record: Place, skipped_lines: int = 0) -> list[dict[str, Any]]:
    """The JSON objects of a file that has one on each line."""
    try:
        return [json.loads(line) for line in record.read().splitlines()[skipped_lines:] if line]
    except ValueError as error:
        raise _damaged(record) from error


def _damaged(record: Place) -> InvalidValueError:
    return InvalidValueError(
        f"The commit record {record.url!r} is damaged, so which files count is unknown. Mend it or, if all files "
        "count, delete all such records."
    )
