"""The encoders as scikit-learn transformers."""

from __future__ import annotations

import inspect
from collections.abc import Mapping, Sequence
from dataclasses import replace
from importlib import import_module
from numbers import Integral
from typing import Any, ClassVar, Literal

import numpy as np
import pandas as pd
import pyarrow as pa
from numpy.typing import NDArray
from sklearn.base import BaseEstimator, TransformerMixin
from sklearn.model_selection import check_cv
from sklearn.utils._set_output import _get_output_config
from sklearn.utils.validation import _check_feature_names_in, check_array, check_is_fitted

from distenc import checks, errors, internal
from distenc.backends.memory import arrays, frames
from distenc.encoders.classes import (
    Classes,
    CountOutputs,
    Dtype,
    Duration,
    HalfLife,
    Missing,
    Outputs,
    Positive,
    Prior,
    Smoothing,
    TargetType,
    Unseen,
)
from distenc.errors import InvalidTypeError, InvalidValueError
from distenc.internal import Encoder
from distenc.spec import parameters, schema
from distenc.spec.keys import Binned, Member
from distenc.spec.shuffled import Shuffled
from distenc.stats.arrow_columns import as_floats, decoded
from distenc.stats.category_types import kind_of
from distenc.stats.column_looks import is_categorical, looks_continuous

try:
    from sklearn.utils.validation import validate_data
except ImportError as error:
    raise ImportError("distenc.sklearn needs scikit-learn 1.6 or later. Install 'scikit-learn>=1.6'.") from error

__all__ = ["CatBoostEncoder", "CountEncoder", "TargetEncoder"]

#: A column is given by its name or its position.
Key = Member | int | tuple[Member | int, ...]
Columns = Sequence[Key] | Member | int | None
Remainder = Literal["drop", "passthrough"]
Parents = Mapping[Any, Key] | None


