"""The TOML file that may hold a command's flags."""

from __future__ import annotations

import difflib
import sys
from typing import Any

import click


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
    commands = getattr(context.find_root().command, "commands", {}).values()
    known = {str(flag.name): flag for command in commands for flag in command.params if flag.expose_value}
    context.default_map = {}
    for written, value in settings.items():
        if (name := written.replace("-", "_")) not in known:
            nearest = difflib.get_close_matches(name.lower(), known, n=1, cutoff=0)[0]
            raise click.UsageError(f"{path!r} has the unknown setting {written!r}. Did you mean {nearest!r}?")
        if isinstance(value, list | dict) and not known[name].multiple:
            raise click.UsageError(f"In {path!r}, {written!r} must be a single value, not {value!r}.")
        context.default_map[name] = _as_default(known[name], value)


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
