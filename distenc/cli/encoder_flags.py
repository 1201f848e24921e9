"""The encoder that a job's flags describe."""

from __future__ import annotations

import re
from collections.abc import Sequence
from typing import Any

import click

from distenc import checks, internal
from distenc.cli.flags import key_of
from distenc.cli.wording import flag
from distenc.encoders.feature_sets import FeatureSet
from distenc.errors import InvalidValueError
from distenc.internal import Encoder
from distenc.spec import parameters
from distenc.spec.as_text import AsText
from distenc.spec.keys import Binned, Key, checked_keys, column_of
from distenc.spec.parameters import PARAMETERS, Form
from distenc.spec.shuffled import Shuffled
from distenc.spec.visible import Visible
from distenc.stats.sigmoid import Sigmoid
from distenc.store.descriptions import settings_of

_KEEPS_SETTINGS = "A model keeps the settings of its fit: drop this one, or fit again."


def new_encoder(flags: dict[str, Any]) -> Encoder:
    """The encoder or the `FeatureSet` of a fit, without the keys that --crosses will add."""
    if "encoders" in flags:
        return FeatureSet(list(map(_new_single, by_encoder(flags))))
    return _new_single(flags)


def by_encoder(flags: dict[str, Any]) -> list[dict[str, Any]]:
    """The flags of each encoder: those of each of a config's ``[[encoders]]``, or else the job's own."""
    if "encoders" in flags and (others := [name for name in flags if name != "encoders"]):
        raise InvalidValueError(f"The config lists [[encoders]], so {flag(others[0])} belongs within each of those.")
    return flags.get("encoders", [flags])


def declare_text(encoder: Encoder, key_types: dict[str, str]) -> None:
    """Put `AsText` in place of each of an encoder's order columns that --key-types calls text."""
    for single in internal.singles_of(encoder):
        visibility = internal.recipe_of(single).visibility
        if visibility.has_clock and any(key_types.get(name) == "text" for name in visibility.columns):
            names = checks.as_list(single.order_by)
            single.order_by = [AsText(name) if key_types.get(name) == "text" else name for name in names]


def check_agreement(flags: dict[str, Any], encoder: Encoder) -> None:
    """Refuse flags that would give another encoder than a saved one. A job's own hold for each of a `FeatureSet`."""
    singles = internal.singles_of(encoder)
    listed = by_encoder(flags) if "encoders" in flags else [flags] * len(singles)
    if len(listed) != len(singles):
        raise InvalidValueError(
            f"The config lists {len(listed)} encoders, and the model has {len(singles)}. {_KEEPS_SETTINGS}"
        )
    for own_flags, single in zip(listed, singles, strict=True):
        _check_single_agrees(own_flags, single)


def _new_single(flags: dict[str, Any]) -> Any:
    kind = flags.get("encoder", "catboost")
    for parameter in parameters.of_encoder(kind):
        is_given = parameter.name in flags or (parameter.name == "order_by" and "shuffle_by" in flags)
        if parameter.defaults[kind] is parameters.REQUIRED and not is_given:
            hint = " Only --encoder count and history need none." if parameter.name == "target" else ""
            raise click.UsageError(f"Missing option '{flag(parameter.name)}'.{hint}")
    if flags.get("crosses") and kind not in PARAMETERS["target"].defaults:
        raise InvalidValueError(f"--crosses does not apply to --encoder {kind}, which has no target to choose them by.")
    return _encoder(_parsed(flags, {}))


def _check_single_agrees(flags: dict[str, Any], encoder: internal.SingleEncoder) -> None:
    saved = settings_of(encoder)
    wanted = _parsed(flags, saved)
    if "columns" in wanted:  # the fit has added its crosses after them
        added = saved["columns"][len(wanted["columns"]) :]
        wanted["columns"] += [key for key in added if isinstance(key, tuple)][: flags.get("crosses", 0)]
    foreign = [name for name in wanted if name not in saved or (name == "encoder" and wanted[name] != saved[name])]
    if foreign:
        difference: str | None = flag(foreign[0])
    else:
        difference = internal.recipe_of(encoder).difference(internal.recipe_of(_encoder(saved | wanted)))
    if difference:
        raise InvalidValueError(f"The model and these settings differ in {difference}. {_KEEPS_SETTINGS}")


def _encoder(settings: dict[str, Any]) -> internal.SingleEncoder:
    """The encoder that has these `settings_of`."""
    values = dict(settings)
    kind = values.pop("encoder", "catboost")
    if "shuffle_by" in values and kind in PARAMETERS["order_by"].defaults:
        if "order_by" in values:
            raise InvalidValueError("--order-by and --shuffle-by each decide the order. Give only one.")
        values["order_by"] = Shuffled(values.pop("shuffle_by"), values.pop("seed", 0))
    known = {parameter.name for parameter in parameters.of_encoder(kind)}
    if foreign := [name for name in values if name not in known]:
        unless = " without --shuffle-by" if foreign[0] == "seed" else ""
        raise InvalidValueError(f"{flag(foreign[0])} does not apply to --encoder {kind}{unless}. Drop one of them.")
    return internal.CLASSES[kind](**values)


