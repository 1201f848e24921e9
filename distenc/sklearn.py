"""The encoders as scikit-learn transformers."""

from __future__ import annotations

from abc import abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import replace
from numbers import Integral
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
from numpy.typing import NDArray
from sklearn.base import BaseEstimator, TransformerMixin
from sklearn.model_selection import check_cv
from sklearn.utils.validation import _check_feature_names_in, check_array, check_is_fitted

from distenc import checks as parameters
from distenc.backends import backend_for
from distenc.backends.memory.arrays import as_array, column_of, columns_of
from distenc.backends.memory.backend import LocalBackend
from distenc.encoders import classes as encoders
from distenc.encoders.base import Encoder
from distenc.encoders.classes import (
    Classes,
    Dtype,
    Duration,
    Missing,
    Outputs,
    Positive,
    Prior,
    Smoothing,
    TargetType,
    Unseen,
)
from distenc.errors import InvalidTypeError, InvalidValueError
from distenc.spec import schema
from distenc.spec.keys import Binned, Member
from distenc.spec.schemes import Shuffled

try:
    from sklearn.utils.validation import validate_data
except ImportError as error:
    raise ImportError("distenc.sklearn needs scikit-learn 1.6 or later. Install 'scikit-learn>=1.6'.") from error

__all__ = ["CatBoostEncoder", "TargetEncoder"]

#: A column is given by its name or its position.
Key = Member | int | tuple[Member | int, ...]
Columns = Sequence[Key] | None
Parents = Mapping[Any, Key] | None

_SHARED = (
    "smoothing",
    "prior",
    "min_count",
    "unseen",
    "missing",
    "outputs",
    "target_type",
    "positive",
    "classes",
    "dtype",
)


class _Transformer(TransformerMixin, BaseEstimator):  # type: ignore[misc]
    """X becomes an Arrow table of the columns that are needed, which a core encoder does the rest with."""

    columns: Columns
    parents: Parents

    def __init__(self, arguments: dict[str, Any]) -> None:
        """`arguments` are the `locals()` of a subclass's constructor."""
        for name in self._get_param_names():
            setattr(self, name, arguments[name])

    def transform(self, X: Any) -> NDArray[Any]:
        """Encode new rows by lookup. On the training rows, each would see its own label."""
        check_is_fitted(self)
        table = _table(self._checked(X, reset=False), self._names(), self.encoder_._fitted().recipe.members)
        return self._encodings(self.encoder_.transform(pa.table(table)))

    def get_feature_names_out(self, input_features: Any = None) -> NDArray[np.object_]:
        """``city_te`` for a key, and ``city__shop_te`` for a cross. The columns of an array are x0, x1 and so on."""
        check_is_fitted(self)
        recipe, given = self.encoder_._fitted().recipe, _check_feature_names_in(self, input_features)
        renamed, unprefixed = dict(zip(self._names(), given, strict=True)), replace(recipe, prefix="")

        def member(own: Member) -> Member:
            return Binned(renamed[own.name], own.edges) if isinstance(own, Binned) else renamed[own]

        return np.array(
            [name for key in recipe.keys for name in unprefixed.outputs_of(tuple(map(member, key)))], object
        )

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "encoder_")

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.target_tags.required = tags.target_tags.multi_output = True
        tags.input_tags.allow_nan = tags.input_tags.categorical = tags.input_tags.string = True
        return tags

    @abstractmethod
    def _core(self, target: list[str], shared: dict[str, Any]) -> Encoder:
        """The core encoder, given the parameters that both classes have."""

    def _prepare(self, X: Any, y: Any, sample_weight: Any) -> tuple[Encoder, dict[str, pa.ChunkedArray]]:
        """An encoder that is not fitted yet, and those of its columns that the arguments hold."""
        self.__dict__.pop("encoder_", None)  # the names that it goes with are about to be replaced
        if y is None:
            raise InvalidValueError(f"{type(self).__name__} requires y to be passed, but the target y is None.")
        X = self._checked(X, reset=True)
        self._labels = list(X.columns) if isinstance(X, pd.DataFrame) else []
        added = {self._free(name): column for name, column in columns_of("y", y, len(X)).items()}
        shared = {name: getattr(self, name) for name in _SHARED} | {"parents": self._named(self.parents)}
        encoder: Any = self._core(list(added), shared)
        if sample_weight is not None:
            encoder.weight = self._free("sample_weight")
            added[encoder.weight] = column_of("sample_weight", sample_weight, len(X))
        # The core's result has the columns of X too, though this one's has not.
        while not set(encoder._recipe().outputs).isdisjoint(self._names()):
            encoder.prefix += "_"
        return encoder, _table(
            X, self._names(), [name for name in encoder._recipe().inputs if name not in added]
        ) | added

    def _checked(self, X: Any, *, reset: bool) -> Any:
        if not hasattr(X, "columns"):
            X = as_array(X) if isinstance(X, list | tuple | np.ma.MaskedArray) else X
            X = check_array(X, dtype=None, ensure_all_finite=False, ensure_min_samples=int(reset), estimator=self)
        elif not isinstance(backend_for(X), LocalBackend):
            raise InvalidTypeError("scikit-learn needs rows in memory. On Dask and Spark, use distenc's own encoders.")
        # Older releases of scikit-learn would not know an Arrow table's names.
        header = X if isinstance(X, np.ndarray) else pd.DataFrame(columns=backend_for(X).names)
        validate_data(self, header, reset=reset, skip_check_array=True)
        return X

    def _names(self) -> list[str]:
        return list(map(str, _check_feature_names_in(self)))

    def _free(self, name: str) -> str:
        return self._free(f"{name}_") if name in self._names() else name

    def _named(self, given: Any) -> Any:
        """The same column, or tuple, list or dict of them, with names in place of positions."""
        if isinstance(given, Mapping):
            return dict(map(self._named, given.items()))
        if parameters.is_listing(given):
            return (tuple if isinstance(given, tuple) else list)(map(self._named, given))
        if not isinstance(given, Integral) or isinstance(given, bool):
            return given
        if given in self._labels and (position := self._labels.index(given)) != given:
            raise InvalidValueError(
                f"{given} could mean a position, or the column of that name, which is at position {position}. "
                "Give the columns text names, as by X.rename(columns=str)."
            )
        if not -self.n_features_in_ <= int(given) < self.n_features_in_:
            raise InvalidValueError(f"There is no column at position {given}: X has {self.n_features_in_}.")
        return self._names()[int(given)]

    def _keys(self, but: Sequence[str] = ()) -> Any:
        if self.columns is None:
            return [name for name in self._names() if name not in but]
        return self._named(self.columns)

    def _encodings(self, encoded: pa.Table) -> NDArray[Any]:
        return np.array([encoded[name].to_numpy() for name in self.encoder_.output_columns]).T


