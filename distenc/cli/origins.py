"""Where a job's rows come from, as its output's lineage and a batch's record tell it."""

from __future__ import annotations

import datetime
import hashlib
import json
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from distenc.cli.encoder_flags import for_json, settings_of
from distenc.cli.settings import Settings
from distenc.datafiles.footers import PinnedFile
from distenc.datafiles.lineage import Lineage
from distenc.datafiles.sources import Source
from distenc.errors import DistencError
from distenc.internal import Encoder
from distenc.storage.places import Place
from distenc.version import __version__

#: The settings that decide which rows an input gives.
_READING = (
    *("format", "where", "read_option", "key_types", "null_values"),
    *("delimiter", "decimal", "thousands", "date_format", "encoding", "header"),
)


@dataclass(frozen=True)
class Origin:
    """A job's input."""

    #: What the lineage says of it.
    facts: dict[str, Any]
    #: A hash that stays the same as long as the rows do. None if only reading them would tell.
    signature: str | None
    #: For each file that is known, a hash of it and of the rows that are chosen from it, however its path is written.
    file_hashes: frozenset[str] = frozenset()

    @classmethod
    def of(cls, source: Source, settings: Settings) -> Origin:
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
            return cls(facts, None)
        reading = [getattr(settings, name) for name in _READING]
        reading += [settings.time_zone] if settings.time_zone else []  # stored signatures are without it
        file_hashes = frozenset(_hashed([file, settings.where])[:16] for file in files)
        return cls(facts, _hashed([facts["path"], identity, reading])[:32], file_hashes)


def lineage_of(command: str, settings: Settings, origin: Origin, encoder: Encoder, version: int) -> Lineage:
    """What an output records of the job that writes it."""
    return {
        "command": command,
        "written": datetime.datetime.now(datetime.timezone.utc).isoformat(timespec="milliseconds"),
        "distenc": __version__,
        "model": Place.of(settings.model).url,
        "version": version,
        "batch_id": settings.batch_id,
        "settings": for_json(settings_of(encoder)),
        "input": origin.facts,
    }


def described(lineage: Lineage) -> str:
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


def _hashed(value: Any) -> str:
    return hashlib.sha256(json.dumps(value).encode()).hexdigest()


def _file_facts(root: Place, file: PinnedFile) -> dict[str, Any]:
    size, stamp = file.stamp
    name = file.place.path.removeprefix(root.path).lstrip("/") or root.name
    return {"name": name, "bytes": int(size), "stamp": stamp}
