"""What the Spark ML estimators share, and what their models do."""

from __future__ import annotations

import copy
from collections.abc import Callable
from typing import Any, ClassVar
from weakref import WeakKeyDictionary

from pyspark.ml import Estimator, Model
from pyspark.ml.util import MLReadable, MLWritable, MLWriter
from pyspark.sql import DataFrame

from distenc import checks as parameters
from distenc.encoders.base import Encoder
from distenc.errors import InvalidValueError, NotFittedError
from distenc.spark.params import EncoderParams, setter
from distenc.spark.pipelines import FittingPipelines
from distenc.spark.saving import ModelReader, Reader, Writer
from distenc.spec import schema

#: The training values that came with a fit within a pipeline, by encoder and frame, until the pipeline asks.
_TRAINING_VALUES: WeakKeyDictionary[Any, WeakKeyDictionary[DataFrame, DataFrame]] = WeakKeyDictionary()


class _Stage(EncoderParams):
    def _outputs(self, encoder: Encoder, frame: DataFrame) -> list[str] | None:
        """Their names. None before a fit that decides how many there are."""
        if not (encoder._model or all(target.counted for target in encoder._recipe().targets)):
            return None
        given, default = self.getOutputCols(), encoder.output_columns
        outputs = default if given is None else list(parameters.names("outputCols", given))
        if len(outputs) != len(default):
            raise InvalidValueError(
                f"outputCols has {len(outputs)} names, but there are {len(default)} outputs: {default}."
            )
        schema.check_free(frame.columns, outputs, ignore_case=True)
        return outputs

    def _encode(self, encoder: Encoder, method: Callable[[DataFrame], DataFrame], frame: DataFrame) -> DataFrame:
        """Call a method of the core encoder, and name the outputs. A column that has the core's name for one waits."""
        names, outputs = frame.columns, self._outputs(encoder, frame)
        if self.getOutputCols() is None:
            return method(frame)
        taken = set(map(str.lower, encoder.output_columns if outputs else ()))
        taken -= set(map(str.lower, encoder._recipe().inputs))
        aside = [f"__distenc_aside_{at}" if name.lower() in taken else name for at, name in enumerate(names)]
        encoded = method(frame if aside == names else frame.toDF(*aside))
        return encoded.toDF(*names, *(outputs or self._outputs(encoder, frame) or ()))

    def _train(self, encoder: Encoder, frame: DataFrame) -> DataFrame:
        if not encoder._scheme().columns:
            raise InvalidValueError(f"Training values need {self._REMEDY}, because a Spark frame has no row order.")
        return self._encode(encoder, encoder.fit_transform, frame)


class EncoderModel(_Stage, Model, MLReadable[Any], MLWritable):
    def __init__(self) -> None:
        super().__init__()
        self._encoder: Encoder | None = None
        self._pipelines = FittingPipelines()

    @property
    def encoder(self) -> Encoder:
        """A copy of the fitted core encoder, for `table`, `save`, `transform_row` and the like."""
        if self._encoder is None:
            raise NotFittedError(f"This {type(self).__name__} is empty. Get one from fit or from load.")
        return copy.copy(self._encoder)

    def write(self) -> MLWriter:
        return Writer(self, self.encoder)

    @classmethod
    def read(cls) -> ModelReader:
        return ModelReader(cls)  # type: ignore[arg-type]

    def _transform(self, dataset: DataFrame) -> DataFrame:
        encoder = self.encoder
        if difference := encoder._fitted().recipe.difference(self._new_encoder()._recipe()):
            raise InvalidValueError(f"The fit and the params have different {difference}. Only outputCols may change.")
        if not self._pipelines.one_is_calling():
            return self._encode(encoder, encoder.transform, dataset)
        values = _TRAINING_VALUES.pop(self._encoder, WeakKeyDictionary()).get(dataset)
        # An outer pipeline runs the stages before this one again, and so brings a frame of its own.
        return self._train(encoder, dataset) if values is None else values


class EncoderEstimator(_Stage, Estimator[Any], MLReadable[Any], MLWritable):
    _MODEL: ClassVar[type[EncoderModel]]
    _input_kwargs: dict[str, Any]

    setInputCols, setLabelCol, setSmoothing = setter("inputCols"), setter("labelCol"), setter("smoothing")
    setPrior, setMinCount, setUnseen = setter("prior"), setter("minCount"), setter("unseen")
    setMissing, setPositive, setDtype = setter("missing"), setter("positive"), setter("dtype")
    setWeightCol, setOutputs, setParents = setter("weightCol"), setter("outputs"), setter("parents")
    setTargetType, setClasses = setter("targetType"), setter("classes")

    def setParams(self, **params: Any) -> Any:
        """Set any of the constructor's arguments, and return the stage."""
        return self._set(**params)

    def fit_transform(self, dataset: DataFrame) -> tuple[Any, DataFrame]:
        """Outside a pipeline: the model, and the same rows with training values."""
        encoder = self._new_encoder()
        values = self._train(encoder, dataset)
        return self._model(encoder), values

    def write(self) -> MLWriter:
        return Writer(self)

    @classmethod
    def read(cls) -> Reader:
        return Reader(cls)  # type: ignore[arg-type]

    def _fit(self, dataset: DataFrame) -> EncoderModel:
        encoder, pipelines = self._new_encoder(), FittingPipelines.now()
        if pipelines and encoder._scheme().columns:
            _TRAINING_VALUES[encoder] = WeakKeyDictionary({dataset: self._train(encoder, dataset)})
        else:
            self._outputs(encoder, dataset)
            encoder.fit(dataset)
        model = self._model(encoder)
        model._pipelines = pipelines
        return model

    def _model(self, encoder: Encoder) -> EncoderModel:
        model = self._copyValues(self._MODEL()._resetUid(self.uid))
        model._encoder = encoder
        return model
