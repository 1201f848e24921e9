"""Columns out of a row-major matrix.

Read alone, such a column uses one value of every cache line that it fetches. Neighbours read
together share those lines.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
from numpy.lib.stride_tricks import as_strided
from numpy.typing import NDArray

from distenc.kernels.compiler import kernel, prefetch

_AHEAD = 16  # rows


def tiles_of(columns: Sequence[NDArray[Any]]) -> Iterator[tuple[int, NDArray[Any]]]:
    """The columns that lie side by side, as matrices, each with the position of its first column."""
    first = 0
    for run in _runs(columns):
        if len(run) > 1:
            yield first, _tile(run[0], len(run))
        first += len(run)


def contiguous(columns: Sequence[NDArray[Any]]) -> list[NDArray[Any]]:
    """Some columns, each contiguous. Those that lie side by side in a matrix are copied out of it together."""
    result: list[NDArray[Any]] = []
    for run in _runs(columns):
        if len(run) == 1:
            result.append(run[0])
        else:
            result.extend(_copied(run))
    return result


def _runs(columns: Sequence[NDArray[Any]]) -> list[list[NDArray[Any]]]:
    """The columns in groups, within which each lies just beside the one before."""
    runs: list[list[NDArray[Any]]] = []
    for column in columns:
        if runs and _follows(runs[-1][-1], column):
            runs[-1].append(column)
        else:
            runs.append([column])
    return runs


def _follows(left: NDArray[Any], right: NDArray[Any]) -> bool:
    """Whether two columns lie side by side in a row-major matrix."""
    alike = left.dtype == right.dtype and left.strides == right.strides and left.itemsize >= 4
    alike = alike and left.strides[0] % left.itemsize == 0
    return alike and left.strides[0] > left.itemsize and right.ctypes.data - left.ctypes.data == left.itemsize


def _tile(first: NDArray[Any], width: int) -> NDArray[Any]:
    return as_strided(first, (len(first), width), (first.strides[0], first.itemsize), writeable=False)


def _copied(run: Sequence[NDArray[Any]]) -> NDArray[Any]:
    """Neighbouring columns, as the rows of a new matrix."""
    tile = _tile(run[0].view(f"u{run[0].itemsize}"), len(run))
    columns = np.empty(tile.shape[::-1], tile.dtype)
    _transpose(tile, columns)
    return columns.view(run[0].dtype)


@kernel
def _transpose(tile: NDArray[Any], columns: NDArray[Any]) -> None:
    rows, width = tile.shape
    step = tile.strides[0] // tile.itemsize
    for row in range(rows):
        for column in (0, width // 2, width - 1):
            prefetch(tile, np.uint64((row + _AHEAD) * step + column))  # a prefetch past the end is harmless
        for column in range(width):
            columns[column, row] = tile[row, column]