class _Transformer(TransformerMixin, BaseEstimator):  # type: ignore[misc]
    """What all transformers share. The needed columns of X become an Arrow table for a core encoder."""

    #: Which of `parameters.ENCODERS` does the work.
    _KIND: ClassVar[str]

    columns: Columns
    remainder: Remainder
    #: The names of the columns of X that the result has after the encodings. Older releases had none.
    _passed: Sequence[str] = ()

    def __init__(self, arguments: dict[str, Any]) -> None:
        """`arguments` are the `locals()` of a subclass's constructor."""
        for name in self._get_param_names():
            setattr(self, name, arguments[name])

    def transform(self, X: Any) -> NDArray[Any]:
        """Encode new rows by lookup. On the training rows, each would see its own label."""
        check_is_fitted(self)
        key_columns = internal.model_of(self.encoder_).lead.recipe.key_columns
        X = self._checked(X, reset=False)
        return self._result(self.encoder_.transform(pa.table(_columns_of(X, self._names(), key_columns))), X)

    def get_feature_names_out(self, input_features: Any = None) -> NDArray[np.object_]:
        """``city_te`` for a key, ``city__shop_te`` for a cross, and then the names of any columns that pass through.

        The columns of an array are x0, x1 and so on.
        """
        check_is_fitted(self)
        recipe = replace(internal.model_of(self.encoder_).lead.recipe, prefix="")
        new_names = dict(zip(self._names(), _check_feature_names_in(self, input_features), strict=True))

        def renamed(member: Member) -> Member:
            return Binned(new_names[member.name], member.edges) if isinstance(member, Binned) else new_names[member]

        outputs = [name for key in recipe.keys for name in recipe.outputs_of(tuple(map(renamed, key)))]
        return np.array([*outputs, *(new_names[name] for name in self._passed)], object)

    def __setstate__(self, state: dict[str, Any]) -> None:
        """A parameter that an older release lacked gets its default."""
        defaults = {name: parameter.default for name, parameter in inspect.signature(type(self)).parameters.items()}
        super().__setstate__(defaults | state)

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "encoder_")

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.target_tags.required = tags.target_tags.multi_output = self._has_target
        tags.input_tags.allow_nan = tags.input_tags.categorical = tags.input_tags.string = True
        return tags

    @property
    def _has_target(self) -> bool:
        return self._KIND in parameters.PARAMETERS["target"].defaults

    def _completed(self, arguments: dict[str, Any]) -> dict[str, Any]:
        """All arguments of the core encoder, given its targets and those that it has under the same names."""
        return arguments

    def _prepare(self, X: Any, y: Any, sample_weight: Any) -> tuple[Any, dict[str, pa.ChunkedArray], Any]:
        """A core encoder that is not fitted yet, those of its columns that the arguments hold, and the checked X."""
        self.__dict__.pop("encoder_", None)  # the names that it goes with are about to be replaced
        if y is None and self._has_target:
            raise InvalidValueError(f"{type(self).__name__} requires y to be passed, but the target y is None.")
        X = self._checked(X, reset=True)
        self._headers = list(X.columns) if isinstance(X, pd.DataFrame) else []
        targets = arrays.as_columns("y", y, len(X)) if self._has_target else {}
        added = {self._free_name(name): column for name, column in targets.items()}
        encoder: Any = self._core_encoder(X, list(added))
        if sample_weight is not None:
            encoder.weight = self._free_name("sample_weight")
            added[encoder.weight] = arrays.as_column("sample_weight", sample_weight, len(X))
        internal.avoid_null_prior(encoder)
        recipe = internal.recipe_of(encoder)
        read_names = [name for name in recipe.inputs if name not in added]
        self._passed = self._remainder(read_names, recipe.outputs)
        # The core's result has the columns of X too, though this one's has not.
        while not set(internal.recipe_of(encoder).outputs).isdisjoint(self._names()):
            encoder.prefix += "_"
        columns = _columns_of(X, self._names(), read_names)
        if self.columns is None:
            keys = {name: columns[name] for name in recipe.key_columns}
            _warn_of_continuous(keys, next(iter(targets.values()), None))
        return encoder, columns | added, X

    def _remainder(self, read_names: Sequence[str], outputs: Sequence[str]) -> list[str]:
        """The names of the columns that pass through, given those that the encoder reads and writes."""
        if checks.choice("remainder", self.remainder, ("drop", "passthrough")) == "drop":
            return []
        names = [name for name in self._names() if name not in read_names]
        if clashes := set(names).intersection(outputs):
            raise InvalidValueError(f"The output {min(clashes)!r} clashes with a column of X. Drop or rename that one.")
        return names

    def _core_encoder(self, X: Any, targets: list[str]) -> Encoder:
        arguments: dict[str, Any] = {"target": targets} if targets else {}
        for parameter in parameters.of_encoder(self._KIND):
            if parameter.sklearn_name == parameter.name:
                value = getattr(self, parameter.name)
                arguments[parameter.name] = self._by_name(value) if parameter.names_columns else value
        if isinstance(smoothing := arguments.get("smoothing"), Mapping):
            arguments["smoothing"] = {self._by_name(key): entry for key, entry in smoothing.items()}
        if self.columns is None or (isinstance(self.columns, str) and self.columns == "categorical"):
            arguments["columns"] = self._chosen_columns(X, arguments)
        return internal.CLASSES[self._KIND](**self._completed(arguments))

    def _chosen_columns(self, X: Any, arguments: dict[str, Any]) -> list[str]:
        """All columns, or the categorical ones, apart from those that give the order and the labels' times."""
        order = parameters.PARAMETERS["order_by"].checked(arguments.get("order_by"))
        not_keys = [*(order.columns if isinstance(order, Shuffled) else order or ()), arguments.get("label_time")]
        names = [name for name in self._names() if name not in not_keys]
        if self.columns is None:
            return names
        names = [name for name, column in _columns_of(X, self._names(), names).items() if is_categorical(column)]
        if not names:
            raise InvalidValueError(
                "X has no column of text, categories or booleans. List the keys in columns, or give them such a type."
            )
        return names

    def _checked(self, X: Any, *, reset: bool) -> Any:
        """X as a frame or an array. With `reset` its columns are noted, and else they must be those of the fit."""
        if not frames.is_frame(X):
            X = arrays.as_array(X) if isinstance(X, list | tuple | np.ma.MaskedArray) else X
            X = check_array(X, dtype=None, ensure_all_finite=False, ensure_min_samples=int(reset), estimator=self)
        elif (X := frames.in_memory(X)) is None:
            raise InvalidTypeError("scikit-learn needs rows in memory. On Dask and Spark, use distenc's own encoders.")
        # Older releases of scikit-learn would not know an Arrow table's names.
        header = X if isinstance(X, np.ndarray) else pd.DataFrame(columns=frames.column_names(X))
        validate_data(self, header, reset=reset, skip_check_array=True)
        return X

    def _names(self) -> list[str]:
        """What the core encoder calls the columns of X."""
        return list(map(str, _check_feature_names_in(self)))

    def _free_name(self, name: str) -> str:
        """A name like this one that no column of X has."""
        return self._free_name(f"{name}_") if name in self._names() else name

    def _by_name(self, columns: Any) -> Any:
        """A column, or a tuple, list or dict of them, with names in place of positions."""
        if isinstance(columns, Mapping):
            return dict(map(self._by_name, columns.items()))
        if checks.is_listing(columns):
            return (tuple if isinstance(columns, tuple) else list)(map(self._by_name, columns))
        if not isinstance(columns, Integral) or isinstance(columns, bool):
            return columns
        position = int(columns)
        if position in self._headers and self._headers.index(position) != position:
            raise InvalidValueError(
                f"{position} could mean a position, or the column of that name, which is at position "
                f"{self._headers.index(position)}. Give the columns text names, as by X.rename(columns=str)."
            )
        if not -self.n_features_in_ <= position < self.n_features_in_:
            raise InvalidValueError(f"There is no column at position {position}: X has {self.n_features_in_}.")
        return self._names()[position]

    def _result(self, encoded: pa.Table, X: Any) -> Any:
        """The outputs in a table, and then the columns of X that pass through, by row and column."""
        outputs = np.array([encoded[name].to_numpy() for name in self.encoder_.output_columns]).T
        if not self._passed:
            return outputs
        container = _get_output_config("transform", self)["dense"]
        if container == "pandas" and isinstance(X, pd.DataFrame):
            positions = list(map(self._names().index, self._passed))
            return pd.concat([pd.DataFrame(outputs, X.index), X.iloc[:, positions]], axis=1)
        passed = list(_columns_of(X, self._names(), self._passed).values())
        if container == "default":
            return np.column_stack([outputs, *map(_as_array, passed)])
        table = pa.table([*outputs.T, *passed], names=list(self.get_feature_names_out()))  # each keeps its type
        return table.to_pandas() if container == "pandas" else import_module("polars").from_arrow(table)


