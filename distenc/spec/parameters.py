"""The one list of the encoders' parameters.

The checks, the command line's flags, the Spark ML params and the defaults for older manifests all come from it. The
constructors' signatures are written out for editors, and a test holds them to this list.
"""

from __future__ import annotations

import inspect
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from enum import Enum, auto
from functools import partial
from typing import Any

from distenc import checks
from distenc.errors import DistencError, InvalidTypeError, InvalidValueError
from distenc.spec.as_text import AsText
from distenc.spec.durations import Duration, checked_duration, in_ticks
from distenc.spec.keys import Key, checked_key, checked_keys
from distenc.spec.shuffled import Shuffled
from distenc.spec.smoothings import checked_smoothing
from distenc.spec.visible import Visible

#: The kinds of encoder: `CatBoostEncoder`, `TargetEncoder`, `MeanEncoder`, `CountEncoder` and `HistoryEncoder`.
ENCODERS = ("catboost", "target", "mean", "count", "history")
#: Each half-life has sums and outputs of its own.
MOST_HALF_LIVES = 16
#: In place of a default, for a parameter that must be given.
REQUIRED = inspect.Parameter.empty
#: Each kind of output, and the end of its column's name.
SUFFIXES = {"mean": "te", "count": "count", "share": "share", "variance": "var", "woe": "woe"}
#: The kinds of output that a `HistoryEncoder` has in their place.
HISTORY_OUTPUTS = ("sum", "mean", "std", "ratio", "last", "since")

#: Takes a parameter's name and value, and returns the value in its one form, or raises.
Check = Callable[[str, Any], Any]


class Form(Enum):
    """How a parameter's value is typed on the command line."""

    TEXT = auto()
    INTEGER = auto()
    #: A number, a word, a duration, sigmoid(A,B) or visible(A).
    NUMBER_OR_WORD = auto()
    #: One of those for all keys or, in a config, a list of one for each key. In Python, that is a dict.
    BY_KEY = auto()
    #: Durations or "none", with commas between them.
    DURATIONS = auto()
    CHOICE = auto()
    #: Several choices, with commas between them.
    CHOICES = auto()
    #: Column names, with commas between them.
    NAMES = auto()
    #: Like names, and A+B is a cross.
    KEYS = auto()
    #: KEY=KEY, once for each pair.
    KEY_PAIRS = auto()
    #: One value for all targets, or TARGET=VALUE for each. In Python, the second is a dict.
    BY_TARGET = auto()


@dataclass(frozen=True, kw_only=True)
class Parameter:
    """One parameter of the encoders. Its flag is its name with dashes."""

    name: str
    #: For each kind of encoder that has this parameter, its default.
    defaults: Mapping[str, Any]
    check: Check
    #: For the flag and the Spark param, so it uses the syntax of neither.
    help: str
    form: Form
    #: What stands for the value in the command line's help.
    metavar: str | None = None
    choices: tuple[str, ...] = ()
    #: The name of its Spark ML param. None if the stages do without it.
    spark_name: str | None
    #: The argument of the scikit-learn transformers that stands for it. None if they do without it.
    sklearn_name: str | None
    #: Whether its value holds the names of columns, which scikit-learn's users may give by position.
    names_columns: bool = False

    def checked(self, value: Any) -> Any:
        """The value in its one form. None stays None where that is the default."""
        if value is None and None in self.defaults.values():
            return None
        if self.form is Form.BY_TARGET and isinstance(value, Mapping):
            return {target: self.checked(entry) for target, entry in value.items()}
        return self.check(self.name, value)


def _for_all(default: Any) -> dict[str, Any]:
    return dict.fromkeys(ENCODERS, default)


def _with_target(default: Any) -> dict[str, Any]:
    """The defaults of a parameter that the encoders with a target have."""
    return dict.fromkeys(("catboost", "target", "mean"), default)


def _with_order() -> dict[str, Any]:
    """The defaults of an optional parameter of the encoders whose rows may have an order."""
    return {"catboost": None, "count": None, "history": None}


