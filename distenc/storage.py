"""Saved models: numbered JSON manifests, and a Parquet table for each key. docs/models.md has the format."""

from __future__ import annotations

import hashlib
import json
import os
import re
import uuid
from dataclasses import asdict, replace
from typing import Any

import numpy as np
import pyarrow as pa

from distenc import parameters
from distenc.errors import ConcurrentSaveError, InvalidValueError, ModelNotFoundError
from distenc.model import FittedKey, Fitting, Model
from distenc.recipe import Recipe
from distenc.schemes import Folded, InSample, Ordered
from distenc.smoothing import Sigmoid
from distenc.statistics import Moments, Statistics

FORMAT_VERSION = 1
SHARED_PARAMETERS = ("target", "smoothing", "prior", "min_count", "unseen", "missing", "positive", "prefix", "dtype")

_SCHEMES = {"ordered": Ordered, "folded": Folded, "in-sample": InSample}
_MANIFEST = re.compile(r"manifest-(\d{6,})\.json")


class _Folder:
    def __init__(self, path: str | os.PathLike[str]) -> None:
        from fsspec.core import url_to_fs

        self.shown = os.fspath(path)
        self.fs, self.root = url_to_fs(self.shown)

    def versions(self) -> list[int]:
        self.fs.invalidate_cache(self.root)
        names = self.fs.ls(self.root, detail=False) if self.fs.isdir(self.root) else []
        matches = (_MANIFEST.fullmatch(name.rsplit("/", 1)[-1]) for name in names)
        return sorted(int(match[1]) for match in matches if match)

    def manifest(self, version: int) -> str:
        return f"{self.root}/manifest-{version:06d}.json"

    def tables(self, name: str) -> str:
        return f"{self.root}/tables/{uuid.UUID(name).hex}"

    def publish(self, draft: str, content: bytes, path: str) -> None:
        """Create a file that does not exist yet, so that a reader meets all of it or nothing."""
        from fsspec.implementations.local import LocalFileSystem

        if not isinstance(self.fs, LocalFileSystem):
            self.fs.pipe_file(path, content, mode="create")
            return
        self.fs.pipe_file(draft, content)
        try:
            os.link(draft, path)
        except FileExistsError:
            raise
        except OSError:  # a mount without hard links, as those of object stores are
            with open(path, "xb") as file:
                file.write(content)
        finally:
            os.unlink(draft)


def save(model: Model, path: str | os.PathLike[str]) -> None:
    folder, name = _Folder(path), uuid.uuid4().hex
    if folder.fs.isfile(folder.root):
        raise InvalidValueError(f"{folder.shown!r} is a file, and a model is a folder. Choose another path.")
    version = max(folder.versions(), default=0) + 1
    tables = folder.tables(name)
    folder.fs.makedirs(tables, exist_ok=True)
    described = []
    for position, (key, fitted) in enumerate(zip(model.recipe.keys, model.fitted, strict=True)):
        content = _to_parquet(fitted.statistics)
        folder.fs.pipe_file(f"{tables}/{position}.parquet", content)
        described.append(
            {
                "columns": key,
                "types": [str(member.type) for member in fitted.statistics.categories],
                "smoothing": fitted.smoothing,
                "sha256": hashlib.sha256(content).hexdigest(),
            }
        )
    manifest = json.dumps({**_describe(model.fitting), "tables": name, "keys": described}, indent=1, default=asdict)
    try:
        folder.publish(f"{tables}/manifest.draft", manifest.encode(), folder.manifest(version))
    except FileExistsError as error:
        for position in range(len(described)):
            folder.fs.rm_file(f"{tables}/{position}.parquet")  # `rm` would take the path for a pattern
        raise ConcurrentSaveError(
            f"Another writer saved version {version} of {folder.shown!r} first. Save again to add a version after it."
        ) from error


def load(path: str | os.PathLike[str], version: int | None) -> Model:
    folder = _Folder(path)
    versions = folder.versions()
    if not versions:
        raise ModelNotFoundError(f"There is no saved model in {folder.shown!r}: it has no manifest.")
    version = versions[-1] if version is None else parameters.integer("version", version)
    if version not in versions:
        raise ModelNotFoundError(f"The model in {folder.shown!r} has no version {version}. It has {versions}.")
    try:
        manifest = json.loads(folder.fs.cat_file(folder.manifest(version)))
        if manifest["format_version"] <= FORMAT_VERSION:
            return _read(folder, manifest)
    except (ValueError, TypeError, KeyError, AttributeError, FileNotFoundError) as error:
        raise InvalidValueError(
            f"Version {version} of the model in {folder.shown!r} is damaged ({type(error).__name__}: {error}). "
            "Restore it, or load another version."
        ) from error
    raise InvalidValueError(
        f"The model in {folder.shown!r} has format {manifest['format_version']}, and this release reads formats "
        f"up to {FORMAT_VERSION}. Upgrade distenc."
    )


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


def _read(folder: _Folder, manifest: dict[str, Any]) -> Model:
    scheme = {**manifest["scheme"], "columns": tuple(manifest["scheme"]["columns"])}
    given = {**manifest["parameters"], "columns": [key["columns"] for key in manifest["keys"]]}
    given["smoothing"] = _smoothing(given["smoothing"])
    recipe = replace(Recipe.of(given, _SCHEMES[scheme.pop("name")](**scheme)), classes=tuple(manifest["classes"]))
    labels = manifest["labels"]
    fitted = []
    for position, key in enumerate(manifest["keys"]):
        content = folder.fs.cat_file(f"{folder.tables(manifest['tables'])}/{position}.parquet")
        if hashlib.sha256(content).hexdigest() != key["sha256"]:
            raise ValueError(f"the table of {key['columns']} does not match its checksum")
        fitted.append(FittedKey(_from_parquet(content), _smoothing(key["smoothing"])))
    return Model(Fitting(recipe, Moments(labels["count"], labels["sum"], labels.get("squares", 0.0))), tuple(fitted))


def _smoothing(saved: Any) -> Any:
    return Sigmoid(**saved) if isinstance(saved, dict) else saved


def _to_parquet(statistics: Statistics) -> bytes:
    import pyarrow.parquet as pq

    members = {f"key_{position}": member for position, member in enumerate(statistics.categories)}
    sink = pa.BufferOutputStream()
    table = pa.table({**members, "count": statistics.counts.astype(np.int64), "sum": statistics.totals})
    pq.write_table(table, sink)
    return bytes(sink.getvalue())


def _from_parquet(content: bytes) -> Statistics:
    import pyarrow.parquet as pq

    *members, counts, totals = pq.ParquetFile(pa.BufferReader(content)).read().columns
    return Statistics(tuple(member.combine_chunks() for member in members), np.column_stack([counts, totals]))