def _as_array(column: pa.ChunkedArray) -> NDArray[Any]:
    """A column that passes through: as floats with NaN for null if it holds numbers, and else as objects."""
    column = decoded(column)
    if kind_of(column.type) in ("integers", "floats", "decimals", "booleans", "nulls"):
        return np.asarray(as_floats(column))
    return np.fromiter(column.to_pylist(), object, len(column))


def _warn_of_continuous(keys: Mapping[str, pa.ChunkedArray], target: pa.ChunkedArray | None) -> None:
    if names := [name for name, column in keys.items() if looks_continuous(column, target)]:
        more = f" and {len(names) - 3} more" if len(names) > 3 else ""
        errors.warn(
            f"By default every column is encoded as categories, but these look continuous: {names[:3]}{more}. To keep "
            "them as numbers, pass columns='categorical' and remainder='passthrough'. Or list the keys in columns."
        )


def _columns_of(X: Any, names: list[str], needed: Sequence[str]) -> dict[str, pa.ChunkedArray]:
    """The needed columns of X, given the names for all of its columns."""
    schema.check_present(names, needed, ignore_case=False)
    if isinstance(X, np.ndarray):
        X = pd.DataFrame(X, columns=names, dtype=object if X.dtype.kind in "OUST" else None, copy=False)
    elif isinstance(X, pd.DataFrame):
        X = X.copy(deep=False)
        X.columns = names
    headers = dict(zip(names, frames.column_names(X), strict=True))
    return dict(zip(needed, frames.read_columns(X, [headers[name] for name in needed]), strict=True))


class _OrderedTransformer(_Transformer):
    """A transformer whose rows may be ordered by columns of X."""

    def _fit(self, X: Any, y: Any, sample_weight: Any) -> None:
        encoder, table, _ = self._prepare(X, y, sample_weight)
        self.encoder_ = encoder.fit(pa.table(table))

    def _fit_transform(self, X: Any, y: Any, sample_weight: Any) -> NDArray[Any]:
        encoder, table, X = self._prepare(X, y, sample_weight)
        encoded = encoder.fit_transform(pa.table(table))
        self.encoder_ = encoder
        return self._result(encoded, X)


