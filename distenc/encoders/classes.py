"""The encoders. Those with a target differ only in which rows a training row may see."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any, Literal, get_args

from distenc.encoders.ordered import Duration as Duration
from distenc.encoders.ordered import HalfLife as HalfLife
from distenc.encoders.ordered import OrderedEncoder
from distenc.encoders.reading import ReadsMeans
from distenc.encoders.single import SingleEncoder
from distenc.naming import public
from distenc.spec.keys import Key, Member
from distenc.spec.recipe import Recipe
from distenc.spec.shuffled import Shuffled
from distenc.spec.visible import Visible
from distenc.stats.sigmoid import Sigmoid

Columns = Member | Iterable[Member | Key]
Smoothing = float | Sigmoid | Literal["auto"] | Mapping[Any, Any]
Prior = float | Visible | Literal["auto", "mean", "visible"]
Unseen = Literal["prior", "null", "error"]
Missing = Literal["category", "prior", "null", "error"]
Output = Literal["mean", "count", "share", "variance", "woe"]
Outputs = Output | Sequence[Output]
Parents = Mapping[Any, Member | Key] | None
TargetType = Literal["auto", "multiclass"] | Mapping[str, Literal["auto", "multiclass"]]
Positive = str | Mapping[str, str] | None
Classes = Sequence[str | int] | Mapping[str, Sequence[str | int]] | None
Dtype = Literal["float64", "float32"]
CountOutputs = Literal["count", "share"] | Sequence[Literal["count", "share"]]
HistoryOutput = Literal["sum", "mean", "std", "ratio", "last", "since"]
HistoryOutputs = HistoryOutput | Sequence[HistoryOutput]


class _TakesOrder(OrderedEncoder, SingleEncoder):
    """An encoder that has the parameters of an order in time."""

    order_by: str | Sequence[str] | Shuffled | None
    half_life: HalfLife
    refresh: Duration
    refresh_offset: Duration


class _EncodesTarget(SingleEncoder, ReadsMeans):
    """An encoder that has a target."""

    target: Any
    target_type: Any


@public
class CatBoostEncoder(_TakesOrder, _EncodesTarget):
    """Ordered target encoding: a training row sees only the rows that are strictly earlier.

    Parameters
    ----------
    columns : list or str
        The keys: a column's name, a `Binned` column, or a tuple of those for their cross. One name needs no list.
    target : str or list of str
        Columns of numbers, booleans, or text with two classes. Nulls are rows without a label.
    order_by : str, list of str or Shuffled, optional
        Columns of numbers, dates, timestamps, or their ISO text. `AsText` admits other text. Rows that tie do not see
        each other. Without it the row order is used, unless that follows the label. Spark has none, and refuses.
    label_delay : str, timedelta or float, optional
        A row sees a label only if it comes more than this long after the label's row: "7d", or a number for an
        order of numbers. Like the next four, it needs `order_by` to be one column of numbers, dates or timestamps.
    label_time : str, optional
        In place of `label_delay`, a column with the time at which each label is known. Every label needs one.
    half_life : str, timedelta or float, or a list of those, optional
        A label's weight halves for each such time since its row. `smoothing` must be a number above 0.
        ``[None, "7d"]`` gives both ``city_te``, which does not fade, and ``city_te_7d``.
    refresh : str, timedelta or float, optional
        How often the served model is updated, such as "1d". A training row then gets just what `transform`
        would have given it with the model of the last update.
    refresh_offset : str, timedelta or float, optional
        The updates are this long after each multiple of `refresh`, counted from 1970 or from 0.
    smoothing : float, Sigmoid, "auto" or dict
        A number m gives ``(sum + m * prior) / (count + m)``. "auto" chooses an m for each key. A dict has one of those
        for each key, as `smoothing_` does. A key that it lacks gets the default.
    prior : float, "auto", "mean", "visible" or Visible
        "mean" is the mean of all labels, and in a later batch of those before it. "visible" is the mean of those that
        the row may see, or null if it sees none, and ``Visible(0.5)`` has 0.5 in place of that null. "auto" is
        "visible" with late labels, a `half_life` or a `refresh`, and else "mean".
    min_count : int
        At scoring, and with `refresh` in training too, a category with fewer labelled rows gets the prior.
    unseen : {"prior", "null", "error"}
        What `transform` does with a category that had no labelled row. With `refresh`, "null" holds in training too.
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

    label_delay: Duration
    label_time: str | None

    def __init__(
        self,
        columns: Columns,
        target: str | Sequence[str],
        *,
        order_by: str | Sequence[str] | Shuffled | None = None,
        label_delay: Duration = None,
        label_time: str | None = None,
        half_life: HalfLife = None,
        refresh: Duration = None,
        refresh_offset: Duration = None,
        smoothing: Smoothing = 1.0,
        prior: Prior = "auto",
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


@public
class TargetEncoder(_EncodesTarget):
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
class MeanEncoder(_EncodesTarget):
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


@public
class CountEncoder(_TakesOrder):
    """How common a category is or, with a half-life, how busy it has been lately. It needs no target.

    Parameters
    ----------
    columns, prefix, dtype
        As in `CatBoostEncoder`.
    order_by : str, list of str or Shuffled, optional
        With it, a training row counts only the rows that are strictly earlier. Without, every row counts all rows.
    half_life, refresh, refresh_offset
        As in `CatBoostEncoder`. They need `order_by` to be one column of numbers, dates or timestamps.
    missing : {"category", "prior", "null", "error"}
        What a row gets if a column of the key is null. "prior" gives 0, as an unseen category has.
    outputs : str or list of str
        "count" gives ``city_n``, the category's rows. "share" gives ``city_freq``, that over all rows.

    Examples
    --------
    >>> import distenc, pandas as pd
    >>> frame = pd.DataFrame({"k": ["a", "a", "b", "a"], "t": [1, 2, 3, 4]})
    >>> distenc.CountEncoder(["k"]).fit_transform(frame)["k_n"].tolist()
    [3.0, 3.0, 1.0, 3.0]
    >>> distenc.CountEncoder(["k"], order_by="t", half_life=1).fit_transform(frame)["k_n"].tolist()
    [0.0, 0.5, 0.0, 0.375]
    """

    _KIND = "count"

    def __init__(
        self,
        columns: Columns,
        *,
        order_by: str | Sequence[str] | Shuffled | None = None,
        half_life: HalfLife = None,
        refresh: Duration = None,
        refresh_offset: Duration = None,
        missing: Missing = "category",
        outputs: CountOutputs = "count",
        prefix: str = "",
        dtype: Dtype = "float64",
    ) -> None:
        super().__init__(locals())


@public
class HistoryEncoder(_TakesOrder):
    """What a category's earlier rows were like, in columns of numbers that are known at once. It needs no target.

    Nothing is shrunk, and null values are passed over. Where a row sees nothing, its sum is 0 and the rest is null.

    Parameters
    ----------
    columns, prefix, dtype
        As in `CatBoostEncoder`.
    values : str or list of str
        Columns of numbers or booleans, such as an amount. A label belongs in a `CatBoostEncoder`.
    order_by : str, list of str or Shuffled
        A training row sees only the rows that are strictly earlier. "last" and "since" need one column of numbers,
        dates or timestamps.
    half_life, refresh, refresh_offset
        As in `CatBoostEncoder`. A half-life has no part in "last" and "since".
    missing : {"category", "prior", "null", "error"}
        What a row gets if a column of the key is null. "prior" gives what an unseen category has.
    outputs : str or list of str
        Any of "sum", "mean", "std" (of the population, from two values on), "ratio" (the row's own value over the
        mean) and "last" (the latest value, or the mean of those that tie), which give ``card_amount_sum`` and so on.
        "since" gives ``card_since``: the time since the category's latest row, in seconds for dates and timestamps.
        For "ratio" and "since", a scored row needs its own value and time.

    Examples
    --------
    >>> import distenc, pandas as pd
    >>> frame = pd.DataFrame({"k": "a", "t": [1, 2, 11, 12], "v": [10, 30, 20, 40]})
    >>> encoder = distenc.HistoryEncoder(["k"], "v", order_by="t", outputs=["ratio", "since"])
    >>> encoder.fit_transform(frame)["k_v_ratio"].tolist()
    [nan, 3.0, 1.0, 2.0]
    >>> encoder.transform_row({"k": "a", "t": 15, "v": 50})
    {'k_v_ratio': 2.0, 'k_since': 3.0}
    """

    _KIND = "history"

    values: str | Sequence[str]

    def __init__(
        self,
        columns: Columns,
        values: str | Sequence[str],
        *,
        order_by: str | Sequence[str] | Shuffled,
        half_life: HalfLife = None,
        refresh: Duration = None,
        refresh_offset: Duration = None,
        missing: Missing = "category",
        outputs: HistoryOutputs = "mean",
        prefix: str = "",
        dtype: Dtype = "float64",
    ) -> None:
        super().__init__(locals())


AnyEncoder = CatBoostEncoder | TargetEncoder | MeanEncoder | CountEncoder | HistoryEncoder
#: The class of each of `parameters.ENCODERS`.
CLASSES: dict[str, type[AnyEncoder]] = {one._KIND: one for one in get_args(AnyEncoder)}


def encoder_of(recipe: Recipe) -> AnyEncoder:
    """The unfitted encoder that has a recipe."""
    return CLASSES[recipe.encoder](**recipe.parameters)
