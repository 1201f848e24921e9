"""The visible prior with a fallback. This module loads no NumPy, so that the command line's help need not wait."""

from __future__ import annotations

from dataclasses import dataclass

from distenc import checks
from distenc.naming import public


@public
@dataclass(frozen=True)
class Visible:
    """A prior that is the mean of the labels that a row may see, or a given number if it sees none.

    It is ``"visible"`` without the nulls in the first rows, which many learners refuse. No hidden label moves it.

    Parameters
    ----------
    fallback : float
        A guess at the target's mean. The output "variance" has 0 in its place.

    Examples
    --------
    >>> import distenc, pandas as pd
    >>> frame = pd.DataFrame({"k": ["a", "b", "c"], "y": [1, 0, 1]})
    >>> distenc.CatBoostEncoder(["k"], "y", prior=distenc.Visible(0.25)).fit_transform(frame)["k_te"].tolist()
    [0.25, 1.0, 0.5]
    """

    fallback: float

    def __post_init__(self) -> None:
        object.__setattr__(self, "fallback", checks.number("Visible's fallback", self.fallback))
