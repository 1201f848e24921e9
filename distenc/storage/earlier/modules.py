"""Stand-ins for the private modules that the pickles of release 0.1 name.

Those pickles hold the encoder's inner objects as they were. Each now unpickles as a `Shell`, which only keeps its
data, and `pickles` makes a model of that. This module is loaded with distenc itself, so it imports next to nothing.
"""

from __future__ import annotations

import sys
from importlib import import_module
from types import ModuleType
from typing import Any

#: By module, the names that those pickles take from it. No new module can have one of these names.
_NAMES = {
    "backends.local.matrices": ["FittedTiles"],
    "bins": ["Binned"],
    "files": ["Place"],
    "fitting": ["FittedKey", "Fitting"],
    "journal": ["Batch", "Journal"],
    "labels": ["Moments"],
    "layout": ["Channel", "Layout", "Term"],
    "recipe": ["Recipe"],
    "schemes": ["Folded", "InSample", "Ordered", "Shuffled"],
    "smoothing": ["Sigmoid"],
    "spark._params": ["_held"],
    "spark._pipelines": ["FittingPipelines"],
    "statistics": ["Moments", "Statistics"],
    "stored": ["Stored"],
    "targets": ["Target"],
    "timing": ["Timing"],
}
#: The names that they take from `distenc.model`, which was a module and is now a package.
_NAMES_IN_MODEL = ["FittedKey", "Fitting", "Model"]
#: These have the same fields as they had, and unpickle as themselves.
_PUBLIC_NAMES = ["Binned", "Shuffled", "Sigmoid"]


class Shell:
    """An object from an old pickle. It has the attributes that were pickled, and the name of its class."""

    #: What the class was called with, if the pickle makes it by a call.
    arguments: tuple[Any, ...]

    def __new__(cls, *arguments: Any) -> Shell:
        shell = super().__new__(cls)
        shell.arguments = arguments
        return shell


class _FormerModule(ModuleType):
    """A module that has gone. It gives the names that it had as they are asked for."""

    def __getattr__(self, name: str) -> Any:
        if name not in _NAMES[self.__name__.removeprefix("distenc.")]:
            raise AttributeError(f"module {self.__name__!r} has no attribute {name!r}")
        return getattr(sys.modules["distenc"], name) if name in _PUBLIC_NAMES else _shell_class(name)


def register() -> None:
    """Make the former modules importable, as `pickle.load` needs."""
    for name in _NAMES:
        sys.modules[f"distenc.{name}"] = _FormerModule(f"distenc.{name}")
    for name in _NAMES_IN_MODEL:
        setattr(import_module("distenc.model"), name, _shell_class(name))


def _shell_class(name: str) -> type[Shell]:
    return type(name, (Shell,), {})
