"""A replacement for `dowhy.gcm.util.catboost_encoder.CatBoostEncoder`. DoWhy is not needed."""

from __future__ import annotations

from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import ArrayLike, NDArray

from distenc.backends.memory.arrays import as_column
from distenc.encoders import classes as encoders
from distenc.errors import InvalidTypeError, InvalidValueError, NotFittedError
from distenc.stats.arrow_columns import decoded
from distenc.stats.category_types import kind_of

__all__ = ["CatBoostEncoder"]


class CatBoostEncoder:
    """Ordered target encoding of one column of text, in the order of its rows.

    Parameters
    ----------
    p : float
        The prior's weight.
    alpha : float, optional
        The prior. By default the mean of Y.

    Examples
    --------
    >>> import numpy as np
    >>> from distenc.compat.dowhy import CatBoostEncoder
    >>> encoder = CatBoostEncoder()
    >>> encoder.fit_transform(np.array(["a", "a", "a", "b"]), np.array([1, 0, 1, 0])).tolist()
    [0.5, 0.75, 0.5, 0.5]
    >>> encoder.transform(np.array([["a"], ["b"]])).tolist()
    [0.625, 0.5]
    """

    def __init__(self, p: float = 1, alpha: float | None = None) -> None:
        # Pickles hold these three attributes by name.
        self._p = p
        self._alpha = alpha
        self._fitted: encoders.CatBoostEncoder | None = None

    def fit(self, X: ArrayLike, Y: ArrayLike, use_alpha_when_unique: bool = True) -> None:
        """Learn from X and Y. With `use_alpha_when_unique`, a category that occurs once will score as alpha."""
        self._fitted = self._encoder(self._alpha, use_alpha_when_unique).fit(_table(X, Y))

    def fit_transform(self, X: ArrayLike, Y: ArrayLike, use_alpha_when_unique: bool = True) -> NDArray[np.float64]:
        """Fit, and encode the same rows for training: each sees only those before it."""
        encoder = self._encoder(self._alpha, use_alpha_when_unique)
        values = _values(encoder.fit_transform(_table(X, Y)))
        self._fitted = encoder
        return values

    def transform(
        self, X: ArrayLike, Y: ArrayLike | None = None, use_alpha_when_unique: bool = True
    ) -> NDArray[np.float64]:
        """Encode by lookup. With Y, start ordered values afresh on these rows, with the fitted alpha.

        As in DoWhy, `use_alpha_when_unique` only counts at fit.
        """
        if self._fitted is None:
            raise NotFittedError("This CatBoostEncoder is not fitted. Call fit or fit_transform first.")
        if Y is None:
            return _values(self._fitted.transform(pa.table({"X": _categories(X)})))
        return _values(self._encoder(self._fitted.prior_, use_alpha_when_unique).fit_transform(_table(X, Y)))

    def _encoder(self, alpha: float | None, use_alpha_when_unique: bool) -> encoders.CatBoostEncoder:
        prior: Any = "mean" if alpha is None else alpha
        min_count = 2 if use_alpha_when_unique else 1
        # DoWhy takes rows that are sorted by Y too. The core does that only for an order that it is given.
        return encoders.CatBoostEncoder(["X"], "Y", order_by="row", smoothing=self._p, prior=prior, min_count=min_count)


def _categories(X: ArrayLike) -> pa.ChunkedArray:
    """X as a column of text. DoWhy counts booleans as text."""
    try:
        column = as_column("X", X)
    except InvalidTypeError as error:
        raise InvalidValueError(f"X must hold text. {error}") from error
    if len(column) and kind_of(column.type) not in ("text", "booleans", "nulls"):
        raise InvalidValueError(f"X holds {kind_of(column.type)}, but it must hold text. Cast it with astype(str).")
    return column


def _table(X: ArrayLike, Y: ArrayLike) -> pa.Table:
    """X, Y and each row's position. Classes in Y become their numbers in sort order, as in DoWhy."""
    categories = _categories(X)
    labels = decoded(as_column("Y", Y, len(categories)))
    if kind_of(labels.type) in ("text", "booleans"):
        labels = pc.index_in(labels, pc.unique(labels).drop_null().sort())
    return pa.table({"X": categories, "Y": labels, "row": np.arange(len(categories))})


def _values(encoded: pa.Table) -> NDArray[np.float64]:
    return encoded["X_te"].to_numpy().copy()  # Arrow's is read-only
