"""The saved format: a model as a JSON manifest and Parquet files. docs/reference/format.md describes it.

Every name in a manifest is spelt out here, so that renaming a field of a class never changes the format.

An *entry* describes one encoder's model. A lone encoder's entry is the manifest itself, and a `FeatureSet` lists one
for each of its encoders.
"""

from __future__ import annotations

import hashlib
import json
import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pyarrow as pa

from distenc import checks
from distenc.errors import InvalidValueError
from distenc.kernels.pooling import FIELDS
from distenc.model.journal import Batch, Journal
from distenc.model.model import Model
from distenc.model.overall import FittedKey, Overall
from distenc.model.sets import ModelSet
from distenc.spec import parameters
from distenc.spec.keys import Binned, Member, binned_as_dict, binned_from_dict
from distenc.spec.order_ranges import OrderRange
from distenc.spec.recipe import Recipe
from distenc.spec.recipe_sets import RecipeSet
from distenc.spec.smoothings import SmoothingByKey
from distenc.spec.timing import Timing
from distenc.spec.visibility import Earlier, Everything, OtherFolds, Visibility, leading
from distenc.spec.visible import Visible
from distenc.stats.category_types import type_named
from distenc.stats.labels import GrandTotal
from distenc.stats.physical import from_physical, physical_type, to_physical
from distenc.stats.sigmoid import Sigmoid
from distenc.stats.statistics import Statistics, Table
from distenc.storage import parquet_tables
from distenc.storage.budget import Budget
from distenc.storage.earlier import formats
from distenc.storage.parquet_tables import ParquetTable
from distenc.storage.places import Place

FORMAT_VERSION = 4

Manifest = dict[str, Any]
#: Take the name of a table's file, such as "0/1.parquet".
ReadFile = Callable[[str], bytes]
WriteFile = Callable[[str, bytes], None]

#: The parameters that a manifest has with each key, and not among the others.
_LISTED_BY_KEY = ("columns", "parents")
#: The parameters whose values may be objects, which `_write_value` makes into dicts.
_WITH_OBJECTS = ("smoothing", "prior")


@dataclass(frozen=True)
class SavedTable:
    """What a manifest says of one table."""

    #: The folder of its files: a key's position, or "waiting". In a `FeatureSet`, that follows the encoder's number.
    name: str
    #: What an error calls it.
    title: str
    types: list[pa.DataType]
    footprint: int
    checksums: list[str]
    #: Whether the budget admits it to memory.
    is_admitted: bool

    @property
    def file_names(self) -> list[str]:
        return [_file_name(self.name, number) for number in range(len(self.checksums))]

    def contents(self, read_file: ReadFile) -> Iterator[bytes]:
        """The content of each file, checked against its checksum."""
        for name, checksum in zip(self.file_names, self.checksums, strict=True):
            content = read_file(name)
            if hashlib.sha256(content).hexdigest() != checksum:
                raise ValueError(f"the table of {self.title} does not match its checksum")
            yield content

    def parts(self, read_file: ReadFile) -> Iterator[Statistics]:
        """The statistics in each file."""
        return (parquet_tables.from_parquet(content, self.types) for content in self.contents(read_file))


def write(models: ModelSet, write_file: WriteFile) -> Manifest:
    """Write the tables of some models, and return their manifest."""
    prefixes = table_prefixes(len(models.models), models.is_feature_set)
    entries = [_write_entry(model, prefix, write_file) for model, prefix in zip(models, prefixes, strict=True)]
    described = {"encoder": "set", "encoders": entries} if models.is_feature_set else entries[0]
    return {"format_version": FORMAT_VERSION, **described, **_write_journal(models.journal)}


def table_prefixes(count: int, is_feature_set: bool) -> list[str]:
    """For each encoder, what the names of its tables start with."""
    return [f"{number}-" if is_feature_set else "" for number in range(count)]


