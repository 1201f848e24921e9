"""A model as a JSON manifest and Parquet files for each key. docs/models.md has the format."""

from __future__ import annotations

import hashlib
import json
from dataclasses import asdict, replace
from typing import Any

import numpy as np
import pyarrow as pa

from distenc import options
from distenc.kernels.pooling import FIELDS
from distenc.model.journal import Batch, Journal
from distenc.model.model import Model
from distenc.model.overall import FittedKey, Fitting
from distenc.spec.keys import Binned
from distenc.spec.recipe import Recipe
from distenc.spec.schemes import Folded, InSample, Ordered
from distenc.spec.timing import Timing
from distenc.stats import categories as keys
from distenc.stats import physical as plain
from distenc.stats.labels import Moments
from distenc.stats.smoothing import Sigmoid
from distenc.stats.statistics import Statistics
from distenc.storage import parquet_tables as stored
from distenc.storage.parquet_tables import Stored, Table
from distenc.storage.places import Place

FORMAT_VERSION = 2

_SCHEMES = {"ordered": Ordered, "folded": Folded, "in-sample": InSample}


def write(model: Model, tables: Place) -> dict[str, Any]:
    """Write the tables, and return the manifest."""
    recipe, moments = model.recipe, model.fitting.moments
    scheme = next(name for name, class_ in _SCHEMES.items() if isinstance(recipe.scheme, class_))
    return {
        "format_version": FORMAT_VERSION,
        "scheme": {"name": scheme, **asdict(recipe.scheme)},
        "parameters": {
            name: _written(v) for name, v in recipe.parameters.items() if name not in ("columns", "parents")
        },
        "classes": [target.known for target in recipe.targets],
        "labels": dict(zip(FIELDS, moments.sums.T.tolist(), strict=False)),
        "span": [
            {"type": str(ends.type), "values": plain.to_plain(ends).cast(pa.string()).to_pylist()}
            for ends in model.fitting.span
        ],
        "waiting": [_write_table(table, tables / "waiting") for table in model.fitting.waiting],
        **asdict(model.journal),
        "keys": [
            {"columns": list(map(_written, key)), "parent": parent, **_write_key(model.fitted[at], tables / str(at))}
            for at, (key, parent) in enumerate(zip(recipe.keys, recipe.parents, strict=True))
        ],
    }


def read(manifest: dict[str, Any], tables: Place) -> Model:
    manifest = _from_format_1(manifest) if manifest["format_version"] == 1 else manifest
    moments = Moments(np.column_stack([manifest["labels"][field] for field in FIELDS if field in manifest["labels"]]))
    budget = options.current().broadcast_rows
    waiting = (_read_table(own, tables / "waiting", in_memory=own["weight"] <= budget) for own in manifest["waiting"])
    fitting = Fitting(_read_recipe(manifest), moments, tuple(map(_read_ends, manifest["span"])), tuple(waiting))
    fits = stored.admitted([key["weight"] for key in manifest["keys"]], budget)
    fitted = (_read_key(key, tables / str(at), in_memory=fits[at]) for at, key in enumerate(manifest["keys"]))
    return Model(fitting, tuple(fitted), read_journal(manifest))


def read_journal(manifest: dict[str, Any]) -> Journal:
    batches = tuple(Batch(**batch) for batch in manifest["batches"])
    return Journal(
        batches,
        manifest["state"],
        tuple(manifest["roots"]),
        manifest["unnamed"],
        tuple(manifest.get("first_fingerprint", ())),
        manifest.get("first_batches", 0),
        tuple(manifest.get("replaced", ())),
    )


def checksum(manifest: dict[str, Any]) -> str:
    rest = {name: value for name, value in manifest.items() if name != "sha256"}
    return hashlib.sha256(json.dumps(rest, sort_keys=True).encode()).hexdigest()


def _from_format_1(manifest: dict[str, Any]) -> dict[str, Any]:
    """It had one target, one output and no weights, and so single values where there are lists now."""
    labels = manifest["labels"] | ({"weight": manifest["labels"]["count"]} if "squares" in manifest["labels"] else {})
    added = {"weight": None, "outputs": "mean", "target_type": "auto", "classes": None}
    return manifest | {
        "parameters": manifest["parameters"] | added,
        "classes": [manifest["classes"]],
        "waiting": [],
        "labels": {field: [value] for field, value in labels.items()},
        "keys": [key | {"parent": None, "smoothing": [key["smoothing"]]} for key in manifest["keys"]],
    }


def _read_recipe(manifest: dict[str, Any]) -> Recipe:
    scheme = {**manifest["scheme"], "columns": tuple(manifest["scheme"]["columns"])}
    if "timing" in scheme:
        scheme["timing"] = Timing(**scheme["timing"])
    columns = [[Binned(**m) if isinstance(m, dict) else m for m in key["columns"]] for key in manifest["keys"]]
    given = {**manifest["parameters"], "columns": columns, "parents": None}
    given["smoothing"] = _smoothing(given["smoothing"])
    recipe = Recipe.of(given, _SCHEMES[scheme.pop("name")](**scheme))
    targets = (replace(t, known=tuple(known)) for t, known in zip(recipe.targets, manifest["classes"], strict=True))
    return replace(recipe, targets=tuple(targets), parents=tuple(key["parent"] for key in manifest["keys"]))


def _write_key(fitted: FittedKey, folder: Place) -> dict[str, Any]:
    return {"smoothing": list(map(_written, fitted.smoothing)), **_write_table(fitted.statistics, folder)}


def _read_key(described: dict[str, Any], folder: Place, *, in_memory: bool) -> FittedKey:
    statistics = _read_table(described, folder, in_memory=in_memory)
    return FittedKey(statistics, tuple(map(_smoothing, described["smoothing"])))


def _write_table(table: Table, folder: Place) -> dict[str, Any]:
    checksums, weight = [], 0
    for number, part in enumerate(stored.parts_of(table)):
        content = stored.to_parquet(part)
        stored.file_in(folder, number).write(content)
        checksums.append(hashlib.sha256(content).hexdigest())
        weight += stored.weight(part)
    return {"types": [str(type_) for type_ in table.types], "weight": weight, "sha256": checksums}


def _read_table(described: dict[str, Any], folder: Place, *, in_memory: bool) -> Table:
    types, checksums, parts = [keys.named(name) for name in described["types"]], described["sha256"], []
    for number, checksum in enumerate(checksums):
        content = stored.file_in(folder, number).read()
        if hashlib.sha256(content).hexdigest() != checksum:
            raise ValueError(f"the table of {described.get('columns', 'waiting labels')} does not match its checksum")
        if in_memory:
            parts.append(stored.from_parquet(content, types))
    return Statistics.join(parts) if in_memory else Stored.of(folder, types, len(checksums))


def _read_ends(described: dict[str, Any]) -> pa.Array:
    type_ = keys.named(described["type"])
    return plain.from_plain(pa.array(described["values"], pa.string()).cast(plain.arrow_type(type_)), type_)


def _written(value: Any) -> Any:
    return asdict(value) if isinstance(value, Sigmoid | Binned) else value


def _smoothing(saved: Any) -> Any:
    return Sigmoid(**saved) if isinstance(saved, dict) else saved
