"""What the Spark ML estimators share, and what their models do."""

from __future__ import annotations

import copy
from collections.abc import Callable
from typing import Any, ClassVar, TypeVar
from weakref import WeakKeyDictionary

from pyspark.ml import Estimator, Model
from pyspark.ml.param import Param
from pyspark.ml.util import MLReadable, MLWritable, MLWriter
from pyspark.sql import DataFrame

from distenc import checks, internal
from distenc.errors import InvalidValueError, NotFittedError
from distenc.internal import Encoder, FittedFrames
from distenc.spark.params import EncoderParams
from distenc.spark.pipelines import FittingPipelines, frames_of_calling_pipelines
from distenc.spark.saving import ModelReader, Reader, Writer
from distenc.spec import schema
from distenc.storage.earlier import pickles as earlier_pickles

Self = TypeVar("Self", bound="_Stage")

#: The attributes that PySpark and this module give a stage, besides its params.
_BUILT_IN_ATTRIBUTES = (
    *("uid", "_paramMap", "_defaultParamMap", "_params", "_input_kwargs"),
    *("_encoder", "_pipelines", "_fitted_frames"),
)
#: The training values that came with a fit within a pipeline, by encoder and frame, until the pipeline asks.
_TRAINING_VALUES: WeakKeyDictionary[Any, WeakKeyDictionary[DataFrame, DataFrame]] = WeakKeyDictionary()


class _Stage(EncoderParams):
    """What an estimator and a model have in common: naming the outputs, and being pickled."""

    def __init__(self) -> None:
        super().__init__()
        #: The fitted encoder. Only a model has one.
        self._encoder: Encoder | None = None

    def getOutputNames(self) -> list[str]:
        """The names of the columns that the stage adds, as `VectorAssembler` takes them.

        They are `outputCols` if that is set. For a multiclass target, an estimator needs `classes` to know them.
        """
        chosen = self._value_of("outputCols")
        if chosen is not None:
            return list(checks.names("outputCols", chosen))
        return (self._encoder or self._new_encoder()).output_columns

    def __copy__(self: Self) -> Self:
        """PySpark's `copy` starts from this one, and needs all attributes."""
        other = object.__new__(type(self))
        vars(other).update(vars(self))
        return other

    def __getstate__(self) -> dict[str, Any]:
        """What a pickle holds. PySpark's own `Param` objects would name a private function."""
        stage = {
            "uid": self.uid,
            "params": {param.name: value for param, value in self._paramMap.items()},
            "defaults": {param.name: value for param, value in self._defaultParamMap.items()},
            "encoder": self._encoder,
        }
        return self._added_attributes(vars(self)) | {"_stage": stage}

    def __setstate__(self, state: dict[str, Any]) -> None:
        attributes = dict(earlier_pickles.stage_state(state))
        stage = attributes.pop("_stage")
        _Stage.__init__(self)  # a subclass's constructor may need arguments
        self._resetUid(stage["uid"])
        # PySpark lists a stage's params once, in `_params`, and some of these attributes may be further ones.
        vars(self).update(self._added_attributes(attributes), _params=None)
        self._setDefault(**stage["defaults"])
        self._set(**stage["params"])
        self._encoder = stage["encoder"]

    @classmethod
    def _added_attributes(cls, attributes: dict[str, Any]) -> dict[str, Any]:
        """The attributes that a user or a subclass has given a stage, out of all that it has."""
        return {
            name: value
            for name, value in attributes.items()
            if name not in _BUILT_IN_ATTRIBUTES and not isinstance(getattr(cls, name, None), Param)
        }

    def _output_names(self, encoder: Encoder, frame: DataFrame) -> list[str] | None:
        """The checked names of the outputs. None before a fit that decides how many there are."""
        targets = internal.recipes_of(encoder).targets
        if not (internal.is_fitted(encoder) or all(target.counted_classes for target in targets)):
            return None
        default = encoder.output_columns
        chosen = self._value_of("outputCols")
        names = default if chosen is None else list(checks.names("outputCols", chosen))
        if len(names) != len(default):
            raise InvalidValueError(
                f"outputCols has {len(names)} names, but there are {len(default)} outputs: {default}."
            )
        schema.check_free(frame.columns, names, ignore_case=True)
        return names

    def _encode(self, encoder: Encoder, method: Callable[[DataFrame], DataFrame], frame: DataFrame) -> DataFrame:
        """Call a method of the encoder on a frame, and give the outputs their names."""
        output_names = self._output_names(encoder, frame)
        if self._value_of("outputCols") is None:
            return method(frame)
        # A column that has the encoder's own name for an output gets another one meanwhile.
        clashing = set(map(str.lower, encoder.output_columns if output_names else ()))
        clashing -= set(map(str.lower, internal.recipes_of(encoder).inputs))
        names = frame.columns
        aside = [f"__distenc_aside_{place}" if name.lower() in clashing else name for place, name in enumerate(names)]
        encoded = method(frame if aside == names else frame.toDF(*aside))
        return encoded.toDF(*names, *(output_names or self._output_names(encoder, frame) or ()))

    def _training_values(self, encoder: Encoder, frame: DataFrame) -> DataFrame:
        """Fit the encoder, and give the frame with its training values."""
        if self._REMEDY and not _has_order_or_folds(encoder):
            raise InvalidValueError(f"Training values need {self._REMEDY}, because a Spark frame has no row order.")
        return self._encode(encoder, encoder.fit_transform, frame)


