"""An encoder's settings and keys as a lineage, a report and the command line write them."""

from __future__ import annotations

import math
from collections import Counter
from typing import Any

from distenc import internal
from distenc.internal import Encoder
from distenc.model.sets import ModelSet
from distenc.spec import parameters
from distenc.spec.keys import Binned, Key, binned_as_dict, title_of
from distenc.spec.shuffled import Shuffled
from distenc.spec.visible import Visible
from distenc.stats.sigmoid import Sigmoid


def settings_of(encoder: Encoder) -> dict[str, Any]:
    """An encoder's kind and its parameters that are not None, under the names of the flags."""
    if not isinstance(encoder, internal.SingleEncoder):
        return {"encoder": "set", "encoders": list(map(settings_of, internal.singles_of(encoder)))}
    kind = internal.kind_of_encoder(encoder)
    values = {parameter.name: getattr(encoder, parameter.name) for parameter in parameters.of_encoder(kind)}
    if "prior" in values:
        values["prior"] = internal.recipe_of(encoder).prior  # what "auto" stands for
    if isinstance(order := values.get("order_by"), Shuffled):
        values |= {"order_by": None, "shuffle_by": list(order.columns), "seed": order.seed}
    return {"encoder": kind} | {name: value for name, value in values.items() if value is not None}


def key_names(model: ModelSet) -> dict[Key, str]:
    """For each key, once, a name that no other key has."""
    names = {key: as_typed(key) for key in model.keys}
    uses = Counter(names.values())
    return {key: name if uses[name] == 1 else repr(key) for key, name in names.items()}


def category_counts(model: ModelSet) -> dict[str, int]:
    """By the name of each key, its number of categories, in the encoder that has the most."""
    names = key_names(model)
    counts = dict.fromkeys(names.values(), 0)
    for key, table in zip(model.keys, model.tables, strict=True):
        counts[names[key]] = max(counts[names[key]], table.size)
    return counts


def as_typed(key: Key) -> str:
    """A key as the command line writes it, such as user+site."""
    return "+".join(map(title_of, key))


def for_json(value: Any) -> Any:
    """A value in a form that JSON can hold."""
    if isinstance(value, dict):
        return {_as_json_key(key): for_json(entry) for key, entry in value.items()}
    if isinstance(value, list | tuple):
        return list(map(for_json, value))
    if isinstance(value, Sigmoid):
        return f"sigmoid({value.midpoint},{value.width})"
    if isinstance(value, Visible):
        return f"visible({value.fallback})"
    if isinstance(value, Binned):
        return binned_as_dict(value)
    return None if isinstance(value, float) and math.isnan(value) else value


def _as_json_key(key: Any) -> str:
    """A key, or the name of a channel, as text."""
    parts = key if isinstance(key, tuple) else (key,)
    return as_typed(tuple(part if isinstance(part, str | Binned) else str(part).lower() for part in parts))