class CatBoostEncoder(_OrderedTransformer):
    """Ordered target encoding: in `fit_transform`, a row sees only the rows that are strictly earlier.

    Parameters
    ----------
    columns : list or "categorical", optional
        The keys, by name or position, with a tuple for a cross. "categorical" takes the columns of text, categories
        and booleans. By default every column. Neither takes those of `order_by` and `label_time`.
    remainder : {"drop", "passthrough"}
        With "passthrough", the columns of X that the encoder does not read follow the encodings.
    order_by : str, int, list or Shuffled, optional
        Columns of X. By default the order of the rows, which is refused if it follows y.
    label_time : str or int, optional
        A column of X.
    label_delay, half_life, refresh, refresh_offset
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

    _KIND = "catboost"

    def __init__(
        self,
        columns: Columns = None,
        *,
        remainder: Remainder = "drop",
        order_by: str | int | Sequence[str | int] | Shuffled | None = None,
        label_delay: Duration = None,
        label_time: str | int | None = None,
        half_life: HalfLife = None,
        refresh: Duration = None,
        refresh_offset: Duration = None,
        smoothing: Smoothing = 1.0,
        prior: Prior = "auto",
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
        self._fit(X, y, sample_weight)
        return self

    def fit_transform(self, X: Any, y: Any, sample_weight: Any = None) -> NDArray[Any]:
        """Fit, and encode the same rows for training."""
        return self._fit_transform(X, y, sample_weight)


class CountEncoder(_OrderedTransformer):
    """How common a category is or, with a half-life, how busy it has been lately. It does not read y.

    Parameters
    ----------
    columns, remainder
        As in `CatBoostEncoder`.
    order_by : str, int, list or Shuffled, optional
        Columns of X. With it, in `fit_transform`, a row counts only the rows that are strictly earlier.
    half_life, refresh, refresh_offset, missing, outputs, dtype
        As in `distenc.CountEncoder`.

    Attributes
    ----------
    encoder_ : distenc.CountEncoder
        The fitted encoder.

    Examples
    --------
    >>> from distenc.sklearn import CountEncoder
    >>> CountEncoder().fit_transform([["a"], ["a"], ["b"]]).tolist()
    [[2.0], [2.0], [1.0]]
    """

    _KIND = "count"

    def __init__(
        self,
        columns: Columns = None,
        *,
        remainder: Remainder = "drop",
        order_by: str | int | Sequence[str | int] | Shuffled | None = None,
        half_life: HalfLife = None,
        refresh: Duration = None,
        refresh_offset: Duration = None,
        missing: Missing = "category",
        outputs: CountOutputs = "count",
        dtype: Dtype = "float64",
    ) -> None:
        super().__init__(locals())

    def fit(self, X: Any, y: Any = None) -> CountEncoder:
        """Count the categories of X."""
        self._fit(X, None, None)
        return self

    def fit_transform(self, X: Any, y: Any = None) -> NDArray[Any]:
        """Fit, and encode the same rows for training."""
        return self._fit_transform(X, None, None)


class TargetEncoder(_Transformer):
    """Out-of-fold target encoding: in `fit_transform`, a row sees only the rows of the other folds.

    Parameters
    ----------
    columns : list or "categorical", optional
        The keys, by name or position, with a tuple for a cross. "categorical" takes the columns of text, categories
        and booleans. By default every column.
    remainder : {"drop", "passthrough"}
        With "passthrough", the columns of X that the encoder does not read follow the encodings.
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

    _KIND = "target"

    cv: Any

    def __init__(
        self,
        columns: Columns = None,
        *,
        remainder: Remainder = "drop",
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
        encoder, table, _ = self._prepare(X, y, sample_weight)
        self.encoder_ = encoder.fit(pa.table(table))
        return self

    def fit_transform(self, X: Any, y: Any, groups: Any = None, sample_weight: Any = None) -> NDArray[Any]:
        """Fit, and encode the same rows for training. `groups` has a value for each row."""
        encoder, table, X = self._prepare(X, y, sample_weight)
        rows = len(table[encoder.target[0]])
        if not isinstance(self.cv, Integral):
            encoder.fold_column = self._free_name("fold")
            table[encoder.fold_column] = pa.array(_folds(check_cv(self.cv).split(X, y, groups), rows))
        elif groups is not None:
            encoder.fold_by = self._free_name("groups")
            table[encoder.fold_by] = arrays.as_column("groups", groups, rows)
        encoded = encoder.fit_transform(pa.table(table))
        self.encoder_ = encoder
        return self._result(encoded, X)

    def _completed(self, arguments: dict[str, Any]) -> dict[str, Any]:
        if isinstance(self.cv, Integral):
            arguments["folds"] = checks.integer("cv", self.cv, least=2)
        return arguments


def _folds(splits: Any, rows: int) -> NDArray[np.int64]:
    """Each row's fold, from the splits of a splitter. It raises unless they are folds."""
    folds = np.zeros(rows, np.int64)
    times_tested = np.zeros(rows, np.int64)
    trains_on_the_rest = True
    for fold, (train, test) in enumerate(splits):
        is_tested = np.zeros(rows, bool)
        is_tested[test] = True
        is_trained_on = np.zeros(rows, bool)
        is_trained_on[train] = True
        folds[test] = fold
        times_tested += is_tested
        trains_on_the_rest &= bool((is_tested != is_trained_on).all())
    if not (trains_on_the_rest and (times_tested == 1).all()):
        raise InvalidValueError(
            "cv must test each row exactly once and train on all the others, as KFold and GroupKFold do. "
            "For rows in a time order, use CatBoostEncoder."
        )
    return folds
