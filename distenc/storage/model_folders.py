"""A model's folder: numbered versions, each a manifest and a folder of tables. docs/models.md has the format."""

from __future__ import annotations

import json
import os
import re
import uuid
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from typing import Any

from distenc import checks as parameters
from distenc.errors import ConcurrentSaveError, InvalidValueError, ModelNotFoundError
from distenc.model.journal import Journal
from distenc.model.model import Model
from distenc.storage import manifests
from distenc.storage.places import Place

_MANIFEST = re.compile(r"manifest-(\d{6,})\.json")
_TABLES = re.compile(r"(\d{6,})-[0-9a-f]{32}")


@dataclass(frozen=True)
class Folder:
    place: Place
    #: As the user wrote it.
    shown: str

    @classmethod
    def of(cls, path: str | os.PathLike[str]) -> Folder:
        return cls(Place.of(path).resolved(), os.fspath(path))

    def versions(self) -> list[int]:
        return sorted(int(match[1]) for match in map(_MANIFEST.fullmatch, self.place.names()) if match)

    def newest(self) -> int:
        """0 if there is no version."""
        return max(self.versions(), default=0)

    def check_is_folder(self) -> None:
        if self.place.is_file():
            raise InvalidValueError(f"{self.shown!r} is a file, and a model is a folder. Choose another path.")

    def check_newest(self, version: int) -> None:
        if self.newest() != version:
            raise self._overtaken(version + 1)

    def save(self, model: Model, after: int) -> int:
        """Add the version `after` one that must still be the newest, and return its number."""
        self.check_is_folder()
        earlier = None
        if after:
            with suppress(InvalidValueError):  # a damaged version may be replaced
                earlier = self.journal(after)
        model = replace(model, journal=model.journal.saved_over(earlier, model.fingerprint))
        name = f"{after + 1:06d}-{uuid.uuid4().hex}"
        tables, file = self._tables(name), self._manifest(after + 1)
        try:
            fields = {**manifests.write(model, tables), "tables": name}
            manifest = json.dumps({**fields, "sha256": manifests.checksum(fields)}, indent=1).encode()
            self.check_newest(after)  # the next number alone may be free again, after `prune`
        except OSError:
            tables.remove()
            self.check_newest(after)  # the winner may have pruned these tables
            raise
        try:
            file.create(manifest, draft=tables / "manifest.draft")
        except OSError as error:  # not every store's client makes it a FileExistsError
            if not file.exists():
                raise
            if file.read() != manifest:  # a store's client repeats a request whose answer was lost
                tables.remove()
                raise self._overtaken(after + 1) from error
        return after + 1

    def choose(self, version: int | None) -> tuple[int, int]:
        """The version to read, by default the newest, and the newest."""
        versions = self.versions()
        if not versions:
            raise ModelNotFoundError(f"There is no saved model in {self.shown!r}: it has no manifest.")
        version = versions[-1] if version is None else parameters.integer("version", version)
        if version not in versions:
            raise ModelNotFoundError(f"The model in {self.shown!r} has no version {version}. It has {versions}.")
        return version, versions[-1]

    def load(self, version: int) -> Model:
        with self._reading(version) as manifest:
            return manifests.read(manifest, self._tables(manifest["tables"]))

    def journal(self, version: int) -> Journal:
        with self._reading(version) as manifest:
            return manifests.read_journal(manifest)

    def prune(self, keep: int) -> None:
        """Delete all but the last versions, and what writers that died or lost have left."""
        versions = self.versions()
        for version in versions[:-keep]:
            self._manifest(version).unlink()
        kept = versions[-keep:]
        tables = defaultdict(list)
        for match in filter(None, map(_TABLES.fullmatch, (self.place / "tables").names())):
            tables[int(match[1])].append(match[0])
        for version, names in tables.items():
            unused = names if version < kept[0] else []
            if version in kept and len(names) > 1:  # only its manifest tells which writer won
                with suppress(InvalidValueError), self._reading(version) as manifest:
                    unused = [name for name in names if name != manifest["tables"]]
            for name in unused:
                self._tables(name).remove()

    @contextmanager
    def _reading(self, version: int) -> Iterator[dict[str, Any]]:
        try:
            manifest = json.loads(self._manifest(version).read())
            if manifest["format_version"] <= manifests.FORMAT_VERSION:
                if manifest["sha256"] != manifests.checksum(manifest):
                    raise ValueError("the manifest does not match its checksum")
                yield manifest
                return
        except (ValueError, TypeError, KeyError, AttributeError, FileNotFoundError) as error:
            raise InvalidValueError(
                f"Version {version} of the model in {self.shown!r} is damaged ({type(error).__name__}: {error}). "
                "Restore it, or delete its manifest to go back to the version before."
            ) from error
        raise InvalidValueError(
            f"The model in {self.shown!r} has format {manifest['format_version']}, and this release reads formats "
            f"up to {manifests.FORMAT_VERSION}. Upgrade distenc."
        )

    def _manifest(self, version: int) -> Place:
        return self.place / f"manifest-{version:06d}.json"

    def _tables(self, name: str) -> Place:
        if not _TABLES.fullmatch(name):
            raise ValueError(f"{name!r} is not the name of a folder of tables")
        return self.place / "tables" / name

    def _overtaken(self, version: int) -> ConcurrentSaveError:
        return ConcurrentSaveError(
            f"Another writer saved version {version} of {self.shown!r} first, and this one was not saved. "
            "Start again from the newest version."
        )
