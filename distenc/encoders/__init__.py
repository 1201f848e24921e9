"""The public encoder classes, and the search for crosses."""

# The pickles of release 0.1 name the classes by this module.
from distenc.encoders.classes import CatBoostEncoder, MeanEncoder, TargetEncoder

__all__ = ["CatBoostEncoder", "MeanEncoder", "TargetEncoder"]