def _one_of(*choices: str) -> dict[str, Any]:
    """The fields of a parameter that takes one of these words."""
    return {"check": partial(checks.choice, choices=choices), "form": Form.CHOICE, "choices": choices}


def _check_target(name: str, value: Any) -> tuple[str, ...]:
    """Refuse the labels themselves. A series or an array passes only if it lists different names."""
    is_lazy = type(value).__module__.startswith(("dask", "pyspark")) or type(value).__name__ == "Expr"
    if not is_lazy:
        try:
            return checks.names(name, value)
        except DistencError:
            if not (checks.is_listing(value) and hasattr(value, "shape")):
                raise
    raise InvalidTypeError(
        "target takes the name of a column of the frame, and not its values. To pass X and y apart, take the "
        "encoders of distenc.sklearn."
    )


def _check_order(name: str, value: Any) -> tuple[str, ...] | Shuffled:
    if isinstance(value, Shuffled):
        return value
    given = checks.as_list(value)
    declared = [column for column in given if isinstance(column, AsText)]
    return tuple(AsText(column) if column in declared else column for column in checks.names(name, given))


def _check_above_zero(name: str, value: Any) -> Duration:
    duration = checked_duration(name, value)
    if not in_ticks(duration):
        raise InvalidValueError(f"{name} must be above 0, not {value!r}.")
    return duration


def _check_half_life(name: str, value: Any) -> Duration | tuple[Duration | None, ...] | None:
    listed = tuple(None if item is None else _check_above_zero(name, item) for item in checks.as_list(value))
    if not 0 < len(listed) <= MOST_HALF_LIVES or len(set(listed)) < len(listed):
        raise InvalidValueError(f"half_life must list 1 to {MOST_HALF_LIVES} half-lives and none twice, not {value!r}.")
    return listed[0] if len(listed) == 1 else listed


def _check_prior(name: str, value: Any) -> float | Visible | str:
    if isinstance(value, Visible) or value in ("auto", "mean", "visible"):
        return value
    return checks.number(name, value, expected="a number, 'auto', 'mean', 'visible' or a Visible")


def _check_outputs(name: str, value: Any) -> tuple[str, ...]:
    kinds = tuple(checks.text("Each of outputs", kind, "a word, such as 'mean'") for kind in checks.as_list(value))
    if not kinds or len(set(kinds)) < len(kinds):
        raise InvalidValueError(f"outputs must list at least one output and none twice, not {value!r}.")
    return kinds


def _check_parents(name: str, value: Any) -> dict[Key, Key]:
    if not isinstance(value, Mapping):
        raise InvalidTypeError(f"parents must be a dict, such as {{'city': 'region'}}, not {value!r}.")
    check_key = partial(checked_key, "Each key in parents")
    return {check_key(child): check_key(parent) for child, parent in value.items()}


def _check_classes(name: str, value: Any) -> list[Any]:
    if not checks.is_listing(value):
        raise InvalidTypeError(f"classes must be a list, not {value!r}.")
    return list(value)


def _check_dtype(name: str, value: Any) -> str:
    import numpy as np

    if isinstance(value, np.dtype) or value in (np.float32, np.float64):
        value = np.dtype(value).name
    return checks.choice(name, value, ("float64", "float32"))


