"""Changing what a model's folder already holds: deleting what no version needs, and rewriting every version.

A rewrite is published like any save, as one new version, so it either happens or does not. That version's manifest
also holds the new manifests of all older ones, as "rewrites". Putting those in place can be repeated by anyone, so the
next writer finishes what a crash has cut short.
"""

from __future__ import annotations

from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import replace
from functools import cache

from distenc.errors import InvalidValueError
from distenc.model.sets import ModelSet
from distenc.storage.ledgers import Ledger
from distenc.storage.manifests import Manifest, without_order_ranges
from distenc.storage.model_folders import PART_NAME, RECORDS, TABLES, ModelFolder, manifest_content


def tidy(folder: ModelFolder, keep: int | None = None, keep_whole: int | None = None) -> None:
    """Delete all but the last `keep` versions, and the files that none needs, such as those of writers that died.

    Versions before the last `keep_whole` become thin, if they can. None stands for all versions.
    """
    if keep:
        for version in folder.versions()[:-keep]:
            folder.manifest_file(version).unlink()
    finish_rewrite(folder)
    versions = folder.versions()
    manifests = _readable_manifests(folder, versions)
    whole_versions = versions[-keep_whole:] if keep_whole else versions
    needed: set[object] = set()
    for version, manifest in manifests.items():
        ledger = Ledger.read(manifest)
        needed.update(ledger.records if ledger else ())
        if version in whole_versions or not ledger:
            needed.add(manifest["tables"])
    for kind in (TABLES, RECORDS):
        last_number = versions[-1]  # a higher one belongs to a writer that is still at work
        if len(manifests) < len(versions):  # there is no telling what a damaged version needs
            last_number = versions[0] - 1 if kind == TABLES else 0
        for match in map(PART_NAME.fullmatch, (folder.place / kind).names()):
            if match and int(match[1]) <= last_number and match[0] not in needed:
                folder.part(kind, match[0]).remove()


def rewrite(
    folder: ModelFolder,
    edit: Callable[[ModelSet], ModelSet],
    newest: int,
    model: ModelSet | None = None,
    ledger: Ledger | None = None,
) -> int:
    """Apply an edit to every version and record, and delete the files that they had. Returns the new version's number.

    The edit must keep a model's journal. Older versions become thin, if they can. The new version is a copy of the
    `newest`, or else a `model` that has had the edit, with any `ledger`.
    """
    finish_rewrite(folder)
    with folder.drafting(newest) as draft:

        @cache
        def rewritten_record(name: str) -> str:
            record = folder.record(name)
            return draft.write_record(replace(record, model=edit(record.model)))

        def rewritten_version(version: int, *, may_be_thin: bool) -> Manifest:
            manifest = folder.manifest(version)
            saved_ledger = manifest.get("ledger")
            if saved_ledger and may_be_thin:  # a replay gives the order's range again, which may hold a value too
                manifest = without_order_ranges(manifest) | {"tables": None, "rewrites": {}}
            else:
                manifest = draft.write_tables(edit(folder.load(version)))
            if saved_ledger:
                manifest["ledger"] = saved_ledger | {"records": list(map(rewritten_record, saved_ledger["records"]))}
            return manifest

        rewrites = {str(version): rewritten_version(version, may_be_thin=True) for version in folder.versions()}
        if model is not None:
            new = draft.write_tables(folder.as_next(model, newest))
            if ledger:
                new["ledger"] = ledger.written(draft.write_record, rewritten_record)
        elif (new := rewrites[str(newest)])["tables"] is None:
            new = rewritten_version(newest, may_be_thin=False)
    draft.publish(new | {"rewrites": rewrites})
    tidy(folder)
    return draft.version


def finish_rewrite(folder: ModelFolder) -> None:
    """Put in place the manifests that the latest rewrite has for older versions, where they are not there yet."""
    versions = folder.versions()
    manifests = _readable_manifests(folder, versions).values()
    latest = next((manifest for manifest in reversed(list(manifests)) if manifest.get("rewrites")), None)
    if latest is None:
        return
    for version in versions:
        if (manifest := latest["rewrites"].get(str(version))) is not None:
            file = folder.manifest_file(version)
            content = manifest_content(manifest)
            with suppress(FileNotFoundError):  # another writer has just deleted that version
                if file.read() != content:
                    file.overwrite(content, draft=(folder.part(TABLES, latest["tables"]) / file.name).new_draft())


def _readable_manifests(folder: ModelFolder, versions: list[int]) -> Mapping[int, Manifest]:
    manifests = {}
    for version in versions:
        with suppress(InvalidValueError):
            manifests[version] = folder.manifest(version)
    return manifests
