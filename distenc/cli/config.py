"""The TOML file that may hold a command's flags."""

from __future__ import annotations

import difflib
import sys
from collections.abc import Sequence
from typing import Any

import click

from distenc import checks

#: Under this name, a context's `meta` has the file's settings as they were written.
SETTINGS = "distenc.config"


class Items(click.ParamType):  # type: ignore[type-arg]  # not generic in older releases
    """Text with commas from the command line, or a list from the config."""

    name = "A,B"

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> Any:
        return [item.strip() for item in value.split(",")] if isinstance(value, str) else list(value)


def read(context: click.Context, _: click.Parameter, path: str | None) -> None:
    """Make the settings in a file the defaults of the command's flags.

    A setting of another command is passed over, so that one file serves a model's whole schedule.
    """
    if path is None:
        return
    from distenc.storage.places import Place

    if sys.version_info >= (3, 11):
        import tomllib
    else:
        import tomli as tomllib
    try:
        settings = tomllib.loads(Place.of(path).read().decode("utf-8-sig"))
    except (ValueError, OSError) as error:
        raise click.UsageError(f"The config {path!r} cannot be read as TOML: {error}") from error
    if context.command.name == "forget" and str(settings.get("encoder")).lower() == "history":
        settings.pop("values", None)  # those name columns, and nothing to forget
    commands = getattr(context.find_root().command, "commands", {}).values()
    context.default_map = as_defaults(settings, [flag for command in commands for flag in command.params], repr(path))
    context.meta[SETTINGS] = settings


def as_defaults(settings: dict[str, Any], flags: Sequence[click.Parameter], where: str) -> dict[str, Any]:
    """Some settings as the defaults of their flags. `where` is what an error calls their place."""
    known = {str(flag.name): flag for flag in flags if flag.expose_value}
    defaults = {}
    for written, value in settings.items():
        if (name := written.replace("-", "_")) not in known:
            nearest = difflib.get_close_matches(name.lower(), known, n=1, cutoff=0)[0]
            raise click.UsageError(f"{where} has the unknown setting {written!r}. Did you mean {nearest!r}?")
        takes_list = isinstance(value, list) and known[name].type is click.UNPROCESSED
        if isinstance(value, list | dict) and not (known[name].multiple or takes_list):
            raise click.UsageError(f"In {where}, {written!r} must be a single value, not {value!r}.")
        defaults[name] = checks.as_list(value) if name == "encoders" else _as_default(known[name], value)
    return defaults


def _as_default(flag: click.Parameter, value: Any) -> Any:
    """A setting as if it were typed, so that it gets the same checks. A flag that may repeat has a list of uses."""
    is_one_text = not isinstance(value, list | dict) or (flag.name == "classes" and isinstance(value, list))
    if flag.multiple and is_one_text:
        return [_joined(value)]
    return [_as_text(value)] if isinstance(flag.type, Items) else _as_text(value)


def _as_text(value: Any) -> Any:
    """A value as text, a list as a list of those, and a table as a list of NAME=VALUE, or of NAME.INNER=VALUE."""
    if not isinstance(value, dict):
        return list(map(_as_text, value)) if isinstance(value, list) else str(value)
    pairs = []
    for name, entry in value.items():
        if isinstance(entry, dict):
            pairs += [f"{name}.{pair}" for pair in _as_text(entry)]
        else:
            pairs.append(f"{name}={_joined(entry)}")
    return pairs


def _joined(value: Any) -> str:
    return ",".join(map(str, value)) if isinstance(value, list) else str(value)
