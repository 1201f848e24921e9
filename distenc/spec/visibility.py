"""Visibilities: the rules for which rows a training row may see. Each kind of encoder with a target has one.

What a row sees is always built by merging the sums of *cells*, and never by taking some out of a total. A cell is the
rows of one category in one block of the order, or in one fold.
"""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, ClassVar, NamedTuple

import numpy as np
from numpy.typing import NDArray

from distenc.errors import InvalidValueError
from distenc.kernels.arrays import Codes, Floats
from distenc.spec.as_text import AsText
from distenc.spec.keys import CellKey, Derived, Key
from distenc.spec.shuffled import Shuffled
from distenc.spec.timing import Timing
from distenc.stats.statistics import Statistics, group

#: The key without members. All rows have its one category, so its sums are those of all labels.
ALL_ROWS: Key = ()


class CodedCells(NamedTuple):
    """One key's cells in all shards, from the earliest block to the latest."""

    #: Its categories by code, with zeros as their sums.
    categories: Statistics
    #: For each cell, the code of its category, its block, and its sums.
    codes: Codes
    blocks: NDArray[np.int64]
    sums: Floats


@dataclass(frozen=True)
class Visibility(ABC):
    """Who sees whom: by `columns` or, if there are none, by a row's position in the frame."""

    columns: tuple[str, ...] = ()
    #: With a seed, the columns' hash is used in place of their values.
    seed: int | None = None
    timing: Timing = field(default_factory=Timing, kw_only=True)

    #: Which of `parameters.ENCODERS` has this visibility.
    encoder: ClassVar[str]
    #: What error messages call the columns.
    role: ClassVar[str] = ""

    @classmethod
    @abstractmethod
    def of(cls, checked: Mapping[str, Any]) -> Visibility:
        """The visibility of an encoder with these checked parameters."""

    @property
    @abstractmethod
    def parameters(self) -> dict[str, Any]:
        """The parameters that give this visibility, as a user would write them."""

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

    def cell_key(self, key: Key) -> CellKey:
        """The key by which labels are added up for the training values of another."""
        return key

    def totals_and_seen(self, cells: Statistics) -> tuple[Statistics, Floats]:
        """From the statistics of a `cell_key`: those of the key itself, and for each cell what its rows see."""
        return cells, cells.sums

    def totals_and_carries(self, cells: CodedCells) -> tuple[Statistics, Floats]:
        """A key's statistics, and for each cell what all its rows see before any row of their own shard."""
        merged = cells.categories
        merged.aggregate.merge(cells.codes, cells.sums, merged.sums)
        totals, seen = self.totals_and_seen(merged)
        return totals, seen.take(cells.codes, axis=0)


@dataclass(frozen=True)
class Everything(Visibility):
    """A row sees every row."""

    encoder = "mean"

    @classmethod
    def of(cls, checked: Mapping[str, Any]) -> Everything:
        return cls()

    @property
    def parameters(self) -> dict[str, Any]:
        return {}


@dataclass(frozen=True)
class Earlier(Visibility):
    """A row sees the rows that are strictly earlier."""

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
    def of(cls, checked: Mapping[str, Any]) -> Earlier:
        order = checked["order_by"]
        timing = Timing.of(checked)
        if isinstance(order, Shuffled):
            return cls(order.columns, order.seed, timing=timing)
        columns = order or ()
        declared_text = tuple(str(name) for name in columns if isinstance(name, AsText))
        return cls(tuple(map(str, columns)), None, declared_text, timing=timing)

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

    def totals_and_carries(self, cells: CodedCells) -> tuple[Statistics, Floats]:
        known = cells.categories
        earlier, totals = known.aggregate.earlier_blocks(cells.codes, cells.blocks, cells.sums, len(known))
        return known.with_rows(known.categories, totals), earlier


@dataclass(frozen=True)
class OtherFolds(Visibility):
    """A row sees the rows of the other folds. Without a seed, the one column holds each row's fold."""

    folds: int = 5

    encoder = "target"
    role = "fold"

    @classmethod
    def of(cls, checked: Mapping[str, Any]) -> OtherFolds:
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

    def cell_key(self, key: Key) -> CellKey:
        return (*key, Derived.FOLD)

    def totals_and_seen(self, cells: Statistics) -> tuple[Statistics, Floats]:
        category_codes, totals = group(cells, len(cells.categories) - 1)
        return totals, cells.aggregate.others(category_codes, cells.sums, len(totals))


def leading(visibilities: Sequence[Visibility]) -> int:
    """The number of the visibility that decides the order of a job: the first that measures time, or else has one."""
    ranks = [(bool(visibility.timing), isinstance(visibility, Earlier)) for visibility in visibilities]
    return ranks.index(max(ranks))


def _as_written(names: Sequence[str]) -> str | list[str] | None:
    return names[0] if len(names) == 1 else list(names) or None


VISIBILITIES: dict[str, type[Visibility]] = {"catboost": Earlier, "target": OtherFolds, "mean": Everything}
