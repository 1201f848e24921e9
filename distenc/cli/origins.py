"""Where a job's rows come from, as its output's lineage and a batch's record tell it."""

from __future__ import annotations

import hashlib
import json
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from typing import Any

from distenc.cli.settings import Settings
from distenc.datafiles.footers import PinnedFile
from distenc.datafiles.sources import Source
from distenc.errors import DistencError
from distenc.storage.places import Place
from distenc.store.inputs import Origin

#: The settings that decide which rows an input gives.
_READING = (
    *("format", "where", "read_option", "key_types", "null_values"),
    *("delimiter", "decimal", "thousands", "date_format", "encoding", "header"),
)


def origin_of(source: Source, settings: Settings) -> Origin:
    """What is known of a job's input without reading a row."""
    facts: dict[str, Any] = {
        "path": source.place.url if source.place else settings.input,
        "format": source.format,
        "table_version": source.delta.version if source.delta else None,
        "files": None,
        "where": list(settings.where),
    }
    identity: Any = None
    files: list[Any] = []
    if source.place and source.files:
        with ThreadPoolExecutor() as pool:
            pinned_files = list(pool.map(PinnedFile.of, source.files))
        identity = facts["files"] = [_file_facts(source.place, file) for file in pinned_files]
        files = [[file.place.resolved().url, *file.stamp] for file in pinned_files]
    elif source.delta and source.delta.version is not None:
        identity = source.delta.version
        with suppress(DistencError):  # unlike the version, a partition's files outlast commits to other partitions
            identity = files = [file.url for file in source.delta.snapshot.files]
    if identity is None:
        return Origin(facts, None)
    reading = [getattr(settings, name) for name in _READING]
    reading += [settings.time_zone] if settings.time_zone else []  # stored signatures are without it
    file_hashes = frozenset(_hashed([file, settings.where])[:16] for file in files)
    return Origin(facts, _hashed([facts["path"], identity, reading])[:32], file_hashes)


def _hashed(value: Any) -> str:
    return hashlib.sha256(json.dumps(value).encode()).hexdigest()


def _file_facts(root: Place, file: PinnedFile) -> dict[str, Any]:
    size, stamp = file.stamp
    name = file.place.path.removeprefix(root.path).lstrip("/") or root.name
    return {"name": name, "bytes": int(size), "stamp": stamp}
