"""The encoders. They differ only in which rows a training row may see."""

import os
from collections.abc import Iterable, Mapping, Sequence
from datetime import date, timedelta
from typing import Any, Literal, cast

from distenc import errors
from distenc.backends import Backend, backend_for
from distenc.encoders import preparation
from distenc.encoders.base import Encoder, Frame
from distenc.encoders.dask_guards import dask_is_inferring_meta, refuse_partition, shape_of_result
from distenc.errors import InvalidValueError, NotLaterError
from distenc.model import journal
from distenc.model.model import Model
from distenc.naming import public
from distenc.spec.keys import Key, Member
from distenc.spec.shuffled import Shuffled
from distenc.stats.sigmoid import Sigmoid
from distenc.storage.model_folders import ModelFolder

Columns = Iterable[Member | Key]
Smoothing = float | Sigmoid | Literal["auto"]
Prior = float | Literal["mean", "visible"]
Unseen = Literal["prior", "null", "error"]
Missing = Literal["category", "prior", "null", "error"]
Output = Literal["mean", "count", "share", "variance", "woe"]
Outputs = Output | Sequence[Output]
Parents = Mapping[Any, Member | Key] | None
TargetType = Literal["auto", "multiclass"] | Mapping[str, Literal["auto", "multiclass"]]
Positive = str | Mapping[str, str] | None
Classes = Sequence[str | int] | Mapping[str, Sequence[str | int]] | None
Dtype = Literal["float64", "float32"]
Duration = str | timedelta | float | None


