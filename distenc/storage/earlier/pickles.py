"""Today's state for the objects that release 0.1 pickled.

Each function takes the state that `__setstate__` was given, and returns it unchanged if it is not such an old one.
A model is first described as the manifest that its release would have saved, so only the saved format is relied on.
"""

from __future__ import annotations

from typing import Any

from distenc.kernels.pooling import FIELDS
from distenc.model.sets import ModelSet
from distenc.spec.keys import Binned
from distenc.stats.sigmoid import Sigmoid
from distenc.stats.statistics import Statistics, Table
from distenc.storage import manifests
from distenc.storage.earlier import formats
from distenc.storage.parquet_tables import ParquetTable
from distenc.storage.places import Place

_SCHEME_NAMES = {"Ordered": "ordered", "Folded": "folded", "InSample": "in-sample"}
_RECIPE_FIELDS = ("prior", "min_count", "unseen", "missing", "prefix", "dtype")


def encoder_state(state: dict[str, Any]) -> dict[str, Any]:
    """The state of a core encoder. For an old one, its "model" is a `ModelSet` already."""
    if "_model" not in state:
        return state
    attributes = dict(state)
    model = attributes.pop("_model")
    del attributes["_is_incremental"]
    fit = {
        "model": None if model is None else _model(*model.arguments[:3]),
        "seen_versions": attributes.pop("_seen"),
    }
    return attributes | {"_fit": fit}


def stage_state(state: dict[str, Any]) -> dict[str, Any]:
    """The state of a Spark ML stage. An old one also keeps PySpark's own attributes, which the stage passes over."""
    if "_paramMap" not in state:
        return state
    stage = {
        "uid": state["uid"],
        "params": {param.name: value for param, value in state["_paramMap"].items()},
        "defaults": {param.name: value for param, value in state["_defaultParamMap"].items()},
        "encoder": state.get("_encoder"),
    }
    return state | {"_stage": stage}


def matrix_encoder_state(state: dict[str, Any]) -> dict[str, Any]:
    """The state of an encoder of `compat.blazing`."""
    tiles = state["_tiles"]
    return state if isinstance(tiles, dict) else state | {"_tiles": tiles._values}


def _model(fitting: Any, fitted_keys: Any, journal: Any) -> ModelSet:
    is_format_1 = hasattr(fitting.recipe, "target")
    manifest = _common_fields(fitting, journal)
    fields = _format_1_fields(fitting, fitted_keys) if is_format_1 else _format_2_fields(fitting, fitted_keys)
    manifest |= fields | {"parameters": manifest["parameters"] | fields["parameters"]}
    tables = [_table(fitted.statistics) for fitted in fitted_keys]
    waiting = [] if is_format_1 else list(map(_table, fitting.waiting))
    model = manifests.with_tables(formats.upgraded(manifest), tables, waiting)
    return ModelSet((model,), journal=manifests.read_journal(manifest))


def _common_fields(fitting: Any, journal: Any) -> dict[str, Any]:
    recipe = fitting.recipe
    scheme = {"name": _SCHEME_NAMES[type(recipe.scheme).__name__], **vars(recipe.scheme)}
    if "timing" in scheme:
        scheme["timing"] = vars(scheme["timing"])
    return {
        "scheme": scheme,
        "parameters": {"smoothing": _value(recipe.smoothing)} | {name: vars(recipe)[name] for name in _RECIPE_FIELDS},
        "span": list(map(manifests.write_range_ends, fitting.span)),
        "batches": list(map(vars, journal.batches)),
        "state": journal.state,
        "roots": journal.roots,
        "unnamed": journal.unnamed,
    }


def _format_1_fields(fitting: Any, fitted_keys: Any) -> dict[str, Any]:
    recipe = fitting.recipe
    labels = {"count": fitting.moments.count, "sum": fitting.moments.total}
    if recipe.smoothing == "auto":
        labels["squares"] = fitting.moments.squares
    return {
        "format_version": 1,
        "parameters": {"target": recipe.target, "positive": recipe.positive},
        "classes": recipe.classes,
        "labels": labels,
        "keys": [
            {"columns": key, "smoothing": _value(fitted.smoothing)}
            for key, fitted in zip(recipe.keys, fitted_keys, strict=True)
        ],
    }


def _format_2_fields(fitting: Any, fitted_keys: Any) -> dict[str, Any]:
    recipe = fitting.recipe
    parameters = {
        "target": [target.name for target in recipe.targets],
        "weight": recipe.weight,
        "outputs": recipe.kinds,
    }
    for name in ("target_type", "positive", "classes"):
        parameters[name] = {target.name: vars(target)[name] for target in recipe.targets}
    return {
        "format_version": 2,
        "parameters": parameters,
        "classes": [target.known for target in recipe.targets],
        "labels": dict(zip(FIELDS, fitting.moments.sums.T.tolist(), strict=False)),
        "keys": [
            {"columns": list(map(_value, key)), "parent": parent, "smoothing": list(map(_value, fitted.smoothing))}
            for key, parent, fitted in zip(recipe.keys, recipe.parents, fitted_keys, strict=True)
        ],
    }


def _table(table: Any) -> Table:
    """The statistics that a shell holds, or that lie in the files that it names."""
    if type(table).__name__ == "Stored":
        files = [Place(file.fs, file.path, file.url) for file in table.files]
        return ParquetTable.of(files, [member.type for member in table.sample.categories])
    sums = table.sums if table.sums.ndim == 3 else table.sums[:, None, :].copy()  # format 1 had no channels
    return Statistics.of_moments(table.categories, sums)


def _value(value: Any) -> Any:
    """A member or a smoothing as both formats' manifests hold it."""
    return vars(value) if isinstance(value, Sigmoid | Binned) else value
