"""A model as a JSON manifest and Parquet files for each key. docs/models.md has the format."""

from __future__ import annotations

import hashlib
import json
from dataclasses import asdict, replace
from typing import Any

import pyarrow as pa

from distenc import keys, options, plain, stored
from distenc.files import Place
from distenc.journal import Batch, Journal
from distenc.model import FittedKey, Fitting, Model
from distenc.recipe import SHARED_PARAMETERS, Recipe
from distenc.schemes import Folded, InSample, Ordered
from distenc.smoothing import Sigmoid
from distenc.statistics import Moments, Statistics
from distenc.stored import Stored

FORMAT_VERSION = 1

_SCHEMES = {"ordered": Ordered, "folded": Folded, "in-sample": InSample}


def write(model: Model, tables: Place) -> dict[str, Any]:
    """Write the tables, and return the manifest."""
    recipe, moments = model.recipe, model.fitting.moments
    scheme = next(name for name, class_ in _SCHEMES.items() if isinstance(recipe.scheme, class_))
    return {
        "format_version": FORMAT_VERSION,
        "scheme": {"name": scheme, **asdict(recipe.scheme)},
        "parameters": {name: _written(getattr(recipe, name)) for name in SHARED_PARAMETERS},
        "classes": recipe.classes,
        # Only "auto" needs the squares, so not every engine has measured them otherwise.
        "labels": {"count": moments.count, "sum": moments.total}
        | ({"squares": moments.squares} if recipe.smoothing == "auto" else {}),
        "span": [
            {"type": str(ends.type), "values": plain.to_plain(ends).cast(pa.string()).to_pylist()}
            for ends in model.fitting.span
        ],
        **asdict(model.journal),
        "keys": [
            {"columns": key, **_write_key(fitted, tables / str(position))}
            for position, (key, fitted) in enumerate(zip(recipe.keys, model.fitted, strict=True))
        ],
    }


def read(manifest: dict[str, Any], tables: Place) -> Model:
    scheme = {**manifest["scheme"], "columns": tuple(manifest["scheme"]["columns"])}
    given = {**manifest["parameters"], "columns": [key["columns"] for key in manifest["keys"]]}
    given["smoothing"] = _smoothing(given["smoothing"])
    recipe = replace(Recipe.of(given, _SCHEMES[scheme.pop("name")](**scheme)), classes=tuple(manifest["classes"]))
    labels, span = manifest["labels"], tuple(map(_read_ends, manifest["span"]))
    fitting = Fitting(recipe, Moments(labels["count"], labels["sum"], labels.get("squares", 0.0)), span)
    fits = stored.admitted([key["weight"] for key in manifest["keys"]], options.current.broadcast_rows)
    fitted = (_read_key(key, tables / str(at), in_memory=fits[at]) for at, key in enumerate(manifest["keys"]))
    return Model(fitting, tuple(fitted), read_journal(manifest))


def read_journal(manifest: dict[str, Any]) -> Journal:
    batches = tuple(Batch(**batch) for batch in manifest["batches"])
    return Journal(batches, manifest["state"], tuple(manifest["roots"]), manifest["unnamed"])


def checksum(manifest: dict[str, Any]) -> str:
    rest = {name: value for name, value in manifest.items() if name != "sha256"}
    return hashlib.sha256(json.dumps(rest, sort_keys=True).encode()).hexdigest()


def _write_key(fitted: FittedKey, folder: Place) -> dict[str, Any]:
    checksums, weight = [], 0
    for number, part in enumerate(stored.parts_of(fitted.statistics)):
        content = stored.to_parquet(part)
        stored.file_in(folder, number).write(content)
        checksums.append(hashlib.sha256(content).hexdigest())
        weight += stored.weight(part)
    types = [str(type_) for type_ in fitted.statistics.types]
    return {"types": types, "smoothing": _written(fitted.smoothing), "weight": weight, "sha256": checksums}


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


def _read_ends(described: dict[str, Any]) -> pa.Array:
    type_ = keys.named(described["type"])
    return plain.from_plain(pa.array(described["values"], pa.string()).cast(plain.arrow_type(type_)), type_)


def _written(value: Any) -> Any:
    return asdict(value) if isinstance(value, Sigmoid) else value


def _smoothing(saved: Any) -> Any:
    return Sigmoid(**saved) if isinstance(saved, dict) else saved