def _write_entry(model: Model, prefix: str, write_file: WriteFile) -> Manifest:
    """Write one encoder's tables, under names that start with a prefix, and return its part of the manifest."""
    recipe = model.recipe
    overall = model.overall
    squares_about_zero = overall.total.squares_about_zero.tolist()
    keys = [
        {
            "columns": list(map(_write_member, key)),
            "parent": recipe.parent_positions[position],
            "smoothing": list(map(_write_value, fitted.smoothing)),
            "dropped": overall.dropped[position].tolist() if position in overall.dropped else None,
            **_write_table(fitted.table, f"{prefix}{position}", write_file),
        }
        for position, (key, fitted) in enumerate(zip(recipe.keys, model.fitted_keys, strict=True))
    ]
    shared = {
        name: _write_value(value)
        for name, value in recipe.parameters.items()
        if name not in (*recipe.visibility.parameters, *_LISTED_BY_KEY)
    }
    if isinstance(recipe.smoothing, SmoothingByKey):
        shared["smoothing"] = [list(map(_write_value, by_target)) for by_target in recipe.smoothing.values]
    return {
        "encoder": recipe.encoder,
        "scheme": _write_visibility(recipe.visibility),
        "parameters": shared,
        "classes": [list(target.known) for target in recipe.targets],
        "labels": dict(zip(FIELDS, overall.total.sums.T.tolist(), strict=False)),
        "squares_about_zero": [value if math.isfinite(value) else None for value in squares_about_zero],
        "span": list(map(write_range_ends, overall.order_range.ends)),
        "closed_period": overall.closed_period,
        "waiting": [_write_table(table, f"{prefix}waiting", write_file) for table in overall.waiting],
        "keys": keys,
    }


def read(manifest: Manifest, open_table: Callable[[SavedTable], Table], budget: Budget) -> ModelSet:
    """The models that a manifest of any format describes. Each has the whole budget, and so do its waiting labels."""
    manifest = formats.upgraded(manifest)
    entries = _entries(manifest)
    models = []
    for entry, prefix in zip(entries, table_prefixes(len(entries), _is_feature_set(manifest)), strict=True):
        keys = entry["keys"]
        is_admitted = budget.admits([key["weight"] for key in keys])
        tables = [
            open_table(_read_table(key, f"{prefix}{position}", str(key["columns"]), is_admitted[position]))
            for position, key in enumerate(keys)
        ]
        waiting = [
            open_table(_read_table(table, f"{prefix}waiting", "waiting labels", *budget.admits([table["weight"]])))
            for table in entry["waiting"]
        ]
        models.append(with_tables(entry, tables, waiting))
    return ModelSet(tuple(models), _is_feature_set(manifest), read_journal(manifest))


def read_in(folder: Place, manifest: Manifest, budget: Budget) -> ModelSet:
    """`read`, for tables in a folder. Those that the budget does not admit are only checked, and stay there."""

    def read_file(name: str) -> bytes:
        return (folder / name).read()

    def open_table(saved: SavedTable) -> Table:
        if saved.is_admitted:
            return Statistics.join(list(saved.parts(read_file)))
        for _ in saved.contents(read_file):
            pass
        return ParquetTable.of([folder / name for name in saved.file_names], saved.types, saved.footprint)

    return read(manifest, open_table, budget)


def with_tables(entry: Manifest, tables: Sequence[Table], waiting: Sequence[Table]) -> Model:
    """The model that an entry of the current format describes, given its tables."""
    return Model(_read_overall(entry, waiting), _fitted_keys(entry, tables))


def read_lead(manifest: Manifest) -> Overall:
    """What holds for all keys of the lead in a manifest of format 3 or later. It lacks any waiting labels."""
    overalls = [_read_overall(entry, ()) for entry in _entries(manifest)]
    return overalls[leading([overall.recipe.visibility for overall in overalls])]


def read_recipes(manifest: Manifest) -> RecipeSet:
    """The recipes in a manifest of the current format."""
    return RecipeSet(tuple(map(_read_recipe, _entries(manifest))), _is_feature_set(manifest))