def _table(X: Any, names: list[str], needed: Sequence[str]) -> dict[str, pa.ChunkedArray]:
    schema.check_present(names, needed, ignore_case=False)
    if isinstance(X, np.ndarray):
        X = pd.DataFrame(X, columns=names, dtype=object if X.dtype.kind in "OUST" else None, copy=False)
    elif isinstance(X, pd.DataFrame):
        X = X.copy(deep=False)
        X.columns = names
    backend: Any = backend_for(X)
    own = dict(zip(names, backend.names, strict=True))
    wanted = [(own[name],) for name in needed]
    return dict(zip(needed, backend.rows.each(lambda rows, at: rows.read(*wanted[at]), wanted), strict=True))


class CatBoostEncoder(_Transformer):
    """Ordered target encoding: in `fit_transform`, a row sees only the rows that are strictly earlier.

    Parameters
    ----------
    columns : list, optional
        The keys, by name or position, with a tuple for a cross. By default every column but those of `order_by`
        and `label_time`.
    order_by : str, int, list or Shuffled, optional
        Columns of X. By default the order of the rows, which must then not be sorted by y.
    label_time : str or int, optional
        A column of X.
    label_delay, half_life
        As in `distenc.CatBoostEncoder`.
    smoothing, prior, min_count, unseen, missing, outputs, parents, target_type, positive, classes, dtype
        As in `distenc.CatBoostEncoder`.

    Attributes
    ----------
    encoder_ : distenc.CatBoostEncoder
        The fitted encoder.

    Examples
    --------
    >>> from distenc.sklearn import CatBoostEncoder
    >>> CatBoostEncoder().fit_transform([["a"], ["a"], ["a"], ["b"]], [1, 0, 1, 0]).tolist()
    [[0.5], [0.75], [0.5], [0.5]]
    """

    order_by: str | int | Sequence[str | int] | Shuffled | None
    label_delay: Duration
    label_time: str | int | None
    half_life: Duration

    def __init__(
        self,
        columns: Columns = None,
        *,
        order_by: str | int | Sequence[str | int] | Shuffled | None = None,
        label_delay: Duration = None,
        label_time: str | int | None = None,
        half_life: Duration = None,
        smoothing: Smoothing = 1.0,
        prior: Prior = "mean",
        min_count: int = 2,
        unseen: Unseen = "prior",
        missing: Missing = "category",
        outputs: Outputs = "mean",
        parents: Parents = None,
        target_type: TargetType = "auto",
        positive: Positive = None,
        classes: Classes = None,
        dtype: Dtype = "float64",
    ) -> None:
        super().__init__(locals())

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> CatBoostEncoder:
        """Learn from X, and from y by position. To encode these rows for training, call `fit_transform` instead."""
        encoder, table = self._prepare(X, y, sample_weight)
        self.encoder_ = encoder.fit(pa.table(table))
        return self

    def fit_transform(self, X: Any, y: Any, sample_weight: Any = None) -> NDArray[Any]:
        """Fit, and encode the same rows for training."""
        encoder, table = self._prepare(X, y, sample_weight)
        encoded, self.encoder_ = encoder.fit_transform(pa.table(table)), encoder
        return self._encodings(encoded)

    def _core(self, target: list[str], shared: dict[str, Any]) -> Encoder:
        shared |= {name: self._named(getattr(self, name)) for name in ("order_by", "label_time")}
        encoder = encoders.CatBoostEncoder([], target, label_delay=self.label_delay, half_life=self.half_life, **shared)
        encoder.columns = self._keys(but=[*encoder._scheme().columns, shared["label_time"]])
        return encoder


