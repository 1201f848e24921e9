"""Small hash tables, one for each column of a tile of floats, that turn it into a tile of codes.

A *tile* is some neighbouring columns of a row-major matrix. `tiles` adds up and looks up those that hold codes.
"""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy import uint64
from numpy.typing import NDArray

from distenc.kernels.arrays import Floats
from distenc.kernels.compiler import inline, kernel
from distenc.kernels.tiles import Codes, fetch_row_ahead, flattened, most_codes

#: With so few slots taken, a probe hardly ever needs a second step, which the processor could not predict.
_SLOTS_PER_CODE = 16
_FIRST_CAPACITY = 128
#: Beyond this number of categories, the tables of a tile's columns no longer stay in the cache together.
_MOST_CATEGORIES = 4096
_MULTIPLIER = uint64(0x9E3779B97F4A7C15)
_NAN = np.float64(np.nan).view(np.uint64)


class TileIndex:
    """Numbers each column's categories from 1. NaN is a category, and the code 0 stands for any that is unknown."""

    def __init__(self, width: int, capacity: int) -> None:
        #: By column and slot, a code, or 0 if the slot is free.
        self._slots = np.zeros((width, capacity * _SLOTS_PER_CODE), np.uint16)
        #: By column and code, the bits of its category as a float64.
        self._bits = np.zeros((width, capacity + 1), np.uint64)
        #: For each column, its number of categories.
        self._sizes = np.zeros(width, np.int64)

    @classmethod
    def of(cls, tile: NDArray[Any]) -> tuple[TileIndex, Codes] | None:
        """The index of a tile, and the tile's codes. None if some column has too many categories."""
        index = cls(tile.shape[1], _FIRST_CAPACITY)
        codes = np.empty(tile.shape, np.uint16)
        most = min(most_codes(len(tile)), _MOST_CATEGORIES)
        row = index._write_codes(tile, codes, insert=True)
        while row < len(tile) and index._sizes.max() <= most:  # some column's table is full
            categories = index.categories()
            index = cls.of_categories(categories, capacity=2 * len(categories))
            row += index._write_codes(tile[row:], codes[row:], insert=True)
        return (index, codes) if index._sizes.max() <= most else None

    @classmethod
    def of_categories(cls, categories: Floats, capacity: int = 0) -> TileIndex:
        """The index that has these `categories`. Its columns can hold at least `capacity` each."""
        index = cls(categories.shape[1], 1 << (max(len(categories), capacity) - 1).bit_length())
        index._write_codes(categories, np.empty(categories.shape, np.uint16), insert=True)
        return index

    def categories(self) -> Floats:
        """A tile that has each column's categories in the order of their codes. A shorter column repeats its last."""
        codes = np.minimum(np.arange(1, self._sizes.max() + 1), self._sizes[:, None])
        return np.ascontiguousarray(np.take_along_axis(self._bits, codes, axis=1).T).view(np.float64)

    def find(self, tile: NDArray[Any]) -> Codes:
        """The codes of a tile."""
        codes = np.empty(tile.shape, np.uint16)
        self._write_codes(tile, codes, insert=False)
        return codes

    def _write_codes(self, tile: NDArray[Any], codes: Codes, *, insert: bool) -> int:
        """Code a tile's rows until a table is full. Returns how many are done."""
        shift = uint64(64 - (self._slots.shape[1] - 1).bit_length())
        return _code_rows(*flattened(tile, writeable=False), self._slots, shift, self._bits, self._sizes, insert, codes)


@inline
def _bits_of(value: float) -> uint64:
    return np.float64(value).view(np.uint64)


@inline
def _skip_first_hits(
    flat: NDArray[Any], start: uint64, slots: Codes, shift: uint64, bits: NDArray[np.uint64], column: uint64,
    codes: Codes, row: uint64,
) -> uint64:  # fmt: skip
    """Code a row from a column on, until a value is not in the first slot tried. Nearly all take this short loop."""
    while column < uint64(len(slots)):
        word = _bits_of(flat[start + column])
        code = slots[column, (word * _MULTIPLIER) >> shift]
        if bits[column, code] != word or not code:
            break
        codes[row, column] = code
        column += uint64(1)
    return column


@kernel
def _code_rows(
    flat: NDArray[Any], step: uint64, slots: Codes, shift: uint64, bits: NDArray[np.uint64], sizes: NDArray[np.int64],
    insert: bool, codes: Codes,
) -> int:  # fmt: skip
    """The loop of `TileIndex._write_codes`, over the memory of a tile whose rows are `step` apart."""
    width = uint64(len(slots))
    for row in range(len(codes)):
        start = uint64(row) * step
        fetch_row_ahead(flat, start, step, width)
        column = _skip_first_hits(flat, start, slots, shift, bits, uint64(0), codes, uint64(row))
        while column < width:
            value = flat[start + column] + 0.0  # adding 0.0 turns -0.0 into it
            word = _NAN if np.isnan(value) else _bits_of(value)
            slot = (word * _MULTIPLIER) >> shift
            while slots[column, slot] and bits[column, slots[column, slot]] != word:
                slot = (slot + uint64(1)) & uint64(slots.shape[1] - 1)
            if insert and not slots[column, slot]:
                if sizes[column] + 1 == bits.shape[1]:
                    return row
                sizes[column] += 1
                slots[column, slot] = sizes[column]
                bits[column, sizes[column]] = word
            codes[uint64(row), column] = slots[column, slot]
            column = _skip_first_hits(flat, start, slots, shift, bits, column + uint64(1), codes, uint64(row))
    return len(codes)
