"""The params of the Spark ML stages, and the core encoder that they stand for.

Spark saves a param as JSON, also within a grid, so other objects are held as dicts of their fields.
"""

from __future__ import annotations

import re
from collections.abc import Callable, Mapping
from dataclasses import asdict
from datetime import timedelta
from typing import Any, ClassVar, TypeVar

import numpy as np
from pyspark.ml.param import Param, Params

from distenc import checks as parameters
from distenc.encoders import classes as encoders
from distenc.encoders.base import Encoder
from distenc.errors import DistencError, InvalidValueError
from distenc.spec import timing
from distenc.spec.keys import Binned
from distenc.spec.schemes import Shuffled
from distenc.stats.smoothing import Sigmoid

Stage = TypeVar("Stage", bound=Params)

#: The core's name for each param that has another.
_CORE_NAMES = {
    "inputCols": "columns", "labelCol": "target", "minCount": "min_count",
    "weightCol": "weight", "targetType": "target_type",
    "orderCol": "order_by", "numFolds": "folds", "foldBy": "fold_by", "foldCol": "fold_column",
    "labelDelay": "label_delay", "labelTimeCol": "label_time", "halfLife": "half_life",
}  # fmt: skip


def _held(value: Any) -> Any:
    if isinstance(value, Sigmoid | Shuffled | Binned):
        return {name: _held(field) for name, field in asdict(value).items()}
    if isinstance(value, Mapping) and not _class_of(value):
        return {"items": _held(list(value.items()))}  # JSON's keys can only be text
    if isinstance(value, timedelta | np.timedelta64):
        return timing.length_of("A duration", value)
    if parameters.is_listing(value):
        return list(map(_held, value))
    return value.item() if isinstance(value, np.generic) else value


def _class_of(held: Mapping[Any, Any]) -> Any:
    """What makes a held dict into what was given. None if it is not held yet."""
    classes = {"midpoint width": Sigmoid, "columns seed": Shuffled, "edges name": Binned, "items": _dict}
    return classes.get(" ".join(sorted(map(str, held))))


def _dict(items: list[Any]) -> dict[Any, Any]:
    return {tuple(key) if isinstance(key, list) else key: value for key, value in _given(items)}


def _given(held: Any) -> Any:
    if isinstance(held, dict):
        return _class_of(held)(**held)
    return list(map(_given, held)) if isinstance(held, list) else held


def _param(name: str, doc: str) -> Param[Any]:
    return Param(Params._dummy(), name, doc, _held)


def getter(name: str) -> Callable[[Params], Any]:
    def get(self: Params) -> Any:
        return _given(self.getOrDefault(name)) if self.isDefined(name) else None

    get.__doc__ = f"The value of {name}, or its default."
    return get


def setter(name: str) -> Callable[[Stage, Any], Stage]:
    def set_(self: Stage, value: Any) -> Stage:
        return self._set(**{name: value})

    set_.__doc__ = f"Set {name}, and return the stage."
    return set_


class EncoderParams(Params):
    _CORE: ClassVar[Any]
    #: What to set so that training values are possible.
    _REMEDY: ClassVar[str]

    inputCols = _param("inputCols", "The keys: a column's name, a distenc.Binned, or a tuple of those for a cross.")
    outputCols = _param("outputCols", "A name for each output. By default city_te, and city__shop_te.")
    labelCol = _param("labelCol", "The target, or a list of them: numbers, booleans, or text.")
    smoothing = _param("smoothing", "The prior's weight in rows, a distenc.Sigmoid, or 'auto'.")
    prior = _param("prior", "A number, 'mean' or 'visible'.")
    minCount = _param("minCount", "A category with fewer labelled rows gets the prior.")
    unseen = _param("unseen", "What a new category gets: 'prior', 'null' or 'error'.")
    missing = _param("missing", "What a null gets: 'category', 'prior', 'null' or 'error'.")
    weightCol = _param("weightCol", "A column of weights, from 0 up.")
    outputs = _param("outputs", "Any of 'mean', 'count', 'share', 'variance' and 'woe'.")
    parents = _param("parents", "For a key, another one whose value in the same row is its prior.")
    targetType = _param("targetType", "'auto', or 'multiclass' for an output for each class.")
    classes = _param("classes", "All classes of the target. By default those of the fit.")
    positive = _param("positive", "The class of a text target that counts as 1.")
    dtype = _param("dtype", "The outputs' type: 'float64' or 'float32'.")

    getInputCols, getOutputCols, getLabelCol = getter("inputCols"), getter("outputCols"), getter("labelCol")
    getSmoothing, getPrior, getMinCount = getter("smoothing"), getter("prior"), getter("minCount")
    getUnseen, getMissing = getter("unseen"), getter("missing")
    getPositive, getDtype = getter("positive"), getter("dtype")
    getWeightCol, getOutputs, getParents = getter("weightCol"), getter("outputs"), getter("parents")
    getTargetType, getClasses = getter("targetType"), getter("classes")
    setOutputCols = setter("outputCols")

    def __init__(self) -> None:
        super().__init__()
        defaults = vars(self._CORE(None, "label"))
        self._setDefault(**{name: defaults[core] for name, core in self._core_names() if defaults[core] is not None})

    def _core_names(self) -> list[tuple[str, str]]:
        own = (param.name for param in self.params if param.name != "outputCols")
        return [(name, _CORE_NAMES.get(name, name)) for name in own]

    def _new_encoder(self) -> Encoder:
        if getter("inputCols")(self) is None:
            raise InvalidValueError("inputCols is not set. List the columns to encode.")
        encoder: Encoder = self._CORE(**{core: getter(name)(self) for name, core in self._core_names()})
        try:
            encoder._recipe()
        except DistencError as error:
            own = {core: name for name, core in self._core_names()}
            # A bare "target" or "columns" is a word, unless it starts the message.
            message = re.sub(r"^\w+|\b\w+_\w+\b(?!')", lambda word: own.get(word[0], word[0]), str(error))
            raise type(error)(message) from None
        return encoder


class CatBoostParams(EncoderParams):
    _CORE = encoders.CatBoostEncoder
    _REMEDY = "a time column (orderCol='time') or a random order from an id (orderCol=distenc.Shuffled('id'))"

    orderCol = _param("orderCol", "The order: a column, a list of them, or a distenc.Shuffled.")
    labelDelay = _param("labelDelay", "How long after its row a label is known: '7d', a timedelta or a number.")
    labelTimeCol = _param("labelTimeCol", "A column with the time at which each label is known.")
    halfLife = _param("halfLife", "The time in which a label's weight halves: '30d', a timedelta or a number.")

    getOrderCol, getLabelDelay = getter("orderCol"), getter("labelDelay")
    getLabelTimeCol, getHalfLife = getter("labelTimeCol"), getter("halfLife")


class TargetParams(EncoderParams):
    _CORE = encoders.TargetEncoder
    _REMEDY = "an id to hash (foldBy='id') or a column of folds (foldCol='fold')"

    numFolds = _param("numFolds", "How many folds the hash of foldBy makes.")
    foldBy = _param("foldBy", "The column, or the list of them, to hash into folds.")
    foldCol = _param("foldCol", "A column that holds each row's fold, in place of foldBy.")
    seed = _param("seed", "Another seed gives other folds.")

    getNumFolds, getFoldBy = getter("numFolds"), getter("foldBy")
    getFoldCol, getSeed = getter("foldCol"), getter("seed")
