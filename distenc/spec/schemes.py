"""Schemes: the rules for which rows a training row may see. Each kind of encoder with a target has one."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, ClassVar

from distenc.errors import InvalidValueError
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
    def _written_columns(self) -> str | list[str] | None:
        return self.columns[0] if len(self.columns) == 1 else list(self.columns) or None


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
        return cls(order or (), None, timing)

    @property
    def parameters(self) -> dict[str, Any]:
        order = self._written_columns if self.seed is None else Shuffled(self.columns, self.seed)
        return {"order_by": order, **self.timing.parameters}

    @property
    def has_clock(self) -> bool:
        return bool(self.non_null_columns)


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
        return {"folds": self.folds, "fold_by": self._written_columns, "fold_column": None, "seed": self.seed}


SCHEMES: dict[str, type[Scheme]] = {"catboost": Ordered, "target": Folded, "mean": InSample}
