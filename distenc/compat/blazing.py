"""Replacements for the classes of `blazing_encoders`. Like those, they are in-sample: **training rows leak**."""

from __future__ import annotations

from typing import Any, ClassVar, TypeVar

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike, NDArray

from distenc import checks, internal
from distenc.backends.memory import arrays, frames
from distenc.encoders.classes import MeanEncoder
from distenc.errors import InvalidTypeError, InvalidValueError
from distenc.routes.matrices import TileLookups
from distenc.stats.sigmoid import Sigmoid
from distenc.storage.earlier import pickles as earlier_pickles

__all__ = ["TargetEncoder_f32", "TargetEncoder_f64"]

Self = TypeVar("Self", bound="_TargetEncoder")


class _TargetEncoder:
    """An encoder of a whole matrix. Columns with few categories lie in tiles, and a `MeanEncoder` has the others."""

    _DTYPE: ClassVar[Any]

    _width: int
    _tiles: TileLookups
    _others: MeanEncoder

    @classmethod
    def fit(
        cls: type[Self], data: ArrayLike, target: ArrayLike, smoothing: float = 1.0, min_samples_leaf: int = 2
    ) -> Self:
        """A new encoder, in which each column of `data` is a key. NaN is a category.

        A category's mean weighs ``1 / (1 + exp((min_samples_leaf - count) / smoothing))``, and the
        target's mean the rest. A category that occurs once, or never, gets the target's mean.
        """
        if checks.number("smoothing", smoothing) <= 0:
            raise InvalidValueError(f"smoothing must be above 0, not {smoothing!r}. It is the sigmoid's width.")
        matrix = cls._matrix(data)
        labels = arrays.as_column("target", target, len(matrix))
        sigmoid = Sigmoid(min_samples_leaf, smoothing)
        others = MeanEncoder(["0"], "target", smoothing=sigmoid, min_count=2, dtype=cls._DTYPE)
        self = cls()
        self._width = matrix.shape[1]
        self._tiles = TileLookups.fit(matrix, labels, internal.recipe_of(others))
        others.columns = list(map(str, self._tiles.other_columns(self._width)))
        if others.columns:
            frame = _frame(matrix)
            frame["target"] = pd.arrays.ArrowExtensionArray(labels)
            others.fit(frame)
        self._others = others
        return self

    def transform(self, data: ArrayLike) -> NDArray[Any]:
        """A new matrix, with each value's encoding in its place."""
        matrix = self._matrix(data)
        if matrix.shape[1] != self._width:
            raise InvalidValueError(f"data has {matrix.shape[1]} columns, but the encoder was fitted on {self._width}.")
        positions = list(map(int, self._others.columns))
        if not positions:
            return self._tiles.look_up(matrix)
        others = frames.scores(internal.model_of(self._others), _frame(matrix))
        if len(positions) == self._width:
            return others
        encoded = self._tiles.look_up(matrix)
        encoded[:, positions] = others
        return encoded

    def __getstate__(self) -> dict[str, Any]:
        """What a pickle holds: the attributes, with the tiles as plain arrays."""
        return vars(self) | {"_tiles": self._tiles.values, "_tile_categories": self._tiles.categories}

    def __setstate__(self, state: dict[str, Any]) -> None:
        state = dict(earlier_pickles.matrix_encoder_state(state))
        categories = state.pop("_tile_categories", {})
        vars(self).update(state, _tiles=TileLookups.of_arrays(state["_tiles"], categories))

    @classmethod
    def _matrix(cls, data: ArrayLike) -> NDArray[Any]:
        """The data as a matrix. Another type is refused, as in blazing_encoders: a cast could merge categories."""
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
