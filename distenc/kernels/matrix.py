"""Columns out of a row-major matrix.

Read alone, such a column uses one value of every cache line that it fetches. Neighbours read
together share those lines.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from itertools import islice
from typing import Any

import numpy as np
from numpy import uint64
from numpy.lib.stride_tricks import as_strided
from numpy.typing import NDArray

from distenc.kernels.compiler import kernel, prefetch

_AHEAD = 16  # rows
_STRIP = 64  # rows that are narrowed along the matrix, then turned while they are in the cache


def narrowed_tiles(columns: dict[int, NDArray[Any]]) -> Iterator[tuple[list[int], NDArray[np.uint16]]]:
    """Neighbours that hold only whole numbers from 0 to an eighth of the rows: their keys, and their values."""
    names = iter(columns)
    for run in _runs(list(columns.values())):
        own, rows, step = list(islice(names, len(run))), len(run[0]), run[0].strides[0] // run[0].itemsize
        if len(run) > 1:
            flat = as_strided(run[0], ((rows - 1) * step + len(run),), (run[0].itemsize,), writeable=False)
            narrowed, strip = np.empty((len(run), rows), np.uint16), np.empty(_STRIP * len(run), np.uint16)
            if _narrow(flat, uint64(step), min(rows // 8, 65535), strip, narrowed):
                yield own, narrowed


def contiguous(columns: Sequence[NDArray[Any]]) -> list[NDArray[Any]]:
    """The same columns. Those that lie side by side in a matrix are copied out of it together."""
    return [column for run in _runs(columns) for column in (run if len(run) == 1 else _copied(run))]


def _runs(columns: Sequence[NDArray[Any]]) -> list[list[NDArray[Any]]]:
    runs: list[list[NDArray[Any]]] = []
    for column in columns:
        if runs and _follows(runs[-1][-1], column):
            runs[-1].append(column)
        else:
            runs.append([column])
    return runs


def _follows(left: NDArray[Any], right: NDArray[Any]) -> bool:
    alike = left.dtype == right.dtype and left.strides == right.strides and left.itemsize >= 4
    alike = alike and left.strides[0] % left.itemsize == 0
    return alike and left.strides[0] > left.itemsize and right.ctypes.data - left.ctypes.data == left.itemsize


def _copied(run: Sequence[NDArray[Any]]) -> NDArray[Any]:
    first = run[0].view(f"u{run[0].itemsize}")
    tile = as_strided(first, (len(first), len(run)), (first.strides[0], first.itemsize), writeable=False)
    columns = np.empty(tile.shape[::-1], tile.dtype)
    _transpose(tile, columns)
    return columns.view(run[0].dtype)


@kernel
def _narrow(
    flat: NDArray[Any], step: uint64, most: int, strip: NDArray[np.uint16], columns: NDArray[np.uint16]
) -> bool:
    width, rows, limit = uint64(columns.shape[0]), columns.shape[1], flat.dtype.type(most)
    for first in range(0, rows, _STRIP):
        height, exact = uint64(min(_STRIP, rows - first)), True
        for row in range(height):
            start = (uint64(first) + row) * step
            for column in range(uint64(0), width + uint64(7), uint64(8)):
                prefetch(flat, start + uint64(_AHEAD) * step + column)
            for column in range(width):
                value = flat[start + column]
                index = np.int32(value if (value >= 0) & (value <= limit) else limit)
                exact &= index == value
                strip[row * width + column] = index
        if not exact:
            return False
        for column in range(width):
            for row in range(height):
                columns[column, uint64(first) + row] = strip[row * width + column]
    return True


@kernel
def _transpose(tile: NDArray[Any], columns: NDArray[Any]) -> None:
    rows, width = tile.shape
    step = tile.strides[0] // tile.itemsize
    for row in range(rows):
        for column in (0, width // 2, width - 1):
            prefetch(tile, np.uint64((row + _AHEAD) * step + column))  # a prefetch past the end is harmless
        for column in range(width):
            columns[column, row] = tile[row, column]
