"""A job's settings, from flags and the config."""

from __future__ import annotations

import codecs
import math
from dataclasses import dataclass, fields
from typing import Any

from distenc.cli.flags import given
from distenc.cli.wording import flag
from distenc.errors import InvalidValueError
from distenc.options import Options

#: The flags that name a cluster, and the engine of each.
_ENGINE_OF = {"scheduler": "dask", "master": "spark", "remote": "spark"}
#: The one --read-option that every engine takes, for a Delta table.
VERSION_OPTION = "versionAsOf"


@dataclass(frozen=True)
class Settings:
    """The values of a job's flags, each under the name of its flag."""

    input: str
    overwrite: bool
    format: str | None
    key_types: dict[str, str]
    null_values: list[str] | None
    delimiter: str | None
    decimal: str
    thousands: str | None
    date_format: str | None
    time_zone: str | None
    encoding: str
    header: list[str] | None
    engine: str
    scheduler: str | None
    master: str | None
    remote: str | None
    spark_conf: dict[str, str]
    read_option: dict[str, str]
    where: tuple[str, ...]
    quiet: bool
    #: For `set_options`, those that were given.
    options: dict[str, Any]
    #: The encoder's flags that were given.
    encoder_flags: dict[str, Any]
    #: Only `tune` has none.
    model: str = ""
    output: str | None = None
    output_format: str | None = None
    partition_by: list[str] | None = None
    report: str | None = None
    batch_id: str | None = None
    until: str | None = None
    model_version: int | None = None
    keep_versions: int | None = None
    keep_batches: int = 0
    replace: bool = False
    allow_empty: bool = False
    late_rows: str = "error"
    max_gap: str | None = None
    prune_below: float | None = None
    max_unseen: float | None = None

    @classmethod
    def of(cls, flags: dict[str, Any]) -> Settings:
        """Check the values that click has parsed, and sort them into fields."""
        for name in ("input", "model", "output", "report", "work_dir", "where"):
            if "" in (flags[name] if name == "where" else [flags.get(name)]):
                raise InvalidValueError(f"{flag(name)} is empty. Is a variable in the command unset?")
        if math.isnan(flags.get("max_unseen") or 0):
            raise InvalidValueError("--max-unseen must be a share from 0 to 1, not NaN.")
        if not math.isfinite(flags.get("prune_below") or 0):
            raise InvalidValueError(f"--prune-below must be a weight, not {flags['prune_below']}.")
        if flags["thousands"] == flags["decimal"]:
            raise InvalidValueError(f"--thousands and --decimal are both {flags['decimal']!r}. Give each its own mark.")
        try:
            codecs.lookup(flags["encoding"])
        except LookupError as error:
            raise InvalidValueError(f"--encoding {flags['encoding']!r} is unknown. Try cp1252 or utf-16.") from error
        values = {field.name: flags[field.name] for field in fields(cls) if field.name in flags}
        rest = {name: value for name, value in given(flags).items() if name not in values}
        options = {field.name: rest.pop(field.name) for field in fields(Options) if field.name in rest}
        values |= {name: flags[name].lower() for name in ("format", "output_format") if flags.get(name)}
        values |= {"engine": _engine(flags), "key_types": flags["key_types"] or {}}
        return cls(**values, options=options, encoder_flags=rest)


def _engine(flags: dict[str, Any]) -> str:
    """The engine that --engine names, or that another flag implies."""
    addresses = [name for name in _ENGINE_OF if flags[name]]
    if len(addresses) > 1:
        raise InvalidValueError(f"{' and '.join(map(flag, addresses))} each name a cluster. Give only one.")
    engine: str = flags["engine"] or (_ENGINE_OF[addresses[0]] if addresses else "pandas")
    needs = _ENGINE_OF | {"where": "spark"}
    if flags["read_option"].keys() - {VERSION_OPTION}:
        needs["read_option"] = "spark"
    for name, needed in needs.items():
        if flags[name] and engine != needed:
            raise InvalidValueError(f"{flag(name)} needs --engine {needed}, and the engine is {engine}.")
    return engine
