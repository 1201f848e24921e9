"""A numeric column as a key."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass
from itertools import pairwise

from distenc import checks as parameters
from distenc.errors import InvalidTypeError, InvalidValueError

MOST_EDGES = 1000


@dataclass(frozen=True, init=False)
class Binned:
    """A key, or a member of a cross, whose categories are ranges of a numeric column.

    Parameters
    ----------
    name : str
        The column. Its output is ``<name>_bin_te``.
    edges : list of float
        Rising. A bin holds its left edge and not its right one. One more bin lies before the first
        edge, and one from the last edge on. A null or NaN is missing.

    Examples
    --------
    >>> import distenc, pandas as pd
    >>> frame = pd.DataFrame({"age": [9, 18, 40, 70], "y": [0, 1, 0, 1]})
    >>> distenc.MeanEncoder([distenc.Binned("age", [18, 65])], "y").fit_transform(frame)["age_bin_te"].tolist()
    [0.0, 0.5, 0.5, 1.0]
    """

    name: str
    edges: tuple[float, ...]

    def __init__(self, name: str, edges: Iterable[float]) -> None:
        if not parameters.is_listing(edges):
            raise InvalidTypeError(f"Binned's edges must be a list of numbers, such as [18, 65], not {edges!r}.")
        listed = tuple(parameters.number("Each of Binned's edges (the outer bins need none)", edge) for edge in edges)
        if not 0 < len(listed) <= MOST_EDGES:
            raise InvalidValueError(f"Binned takes 1 to {MOST_EDGES:,} edges, not {len(listed):,}.")
        if any(left >= right for left, right in pairwise(listed)):
            raise InvalidValueError(f"Binned's edges must rise, with none twice, unlike {list(listed)!r}.")
        if max(-listed[0], listed[-1]) >= 2**53:  # below that, integers compare exactly as floats
            raise InvalidValueError(f"Binned's edges must be within 2**53 of 0. Scale {name!r} down.")
        object.__setattr__(self, "name", parameters.text("Binned's name", name))
        object.__setattr__(self, "edges", listed)


#: One of a key's columns.
Member = str | Binned


def source(member: Member) -> str:
    """The column that it reads."""
    return member.name if isinstance(member, Binned) else member


def title(member: Member) -> str:
    """What outputs and tables call it."""
    return f"{member.name}_bin" if isinstance(member, Binned) else member
