"""Saved models: numbered JSON manifests, and Parquet files for each key. docs/models.md has the format."""

from __future__ import annotations

import hashlib
import json
import os
import re
import uuid
from dataclasses import asdict, replace
from typing import Any

from distenc import keys, options, parameters, stored
from distenc.errors import ConcurrentSaveError, InvalidValueError, ModelNotFoundError
from distenc.files import Place
from distenc.model import FittedKey, Fitting, Model
from distenc.recipe import Recipe
from distenc.schemes import Folded, InSample, Ordered
from distenc.smoothing import Sigmoid
from distenc.statistics import Moments, Statistics
from distenc.stored import Stored

FORMAT_VERSION = 1
SHARED_PARAMETERS = ("target", "smoothing", "prior", "min_count", "unseen", "missing", "positive", "prefix", "dtype")

_SCHEMES = {"ordered": Ordered, "folded": Folded, "in-sample": InSample}
_MANIFEST = re.compile(r"manifest-(\d{6,})\.json")


def save(model: Model, path: str | os.PathLike[str]) -> None:
    folder, name, shown = Place.of(path), uuid.uuid4().hex, os.fspath(path)
    if folder.fs.isfile(folder.path):
        raise InvalidValueError(f"{shown!r} is a file, and a model is a folder. Choose another path.")
    version, tables = max(_versions(folder), default=0) + 1, _tables(folder, name)
    described = [
        {"columns": key, **_write_key(fitted, tables / str(position))}
        for position, (key, fitted) in enumerate(zip(model.recipe.keys, model.fitted, strict=True))
    ]
    manifest = json.dumps({**_describe(model.fitting), "tables": name, "keys": described}, indent=1, default=asdict)
    try:
        _manifest(folder, version).create(manifest.encode(), draft=tables / "manifest.draft")
    except FileExistsError as error:
        tables.remove()
        raise ConcurrentSaveError(
            f"Another writer saved version {version} of {shown!r} first. Save again to add a version after it."
        ) from error


def load(path: str | os.PathLike[str], version: int | None) -> Model:
    folder, shown = Place.of(path), os.fspath(path)
    versions = _versions(folder)
    if not versions:
        raise ModelNotFoundError(f"There is no saved model in {shown!r}: it has no manifest.")
    version = versions[-1] if version is None else parameters.integer("version", version)
    if version not in versions:
        raise ModelNotFoundError(f"The model in {shown!r} has no version {version}. It has {versions}.")
    try:
        manifest = json.loads(_manifest(folder, version).read())
        if manifest["format_version"] <= FORMAT_VERSION:
            return _read(folder, manifest)
    except (ValueError, TypeError, KeyError, AttributeError, FileNotFoundError) as error:
        raise InvalidValueError(
            f"Version {version} of the model in {shown!r} is damaged ({type(error).__name__}: {error}). "
            "Restore it, or load another version."
        ) from error
    raise InvalidValueError(
        f"The model in {shown!r} has format {manifest['format_version']}, and this release reads formats "
        f"up to {FORMAT_VERSION}. Upgrade distenc."
    )


def _versions(folder: Place) -> list[int]:
    return sorted(int(match[1]) for match in map(_MANIFEST.fullmatch, folder.names()) if match)


def _manifest(folder: Place, version: int) -> Place:
    return folder / f"manifest-{version:06d}.json"


def _tables(folder: Place, name: str) -> Place:
    return folder / "tables" / uuid.UUID(name).hex


def _write_key(fitted: FittedKey, folder: Place) -> dict[str, Any]:
    checksums, weight = [], 0
    for number, part in enumerate(stored.parts_of(fitted.statistics)):
        content = stored.to_parquet(part)
        stored.file_in(folder, number).write(content)
        checksums.append(hashlib.sha256(content).hexdigest())
        weight += stored.weight(part)
    types = [str(type_) for type_ in fitted.statistics.types]
    return {"types": types, "smoothing": fitted.smoothing, "weight": weight, "sha256": checksums}


def _read_key(described: dict[str, Any], folder: Place, *, in_memory: bool) -> FittedKey:
    types, checksums, parts = [keys.named(name) for name in described["types"]], described["sha256"], []
    for number, checksum in enumerate(checksums):
        content = stored.file_in(folder, number).read()
        if hashlib.sha256(content).hexdigest() != checksum:
            raise ValueError(f"the table of {described['columns']} does not match its checksum")
        if in_memory:
            parts.append(stored.from_parquet(content, types))
    statistics = Statistics.join(parts) if in_memory else Stored.of(folder, types, len(checksums))
    return FittedKey(statistics, _smoothing(described["smoothing"]))


def _describe(fitting: Fitting) -> dict[str, Any]:
    recipe, moments = fitting.recipe, fitting.moments
    scheme = next(name for name, class_ in _SCHEMES.items() if isinstance(recipe.scheme, class_))
    return {
        "format_version": FORMAT_VERSION,
        "scheme": {"name": scheme, **asdict(recipe.scheme)},
        "parameters": {name: getattr(recipe, name) for name in SHARED_PARAMETERS},
        "classes": recipe.classes,
        # Only "auto" needs the squares, so not every engine has measured them otherwise.
        "labels": {"count": moments.count, "sum": moments.total}
        | ({"squares": moments.squares} if recipe.smoothing == "auto" else {}),
    }


def _read(folder: Place, manifest: dict[str, Any]) -> Model:
    scheme = {**manifest["scheme"], "columns": tuple(manifest["scheme"]["columns"])}
    given = {**manifest["parameters"], "columns": [key["columns"] for key in manifest["keys"]]}
    given["smoothing"] = _smoothing(given["smoothing"])
    recipe = replace(Recipe.of(given, _SCHEMES[scheme.pop("name")](**scheme)), classes=tuple(manifest["classes"]))
    labels, tables = manifest["labels"], _tables(folder, manifest["tables"])
    fits = stored.admitted([key["weight"] for key in manifest["keys"]], options.current.broadcast_rows)
    fitted = (_read_key(key, tables / str(at), in_memory=fits[at]) for at, key in enumerate(manifest["keys"]))
    return Model(Fitting(recipe, Moments(labels["count"], labels["sum"], labels.get("squares", 0.0))), tuple(fitted))


def _smoothing(saved: Any) -> Any:
    return Sigmoid(**saved) if isinstance(saved, dict) else saved
