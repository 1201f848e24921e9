"""The params of the Spark ML stages, made from the list in `spec.parameters`, and the encoder that they stand for."""

from __future__ import annotations

import re
from collections.abc import Callable
from typing import TYPE_CHECKING, Any, ClassVar, TypeVar

from pyspark.ml.param import Param, Params

from distenc import checks, internal
from distenc.encoders.feature_sets import FeatureSet
from distenc.errors import DistencError, InvalidValueError
from distenc.spark.param_values import from_json, to_json
from distenc.spec import parameters

Stage = TypeVar("Stage", bound=type[Params])

_OUTPUT_COLS = "A name for each output. By default city_te, and city__shop_te for a cross."


class EncoderParams(Params):
    """The params of one kind of encoder, each with a getter. `with_params` adds them."""

    #: Which of `parameters.ENCODERS` the stage stands for.
    _KIND: ClassVar[str]
    #: What to set so that training values are possible. It is empty if they always are.
    _REMEDY: ClassVar[str] = ""

    if TYPE_CHECKING:

        def __getattr__(self, name: str) -> Any: ...

    def __init__(self) -> None:
        super().__init__()
        defaults = {name: parameter.defaults[self._KIND] for name, parameter in _by_spark_name(self._KIND).items()}
        if "labelCol" in defaults:
            defaults["labelCol"] = "label"  # as in all of Spark ML
        self._setDefault(
            **{name: value for name, value in defaults.items() if value not in (None, parameters.REQUIRED)}
        )

    def _value_of(self, name: str) -> Any:
        """A param's value or default as the user wrote it, or None if it has neither."""
        return from_json(self.getOrDefault(name)) if self.isDefined(name) else None

    def _new_encoder(self) -> internal.Encoder:
        """The encoder that the params stand for. If they cannot be used, the error speaks of params."""
        if self._value_of("inputCols") is None:
            raise InvalidValueError("inputCols is not set. List the columns to encode.")
        by_name = _by_spark_name(self._KIND)
        encoder = internal.CLASSES[self._KIND](**{one.name: self._value_of(name) for name, one in by_name.items()})
        try:
            internal.recipe_of(encoder)
        except DistencError as error:
            spark_names = {parameter.name: name for name, parameter in by_name.items()}
            # A bare "target" or "columns" is a word, unless it starts the message.
            message = re.sub(r"^\w+|\b\w+_\w+\b(?!')", lambda word: spark_names.get(word[0], word[0]), str(error))
            raise type(error)(message) from None
        internal.avoid_null_prior(encoder)
        return encoder


def with_params(stage: Stage) -> Stage:
    """Give a subclass of `EncoderParams` its params and their getters, and the one setter that a model has too."""
    docs = {name: _doc(parameter) for name, parameter in _by_spark_name(vars(stage)["_KIND"]).items()}
    for name, doc in (docs | {"outputCols": _OUTPUT_COLS}).items():
        setattr(stage, name, Param(Params._dummy(), name, doc, to_json))
        _add_method(stage, "get", name, _getter(name))
    _add_method(stage, "set", "outputCols", _setter("outputCols"))
    return stage


def with_setters(stage: Stage) -> Stage:
    """Give an estimator a setter for each of its params."""
    for name in dir(stage):
        if isinstance(getattr(stage, name), Param):
            _add_method(stage, "set", name, _setter(name))
    return stage


def _by_spark_name(kind: str) -> dict[str, parameters.Parameter]:
    return {one.spark_name: one for one in parameters.of_encoder(kind) if one.spark_name is not None}


def _doc(parameter: parameters.Parameter) -> str:
    choices = f" One of {', '.join(map(repr, parameter.choices))}." if parameter.choices else ""
    return parameter.help + choices


def _add_method(stage: type[Params], verb: str, name: str, method: Callable[..., Any]) -> None:
    method.__name__ = verb + name[0].upper() + name[1:]
    setattr(stage, method.__name__, method)


def _getter(name: str) -> Callable[[EncoderParams], Any]:
    def get(self: EncoderParams) -> Any:
        return self._value_of(name)

    get.__doc__ = f"The value of {name}, or its default."
    return get


def _setter(name: str) -> Callable[[EncoderParams, Any], Any]:
    def set_(self: EncoderParams, value: Any) -> Any:
        return self._set(**{name: value})

    set_.__doc__ = f"Set {name}, and return the stage."
    return set_


@with_params
class CatBoostParams(EncoderParams):
    """The params of `CatBoostEncoder` and of its model."""

    _KIND = "catboost"
    _REMEDY = "a time column (orderCol='time') or a random order from an id (orderCol=distenc.Shuffled('id'))"


@with_params
class TargetParams(EncoderParams):
    """The params of `TargetEncoder` and of its model."""

    _KIND = "target"
    _REMEDY = "an id to hash (foldBy='id') or a column of folds (foldCol='fold')"


@with_params
class CountParams(EncoderParams):
    """The params of `CountEncoder` and of its model."""

    _KIND = "count"


@with_params
class HistoryParams(EncoderParams):
    """The params of `HistoryEncoder` and of its model."""

    _KIND = "history"


def _encoders_to_json(encoders: Any) -> Any:
    """The value of the param `encoders` as JSON holds it. An estimator gives the encoder that it stands for."""
    listed = checks.as_list(encoders)
    estimators = [one for one in listed if isinstance(one, EncoderParams)]
    if any(one._value_of("outputCols") is not None for one in estimators):
        raise InvalidValueError("An estimator in a FeatureSet takes no outputCols. Set those of the FeatureSet.")
    return to_json([one._new_encoder() if isinstance(one, EncoderParams) else one for one in listed])


@with_params
class FeatureSetParams(EncoderParams):
    """The params of `FeatureSet` and of its model."""

    _KIND = "set"

    encoders: Param[Any] = Param(Params._dummy(), "encoders", "The encoders that the stage joins.", _encoders_to_json)

    def getEncoders(self) -> Any:
        """The value of encoders, as a list of core encoders."""
        return self._value_of("encoders")

    def _new_encoder(self) -> internal.Encoder:
        if self.getEncoders() is None:
            raise InvalidValueError("encoders is not set. List the encoders to join.")
        features = FeatureSet(self.getEncoders())
        internal.recipes_of(features)
        for encoder in features.encoders:
            internal.avoid_null_prior(encoder)
        return features
