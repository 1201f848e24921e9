"""A model's folder: numbered versions, each a manifest and a folder of tables. docs/models.md has the layout."""

from __future__ import annotations

import json
import os
import re
import uuid
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from functools import partial

from distenc import checks
from distenc.errors import ConcurrentSaveError, InvalidValueError, ModelNotFoundError
from distenc.model.journal import Journal
from distenc.model.model import Model
from distenc.stats.statistics import Statistics, Table
from distenc.storage import manifests
from distenc.storage.budget import Budget
from distenc.storage.manifests import Manifest, SavedTable
from distenc.storage.parquet_tables import ParquetTable
from distenc.storage.places import Place

_MANIFEST_NAME = re.compile(r"manifest-(\d{6,})\.json")
_TABLES_NAME = re.compile(r"(\d{6,})-[0-9a-f]{32}")


@dataclass(frozen=True)
class ModelFolder:
    """The place where a model's versions are saved."""

    place: Place
    #: The path as the user wrote it, for messages.
    shown: str

    @classmethod
    def of(cls, path: str | os.PathLike[str]) -> ModelFolder:
        return cls(Place.of(path).resolved(), os.fspath(path))

    def versions(self) -> list[int]:
        """The numbers of the versions that it holds, from the oldest."""
        return sorted(int(match[1]) for match in map(_MANIFEST_NAME.fullmatch, self.place.names()) if match)

    def newest(self) -> int:
        """The number of the newest version, or 0 if there is none."""
        return max(self.versions(), default=0)

    def choose(self, version: int | None = None) -> int:
        """The number of the version to read: the given one, or else the newest. It raises if that does not exist."""
        versions = self.versions()
        if not versions:
            raise ModelNotFoundError(f"There is no saved model in {self.shown!r}: it has no manifest.")
        if version is None:
            return versions[-1]
        if checks.integer("version", version) not in versions:
            raise ModelNotFoundError(f"The model in {self.shown!r} has no version {version}. It has {versions}.")
        return int(version)

    def check_is_folder(self) -> None:
        if self.place.is_file():
            raise InvalidValueError(f"{self.shown!r} is a file, and a model is a folder. Choose another path.")

    def check_newest(self, version: int) -> None:
        """Raise if another writer has saved since this version."""
        if self.newest() != version:
            raise self._overtaken(version + 1)

    def save(self, model: Model, after: int) -> int:
        """Add the version `after` one that must still be the newest, and return its number."""
        self.check_is_folder()
        model = replace(model, journal=model.journal.saved_over(self._readable_journal(after), model.fingerprint))
        version = after + 1
        tables = self._tables(f"{version:06d}-{uuid.uuid4().hex}")
        try:
            manifest = manifests.write(model, lambda name, content: (tables / name).write(content))
            self.check_newest(after)  # the next number alone may be free again, after `prune`
        except OSError:
            tables.remove()
            self.check_newest(after)  # the winner may have pruned these tables
            raise
        manifest["tables"] = tables.name
        manifest["sha256"] = manifests.checksum(manifest)
        self._publish(version, json.dumps(manifest, indent=1).encode(), tables)
        return version

    def load(self, version: int) -> Model:
        """The model of a version. Keys that the budget does not admit stay in its files."""
        with self._reading(version) as manifest:
            open_table = partial(_open_table, self._tables(manifest["tables"]))
            return manifests.read(manifest, open_table, Budget.current())

    def journal(self, version: int) -> Journal:
        """The journal of a version. This reads no table."""
        with self._reading(version) as manifest:
            return manifests.read_journal(manifest)

    def prune(self, keep: int) -> None:
        """Delete all but the last versions, and what writers that died or lost have left."""
        versions = self.versions()
        for version in versions[:-keep]:
            self._manifest(version).unlink()
        kept = versions[-keep:]
        tables_by_version = defaultdict(list)
        for match in filter(None, map(_TABLES_NAME.fullmatch, (self.place / "tables").names())):
            tables_by_version[int(match[1])].append(match[0])
        for version, names in tables_by_version.items():
            unused = names if version < kept[0] else []
            if version in kept and len(names) > 1:  # only its manifest tells which writer won
                with suppress(InvalidValueError), self._reading(version) as manifest:
                    unused = [name for name in names if name != manifest["tables"]]
            for name in unused:
                self._tables(name).remove()

    def _readable_journal(self, version: int) -> Journal | None:
        """The journal of a version. None for version 0, and for a damaged one, which may be replaced."""
        if version:
            with suppress(InvalidValueError):
                return self.journal(version)
        return None

    def _publish(self, version: int, content: bytes, tables: Place) -> None:
        """Create a version's manifest. If another writer has done so first, delete the tables and raise."""
        file = self._manifest(version)
        try:
            file.create(content, draft=tables / "manifest.draft")
        except OSError as error:  # not every store's client makes it a FileExistsError
            if not file.exists():
                raise
            if file.read() != content:  # a store's client repeats a request whose answer was lost
                tables.remove()
                raise self._overtaken(version) from error

    @contextmanager
    def _reading(self, version: int) -> Iterator[Manifest]:
        """Gives a version's manifest. Whatever goes wrong in reading it, within the block too, counts as damage."""
        try:
            manifest = json.loads(self._manifest(version).read())
            if manifest["format_version"] <= manifests.FORMAT_VERSION:
                if manifest["sha256"] != manifests.checksum(manifest):
                    raise ValueError("the manifest does not match its checksum")
                yield manifest
                return
        except (ValueError, TypeError, LookupError, AttributeError, FileNotFoundError) as error:
            raise InvalidValueError(
                f"Version {version} of the model in {self.shown!r} is damaged ({type(error).__name__}: {error}). "
                "Restore it, or delete its manifest to go back to the version before."
            ) from error
        raise manifests.too_new(f"The model in {self.shown!r}", manifest["format_version"])

    def _manifest(self, version: int) -> Place:
        return self.place / f"manifest-{version:06d}.json"

    def _tables(self, name: str) -> Place:
        if not _TABLES_NAME.fullmatch(name):
            raise ValueError(f"{name!r} is not the name of a folder of tables")
        return self.place / "tables" / name

    def _overtaken(self, version: int) -> ConcurrentSaveError:
        return ConcurrentSaveError(
            f"Another writer saved version {version} of {self.shown!r} first, and this one was not saved. "
            "Start again from the newest version."
        )


def _open_table(folder: Place, saved: SavedTable) -> Table:
    """Read a table that the budget admits. The files of any other are only checked, and stay where they are."""

    def read_file(name: str) -> bytes:
        return (folder / name).read()

    if saved.is_admitted:
        return Statistics.join(list(saved.parts(read_file)))
    for _ in saved.contents(read_file):
        pass
    return ParquetTable.of([folder / name for name in saved.file_names], saved.types, saved.footprint)
