"""Which rows a training row may see."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import ClassVar

from distenc import checks as parameters
from distenc.errors import InvalidValueError
from distenc.spec.timing import Timing


@dataclass(frozen=True, init=False)
class Shuffled:
    """A random order for ``order_by``, from a hash of some columns. It is the same on every engine.

    Parameters
    ----------
    columns : str or list of str
        Usually a row id. Rows that agree in these columns tie, and do not see each other.
    seed : int
        Another seed gives another order.

    Examples
    --------
    >>> import distenc
    >>> encoder = distenc.CatBoostEncoder(["city"], "price", order_by=distenc.Shuffled("id", seed=1))
    """

    columns: tuple[str, ...]
    seed: int

    def __init__(self, columns: str | Sequence[str], seed: int = 0) -> None:
        object.__setattr__(self, "columns", parameters.names("Shuffled's columns", columns))
        object.__setattr__(self, "seed", parameters.integer("seed", seed))


@dataclass(frozen=True)
class Scheme:
    """A way to split rows, by `columns` or, if there are none, by a row's position in the frame."""

    columns: tuple[str, ...] = ()
    #: With a seed, the columns' hash is used in place of their values.
    seed: int | None = None
    #: What error messages call the columns.
    role: ClassVar[str] = ""

    @property
    def required(self) -> tuple[str, ...]:
        """The columns that may hold no null."""
        return self.columns if self.seed is None else ()

    @property
    def has_clock(self) -> bool:
        """Whether rows are ordered by values, so that one batch can be later than another."""
        return isinstance(self, Ordered) and bool(self.required)


@dataclass(frozen=True)
class InSample(Scheme):
    """A row sees every row."""


@dataclass(frozen=True)
class Ordered(Scheme):
    """A row sees the rows that are strictly earlier."""

    timing: Timing = field(default_factory=Timing)
    role = "order"

    def __post_init__(self) -> None:
        if self.timing and len(self.required) != 1:
            raise InvalidValueError(
                f"{next(iter(self.timing.given))} needs order_by to be one column, of numbers, dates or timestamps."
            )


@dataclass(frozen=True)
class Folded(Scheme):
    """A row sees the rows of the other folds."""

    folds: int = 5
    role = "fold"
