"""A model's folder: numbered versions, each a manifest and its tables. docs/reference/format.md has the layout.

A version that has a ledger can do without its tables, since a replay gives them again. It is then *thin*.
"""

from __future__ import annotations

import json
import os
import re
import uuid
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field, replace

from distenc import checks
from distenc.errors import ConcurrentSaveError, InvalidValueError, ModelNotFoundError
from distenc.model.journal import Journal
from distenc.model.rewriting import Rewriter
from distenc.model.sets import ModelSet
from distenc.spec.recipe_sets import RecipeSet
from distenc.storage import ledgers, manifests
from distenc.storage.budget import Budget
from distenc.storage.earlier import formats
from distenc.storage.ledgers import Ledger, Outline, Record
from distenc.storage.manifests import Manifest
from distenc.storage.places import Place

#: The folders that hold a folder for each version's tables, and one for each record of a ledger.
TABLES = "tables"
RECORDS = "batches"
#: The name of one of those. It starts with the number of the version that it was written for.
PART_NAME = re.compile(r"(\d{6,})-[0-9a-f]{32}")

_MANIFEST_NAME = re.compile(r"manifest-(\d{6,})\.json")
#: What reading a damaged file may raise.
_DAMAGE = (ValueError, TypeError, LookupError, AttributeError, FileNotFoundError)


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
            raise _overtaken(self, version + 1)

    def save(self, model: ModelSet, after: int, ledger: Ledger | None = None) -> int:
        """Add the version `after` one that must still be the newest, and return its number."""
        self.check_is_folder()
        with self.drafting(after) as draft:
            manifest = draft.write_tables(self.as_next(model, after))
            if ledger is not None:
                manifest["ledger"] = ledger.written(draft.write_record)
        draft.publish(manifest)
        return draft.version

    def as_next(self, model: ModelSet, after: int) -> ModelSet:
        """A model with the journal that it has as the version `after` another."""
        return replace(model, journal=model.journal.saved_over(self._readable_journal(after), model.fingerprint))

    @contextmanager
    def drafting(self, after: int) -> Iterator[Draft]:
        """Gives the draft of the version `after` the newest. Its files are deleted if the block fails."""
        draft = Draft(self, after + 1)
        try:
            yield draft
            self.check_newest(after)  # the next number alone may be free again, once old versions are deleted
        except Exception:
            draft.discard()
            self.check_newest(after)  # the winner may have deleted the files that the block was reading or writing
            raise

    def load(self, version: int) -> ModelSet:
        """The model of a version. Keys that the budget does not admit stay in its files, or go to a work folder."""
        budget = Budget.current()
        with self._reading(version) as manifest:
            ledger = Ledger.read(manifest)
            try:
                if manifest["tables"] is not None:
                    return manifests.read_in(self.part(TABLES, manifest["tables"]), manifest, budget)
            except FileNotFoundError:
                if ledger is None:
                    raise
            assert ledger is not None
        replayed = self.replay(ledger.records, budget.rewriter)
        return manifests.as_saved(replayed, manifest).with_each(budget.applied_to)

    def manifest(self, version: int) -> Manifest:
        """The checked manifest of a version."""
        with self._reading(version) as manifest:
            return manifest

    def journal(self, version: int) -> Journal:
        """The journal of a version. This reads no table."""
        with self._reading(version) as manifest:
            return manifests.read_journal(manifest)

    def readable_journals(self) -> Iterator[tuple[int, Journal]]:
        """The number and the journal of each version that is not damaged, from the newest."""
        for version in reversed(self.versions()):
            if journal := self._readable_journal(version):
                yield version, journal

    def recipes(self, version: int) -> RecipeSet:
        """The recipes of a version. This reads no table."""
        with self._reading(version) as manifest:
            return manifests.read_recipes(formats.upgraded(manifest))

    def ledger(self, version: int) -> Ledger | None:
        """The ledger of a version, if it has one. This reads no record."""
        with self._reading(version) as manifest:
            return Ledger.read(manifest)

    def record(self, name: str) -> Record:
        """A saved record of a ledger."""
        with self._reading_records():
            return Record.read(self.part(RECORDS, name), Budget.current())

    def outline(self, name: str) -> Outline:
        """The outline of a saved record. This reads no table."""
        with self._reading_records():
            return Outline.read(self.part(RECORDS, name))

    def replay(self, records: Sequence[str | Record], rewriter: Rewriter) -> ModelSet:
        """The model of a base and of some batches after it. It has a new journal."""

        def read() -> Iterator[Record]:
            with self._reading_records():
                places = (self.part(RECORDS, record) if isinstance(record, str) else record for record in records)
                yield from ledgers.read_all(places, Budget.current(), rewriter)

        return ledgers.replay(read(), rewriter, Budget.current())

    def manifest_file(self, version: int) -> Place:
        return self.place / f"manifest-{version:06d}.json"

    def part(self, kind: str, name: str) -> Place:
        """The folder of a version's tables, or of a record. `kind` is `TABLES` or `RECORDS`."""
        if not PART_NAME.fullmatch(name):
            raise ValueError(f"{name!r} is not the name of a folder of tables")
        return self.place / kind / name

    def _readable_journal(self, version: int) -> Journal | None:
        """The journal of a version. None for version 0, and for a damaged one, which may be replaced."""
        if version:
            with suppress(InvalidValueError):
                return self.journal(version)
        return None

    @contextmanager
    def _reading(self, version: int) -> Iterator[Manifest]:
        """Gives a version's manifest. Whatever goes wrong in reading it, within the block too, counts as damage."""
        try:
            manifest = json.loads(self.manifest_file(version).read())
            if manifest["format_version"] <= manifests.FORMAT_VERSION:
                manifests.check_seal(manifest)
                yield manifest
                return
        except _DAMAGE as error:
            raise InvalidValueError(
                f"Version {version} of the model in {self.shown!r} is damaged ({type(error).__name__}: {error}). "
                "Restore it, or delete its manifest to go back to the version before."
            ) from error
        raise manifests.too_new(f"The model in {self.shown!r}", manifest["format_version"])

    @contextmanager
    def _reading_records(self) -> Iterator[None]:
        try:
            yield
        except _DAMAGE as error:
            raise InvalidValueError(
                f"The batches' statistics in {self.shown!r} are damaged ({type(error).__name__}: {error}). Restore the "
                f"folder {RECORDS!r}, or give them up by one update with keep_batches=0."
            ) from error


