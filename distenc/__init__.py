"""Leak-free target encoding, with the same values on Spark, Dask, pandas, Polars and Arrow.

The names in `__all__` are the public interface, with `distenc.cli.main` and the fronts
`distenc.spark`, `distenc.sklearn` and `distenc.compat`. The other submodules are private.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from distenc.encoders.classes import CatBoostEncoder, MeanEncoder, TargetEncoder, load
    from distenc.encoders.crosses import suggest_crosses
    from distenc.errors import DistencError
    from distenc.options import set_options
    from distenc.spec.keys import Binned
    from distenc.spec.schemes import Shuffled
    from distenc.stats.smoothing import Sigmoid

__version__ = "0.1.0"

__all__ = [
    "Binned",
    "CatBoostEncoder",
    "DistencError",
    "MeanEncoder",
    "Shuffled",
    "Sigmoid",
    "TargetEncoder",
    "load",
    "set_options",
    "suggest_crosses",
]

_MODULES = {
    "Binned": "spec.keys",
    "DistencError": "errors",
    "Shuffled": "spec.schemes",
    "Sigmoid": "stats.smoothing",
    "set_options": "options",
    "suggest_crosses": "encoders.crosses",
}

if not TYPE_CHECKING:

    def __getattr__(name: str) -> Any:
        """A name's module is loaded on first use, so that `distenc --help` need not wait for Arrow."""
        if name not in __all__:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        return getattr(import_module(f"{__name__}.{_MODULES.get(name, 'encoders.classes')}"), name)

    def __dir__() -> list[str]:
        return [*(name for name in globals() if name.startswith("__")), *__all__]