def _parsed(flags: dict[str, Any], saved: dict[str, Any]) -> dict[str, Any]:
    """The settings that these flags stand for. `saved` has those of any model, to which they may refer."""
    targets = flags.get("target") or saved.get("target", [])
    fitted_keys = checked_keys(saved["columns"]) if saved else ()
    binned = {member.name: member for key in fitted_keys for member in key if isinstance(member, Binned)}
    binned |= {name: _binned(name, edges) for name, edges in flags.get("bins", {}).items()}

    def key(names: Sequence[str]) -> Key:
        return tuple(binned.get(name, name) for name in names)

    def parse(name: str, typed: Any) -> Any:
        match PARAMETERS[name].form if name in PARAMETERS else None:
            case Form.KEYS:
                return list(map(key, typed))
            case Form.KEY_PAIRS:
                return {key(key_of(left)): key(key_of(right)) for left, right in typed.items()}
            case Form.NUMBER_OR_WORD:
                return number_or_word(typed)
            case Form.BY_KEY:
                return _by_key(name, typed, list(map(key, flags.get("columns", ()))) or fitted_keys)
            case Form.DURATIONS:
                return [None if text.lower() == "none" else number_or_word(text) for text in typed]
            case Form.CHOICES:
                return list(map(str.lower, typed))
            case Form.BY_TARGET:
                return _by_target(name, typed, [targets] if isinstance(targets, str) else targets)
        return typed

    if "bins" in flags:
        flags = {"columns": [tuple(map(column_of, key)) for key in fitted_keys]} | flags
        if unlisted := [name for name in flags["bins"] if not any(name in names for names in flags["columns"])]:
            raise InvalidValueError(f"--bins names {unlisted[0]!r}, which is in no key. List it in --columns too.")
    settings = {name: parse(name, typed) for name, typed in flags.items() if name not in ("bins", "crosses")}
    if settings.get("half_life") == [None] and "half_life" not in saved:  # which is the default
        del settings["half_life"]
    return settings


def _by_key(parameter: str, typed: str | list[Any], keys: Sequence[Key]) -> Any:
    """A parameter's one value or, from a config's list, a dict by key."""
    if isinstance(typed, str):
        return number_or_word(typed)
    if len(typed) != len(keys):
        raise InvalidValueError(
            f"The config lists {len(typed)} values of {parameter}, for {len(keys)} keys. Give one, or one for each."
        )
    return {key: number_or_word(str(text)) for key, text in zip(keys, typed, strict=True)}


def _by_target(parameter: str, items: Sequence[str], targets: Sequence[str]) -> dict[str, Any]:
    """A parameter's value by target. An item that starts with a target's name and "=" is for that one alone."""
    for_others = []
    by_target: dict[str, list[str]] = {target: [] for target in targets}
    for item in items:
        target = next((target for target in targets if item.startswith(f"{target}=")), None)
        if target is None:
            for_others.append(item)
        else:
            by_target[target].append(item.removeprefix(f"{target}="))

    def value(texts: list[str]) -> Any:
        if parameter == "classes":
            return [name.strip() for text in texts for name in text.split(",")]
        first, *others = dict.fromkeys(map(str.lower, texts) if parameter == "target_type" else texts)
        if others:
            raise InvalidValueError(f"{flag(parameter)} is given as both {first!r} and {others[0]!r}. Drop one.")
        return first

    return {target: value(texts or for_others) for target, texts in by_target.items() if texts or for_others}


def _binned(name: str, edges: str) -> Binned:
    if quantiles := re.fullmatch(r"quantiles[(:](\d+)\)?", edges, re.IGNORECASE):
        return Binned(name, quantiles=int(quantiles[1]))
    try:
        numbers = list(map(float, edges.split(",")))
    except ValueError as error:
        remedy = f"as in {name}=18,65 or {name}=quantiles(10)"
        raise InvalidValueError(f"--bins needs numbers, {remedy}, not {edges!r}.") from error
    return Binned(name, numbers)


def number_or_word(text: str) -> Any:
    """A number, a `Sigmoid` or a `Visible`. Any other text is left for the encoder to check."""
    if re.fullmatch(r"-?\d+", text):
        return int(text)
    sigmoid = re.fullmatch(r"sigmoid[(:](.+),(.+?)\)?", text, re.IGNORECASE)
    visible = re.fullmatch(r"visible[(:](.+?)\)?", text, re.IGNORECASE)
    call = sigmoid or visible
    number_texts = call.groups() if call else (text,)
    try:
        numbers = list(map(float, number_texts))
    except ValueError:
        return text.lower()
    if sigmoid:
        return Sigmoid(*numbers)
    return Visible(*numbers) if visible else numbers[0]
