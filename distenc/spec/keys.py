"""Keys: what an encoder groups rows by. A key has one or more *members*, and with several it is a *cross*."""

import copy
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from enum import Enum
from itertools import pairwise
from typing import Any

from distenc import checks
from distenc.errors import InvalidTypeError, InvalidValueError
from distenc.naming import public

MOST_EDGES = 1000


@public
@dataclass(frozen=True, init=False, eq=False, repr=False)
class Binned:
    """A key, or a member of a cross, whose categories are ranges of a numeric column.

    Parameters
    ----------
    name : str
        The column. Its output is ``<name>_bin_te``.
    edges : list of float
        Rising. A bin holds its left edge and not its right one. One more bin lies before the first
        edge, and one from the last edge on. A null or NaN is missing.
    quantiles : int
        In place of `edges`: this number of bins, with about as many rows each. A fit finds their edges, and the model
        keeps them for scoring and for later batches.

    Examples
    --------
    >>> import distenc, pandas as pd
    >>> frame = pd.DataFrame({"age": [9, 18, 40, 70], "y": [0, 1, 0, 1]})
    >>> distenc.MeanEncoder([distenc.Binned("age", [18, 65])], "y").fit_transform(frame)["age_bin_te"].tolist()
    [0.0, 0.5, 0.5, 1.0]
    """

    name: str
    #: With `quantiles`, it is empty but in the keys of a fitted model.
    edges: tuple[float, ...]
    quantiles: int | None = None

    def __init__(self, name: str, edges: Iterable[float] | None = None, *, quantiles: int | None = None) -> None:
        object.__setattr__(self, "name", checks.text("Binned's name", name))
        if (edges is None) == (quantiles is None):
            raise InvalidTypeError("Binned takes either edges, such as [18, 65], or a number of quantiles.")
        if quantiles is None:
            object.__setattr__(self, "edges", _checked_edges(name, edges))
        elif checks.integer("Binned's quantiles", quantiles, least=2) > MOST_EDGES:
            raise InvalidValueError(f"Binned takes up to {MOST_EDGES:,} quantiles, not {quantiles:,}.")
        else:
            object.__setattr__(self, "edges", ())
            object.__setattr__(self, "quantiles", int(quantiles))

    def __eq__(self, other: object) -> bool:
        """Quantiles are the same key before their edges are found and after."""
        return isinstance(other, Binned) and self._identity == other._identity

    def __hash__(self) -> int:
        return hash(self._identity)

    def __repr__(self) -> str:
        bins = f"quantiles={self.quantiles}" if self.quantiles else f"edges={self.edges}"
        return f"Binned(name={self.name!r}, {bins})"

    @property
    def _identity(self) -> tuple[object, ...]:
        return self.name, self.quantiles or self.edges


def with_edges(binned: Binned, edges: Iterable[float]) -> Binned:
    """Quantiles, with the edges that were found for them."""
    result = copy.copy(binned)
    object.__setattr__(result, "edges", _checked_edges(binned.name, edges))
    return result


def binned_as_dict(binned: Binned) -> dict[str, Any]:
    """The bins as JSON holds them. Stored models and stages have this form."""
    entry = {"name": binned.name, "edges": list(binned.edges)}
    return entry | {"quantiles": binned.quantiles} if binned.quantiles else entry


def binned_from_dict(name: str, edges: Sequence[float], quantiles: int | None = None) -> Binned:
    """The bins that `binned_as_dict` has given these entries."""
    if quantiles is None:
        return Binned(name, edges)
    binned = Binned(name, quantiles=quantiles)
    return with_edges(binned, edges) if edges else binned


def _checked_edges(name: str, edges: Any) -> tuple[float, ...]:
    if not checks.is_listing(edges):
        raise InvalidTypeError(f"Binned's edges must be a list of numbers, such as [18, 65], not {edges!r}.")
    listed = tuple(checks.number("Each of Binned's edges (the outer bins need none)", edge) for edge in edges)
    if not 0 < len(listed) <= MOST_EDGES:
        raise InvalidValueError(f"Binned takes 1 to {MOST_EDGES:,} edges, not {len(listed):,}.")
    if any(left >= right for left, right in pairwise(listed)):
        raise InvalidValueError(f"Binned's edges must rise, with none twice, unlike {list(listed)!r}.")
    if max(-listed[0], listed[-1]) >= 2**53:  # below that, integers compare exactly as floats
        raise InvalidValueError(f"Binned's edges must be within 2**53 of 0. Scale {name!r} down.")
    return listed


#: A column's name, or the bins of a column.
Member = str | Binned
Key = tuple[Member, ...]


class Derived(Enum):
    """A value that each row has, though no column holds it."""

    FOLD = "fold"

    def __repr__(self) -> str:
        return repr(self.value)


#: A key that may have the row's fold as its last member.
CellKey = tuple[Member | Derived, ...]
#: The key whose categories are the folds themselves.
FOLDS: CellKey = (Derived.FOLD,)


def column_of(member: Member) -> str:
    """The name of the column that a member reads."""
    return member.name if isinstance(member, Binned) else member


def title_of(member: Member) -> str:
    """What outputs and tables call a member."""
    return f"{member.name}_bin" if isinstance(member, Binned) else member


def as_written(key: Key) -> Member | Key:
    """A key as the user writes it: a tuple only if it is a cross."""
    return key[0] if len(key) == 1 else key


def checked_key(parameter: str, written: Any) -> Key:
    """The key that the user has written."""
    listed = checks.as_list(written)
    key = tuple(member if isinstance(member, Binned) else checks.text(parameter, member) for member in listed)
    if not key or len(set(key)) < len(key):
        raise InvalidValueError(f"{parameter} must name at least one column and none twice, not {written!r}.")
    return key


def checked_keys(columns: Any) -> tuple[Key, ...]:
    """The keys that the parameter `columns` lists."""
    if isinstance(columns, tuple):
        raise InvalidTypeError(
            f"columns={columns!r} is ambiguous. "
            f"Write {list(columns)!r} for separate keys, or [{columns!r}] for a cross."
        )
    if isinstance(columns, str | Binned):
        columns = [columns]
    if not checks.is_listing(columns):
        raise InvalidTypeError(f"columns must be a list, such as ['city', ('city', 'shop')], not {columns!r}.")
    keys = tuple(checked_key("Each key in columns", key) for key in columns)
    if not keys:
        raise InvalidValueError("columns is empty. List at least one key.")
    return keys