def as_saved(replayed: ModelSet, manifest: Manifest) -> ModelSet:
    """Models that a replay has made again, with the journal and the smoothing that their manifest has."""
    pairs = zip(replayed, _entries(manifest), strict=True)
    models = tuple(Model(model.overall, _fitted_keys(entry, model.tables)) for model, entry in pairs)
    return replace(replayed, models=models, journal=read_journal(manifest))


def without_order_ranges(manifest: Manifest) -> Manifest:
    """A manifest in which no entry has the values of its first and last rows."""
    if _is_feature_set(manifest):
        return manifest | {"encoders": list(map(without_order_ranges, manifest["encoders"]))}
    return manifest | {"span": []}


def read_journal(manifest: Manifest) -> Journal:
    """The journal in a manifest of any format."""
    return Journal(
        batches=tuple(Batch(batch["id"], batch["after"]) for batch in manifest["batches"]),
        state=manifest["state"],
        roots=tuple(manifest["roots"]),
        unnamed=manifest["unnamed"],
        first_fingerprint=tuple(manifest.get("first_fingerprint", ())),
        first_batches=manifest.get("first_batches", 0),
        replaced=tuple(manifest.get("replaced", ())),
        unencoded_files=tuple(manifest.get("unencoded_files", ())),
    )


def checksum(manifest: Manifest) -> str:
    """The value of the field "sha256": the hash of all other fields."""
    others = {name: value for name, value in manifest.items() if name != "sha256"}
    return hashlib.sha256(json.dumps(others, sort_keys=True).encode()).hexdigest()


def sealed(manifest: Manifest) -> Manifest:
    """The manifest with its checksum."""
    return manifest | {"sha256": checksum(manifest)}


def check_seal(manifest: Manifest) -> None:
    if manifest["sha256"] != checksum(manifest):
        raise ValueError("the manifest does not match its checksum")


def too_new(subject: str, format_version: int) -> InvalidValueError:
    """The error for a model that a later release has stored."""
    return InvalidValueError(
        f"{subject} has format {format_version}, and this release reads formats up to {FORMAT_VERSION}. "
        "Upgrade distenc."
    )


def write_range_ends(ends: pa.Array) -> dict[str, Any]:
    """One order column's entry in the field "span"."""
    return {"type": str(ends.type), "values": to_physical(ends).cast(pa.string()).to_pylist()}


def _is_feature_set(manifest: Manifest) -> bool:
    return "encoders" in manifest


def _entries(manifest: Manifest) -> list[Manifest]:
    return manifest.get("encoders", [manifest])


def _read_overall(entry: Manifest, waiting: Sequence[Table]) -> Overall:
    recipe = _read_recipe(entry)
    sums = np.column_stack([entry["labels"][name] for name in FIELDS if name in entry["labels"]])
    total = GrandTotal(sums, np.array(entry["squares_about_zero"], float))
    ends = tuple(map(_read_range_ends, entry["span"]))
    order_range = OrderRange(recipe.visibility.columns, ends) if ends else OrderRange()
    keys = entry["keys"]
    dropped = {position: np.array(key["dropped"]) for position, key in enumerate(keys) if key.get("dropped")}
    return Overall(recipe, total, order_range, tuple(waiting), entry["closed_period"], dropped)


def _fitted_keys(entry: Manifest, tables: Sequence[Table]) -> tuple[FittedKey, ...]:
    by_key = zip(entry["keys"], tables, strict=True)
    return tuple(FittedKey(table, tuple(map(_read_value, key["smoothing"]))) for key, table in by_key)


def _read_range_ends(entry: dict[str, Any]) -> pa.Array:
    type_ = type_named(entry["type"])
    return from_physical(pa.array(entry["values"], pa.string()).cast(physical_type(type_)), type_)


