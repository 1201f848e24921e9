"""Leak-free target encoding, with the same values on pandas, Dask and Spark.

The names in `__all__` are the public interface. The submodules are private.
"""

from distenc.encoders import CatBoostEncoder, MeanEncoder, TargetEncoder, load
from distenc.errors import DistencError
from distenc.options import set_options
from distenc.schemes import Shuffled
from distenc.smoothing import Sigmoid

__version__ = "0.1.0"

__all__ = [
    "CatBoostEncoder",
    "DistencError",
    "MeanEncoder",
    "Shuffled",
    "Sigmoid",
    "TargetEncoder",
    "load",
    "set_options",
]
