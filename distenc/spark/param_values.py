"""A param's value in the form that a stage holds it. Spark saves that as JSON, also within a grid.

Saved stages have these forms, so none may change:

    Sigmoid, Shuffled, Binned   a dict of their fields. That of a Binned has "quantiles" only if it does
    Visible                     {"distenc.Visible": its fallback}
    AsText                      {"distenc.AsText": its name}
    a core encoder              {"distenc.Encoder": its kind, "parameters": a dict of those}
    any other dict              {"items": [[key, value], ...]}, since JSON's keys can only be text
    a timedelta                 text, such as "7d"
"""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import asdict
from datetime import timedelta
from typing import Any

import numpy as np

from distenc import checks, internal
from distenc.spec import parameters
from distenc.spec.as_text import AsText
from distenc.spec.durations import checked_duration
from distenc.spec.keys import Binned, binned_as_dict, binned_from_dict
from distenc.spec.shuffled import Shuffled
from distenc.spec.visible import Visible
from distenc.stats.sigmoid import Sigmoid

_VISIBLE = "distenc.Visible"
_AS_TEXT = "distenc.AsText"
_ENCODER = "distenc.Encoder"


def to_json(value: Any) -> Any:
    """A value in the form that JSON can hold. One that has that form already stays as it is."""
    if isinstance(value, Binned):
        return binned_as_dict(value)
    if isinstance(value, Sigmoid | Shuffled):
        return {name: to_json(field) for name, field in asdict(value).items()}
    if isinstance(value, Visible):
        return {_VISIBLE: value.fallback}
    if isinstance(value, AsText):
        return {_AS_TEXT: str(value)}
    if isinstance(value, internal.SingleEncoder):
        kind = internal.kind_of_encoder(value)
        given = {parameter.name: getattr(value, parameter.name) for parameter in parameters.of_encoder(kind)}
        return {_ENCODER: kind, "parameters": to_json(given | {"dtype": internal.recipe_of(value).dtype})}
    if isinstance(value, Mapping) and frozenset(value) not in _MAKERS:
        return {"items": to_json(list(value.items()))}
    if isinstance(value, timedelta | np.timedelta64):
        return checked_duration("A duration", value)
    if checks.is_listing(value):
        return list(map(to_json, value))
    return value.item() if isinstance(value, np.generic) else value


def from_json(held: Any) -> Any:
    """The value that `to_json` was given, with lists in place of tuples."""
    if isinstance(held, dict):
        return _MAKERS[frozenset(held)](**held)
    return list(map(from_json, held)) if isinstance(held, list) else held


def _dict(items: list[Any]) -> dict[Any, Any]:
    return {tuple(key) if isinstance(key, list) else key: value for key, value in from_json(items)}


#: By the names in a held dict, what makes its value again.
_MAKERS: dict[frozenset[Any], Callable[..., Any]] = {
    frozenset({"midpoint", "width"}): Sigmoid,
    frozenset({"columns", "seed"}): Shuffled,
    frozenset({"name", "edges"}): binned_from_dict,
    frozenset({"name", "edges", "quantiles"}): binned_from_dict,
    frozenset({_VISIBLE}): lambda **held: Visible(held[_VISIBLE]),
    frozenset({_AS_TEXT}): lambda **held: AsText(held[_AS_TEXT]),
    frozenset({_ENCODER, "parameters"}): lambda **held: internal.CLASSES[held[_ENCODER]](
        **from_json(held["parameters"])
    ),
    frozenset({"items"}): _dict,
}