class TargetEncoder(_Transformer):
    """Out-of-fold target encoding: in `fit_transform`, a row sees only the rows of the other folds.

    Parameters
    ----------
    columns : list, optional
        The keys, by name or position, with a tuple for a cross. By default every column.
    cv : int, splitter or iterable of splits
        A number of folds, made by hashing each row's position or, with `groups`, its group. A splitter
        must test each row once, and train on all the others.
    seed : int
        For the hash.
    smoothing, prior, min_count, unseen, missing, outputs, parents, target_type, positive, classes, dtype
        As in `distenc.TargetEncoder`.

    Attributes
    ----------
    encoder_ : distenc.TargetEncoder
        The fitted encoder.

    Examples
    --------
    >>> from sklearn.model_selection import KFold
    >>> from distenc.sklearn import TargetEncoder
    >>> TargetEncoder(cv=KFold(2), smoothing=1.0).fit_transform([["a"], ["a"], ["a"], ["b"]], [1, 0, 1, 0]).tolist()
    [[0.75], [0.75], [0.5], [0.5]]
    """

    cv: Any
    seed: int

    def __init__(
        self,
        columns: Columns = None,
        *,
        cv: Any = 5,
        seed: int = 0,
        smoothing: Smoothing = "auto",
        prior: Prior = "visible",
        min_count: int = 1,
        unseen: Unseen = "prior",
        missing: Missing = "category",
        outputs: Outputs = "mean",
        parents: Parents = None,
        target_type: TargetType = "auto",
        positive: Positive = None,
        classes: Classes = None,
        dtype: Dtype = "float64",
    ) -> None:
        super().__init__(locals())

    def fit(self, X: Any, y: Any, groups: Any = None, sample_weight: Any = None) -> TargetEncoder:
        """Learn from X, and from y by position. To encode these rows for training, call `fit_transform` instead.

        `groups` is only for that, but scikit-learn routes to both what this one takes.
        """
        encoder, table = self._prepare(X, y, sample_weight)
        self.encoder_ = encoder.fit(pa.table(table))
        return self

    def fit_transform(self, X: Any, y: Any, groups: Any = None, sample_weight: Any = None) -> NDArray[Any]:
        """Fit, and encode the same rows for training. `groups` has a value for each row."""
        encoder: Any
        encoder, table = self._prepare(X, y, sample_weight)
        rows = len(table[encoder.target[0]])
        if not isinstance(self.cv, Integral):
            encoder.fold_column = self._free("fold")
            table[encoder.fold_column] = pa.array(_folds(check_cv(self.cv).split(X, y, groups), rows))
        elif groups is not None:
            encoder.fold_by = self._free("groups")
            table[encoder.fold_by] = column_of("groups", groups, rows)
        encoded, self.encoder_ = encoder.fit_transform(pa.table(table)), encoder
        return self._encodings(encoded)

    def _core(self, target: list[str], shared: dict[str, Any]) -> Encoder:
        if isinstance(self.cv, Integral):
            shared["folds"] = parameters.integer("cv", self.cv, least=2)
        return encoders.TargetEncoder(self._keys(), target, seed=self.seed, **shared)


def _folds(splits: Any, rows: int) -> NDArray[np.int64]:
    folds, tests, trains_on_the_rest = np.zeros(rows, np.int64), np.zeros(rows, np.int64), True
    for fold, (train, test) in enumerate(splits):
        tested, trained = np.zeros((2, rows), bool)
        tested[test], trained[train] = True, True
        folds[test], tests = fold, tests + tested
        trains_on_the_rest &= bool((tested != trained).all())
    if not (trains_on_the_rest and (tests == 1).all()):
        raise InvalidValueError(
            "cv must test each row exactly once and train on all the others, as KFold and GroupKFold do. "
            "For rows in a time order, use CatBoostEncoder."
        )
    return folds
