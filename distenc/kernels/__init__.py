"""Compiled loops on Arrow and NumPy arrays.

Importing Numba takes seconds, so a kernel's module is loaded when the kernel is first used.
"""

from __future__ import annotations

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from distenc.kernels.index import Index
    from distenc.kernels.late import count_earlier, renumbered, take_codes
    from distenc.kernels.matrix import contiguous, tiles_of
    from distenc.kernels.running import new_running, running_from, scan, sum_labels, sums_of
    from distenc.kernels.sums import add_sums, gather, pass_block, settle, sum_earlier, sum_others
    from distenc.kernels.tiles import gather_tile, look_up_tile, sum_tile
    from distenc.kernels.xxhash import hash_rows

__all__ = [
    "Index", "add_sums", "contiguous", "count_earlier", "gather", "gather_tile", "hash_rows", "look_up_tile",
    "new_running", "pass_block", "renumbered", "running_from", "scan", "settle", "sum_earlier", "sum_labels",
    "sum_others", "sum_tile", "sums_of", "take_codes", "tiles_of",
]  # fmt: skip

_MODULES = {
    "Index": "index",
    "hash_rows": "xxhash",
    **dict.fromkeys(["count_earlier", "renumbered", "take_codes"], "late"),
    **dict.fromkeys(["contiguous", "tiles_of"], "matrix"),
    **dict.fromkeys(["gather_tile", "look_up_tile", "sum_tile"], "tiles"),
    **dict.fromkeys(["new_running", "running_from", "scan", "sum_labels", "sums_of"], "running"),
}


def __getattr__(name: str) -> Any:
    if name not in __all__:
        raise AttributeError(name)
    globals()[name] = getattr(import_module(f"{__name__}.{_MODULES.get(name, 'sums')}"), name)
    return globals()[name]