@public
class CatBoostEncoder(Encoder):
    """Ordered target encoding: a training row sees only the rows that are strictly earlier.

    Parameters
    ----------
    columns : list
        The keys: a column's name, a `Binned` column, or a tuple of those for their cross.
    target : str or list of str
        Columns of numbers, booleans, or text with two classes. Nulls are rows without a label.
    order_by : str, list of str or Shuffled, optional
        Columns of numbers, dates, timestamps or text. Rows that tie do not see each other.
        Without it the row order is used. Spark has none, and its `fit_transform` refuses.
    label_delay : str, timedelta or float, optional
        A row sees a label only if it comes more than this long after the label's row: "7d", or a number for an
        order of numbers. Like the next two, it needs `order_by` to be one column of numbers, dates or timestamps.
    label_time : str, optional
        In place of `label_delay`, a column with the time at which each label is known. A null leaves it out.
    half_life : str, timedelta or float, optional
        A label's weight halves for each such time since its row. `smoothing` must be a number above 0.
    smoothing : float, Sigmoid or "auto"
        A number m gives ``(sum + m * prior) / (count + m)``. "auto" chooses an m for each key.
    prior : float, "mean" or "visible"
        "mean" is the mean of all labels. "visible" is the mean of those that the row may see.
        With a number or "visible", and a fixed smoothing, no hidden label moves a value.
    min_count : int
        At scoring, a category with fewer labelled rows gets the prior.
    unseen : {"prior", "null", "error"}
        What `transform` does with a category that had no labelled row.
    missing : {"category", "prior", "null", "error"}
        What a row gets if a column of the key is null.
    weight : str, optional
        A column of weights, from 0 up. `min_count`, "count" and "share" still count rows.
    outputs : str or list of str
        Any of "mean", "count", "share", "variance" and "woe".
    parents : dict, optional
        For a key, another one whose value in the same row is its prior.
    target_type : {"auto", "multiclass"}
        "multiclass" gives an output for each class. Like the next two, it may be a dict by target.
    positive : str, optional
        The class of a text target that counts as 1. By default the last in sort order.
    classes : list, optional
        All classes of the target. By default those of the first fit.
    prefix : str
        Put before every output's name.
    dtype : {"float64", "float32"}
        The outputs' type. Sums are always 64-bit.

    Examples
    --------
    >>> import distenc, pandas as pd
    >>> frame = pd.DataFrame({"k": ["a", "a", "a", "b"], "y": [1, 0, 1, 0]})
    >>> encoder = distenc.CatBoostEncoder(["k"], "y")
    >>> encoder.fit_transform(frame)["k_te"].tolist()
    [0.5, 0.75, 0.5, 0.5]
    >>> encoder.transform(pd.DataFrame({"k": ["a", "new"]}))["k_te"].tolist()
    [0.625, 0.5]
    """

    _KIND = "catboost"

    order_by: str | Sequence[str] | Shuffled | None
    label_delay: Duration
    label_time: str | None
    half_life: Duration

    def __init__(
        self,
        columns: Columns,
        target: str | Sequence[str],
        *,
        order_by: str | Sequence[str] | Shuffled | None = None,
        label_delay: Duration = None,
        label_time: str | None = None,
        half_life: Duration = None,
        smoothing: Smoothing = 1.0,
        prior: Prior = "mean",
        min_count: int = 2,
        unseen: Unseen = "prior",
        missing: Missing = "category",
        weight: str | None = None,
        outputs: Outputs = "mean",
        parents: Parents = None,
        target_type: TargetType = "auto",
        positive: Positive = None,
        classes: Classes = None,
        prefix: str = "",
        dtype: Dtype = "float64",
    ) -> None:
        super().__init__(locals())

    def partial_fit_transform(
        self, frame: Frame, batch_id: str | int | date | None = None, *, partition_info: object = None
    ) -> Frame:
        """Add a batch, and give its rows training values that continue from the fit so far.

        With strict settings, the values equal those of one `fit_transform` on all batches. With
        others they cannot, and there is a warning.

        Parameters
        ----------
        frame : pandas, Polars, Dask or Spark DataFrame, Arrow table, or Files
            Each row must be later, by ``order_by``, than every row so far. It may have no rows, or no labels.
        batch_id : str, int or date, optional
            Is added to `batches_`. One that is there already is refused.
        partition_info
            Not for callers. Dask's ``map_partitions`` passes it, and is refused.

        Returns
        -------
        A frame of the same kind, with `output_columns` after its own.

        Examples
        --------
        >>> import distenc, pandas as pd
        >>> encoder = distenc.CatBoostEncoder(["k"], "y", order_by="day", prior=0.5)
        >>> for day in (1, 2):
        ...     batch = pd.DataFrame({"k": ["a"], "y": [1], "day": day})
        ...     print(encoder.partial_fit_transform(batch, day)["k_te"].tolist())
        [0.5]
        [0.75]
        """
        refuse_partition(partition_info, "partial_fit_transform")
        if dask_is_inferring_meta():
            return shape_of_result(frame, self._recipe())
        backend = backend_for(frame)
        checked_id = journal.checked_id(batch_id)
        if not self._recipe().scheme.has_clock:
            raise InvalidValueError(
                "Training values can only continue from earlier batches in a real order. Give order_by a time or "
                "another rising column: neither the row order nor Shuffled tells which batch is later."
            )
        with self._changing_fit() as new_folders:
            history = self._model
            model, encoded = self._continue_scan(backend, checked_id)
            self._advance_to(model, checked_id)
            earlier_folders = history.work_folders if history else set()
            return cast(Frame, backend.keeping_folders(encoded, new_folders | earlier_folders))

    def _continue_scan(self, backend: Backend, batch_id: journal.BatchId | None) -> tuple[Model, Any]:
        """The model after a batch, and the batch's training values."""
        history = self._model
        if history and history.journal.find(batch_id):
            raise InvalidValueError(
                f"The encoder holds the batch {batch_id!r} already, so its rows would see their own labels. "
                "To get its training values again, load a version from before it."
            )
        recipe = preparation.for_batch(backend, self._recipe(), history, training_values=True)
        if recipe.prior == "mean" or recipe.smoothing == "auto":
            errors.warn(
                "With prior='mean' or smoothing='auto', every label moves every value, so batches do not get the "
                "values of one backfill. For that, take a number or 'visible' as the prior, and a fixed smoothing."
            )
        try:
            return backend.fit_ordered(recipe, history)
        except NotLaterError as error:
            if history and history.journal.may_hold_rows_of(batch_id):
                raise journal.counted_twice(batch_id) from error
            raise


