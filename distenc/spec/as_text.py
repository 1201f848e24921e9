"""An order column that the user declares to be text."""

from __future__ import annotations

from distenc import checks
from distenc.naming import public


@public
class AsText(str):
    """The name of a column in ``order_by`` whose text is in the right order when it is sorted by its bytes.

    Text that is not declared so must be ISO dates or times, because ``9/1/2024`` sorts after ``10/1/2024``.

    Parameters
    ----------
    name : str
        The column.

    Examples
    --------
    >>> import distenc, pandas as pd
    >>> frame = pd.DataFrame({"k": "a", "y": [0, 1], "release": ["r02", "r01"]})
    >>> encoder = distenc.CatBoostEncoder(["k"], "y", order_by=distenc.AsText("release"))
    >>> encoder.fit_transform(frame)["k_te"].tolist()
    [0.75, 0.5]
    """

    def __new__(cls, name: str) -> AsText:
        return super().__new__(cls, checks.text("AsText's name", name))

    def __repr__(self) -> str:
        return f"AsText({str(self)!r})"
