"""Loops over a *tile*: neighbouring columns of a row-major matrix, whose small whole numbers are their own codes.

They go along the rows, as the matrix lies in memory. Coding a row is a loop of its own, which the
compiler can then vectorise.
"""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy import uint64
from numpy.lib.stride_tricks import as_strided
from numpy.typing import NDArray

from distenc.kernels.arrays import Floats
from distenc.kernels.compiler import add_label, inline, kernel, prefetch
from distenc.kernels.running import new_running, sums_of

_AHEAD = 8  # rows
_SAMPLED_ROWS = 500
_STRIP = 256  # rows whose codes are turned while they are in the cache

Codes = NDArray[np.uint16]


def most_codes(rows: int) -> int:
    """The largest code in a tile of this number of rows. With more, its sums would outgrow it."""
    return min(rows // 8, 2**16 - 2)


def sum_tile(tile: NDArray[Any], labels: Floats, codes: Codes | None = None) -> Floats | None:
    """The count and the sum of each column and number, up to a number that does not occur.

    None unless all values are whole, and from 0 to `most_codes`. Any `codes` get a copy of them.
    """
    (rows, width) = tile.shape
    row = 0
    running = np.empty((width, 0, 4))
    most = most_codes(rows)
    kept = (np.empty(width, np.uint16), uint64(0)) if codes is None else flattened(codes, writeable=True)
    while row < rows:
        largest = tile[row : row + _SAMPLED_ROWS].max()
        size = running.shape[1]
        if not max(size - 1, 0) <= largest <= most:
            return None
        earlier = running
        size = max(int(largest) + 2, min(2 * size, most + 2))
        running = new_running(width * size, 1, 2).reshape(width, size, 4)
        running[:, : earlier.shape[1]] = earlier
        row = _add_rows(*flattened(tile, writeable=False), row, labels, running, *kept)
    return sums_of(running.reshape(-1, 1, 4), 2).reshape(width, -1, 2)


def look_up_tile(tile: NDArray[Any], values: Floats, out: NDArray[Any]) -> None:
    """Write `values[column, number]` to another tile. Any other value takes the last of its column."""
    codes = np.empty(tile.shape[1], np.uint16)
    _look_up_rows(*flattened(tile, writeable=False), len(tile), values, *flattened(out, writeable=True), codes)


def flattened(tile: NDArray[Any], *, writeable: bool) -> tuple[NDArray[Any], uint64]:
    """The memory that a tile spans, and the step between its rows."""
    (rows, width) = tile.shape
    step = tile.strides[0] // tile.itemsize
    return as_strided(tile, ((rows - 1) * step + width,), (tile.itemsize,), writeable=writeable), uint64(step)


@inline
def fetch_row_ahead(flat: NDArray[Any], start: uint64, step: uint64, width: uint64) -> None:
    """Start to fetch the part of a later row that lies in the tile."""
    for column in range(uint64(0), width + uint64(7), uint64(8)):
        prefetch(flat, start + uint64(_AHEAD) * step + column)  # past the end, it is harmless


@inline
def _code_row(flat: NDArray[Any], start: uint64, width: uint64, last: int, codes: Codes, first_code: uint64) -> Any:
    """Write one row's codes, and tell whether each value is a whole number below `last`. Any other gets that code."""
    zero = flat.dtype.type(0)
    limit = flat.dtype.type(last)
    other = np.uint32(last)
    largest = np.uint32(0)
    for column in range(width):
        value = flat[start + column]
        clipped = value if value < limit else limit
        whole = np.int32(clipped if clipped > zero else zero)
        code = np.uint32(whole) if flat.dtype.type(whole) == value else other
        codes[first_code + column] = code
        largest = max(largest, code)
    return largest < other


@kernel
def _add_rows(
    flat: NDArray[Any], step: uint64, first: int, labels: Floats, running: Floats, codes: Codes, code_step: uint64
) -> int:
    """Add up rows from `first` on. Stop at one that has a value without a code, and return its number."""
    width = uint64(running.shape[0])
    size = uint64(running.shape[1])
    for row in range(first, len(labels)):
        start = uint64(row) * step
        first_code = uint64(row) * code_step
        label = labels[uint64(row)]
        fetch_row_ahead(flat, start, step, width)
        if not _code_row(flat, start, width, running.shape[1] - 1, codes, first_code):
            return row
        if not np.isnan(label):
            for column in range(width):
                add_label(running, (column * size + uint64(codes[first_code + column])) * uint64(4), label, 1.0)
    return len(labels)


@kernel
def _look_up_rows(
    flat: NDArray[Any], step: uint64, rows: int, values: Floats, out: NDArray[Any], out_step: uint64, codes: Codes
) -> None:  # fmt: skip
    width = uint64(values.shape[0])
    for row in range(uint64(rows)):
        fetch_row_ahead(flat, row * step, step, width)
        fetch_row_ahead(out, row * out_step, out_step, width)
        _code_row(flat, row * step, width, values.shape[1] - 1, codes, uint64(0))
        for column in range(width):
            out[row * out_step + column] = values[column, codes[column]]


@kernel
def gather_tile(values: Floats, codes: Codes, out: NDArray[Any]) -> None:
    """Write the value of each code that `sum_tile` has kept. `out` has a row for each column."""
    for first in range(0, len(codes), _STRIP):
        for column in range(uint64(len(values))):
            for row in range(uint64(first), uint64(min(first + _STRIP, len(codes)))):
                out[column, row] = values[column, codes[row, column]]
