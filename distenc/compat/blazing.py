"""Replacements for the classes of `blazing_encoders`. Like those, they are in-sample: **training rows leak**."""

from __future__ import annotations

from typing import Any, ClassVar, TypeVar

import numpy as np
import pandas as pd
import pyarrow as pa
from numpy.typing import ArrayLike, NDArray

from distenc import checks as parameters
from distenc.backends.memory.arrays import column_of
from distenc.backends.memory.matrices import FittedTiles
from distenc.backends.memory.pandas_columns import rows_of
from distenc.encoders.classes import MeanEncoder
from distenc.errors import InvalidTypeError, InvalidValueError
from distenc.model.overall import Fitting
from distenc.rows.lookup import look_up
from distenc.rows.rows import Rows
from distenc.stats.labels import Moments
from distenc.stats.smoothing import Sigmoid

__all__ = ["TargetEncoder_f32", "TargetEncoder_f64"]

Self = TypeVar("Self", bound="_TargetEncoder")


class _TargetEncoder:
    """A `MeanEncoder` has the columns that lie in no tile of small whole numbers."""

    _DTYPE: ClassVar[Any]

    _width: int
    _tiles: FittedTiles
    _others: MeanEncoder

    @classmethod
    def fit(
        cls: type[Self], data: ArrayLike, target: ArrayLike, smoothing: float = 1.0, min_samples_leaf: int = 2
    ) -> Self:
        """A new encoder, in which each column of `data` is a key. NaN is a category.

        A category's mean weighs ``1 / (1 + exp((min_samples_leaf - count) / smoothing))``, and the
        target's mean the rest. A category that occurs once, or never, gets the target's mean.
        """
        if parameters.number("smoothing", smoothing) <= 0:
            raise InvalidValueError(f"smoothing must be above 0, not {smoothing!r}. It is the sigmoid's width.")
        self, matrix = cls(), cls._matrix(data)
        sigmoid, labelled = Sigmoid(min_samples_leaf, smoothing), column_of("target", target, len(matrix))
        others = MeanEncoder(["0"], "target", smoothing=sigmoid, min_count=2, dtype=cls._DTYPE)
        rows = Rows(len(matrix), lambda _: labelled)
        recipe = others._recipe()
        recipe = recipe.with_classes([rows.classes(recipe.targets[0], recipe.timing)])
        labels = rows.labels(recipe)
        fitting = Fitting(recipe, Moments.of(labels, recipe))
        fitting.check_labelled()

        tiles = FittedTiles(matrix, labels.values[:, 0], fitting)
        others.columns = [str(at) for at in range(matrix.shape[1]) if at not in tiles]
        if others.columns:
            frame = _frame(matrix)
            frame["target"] = labels.values[:, 0]
            others.fit(frame)
        self._width, self._tiles, self._others = matrix.shape[1], tiles, others
        return self

    def transform(self, data: ArrayLike) -> NDArray[Any]:
        """A new matrix, with each value's encoding in its place."""
        matrix = self._matrix(data)
        if matrix.shape[1] != self._width:
            raise InvalidValueError(f"data has {matrix.shape[1]} columns, but the encoder was fitted on {self._width}.")
        positions = list(map(int, self._others.columns))
        if positions:
            rows, model = rows_of(_frame(matrix), threads=pa.cpu_count()), self._others._fitted()
            others = look_up(rows, model.lookups, model.recipe).T
            if len(positions) == self._width:
                return others
        out = self._tiles.look_up(matrix)
        if positions:
            out[:, positions] = others
        return out

    @classmethod
    def _matrix(cls, data: ArrayLike) -> NDArray[Any]:
        """Another type is refused, as blazing_encoders does: a cast could make one category of two."""
        matrix = np.asarray(data)
        if matrix.ndim != 2 or matrix.dtype != cls._DTYPE:
            raise InvalidTypeError(
                f"data must be a matrix of {np.dtype(cls._DTYPE)}, not of {matrix.dtype} with the shape {matrix.shape}."
            )
        return matrix


class TargetEncoder_f64(_TargetEncoder):
    """For matrices of float64.

    Examples
    --------
    >>> import numpy as np
    >>> from distenc.compat.blazing import TargetEncoder_f64
    >>> encoder = TargetEncoder_f64.fit(np.array([[1.0], [1.0], [2.0]]), np.array([1.0, 3.0, 8.0]))
    >>> encoder.transform(np.array([[1.0], [2.0], [7.0]])).tolist()
    [[3.0], [4.0], [4.0]]
    """

    _DTYPE = np.float64


class TargetEncoder_f32(_TargetEncoder):
    """For matrices of float32. The sums are 64-bit all the same."""

    _DTYPE = np.float32


def _frame(matrix: NDArray[Any]) -> pd.DataFrame:
    return pd.DataFrame(matrix, columns=list(map(str, range(matrix.shape[1]))), copy=False)
