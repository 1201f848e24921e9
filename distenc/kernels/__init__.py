"""Compiled loops on Arrow and NumPy arrays.

Importing Numba takes seconds, so a kernel's module is loaded when the kernel is first used.
"""

from __future__ import annotations

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from distenc.kernels.index import Index
    from distenc.kernels.matrix import contiguous, tiles_of
    from distenc.kernels.sums import (
        add_sums,
        gather,
        new_running,
        pass_block,
        scan,
        settle,
        sum_earlier,
        sum_labels,
        sum_others,
    )  # fmt: skip
    from distenc.kernels.tiles import gather_tile, look_up_tile, sum_tile
    from distenc.kernels.xxhash import hash_rows

__all__ = [
    "Index", "add_sums", "contiguous", "gather", "gather_tile", "hash_rows", "look_up_tile", "new_running",
    "pass_block", "scan", "settle", "sum_earlier", "sum_labels", "sum_others", "sum_tile", "tiles_of",
]  # fmt: skip

_MODULES = {
    "Index": "index",
    "contiguous": "matrix",
    "tiles_of": "matrix",
    "hash_rows": "xxhash",
    "gather_tile": "tiles",
    "look_up_tile": "tiles",
    "sum_tile": "tiles",
}


def __getattr__(name: str) -> Any:
    if name not in __all__:
        raise AttributeError(name)
    globals()[name] = getattr(import_module(f"{__name__}.{_MODULES.get(name, 'sums')}"), name)
    return globals()[name]
