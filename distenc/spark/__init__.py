"""The encoders as `pyspark.ml` stages.

Within `Pipeline.fit` the next stage gets training values. The fitted pipeline scores by lookup.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from pyspark import keyword_only

from distenc.encoders.classes import (
    Classes,
    Columns,
    CountOutputs,
    Dtype,
    Duration,
    HalfLife,
    HistoryOutputs,
    Missing,
    Outputs,
    Parents,
    Positive,
    Prior,
    Smoothing,
    TargetType,
    Unseen,
)
from distenc.spark.params import (
    CatBoostParams,
    CountParams,
    FeatureSetParams,
    HistoryParams,
    TargetParams,
    with_setters,
)
from distenc.spark.stages import EncoderEstimator, EncoderModel
from distenc.spec.shuffled import Shuffled

__all__ = [
    "CatBoostEncoder",
    "CatBoostEncoderModel",
    "CountEncoder",
    "CountEncoderModel",
    "FeatureSet",
    "FeatureSetModel",
    "HistoryEncoder",
    "HistoryEncoderModel",
    "TargetEncoder",
    "TargetEncoderModel",
]


class CatBoostEncoderModel(CatBoostParams, EncoderModel):
    """What `CatBoostEncoder` fits."""


@with_setters
class CatBoostEncoder(CatBoostParams, EncoderEstimator):
    """Ordered target encoding: a training row sees only the rows that are strictly earlier.

    Parameters
    ----------
    inputCols : list
        The keys: a column's name, a `distenc.Binned`, or a tuple of those for their cross.
    outputCols : list of str, optional
        By default ``city_te``, and ``city__shop_te`` for a cross.
    labelCol : str or list of str
        The targets.
    orderCol : str, list of str or Shuffled
        As ``order_by`` in `distenc.CatBoostEncoder`. Training values need it.
    labelDelay, labelTimeCol, halfLife, refresh, refreshOffset
        As ``label_delay``, ``label_time``, ``half_life``, ``refresh`` and ``refresh_offset`` there.
    smoothing, prior, minCount, unseen, missing, weightCol, outputs, parents, targetType, positive, classes, dtype
        As in `distenc.CatBoostEncoder`.
    """

    _MODEL = CatBoostEncoderModel

    @keyword_only
    def __init__(
        self,
        *,
        inputCols: Columns | None = None,
        outputCols: Sequence[str] | None = None,
        labelCol: str | Sequence[str] = "label",
        orderCol: str | Sequence[str] | Shuffled | None = None,
        labelDelay: Duration = None,
        labelTimeCol: str | None = None,
        halfLife: HalfLife = None,
        refresh: Duration = None,
        refreshOffset: Duration = None,
        smoothing: Smoothing = 1.0,
        prior: Prior = "auto",
        minCount: int = 2,
        unseen: Unseen = "prior",
        missing: Missing = "category",
        weightCol: str | None = None,
        outputs: Outputs = "mean",
        parents: Parents = None,
        targetType: TargetType = "auto",
        positive: Positive = None,
        classes: Classes = None,
        dtype: Dtype = "float64",
    ) -> None:
        super().__init__()
        self._set(**self._input_kwargs)


class TargetEncoderModel(TargetParams, EncoderModel):
    """What `TargetEncoder` fits."""


@with_setters
class TargetEncoder(TargetParams, EncoderEstimator):
    """Out-of-fold target encoding: a training row sees only the rows of the other folds.

    Parameters
    ----------
    inputCols, outputCols, labelCol
        As in `CatBoostEncoder`.
    numFolds, foldBy, foldCol, seed
        As ``folds``, ``fold_by``, ``fold_column`` and ``seed`` in `distenc.TargetEncoder`. Training
        values need `foldBy` or `foldCol`.
    smoothing, prior, minCount, unseen, missing, weightCol, outputs, parents, targetType, positive, classes, dtype
        As in `distenc.TargetEncoder`.
    """

    _MODEL = TargetEncoderModel

    @keyword_only
    def __init__(
        self,
        *,
        inputCols: Columns | None = None,
        outputCols: Sequence[str] | None = None,
        labelCol: str | Sequence[str] = "label",
        numFolds: int = 5,
        foldBy: str | Sequence[str] | None = None,
        foldCol: str | None = None,
        seed: int = 0,
        smoothing: Smoothing = "auto",
        prior: Prior = "visible",
        minCount: int = 1,
        unseen: Unseen = "prior",
        missing: Missing = "category",
        weightCol: str | None = None,
        outputs: Outputs = "mean",
        parents: Parents = None,
        targetType: TargetType = "auto",
        positive: Positive = None,
        classes: Classes = None,
        dtype: Dtype = "float64",
    ) -> None:
        super().__init__()
        self._set(**self._input_kwargs)


class CountEncoderModel(CountParams, EncoderModel):
    """What `CountEncoder` fits."""


@with_setters
class CountEncoder(CountParams, EncoderEstimator):
    """How common a category is or, with a half-life, how busy it has been lately. It needs no label.

    Parameters
    ----------
    inputCols : list
        As in `CatBoostEncoder`.
    outputCols : list of str, optional
        By default ``city_n``, and ``city_freq`` for a share.
    orderCol, halfLife, refresh, refreshOffset, missing, outputs, dtype
        As ``order_by``, ``half_life``, ``refresh_offset`` and so on in `distenc.CountEncoder`.
    """

    _MODEL = CountEncoderModel

    @keyword_only
    def __init__(
        self,
        *,
        inputCols: Columns | None = None,
        outputCols: Sequence[str] | None = None,
        orderCol: str | Sequence[str] | Shuffled | None = None,
        halfLife: HalfLife = None,
        refresh: Duration = None,
        refreshOffset: Duration = None,
        missing: Missing = "category",
        outputs: CountOutputs = "count",
        dtype: Dtype = "float64",
    ) -> None:
        super().__init__()
        self._set(**self._input_kwargs)


class HistoryEncoderModel(HistoryParams, EncoderModel):
    """What `HistoryEncoder` fits."""


@with_setters
class HistoryEncoder(HistoryParams, EncoderEstimator):
    """What a category's earlier rows were like. Its outputs have nulls, for which see `VectorAssembler.handleInvalid`.

    Parameters
    ----------
    inputCols : list
        As in `CatBoostEncoder`.
    outputCols : list of str, optional
        By default ``card_amount_mean`` and so on.
    valueCols, orderCol, halfLife, refresh, refreshOffset, missing, outputs, dtype
        As ``values``, ``order_by``, ``half_life`` and so on in `distenc.HistoryEncoder`.
    """

    _MODEL = HistoryEncoderModel

    @keyword_only
    def __init__(
        self,
        *,
        inputCols: Columns | None = None,
        outputCols: Sequence[str] | None = None,
        valueCols: str | Sequence[str] | None = None,
        orderCol: str | Sequence[str] | Shuffled | None = None,
        halfLife: HalfLife = None,
        refresh: Duration = None,
        refreshOffset: Duration = None,
        missing: Missing = "category",
        outputs: HistoryOutputs = "mean",
        dtype: Dtype = "float64",
    ) -> None:
        super().__init__()
        self._set(**self._input_kwargs)


class FeatureSetModel(FeatureSetParams, EncoderModel):
    """What `FeatureSet` fits."""


@with_setters
class FeatureSet(FeatureSetParams, EncoderEstimator):
    """Several encoders as one stage, which reads the frame as often as one does.

    Parameters
    ----------
    encoders : list
        Core encoders as `distenc.FeatureSet` takes them, or this module's estimators without ``outputCols``.
    outputCols : list of str, optional
        By default the names that each encoder gives, in turn.
    """

    _MODEL = FeatureSetModel

    @keyword_only
    def __init__(self, *, encoders: Sequence[Any] | None = None, outputCols: Sequence[str] | None = None) -> None:
        super().__init__()
        self._set(**self._input_kwargs)
