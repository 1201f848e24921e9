"""A random order of rows."""

from collections.abc import Sequence
from dataclasses import dataclass

from distenc import checks
from distenc.naming import public


@public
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
        object.__setattr__(self, "columns", checks.names("Shuffled's columns", columns))
        object.__setattr__(self, "seed", checks.integer("seed", seed))