class EncoderModel(_Stage, Model, MLReadable[Any], MLWritable):
    """A fitted stage. It scores by lookup, except for the `Pipeline.fit` that made it. `pipelines` says why."""

    def __init__(self) -> None:
        super().__init__()
        self._pipelines = FittingPipelines()
        #: The frame of the fit, and those that any pipelines made it from.
        self._fitted_frames = FittedFrames()

    def __setstate__(self, state: dict[str, Any]) -> None:
        super().__setstate__(state)
        self._pipelines = FittingPipelines()
        self._fitted_frames = FittedFrames()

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
        if difference := internal.model_of(encoder).recipes.difference(internal.recipes_of(self._new_encoder())):
            raise InvalidValueError(f"The fit and the params have different {difference}. Only outputCols may change.")
        if not self._pipelines.one_is_calling():
            self._check_feeds_no_own_rows(dataset)
            scorer = internal.scoring_any_frame(encoder)
            return self._encode(scorer, scorer.transform, dataset)
        values = _TRAINING_VALUES.pop(self._encoder, WeakKeyDictionary()).get(dataset)
        # An outer pipeline runs the stages before this one again, and so brings a frame of its own.
        return self._training_values(encoder, dataset) if values is None else values

    def _check_feeds_no_own_rows(self, dataset: DataFrame) -> None:
        """Refuse to look up the model's own training rows for the next stage of a pipeline that is being fitted."""
        pipeline_frames = frames_of_calling_pipelines()
        hidden_targets = internal.recipes_of(self.encoder).hidden_targets
        if not pipeline_frames or set(hidden_targets).isdisjoint(dataset.columns):
            return
        if any(frame in self._fitted_frames for frame in (dataset, *pipeline_frames)):
            raise InvalidValueError(
                f"This {type(self).__name__} was fitted on the pipeline's own frame, so the next stage would learn "
                "from values that hold each row's label. Put the estimator in the pipeline in its place."
            )


class EncoderEstimator(_Stage, Estimator[Any], MLReadable[Any], MLWritable):
    """A stage that fits an `EncoderModel`."""

    _MODEL: ClassVar[type[EncoderModel]]
    _input_kwargs: dict[str, Any]

    def setParams(self, **params: Any) -> Any:
        """Set any of the constructor's arguments, and return the stage."""
        return self._set(**params)

    def fit_transform(self, dataset: DataFrame) -> tuple[Any, DataFrame]:
        """Outside a pipeline: the model, and the same rows with training values."""
        encoder = self._new_encoder()
        values = self._training_values(encoder, dataset)
        return self._model_of(encoder, FittingPipelines(), dataset), values

    def write(self) -> MLWriter:
        return Writer(self)

    @classmethod
    def read(cls) -> Reader:
        return Reader(cls)  # type: ignore[arg-type]

    def _fit(self, dataset: DataFrame) -> EncoderModel:
        encoder = self._new_encoder()
        pipelines = FittingPipelines.now()
        if pipelines and _has_order_or_folds(encoder):
            _TRAINING_VALUES[encoder] = WeakKeyDictionary({dataset: self._training_values(encoder, dataset)})
        else:
            self._output_names(encoder, dataset)  # a clash is refused before the work
            encoder.fit(dataset)
        return self._model_of(encoder, pipelines, dataset)

    def _model_of(self, encoder: Encoder, pipelines: FittingPipelines, dataset: DataFrame) -> EncoderModel:
        model = self._copyValues(self._MODEL()._resetUid(self.uid))
        model._encoder = encoder
        model._pipelines = pipelines
        model._fitted_frames = FittedFrames.of([dataset, *pipelines.frames])
        return model


def _has_order_or_folds(encoder: Encoder) -> bool:
    return any(recipe.visibility.columns for recipe in internal.recipes_of(encoder))
