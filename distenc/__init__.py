"""Leak-free target encoding, with the same values on Spark, Dask, pandas, Polars and Arrow.

The names in `__all__` are the public interface, with `distenc.cli.main` and the fronts
`distenc.spark`, `distenc.sklearn` and `distenc.compat`. The other submodules are private.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from distenc.storage.earlier import modules as _former_modules
from distenc.version import __version__ as __version__

if TYPE_CHECKING:
    from distenc.backends.files.frame import Files
    from distenc.encoders.classes import CatBoostEncoder, CountEncoder, HistoryEncoder, MeanEncoder, TargetEncoder
    from distenc.encoders.crosses import suggest_crosses
    from distenc.encoders.feature_sets import FeatureSet
    from distenc.encoders.loading import load
    from distenc.errors import DistencError
    from distenc.live.front import Live
    from distenc.options import set_options
    from distenc.spec.as_text import AsText
    from distenc.spec.keys import Binned
    from distenc.spec.shuffled import Shuffled
    from distenc.spec.visible import Visible
    from distenc.stats.sigmoid import Sigmoid
    from distenc.store.model_store import ModelStore
    from distenc.tuning.search import tune

__all__ = [
    "AsText",
    "Binned",
    "CatBoostEncoder",
    "CountEncoder",
    "DistencError",
    "FeatureSet",
    "Files",
    "HistoryEncoder",
    "Live",
    "MeanEncoder",
    "ModelStore",
    "Shuffled",
    "Sigmoid",
    "TargetEncoder",
    "Visible",
    "load",
    "set_options",
    "suggest_crosses",
    "tune",
]

#: The module of each public name.
_MODULES = {
    "AsText": "spec.as_text",
    "Binned": "spec.keys",
    "CatBoostEncoder": "encoders.classes",
    "CountEncoder": "encoders.classes",
    "DistencError": "errors",
    "FeatureSet": "encoders.feature_sets",
    "Files": "backends.files.frame",
    "HistoryEncoder": "encoders.classes",
    "Live": "live.front",
    "MeanEncoder": "encoders.classes",
    "ModelStore": "store.model_store",
    "Shuffled": "spec.shuffled",
    "Sigmoid": "stats.sigmoid",
    "TargetEncoder": "encoders.classes",
    "Visible": "spec.visible",
    "load": "encoders.loading",
    "set_options": "options",
    "suggest_crosses": "encoders.crosses",
    "tune": "tuning.search",
}

_former_modules.register()

if not TYPE_CHECKING:

    def __getattr__(name: str) -> Any:
        """A name's module is loaded on first use, so that `distenc --help` need not wait for Arrow."""
        if name not in __all__:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        return getattr(import_module(f"{__name__}.{_MODULES[name]}"), name)

    def __dir__() -> list[str]:
        return [*(name for name in globals() if name.startswith("__")), *__all__]
