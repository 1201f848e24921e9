"""The sigmoid kind of smoothing. This module loads no NumPy, so that the command line's help need not wait for it."""

from dataclasses import dataclass

from distenc import checks
from distenc.errors import InvalidValueError
from distenc.naming import public


@public
@dataclass(frozen=True)
class Sigmoid:
    """Smoothing that gives a category's own mean the weight ``1 / (1 + exp((midpoint - count) / width))``.

    Parameters
    ----------
    midpoint : float
        The count at which the category's mean and the prior weigh the same.
    width : float
        Above 0. The larger it is, the more gradually the weight passes from the prior to the mean.

    Examples
    --------
    >>> import distenc
    >>> encoder = distenc.TargetEncoder(["city"], "price", smoothing=distenc.Sigmoid(20, 10))
    """

    midpoint: float
    width: float

    def __post_init__(self) -> None:
        object.__setattr__(self, "midpoint", checks.number("Sigmoid's midpoint", self.midpoint))
        object.__setattr__(self, "width", checks.number("Sigmoid's width", self.width))
        if self.width <= 0:
            raise InvalidValueError(f"Sigmoid's width must be above 0, not {self.width!r}.")