def _write_journal(journal: Journal) -> Manifest:
    return {
        "batches": [{"id": batch.id, "after": batch.state_before} for batch in journal.batches],
        "state": journal.state,
        "roots": list(journal.roots),
        "unnamed": journal.unnamed,
        "first_fingerprint": list(journal.first_fingerprint),
        "first_batches": journal.first_batches,
        "replaced": list(journal.replaced),
        "unencoded_files": list(journal.unencoded_files),
    }


def _write_visibility(visibility: Visibility) -> dict[str, Any]:
    common = {"columns": list(visibility.columns), "seed": visibility.seed}
    if isinstance(visibility, Earlier):
        return {
            "name": "ordered",
            **common,
            "timing": visibility.timing.parameters,
            "text": list(visibility.declared_text),
        }
    if isinstance(visibility, OtherFolds):
        return {"name": "folded", **common, "folds": visibility.folds}
    return {"name": "in-sample", **common}


def _read_visibility(entry: dict[str, Any]) -> Visibility:
    columns = tuple(entry["columns"])
    if entry["name"] == "ordered":
        timing = Timing.of(parameters.with_defaults(Earlier.encoder, entry.get("timing", {})))
        return Earlier(columns, entry["seed"], tuple(entry.get("text", ())), timing=timing)
    if entry["name"] == "folded":
        return OtherFolds(columns, entry["seed"], entry["folds"])
    if entry["name"] == "in-sample":
        return Everything()
    raise ValueError(f"there is no scheme {entry['name']!r}")


def _read_recipe(entry: Manifest) -> Recipe:
    visibility = _read_visibility(entry["scheme"])
    keys = [tuple(map(_read_member, key["columns"])) for key in entry["keys"]]
    parent_positions = [key["parent"] for key in entry["keys"]]
    values = {
        **entry["parameters"],
        **visibility.parameters,
        **{name: _read_value(value) for name, value in entry["parameters"].items() if name in _WITH_OBJECTS},
        "columns": keys,
        "parents": {
            key: keys[parent] for key, parent in zip(keys, parent_positions, strict=True) if parent is not None
        },
    }
    if isinstance(values.get("smoothing"), list):
        by_key = SmoothingByKey(tuple(tuple(map(_read_value, by_target)) for by_target in values["smoothing"]))
        values["smoothing"] = by_key.as_dict(keys, checks.as_list(values["target"]))
    recipe = Recipe.of(entry["encoder"], parameters.with_defaults(entry["encoder"], values))
    by_target = zip(recipe.targets, entry["classes"], strict=True)
    return replace(recipe, targets=tuple(replace(target, known=tuple(known)) for target, known in by_target))


def _write_table(table: Table, name: str, write_file: WriteFile) -> dict[str, Any]:
    checksums = []
    for number, content in enumerate(parquet_tables.file_contents(table)):
        write_file(_file_name(name, number), content)
        checksums.append(hashlib.sha256(content).hexdigest())
    return {"types": list(map(str, table.types)), "weight": table.footprint, "sha256": checksums}


def _read_table(entry: dict[str, Any], name: str, title: str, is_admitted: bool) -> SavedTable:
    return SavedTable(name, title, list(map(type_named, entry["types"])), entry["weight"], entry["sha256"], is_admitted)


def _file_name(table_name: str, number: int) -> str:
    return f"{table_name}/{number}.parquet"


def _write_member(member: Member) -> str | dict[str, Any]:
    return binned_as_dict(member) if isinstance(member, Binned) else member


def _read_member(entry: str | dict[str, Any]) -> Member:
    return binned_from_dict(**entry) if isinstance(entry, dict) else entry


def _write_value(value: Any) -> Any:
    """A parameter's value as JSON holds it."""
    if isinstance(value, Visible):
        return {"visible": value.fallback}
    return {"midpoint": value.midpoint, "width": value.width} if isinstance(value, Sigmoid) else value


def _read_value(entry: Any) -> Any:
    """A smoothing or a prior, from what `_write_value` made of it."""
    if not isinstance(entry, dict):
        return entry
    return Visible(entry["visible"]) if "visible" in entry else Sigmoid(entry["midpoint"], entry["width"])
