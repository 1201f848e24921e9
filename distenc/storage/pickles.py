"""A model as plain data for a pickle: the saved format, in text and bytes.

No class of distenc's is named in it, so it opens in every later release, as a model's folder does.
"""

from __future__ import annotations

import json
from dataclasses import replace
from typing import Any

from distenc.model.model import Model
from distenc.stats.statistics import Statistics, Table
from distenc.storage import manifests
from distenc.storage.budget import Budget
from distenc.storage.manifests import SavedTable


def to_plain_data(model: Model) -> dict[str, Any]:
    """The manifest and the files of a model. They hold the large keys too, since a pickle outlives any work folder."""
    if model.is_in_memory:  # Dask pickles a function's variables again for each task
        return model.derived("plain data", _to_plain_data)
    return _to_plain_data(model)


def from_plain_data(data: dict[str, Any]) -> Model:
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

    return replace(manifests.read(manifest, open_table, budget), token=data["token"])


def _to_plain_data(model: Model) -> dict[str, Any]:
    files: dict[str, bytes] = {}
    manifest = manifests.write(model, files.__setitem__)
    large_tables = [str(position) for position, table in enumerate(model.tables) if not table.is_in_memory]
    large_tables += ["waiting" for table in model.overall.waiting if not table.is_in_memory]
    return {"manifest": json.dumps(manifest), "files": files, "large_tables": large_tables, "token": model.token}
