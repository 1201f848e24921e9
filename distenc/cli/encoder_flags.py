"""The encoder that a job's flags describe."""

from __future__ import annotations

import inspect
import re
from collections.abc import Sequence
from typing import Any

from distenc.cli.flags import key_of
from distenc.cli.wording import flag
from distenc.encoders.base import Encoder
from distenc.encoders.classes import CatBoostEncoder, MeanEncoder, TargetEncoder
from distenc.errors import InvalidValueError
from distenc.spec import keys as bins
from distenc.spec import targets
from distenc.spec.keys import Binned
from distenc.spec.recipe import keys_of
from distenc.spec.schemes import Shuffled
from distenc.stats.categories import Key
from distenc.stats.smoothing import Sigmoid

_ENCODERS: dict[str, type[Encoder]] = {"catboost": CatBoostEncoder, "target": TargetEncoder, "mean": MeanEncoder}


def new_encoder(flags: dict[str, Any]) -> Encoder:
    """Without the keys that --crosses will add."""
    return _encoder(_parsed(flags, {}))


def parameters_of(encoder: Encoder) -> dict[str, Any]:
    """Its parameters, under the names of the flags."""
    kind = next(name for name, class_ in _ENCODERS.items() if isinstance(encoder, class_))
    found = {name: getattr(encoder, name) for name in inspect.signature(type(encoder)).parameters}
    if isinstance(order := found.get("order_by"), Shuffled):
        found |= {"order_by": None, "shuffle_by": list(order.columns), "seed": order.seed}
    return {"encoder": kind, **{name: value for name, value in found.items() if value is not None}}


def check_agreement(flags: dict[str, Any], encoder: Encoder) -> None:
    saved = parameters_of(encoder)
    given = _parsed(flags, saved)
    if "columns" in given:  # the fit has added its crosses after them
        added = saved["columns"][len(given["columns"]) :]
        given["columns"] += [key for key in added if isinstance(key, tuple)][: flags.get("crosses", 0)]
    foreign = [name for name in given if name not in saved or (name == "encoder" and given[name] != saved[name])]
    difference = flag(foreign[0]) if foreign else encoder._recipe().difference(_encoder(saved | given)._recipe())
    if difference:
        raise InvalidValueError(
            f"The model and these settings differ in {difference}. A model keeps the settings of its fit: "
            "drop this one, or fit again."
        )


def _encoder(parameters: dict[str, Any]) -> Encoder:
    given = dict(parameters)
    kind = given.pop("encoder", "catboost")
    if "shuffle_by" in given and kind == "catboost":
        if "order_by" in given:
            raise InvalidValueError("--order-by and --shuffle-by each decide the order. Give only one.")
        given["order_by"] = Shuffled(given.pop("shuffle_by"), given.pop("seed", 0))
    for name in given.keys() - inspect.signature(_ENCODERS[kind]).parameters.keys():
        unless = " without --shuffle-by" * (name == "seed")
        raise InvalidValueError(f"{flag(name)} does not apply to --encoder {kind}{unless}. Drop one of them.")
    return _ENCODERS[kind](**given)


def _parsed(flags: dict[str, Any], saved: dict[str, Any]) -> dict[str, Any]:
    """The parameters that these flags stand for. `saved` has those of a model, which they may refer to."""
    given = {name: value for name, value in flags.items() if name not in ("bins", "crosses")}
    given |= {name: _value(given[name]) for name in ("smoothing", "prior") if name in given}
    given |= {name: _length(given[name]) for name in ("label_delay", "half_life") if name in given}
    names = given.get("target") or saved["target"]
    for name in given.keys() & targets.BY_TARGET.keys():
        given[name] = _by_target(name, given[name], [names] if isinstance(names, str) else names)
    if "outputs" in given:
        given["outputs"] = list(map(str.lower, given["outputs"]))

    fitted = keys_of(saved["columns"]) if saved else ()
    binned = {member.name: member for key in fitted for member in key if isinstance(member, Binned)}
    binned |= {name: _binned(name, edges) for name, edges in flags.get("bins", {}).items()}
    listed = given.get("columns", [tuple(map(bins.source, key)) for key in fitted] if "bins" in flags else None)

    def key(names: Sequence[str]) -> Key:
        return tuple(binned.get(name, name) for name in names)

    if listed is not None:
        for name in flags.get("bins", {}).keys() - {name for own in listed for name in own}:
            raise InvalidValueError(f"--bins names {name!r}, which is in no key. List it in --columns too.")
        given["columns"] = list(map(key, listed))
    if "parents" in given:
        given["parents"] = {key(key_of(child)): key(key_of(parent)) for child, parent in given["parents"].items()}
    return given


def _by_target(parameter: str, items: Sequence[str], names: Sequence[str]) -> Any:
    """An item is for one target if it starts with that name and "=", and else for those that have none."""
    texts: dict[str | None, list[str]] = {}
    for item in items:
        own = next((name for name in names if item.startswith(f"{name}=")), None)
        texts.setdefault(own, []).append(item if own is None else item.removeprefix(f"{own}="))

    def value(given: list[str]) -> Any:
        if parameter == "classes":
            return [name.strip() for text in given for name in text.split(",")]
        first, *others = dict.fromkeys(map(str.lower, given) if parameter == "target_type" else given)
        if others:
            raise InvalidValueError(f"{flag(parameter)} is given as both {first!r} and {others[0]!r}. Drop one.")
        return first

    return {name: value(given) for name in names if (given := texts.get(name) or texts.get(None))}


def _binned(name: str, edges: str) -> Binned:
    try:
        numbers = list(map(float, edges.split(",")))
    except ValueError as error:
        raise InvalidValueError(f"--bins needs numbers, as in {name}=18,65, not {edges!r}.") from error
    return Binned(name, numbers)


def _length(text: str) -> int | float | Sigmoid | str:
    return int(text) if text.isdecimal() else _value(text)


def _value(text: str) -> float | Sigmoid | str:
    """A word is left for the encoder to check."""
    sigmoid = re.fullmatch(r"sigmoid[(:](.+),(.+?)\)?", text, re.IGNORECASE)
    try:
        numbers = [float(part) for part in (sigmoid.groups() if sigmoid else [text])]
    except ValueError:
        return text.lower()
    return Sigmoid(*numbers) if sigmoid else numbers[0]
