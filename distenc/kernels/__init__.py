"""Compiled loops on Arrow and NumPy arrays.

Importing Numba takes seconds, so a kernel's module is loaded when the kernel is first used.
"""

from __future__ import annotations

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from distenc.kernels.index import Index
    from distenc.kernels.matrix import contiguous, narrowed_tiles
    from distenc.kernels.sums import (
        add_sums,
        gather,
        gather_tile,
        new_running,
        pass_block,
        scan,
        settle,
        sum_earlier,
        sum_labels,
        sum_others,
        sum_tile,
    )  # fmt: skip
    from distenc.kernels.xxhash import hash_rows

__all__ = [
    "Index", "add_sums", "contiguous", "gather", "gather_tile", "hash_rows", "narrowed_tiles", "new_running",
    "pass_block", "scan", "settle", "sum_earlier", "sum_labels", "sum_others", "sum_tile",
]  # fmt: skip

_MODULES = {"Index": "index", "contiguous": "matrix", "narrowed_tiles": "matrix", "hash_rows": "xxhash"}


def __getattr__(name: str) -> Any:
    if name not in __all__:
        raise AttributeError(name)
    globals()[name] = getattr(import_module(f"{__name__}.{_MODULES.get(name, 'sums')}"), name)
    return globals()[name]