@public
class TargetEncoder(Encoder):
    """Out-of-fold target encoding: a training row sees only the rows of the other folds.

    Parameters
    ----------
    columns, target, smoothing, prior, unseen, missing, weight, outputs, parents, prefix, dtype
        As in `CatBoostEncoder`.
    target_type, positive, classes
        Likewise.
    folds : int
        How many folds the hash makes.
    fold_by : str or list of str, optional
        The columns to hash. Rows that agree in them share a fold.
    fold_column : str, optional
        A column that holds each row's fold, in place of the hash. With neither this nor `fold_by`,
        the row's position is hashed. Spark has none, and its `fit_transform` refuses.
    seed : int
        Another seed gives other folds.
    min_count : int
        A row that sees fewer labelled rows of its category gets the prior, in training and scoring.

    Examples
    --------
    >>> import distenc, pandas as pd
    >>> frame = pd.DataFrame({"k": ["a", "a", "a", "b"], "y": [1, 0, 1, 0], "f": [0, 0, 1, 1]})
    >>> encoder = distenc.TargetEncoder(["k"], "y", fold_column="f", smoothing=1.0)
    >>> encoder.fit_transform(frame)["k_te"].tolist()
    [0.75, 0.75, 0.5, 0.5]
    """

    _KIND = "target"

    folds: int
    fold_by: str | Sequence[str] | None
    fold_column: str | None
    seed: int

    def __init__(
        self,
        columns: Columns,
        target: str | Sequence[str],
        *,
        folds: int = 5,
        fold_by: str | Sequence[str] | None = None,
        fold_column: str | None = None,
        seed: int = 0,
        smoothing: Smoothing = "auto",
        prior: Prior = "visible",
        min_count: int = 1,
        unseen: Unseen = "prior",
        missing: Missing = "category",
        weight: str | None = None,
        outputs: Outputs = "mean",
        parents: Parents = None,
        target_type: TargetType = "auto",
        positive: Positive = None,
        classes: Classes = None,
        prefix: str = "",
        dtype: Dtype = "float64",
    ) -> None:
        super().__init__(locals())


@public
class MeanEncoder(Encoder):
    """In-sample target encoding: a training row sees every row, itself too. **It leaks the label.**

    Use it for reports, or fit it on rows that the learner never trains on.

    Parameters
    ----------
    columns, target, smoothing, prior, unseen, missing, weight, outputs, parents, prefix, dtype
        As in `CatBoostEncoder`.
    target_type, positive, classes
        Likewise.
    min_count : int
        A category with fewer labelled rows gets the prior.

    Examples
    --------
    >>> import distenc, pandas as pd
    >>> frame = pd.DataFrame({"k": [7, 7, 8], "y": [10, 20, 11]})
    >>> distenc.MeanEncoder(["k"], "y").fit_transform(frame)["k_te"].tolist()
    [15.0, 15.0, 11.0]
    """

    _KIND = "mean"

    def __init__(
        self,
        columns: Columns,
        target: str | Sequence[str],
        *,
        smoothing: Smoothing = 0.0,
        prior: Prior = "mean",
        min_count: int = 1,
        unseen: Unseen = "prior",
        missing: Missing = "category",
        weight: str | None = None,
        outputs: Outputs = "mean",
        parents: Parents = None,
        target_type: TargetType = "auto",
        positive: Positive = None,
        classes: Classes = None,
        prefix: str = "",
        dtype: Dtype = "float64",
    ) -> None:
        super().__init__(locals())


AnyEncoder = CatBoostEncoder | TargetEncoder | MeanEncoder
#: The class of each of `parameters.ENCODERS`.
CLASSES: dict[str, type[AnyEncoder]] = {one._KIND: one for one in (CatBoostEncoder, TargetEncoder, MeanEncoder)}


def load(path: str | os.PathLike[str], *, version: int | None = None) -> AnyEncoder:
    """Read an encoder that `save` wrote. It scores on any engine, and loading needs none.

    Parameters
    ----------
    path : str or path
        The model's folder: a local path or any fsspec URL.
    version : int, optional
        Which save to read, counted from 1. By default the newest.

    Examples
    --------
    >>> import distenc, pandas as pd
    >>> frame = pd.DataFrame({"k": ["a", "b"], "y": [1, 0]})
    >>> distenc.MeanEncoder(["k"], "y").fit(frame).save("memory://models/example")
    >>> distenc.load("memory://models/example")
    MeanEncoder(columns=['k'], target='y')
    """
    return load_from(ModelFolder.of(path), version)


def load_from(folder: ModelFolder, version: int | None = None) -> AnyEncoder:
    """The encoder whose parameters and fit are those of a saved version, by default the newest."""
    newest = folder.choose()
    model = folder.load(newest if version is None else folder.choose(version))
    encoder = CLASSES[model.recipe.scheme.encoder](**model.recipe.parameters)
    encoder._model = model
    encoder._seen_versions = {folder.place.url: newest}
    return encoder