@dataclass
class Draft:
    """The files of a version that is being written. No reader knows of them until its manifest is published."""

    folder: ModelFolder
    version: int
    _parts: list[Place] = field(default_factory=list)

    def write_tables(self, model: ModelSet) -> Manifest:
        """Write a model's tables to a new folder, and return the manifest that names it."""
        tables = self._new_part(TABLES)
        return manifests.write(model, lambda name, content: (tables / name).write(content)) | {"tables": tables.name}

    def write_record(self, record: Record) -> str:
        """Write a record to a new folder, and return its name."""
        part = self._new_part(RECORDS)
        record.write(part)
        return part.name

    def publish(self, manifest: Manifest) -> None:
        """Create the version's manifest. If another writer has done so first, delete the draft and raise."""
        file = self.folder.manifest_file(self.version)
        content = manifest_content(manifest)
        try:
            file.create(content, draft=self.folder.part(TABLES, manifest["tables"]) / "manifest.draft")
        except OSError as error:  # not every store's client makes it a FileExistsError
            if not file.exists():
                raise
            if file.read() != content:  # a store's client repeats a request whose answer was lost
                self.discard()
                raise _overtaken(self.folder, self.version) from error

    def discard(self) -> None:
        for part in self._parts:
            part.remove()

    def _new_part(self, kind: str) -> Place:
        self._parts.append(self.folder.part(kind, f"{self.version:06d}-{uuid.uuid4().hex}"))
        return self._parts[-1]


def manifest_content(manifest: Manifest) -> bytes:
    """The content of a version's manifest, with its checksum."""
    return json.dumps(manifests.sealed(manifest), indent=1).encode()


def _overtaken(folder: ModelFolder, version: int) -> ConcurrentSaveError:
    return ConcurrentSaveError(
        f"Another writer saved version {version} of {folder.shown!r} first, and this one was not saved. "
        "Start again from the newest version."
    )