_LIST = [
    Parameter(
        name="columns",
        defaults=_for_all(REQUIRED),
        check=lambda _, value: checked_keys(value),
        help="The keys. Each is a column, or a cross of several.",
        form=Form.KEYS,
        metavar="A,B,A+B",
        spark_name="inputCols",
        sklearn_name="columns",
        names_columns=True,
    ),
    Parameter(
        name="target",
        defaults=_with_target(REQUIRED),
        check=_check_target,
        help="One or more columns of numbers, booleans, or text with two classes.",
        form=Form.NAMES,
        spark_name="labelCol",
        sklearn_name="y",
    ),
    Parameter(
        name="values",
        defaults={"history": REQUIRED},
        check=checks.names,
        help="The columns of numbers that describe a row, and are known at its own time.",
        form=Form.NAMES,
        spark_name="valueCols",
        sklearn_name=None,
    ),
    Parameter(
        name="order_by",
        defaults=_with_order() | {"history": REQUIRED},
        check=_check_order,
        help="A row sees only rows that are earlier in these columns.",
        form=Form.NAMES,
        spark_name="orderCol",
        sklearn_name="order_by",
        names_columns=True,
    ),
    Parameter(
        name="label_delay",
        defaults={"catboost": None},
        check=checked_duration,
        help="A label is known so long after its row, as in 7d.",
        form=Form.NUMBER_OR_WORD,
        metavar="TIME",
        spark_name="labelDelay",
        sklearn_name="label_delay",
    ),
    Parameter(
        name="label_time",
        defaults={"catboost": None},
        check=checks.text,
        help="The column that says when each label is known.",
        form=Form.TEXT,
        metavar="NAME",
        spark_name="labelTimeCol",
        sklearn_name="label_time",
        names_columns=True,
    ),
    Parameter(
        name="half_life",
        defaults=_with_order(),
        check=_check_half_life,
        help="A row's weight halves in this time, as in 30d. Each of several gives outputs of its own.",
        form=Form.DURATIONS,
        metavar="TIME,none",
        spark_name="halfLife",
        sklearn_name="half_life",
    ),
    Parameter(
        name="refresh",
        defaults=_with_order(),
        check=_check_above_zero,
        help="The served model is updated so often, as in 1d. Training rows then see only what it would have.",
        form=Form.NUMBER_OR_WORD,
        metavar="TIME",
        spark_name="refresh",
        sklearn_name="refresh",
    ),
    Parameter(
        name="refresh_offset",
        defaults=_with_order(),
        check=checked_duration,
        help="The updates are so long after midnight, or after a multiple of the refresh, as in 5h.",
        form=Form.NUMBER_OR_WORD,
        metavar="TIME",
        spark_name="refreshOffset",
        sklearn_name="refresh_offset",
    ),
    Parameter(
        name="folds",
        defaults={"target": 5},
        check=partial(checks.integer, least=2),
        help="How many folds the hash makes.",
        form=Form.INTEGER,
        spark_name="numFolds",
        sklearn_name="cv",
    ),
    Parameter(
        name="fold_by",
        defaults={"target": None},
        check=checks.names,
        help="The columns to hash into folds.",
        form=Form.NAMES,
        spark_name="foldBy",
        sklearn_name="groups",
    ),
    Parameter(
        name="fold_column",
        defaults={"target": None},
        check=checks.text,
        help="The column that holds each row's fold, in place of a hash.",
        form=Form.TEXT,
        metavar="NAME",
        spark_name="foldCol",
        sklearn_name="cv",
    ),
    Parameter(
        name="seed",
        defaults={"target": 0},
        check=checks.integer,
        help="Another seed gives other folds.",
        form=Form.INTEGER,
        spark_name="seed",
        sklearn_name="seed",
    ),
    Parameter(
        name="smoothing",
        defaults={"catboost": 1.0, "target": "auto", "mean": 0.0},
        check=checked_smoothing,
        help="The prior's weight in rows, auto, or a sigmoid. There may be one for each key.",
        form=Form.BY_KEY,
        metavar="M|auto|sigmoid(MIDPOINT,WIDTH)",
        spark_name="smoothing",
        sklearn_name="smoothing",
    ),
    Parameter(
        name="prior",
        defaults={"catboost": "auto", "target": "visible", "mean": "mean"},
        check=_check_prior,
        help="What a value is drawn toward. auto is mean in a plain order, and visible where time has a part.",
        form=Form.NUMBER_OR_WORD,
        metavar="P|auto|mean|visible|visible(P)",
        spark_name="prior",
        sklearn_name="prior",
    ),
    Parameter(
        name="min_count",
        defaults={"catboost": 2, "target": 1, "mean": 1},
        check=partial(checks.integer, least=0),
        help="A category with fewer labelled rows gets the prior.",
        form=Form.INTEGER,
        spark_name="minCount",
        sklearn_name="min_count",
    ),
    Parameter(
        name="unseen",
        defaults=_with_target("prior"),
        **_one_of("prior", "null", "error"),
        help="What a new category gets.",
        spark_name="unseen",
        sklearn_name="unseen",
    ),
    Parameter(
        name="missing",
        defaults=_for_all("category"),
        **_one_of("category", "prior", "null", "error"),
        help="What a null key gets.",
        spark_name="missing",
        sklearn_name="missing",
    ),
    Parameter(
        name="weight",
        defaults=_with_target(None),
        check=checks.text,
        help="A column of weights, from 0 up.",
        form=Form.TEXT,
        metavar="NAME",
        spark_name="weightCol",
        sklearn_name="sample_weight",
    ),
    Parameter(
        name="outputs",
        defaults=_with_target("mean") | {"count": "count", "history": "mean"},
        check=_check_outputs,
        help=f"Any of {', '.join(SUFFIXES)}. Of a history, any of {', '.join(HISTORY_OUTPUTS)}.",
        form=Form.CHOICES,
        spark_name="outputs",
        sklearn_name="outputs",
    ),
    Parameter(
        name="parents",
        defaults=_with_target(None),
        check=_check_parents,
        help="For a key, another one whose value in the same row is its prior.",
        form=Form.KEY_PAIRS,
        metavar="KEY=PARENT",
        spark_name="parents",
        sklearn_name="parents",
        names_columns=True,
    ),
    Parameter(
        name="target_type",
        defaults=_with_target("auto"),
        check=partial(checks.choice, choices=("auto", "multiclass")),
        help="With multiclass, each class has an output.",
        form=Form.BY_TARGET,
        metavar="[TARGET=]TYPE",
        spark_name="targetType",
        sklearn_name="target_type",
    ),
    Parameter(
        name="positive",
        defaults=_with_target(None),
        check=partial(checks.text, expected="a class of a text target"),
        help="The class of a text target that counts as 1.",
        form=Form.BY_TARGET,
        metavar="[TARGET=]CLASS",
        spark_name="positive",
        sklearn_name="positive",
    ),
    Parameter(
        name="classes",
        defaults=_with_target(None),
        check=_check_classes,
        help="All classes of the target. By default those of the fit.",
        form=Form.BY_TARGET,
        metavar="[TARGET=]A,B",
        spark_name="classes",
        sklearn_name="classes",
    ),
    Parameter(
        name="prefix",
        defaults=_for_all(""),
        check=partial(checks.text, expected="text"),
        help="Put before every output's name.",
        form=Form.TEXT,
        spark_name=None,  # the stages have outputCols
        sklearn_name=None,  # the transformers return an array
    ),
    Parameter(
        name="dtype",
        defaults=_for_all("float64"),
        check=_check_dtype,
        help="The outputs' type.",
        form=Form.CHOICE,
        choices=("float64", "float32"),
        spark_name="dtype",
        sklearn_name="dtype",
    ),
]
PARAMETERS = {parameter.name: parameter for parameter in _LIST}


def of_encoder(encoder: str) -> list[Parameter]:
    """The parameters that one of `ENCODERS` has."""
    return [parameter for parameter in _LIST if encoder in parameter.defaults]


def with_defaults(encoder: str, values: Mapping[str, Any]) -> dict[str, Any]:
    """All parameters of one of `ENCODERS`: the given values, and the default of any that an older release lacked."""
    return {one.name: values.get(one.name, one.defaults[encoder]) for one in of_encoder(encoder)}


def checked(encoder: str, values: Mapping[str, Any]) -> dict[str, Any]:
    """The parameters of one of `ENCODERS`, each checked alone. `Recipe` checks how they go together."""
    return {parameter.name: parameter.checked(values[parameter.name]) for parameter in of_encoder(encoder)}
