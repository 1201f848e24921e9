"""A model as plain data for a pickle: the saved format, in text and bytes.

No class of distenc's is named in it, so it opens in every later release, as a model's folder does.
"""

from __future__ import annotations

import json
from dataclasses import replace
from typing import Any

from distenc.model.sets import ModelSet
from distenc.stats.statistics import Statistics, Table
from distenc.storage import manifests
from distenc.storage.budget import Budget
from distenc.storage.manifests import SavedTable


def to_plain_data(models: ModelSet) -> dict[str, Any]:
    """The manifest and the files of some models. They hold the large keys too: a pickle outlives any work folder."""
    if not models.is_in_memory:
        return _to_plain_data(models)
    if "plain data" not in models.derived:  # Dask pickles a function's variables again for each task
        models.derived["plain data"] = _to_plain_data(models)
    return models.derived["plain data"]


def from_plain_data(data: dict[str, Any]) -> ModelSet:
    """The model again. A table that lay in files, and that the budget does not admit, goes to a work folder."""
    manifest = json.loads(data["manifest"])
    if manifest["format_version"] > manifests.FORMAT_VERSION:
        raise manifests.too_new("The pickled encoder", manifest["format_version"])
    budget = Budget.current()

    def open_table(saved: SavedTable) -> Table:
        parts = saved.parts(data["files"].__getitem__)
        if saved.is_admitted or saved.name not in data["large_tables"]:
            return Statistics.join(list(parts))
        return budget.store(parts)

    read = manifests.read(manifest, open_table, budget)
    tokens = data["token"].split("-")
    return replace(read, models=tuple(replace(model, token=token) for model, token in zip(read, tokens, strict=True)))


def _to_plain_data(models: ModelSet) -> dict[str, Any]:
    files: dict[str, bytes] = {}
    manifest = manifests.write(models, files.__setitem__)
    large_tables = []
    for model, prefix in zip(models, manifests.table_prefixes(len(models.models), models.is_feature_set), strict=True):
        named = [*enumerate(model.tables), *(("waiting", table) for table in model.overall.waiting)]
        large_tables += [f"{prefix}{name}" for name, table in named if not table.is_in_memory]
    return {"manifest": json.dumps(manifest), "files": files, "large_tables": large_tables, "token": models.token}
