"""Schemes: the rules for which rows a training row may see. Each kind of encoder with a target has one."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, ClassVar

from distenc.errors import InvalidValueError
from distenc.spec.as_text import AsText
from distenc.spec.shuffled import Shuffled
from distenc.spec.timing import Timing


@dataclass(frozen=True)
class Scheme(ABC):
    """A way to split rows: by `columns` or, if there are none, by a row's position in the frame."""

    columns: tuple[str, ...] = ()
    #: With a seed, the columns' hash is used in place of their values.
    seed: int | None = None

    #: Which of `parameters.ENCODERS` has this scheme.
    encoder: ClassVar[str]
    #: What error messages call the columns.
    role: ClassVar[str] = ""

    @classmethod
    @abstractmethod
    def of(cls, checked: Mapping[str, Any]) -> Scheme:
        """The scheme of an encoder with these checked parameters."""

    @property
    @abstractmethod
    def parameters(self) -> dict[str, Any]:
        """The parameters that give this scheme, as a user would write them."""

    @property
    def non_null_columns(self) -> tuple[str, ...]:
        """The columns that may hold no null. A hash takes nulls, and values that are compared do not."""
        return self.columns if self.seed is None else ()

    @property
    def has_clock(self) -> bool:
        """Whether rows are ordered by values, so that one batch can be later than another."""
        return False

    @property
    def default_prior(self) -> str:
        """What the prior "auto" stands for."""
        return "mean"


@dataclass(frozen=True)
class InSample(Scheme):
    """A row sees every row."""

    encoder = "mean"

    @classmethod
    def of(cls, checked: Mapping[str, Any]) -> InSample:
        return cls()

    @property
    def parameters(self) -> dict[str, Any]:
        return {}


@dataclass(frozen=True)
class Ordered(Scheme):
    """A row sees the rows that are strictly earlier."""

    timing: Timing = field(default_factory=Timing)
    #: The columns that were given as `AsText`. That moves no value, so a fit may go on with or without it.
    declared_text: tuple[str, ...] = field(default=(), compare=False)

    encoder = "catboost"
    role = "order"

    def __post_init__(self) -> None:
        if self.timing and len(self.non_null_columns) != 1:
            raise InvalidValueError(
                f"{self.timing.given_names[0]} needs order_by to be one column, of numbers, dates or timestamps."
            )

    @classmethod
    def of(cls, checked: Mapping[str, Any]) -> Ordered:
        order = checked["order_by"]
        timing = Timing.of(checked)
        if isinstance(order, Shuffled):
            return cls(order.columns, order.seed, timing)
        columns = order or ()
        declared_text = tuple(str(name) for name in columns if isinstance(name, AsText))
        return cls(tuple(map(str, columns)), None, timing, declared_text)

    @property
    def parameters(self) -> dict[str, Any]:
        names = [AsText(name) if name in self.declared_text else name for name in self.columns]
        order = _as_written(names) if self.seed is None else Shuffled(self.columns, self.seed)
        return {"order_by": order, **self.timing.parameters}

    @property
    def has_clock(self) -> bool:
        return bool(self.non_null_columns)

    @property
    def default_prior(self) -> str:
        """CatBoost's own, unless time has a part: the last few labels may then be most of the mean."""
        return "visible" if self.timing else "mean"


@dataclass(frozen=True)
class Folded(Scheme):
    """A row sees the rows of the other folds. Without a seed, the one column holds each row's fold."""

    folds: int = 5

    encoder = "target"
    role = "fold"

    @classmethod
    def of(cls, checked: Mapping[str, Any]) -> Folded:
        if checked["fold_column"] is None:
            return cls(checked["fold_by"] or (), checked["seed"], checked["folds"])
        if checked["fold_by"] is not None:
            raise InvalidValueError("fold_by and fold_column each decide the folds. Give only one.")
        return cls((checked["fold_column"],), None, checked["folds"])

    @property
    def parameters(self) -> dict[str, Any]:
        if self.seed is None:
            return {"folds": self.folds, "fold_by": None, "fold_column": self.columns[0], "seed": 0}
        return {"folds": self.folds, "fold_by": _as_written(self.columns), "fold_column": None, "seed": self.seed}

    @property
    def default_prior(self) -> str:
        return "visible"


def _as_written(names: Sequence[str]) -> str | list[str] | None:
    return names[0] if len(names) == 1 else list(names) or None


SCHEMES: dict[str, type[Scheme]] = {"catboost": Ordered, "target": Folded, "mean": InSample}
