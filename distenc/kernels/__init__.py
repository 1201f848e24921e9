"""Compiled loops on Arrow and NumPy arrays.

Importing Numba takes seconds, so a kernel's module is loaded when the kernel is first used.
"""

from __future__ import annotations

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from distenc.kernels.codes import count_earlier, number_cells, renumbered, take_codes  # noqa: F401
    from distenc.kernels.index import Index  # noqa: F401
    from distenc.kernels.matrix import contiguous, tiles_of  # noqa: F401
    from distenc.kernels.probing import translate  # noqa: F401
    from distenc.kernels.running import add_to_running, new_running, scan, start_from, sum_labels  # noqa: F401
    from distenc.kernels.sums import add_sums, gather, sum_earlier_blocks, sum_others  # noqa: F401
    from distenc.kernels.tile_index import TileIndex  # noqa: F401
    from distenc.kernels.tiles import gather_tile, look_up_tile, sum_tile  # noqa: F401
    from distenc.kernels.xxhash import hash_rows  # noqa: F401

_NAMES_BY_MODULE = {
    "codes": ["count_earlier", "number_cells", "renumbered", "take_codes"],
    "index": ["Index"],
    "matrix": ["contiguous", "tiles_of"],
    "probing": ["translate"],
    "running": ["add_to_running", "new_running", "scan", "start_from", "sum_labels"],
    "sums": ["add_sums", "gather", "sum_earlier_blocks", "sum_others"],
    "tile_index": ["TileIndex"],
    "tiles": ["gather_tile", "look_up_tile", "sum_tile"],
    "xxhash": ["hash_rows"],
}


def __getattr__(name: str) -> Any:
    for module, names in _NAMES_BY_MODULE.items():
        if name in names:
            globals()[name] = getattr(import_module(f"{__name__}.{module}"), name)
            return globals()[name]
    raise AttributeError(name)
