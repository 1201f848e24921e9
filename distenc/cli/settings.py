"""A job's settings, from flags and the config, and the encoder that they describe."""

from __future__ import annotations

import codecs
import inspect
import math
import re
from dataclasses import dataclass, fields
from typing import Any

from distenc.base import Encoder
from distenc.encoders import CatBoostEncoder, MeanEncoder, TargetEncoder
from distenc.errors import InvalidValueError
from distenc.options import Options
from distenc.schemes import Shuffled
from distenc.smoothing import Sigmoid

_ENCODERS: dict[str, type[Encoder]] = {"catboost": CatBoostEncoder, "target": TargetEncoder, "mean": MeanEncoder}
_ENGINE_OF = {"scheduler": "dask", "master": "spark", "remote": "spark"}
_SPARK_ONLY = ("where", "read_option")


@dataclass(frozen=True)
class Settings:
    input: str
    model: str
    output: str | None
    output_format: str | None
    partition_by: list[str] | None
    overwrite: bool
    report: str | None
    format: str | None
    key_types: dict[str, str]
    null_values: list[str] | None
    delimiter: str | None
    decimal: str
    date_format: str | None
    encoding: str
    header: list[str] | None
    engine: str
    scheduler: str | None
    master: str | None
    remote: str | None
    spark_conf: dict[str, str]
    read_option: dict[str, str]
    where: str | None
    quiet: bool
    #: For `set_options`, those that were given.
    options: dict[str, Any]
    #: The encoder's flags that were given.
    parameters: dict[str, Any]
    batch_id: str | None = None
    model_version: int | None = None
    keep_versions: int = 0
    max_unseen: float | None = None

    @classmethod
    def of(cls, given: dict[str, Any]) -> Settings:
        for name in ("input", "model", "output", "report", "work_dir", "where"):
            if given[name] == "":
                raise InvalidValueError(f"{flag(name)} is empty. Is a variable in the command unset?")
        if math.isnan(given.get("max_unseen") or 0):
            raise InvalidValueError("--max-unseen must be a share from 0 to 1, not NaN.")
        try:
            codecs.lookup(given["encoding"])
        except LookupError as error:
            raise InvalidValueError(f"--encoding {given['encoding']!r} is unknown. Try cp1252 or utf-16.") from error
        own = {field.name: given[field.name] for field in fields(cls) if field.name in given}
        rest = {name: value for name, value in given.items() if name not in own and value is not None}
        options = {field.name: rest.pop(field.name) for field in fields(Options) if field.name in rest}
        rest |= {name: _value(rest[name]) for name in ("smoothing", "prior") if name in rest}
        own |= {name: given[name] and given[name].lower() for name in ("format", "output_format")}
        own["engine"] = _engine(given)
        return cls(**own, options=options, parameters=rest)


def flag(name: str) -> str:
    return "INPUT" if name == "input" else f"--{name.replace('_', '-')}"


def new_encoder(parameters: dict[str, Any]) -> Encoder:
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


def parameters_of(encoder: Encoder) -> dict[str, Any]:
    """The flags from which `new_encoder` would make it."""
    kind = next(name for name, class_ in _ENCODERS.items() if isinstance(encoder, class_))
    found = {name: getattr(encoder, name) for name in inspect.signature(type(encoder)).parameters}
    if isinstance(order := found.get("order_by"), Shuffled):
        found |= {"order_by": None, "shuffle_by": list(order.columns), "seed": order.seed}
    return {"encoder": kind, **{name: value for name, value in found.items() if value is not None}}


def check_agreement(parameters: dict[str, Any], encoder: Encoder) -> None:
    saved = parameters_of(encoder)
    foreign = [
        name for name in parameters if name not in saved or (name == "encoder" and parameters[name] != saved[name])
    ]
    difference = (
        flag(foreign[0]) if foreign else encoder._recipe().difference(new_encoder(saved | parameters)._recipe())
    )
    if difference:
        raise InvalidValueError(
            f"The model and these settings differ in {difference}. A model keeps the settings of its fit: "
            "drop this one, or fit again."
        )


def _value(text: str) -> float | Sigmoid | str:
    """A word is left for the encoder to check."""
    sigmoid = re.fullmatch(r"sigmoid[(:](.+),(.+?)\)?", text, re.IGNORECASE)
    try:
        numbers = [float(part) for part in (sigmoid.groups() if sigmoid else [text])]
    except ValueError:
        return text.lower()
    return Sigmoid(*numbers) if sigmoid else numbers[0]


def _engine(given: dict[str, Any]) -> str:
    addresses = [name for name in _ENGINE_OF if given[name]]
    if len(addresses) > 1:
        raise InvalidValueError(f"{' and '.join(map(flag, addresses))} each name a cluster. Give only one.")
    engine: str = given["engine"] or (_ENGINE_OF[addresses[0]] if addresses else "pandas")
    for name, needed in (_ENGINE_OF | dict.fromkeys(_SPARK_ONLY, "spark")).items():
        if given[name] and engine != needed:
            raise InvalidValueError(f"{flag(name)} needs --engine {needed}, and the engine is {engine}.")
    return engine
