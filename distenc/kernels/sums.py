"""Loops that merge sums by code. `pooling` has their layout."""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy import uint32, uint64
from numpy.typing import NDArray

from distenc.kernels.arrays import Codes, Floats
from distenc.kernels.compiler import inline, kernel
from distenc.kernels.pooling import COUNT, ERA, ERAS_TO_NOTHING, SQUARES, SUM, WEIGHT, between, fade

_between = inline(between)
_FADED = fade(np.arange(ERAS_TO_NOTHING + 1.0))  # the last is 0


@inline
def faded(eras: float) -> Any:
    """What `fade` gives, from a table. It is 1 for a time that is not later."""
    return _FADED[int(min(max(eras, 0.0), len(_FADED) - 1.0))]


@inline
def gain(weight: float, total: float, other_weight: float, other_total: float) -> Any:
    """`between`, and 0 if either group has no weight."""
    return _between(weight, total, other_weight, other_total) if weight > 0 and other_weight > 0 else 0.0


def _has_squares(sums: Floats) -> bool | None:
    """True if merging these sums takes more than addition. Otherwise None, so that no more is compiled."""
    return True if sums.shape[2] > SQUARES else None


@inline
def _pool_squares(into: Floats, other: Floats) -> Any:
    """Bring one channel's sums to another's era, and add its squares. Returns the scale of its weight and its sum."""
    scale = 1.0
    if len(into) > ERA and other[WEIGHT] > 0:
        if into[WEIGHT] == 0 or into[ERA] < other[ERA]:
            for field in range(SUM, ERA):
                into[field] *= faded(other[ERA] - into[ERA])
            into[ERA] = other[ERA]
        scale = faded(into[ERA] - other[ERA])
    into[SQUARES] += scale * other[SQUARES] + gain(into[WEIGHT], into[SUM], scale * other[WEIGHT], scale * other[SUM])
    return scale


@inline
def _merge_row(sums: Floats, code: Any, parts: Floats, row: Any, has_squares: bool | None) -> None:
    """Add a row of `parts` to the sums of a code."""
    for channel in range(uint64(sums.shape[1])):
        scale = 1.0
        if has_squares is not None:
            scale = _pool_squares(sums[code, channel], parts[row, channel])
        if sums.shape[2] > WEIGHT:
            sums[code, channel, WEIGHT] += scale * parts[row, channel, WEIGHT]
        sums[code, channel, COUNT] += parts[row, channel, COUNT]
        sums[code, channel, SUM] += scale * parts[row, channel, SUM]


@inline
def _copy_row(sums: Floats, code: Any, out: Floats, row: Any) -> None:
    for channel in range(uint64(sums.shape[1])):
        for field in range(uint64(sums.shape[2])):
            out[row, channel, field] = sums[code, channel, field]


def add_sums(codes: Codes, parts: Floats, sums: Floats) -> None:
    """Add each row of `parts` to the sums of its code."""
    _add_sums(codes, parts, sums, _has_squares(sums))


@kernel
def _add_sums(codes: Codes, parts: Floats, sums: Floats, has_squares: bool | None) -> None:
    for row in range(uint64(len(codes))):
        _merge_row(sums, uint64(codes[row]), parts, row, has_squares)


def sum_others(codes: Codes, parts: Floats, size: int) -> Floats:
    """For each row of `parts`, the sum of the other rows that have its code. There are `size` codes.

    It is the rows before plus the rows after. The total less the row itself would let a label
    disturb, by rounding, a value that must not depend on it.
    """
    codes = np.ascontiguousarray(codes)
    parts = np.ascontiguousarray(parts)
    others = np.zeros(parts.shape)
    for step in (1, -1):
        _add_passed(codes, parts, step, np.zeros((size, *parts.shape[1:])), others, _has_squares(parts))
    return others


@kernel
def _add_passed(codes: Codes, parts: Floats, step: int, sums: Floats, passed: Floats, has_squares: bool | None) -> None:
    """Go through the rows, forward or backward, and add to each row of `passed` the rows of its code so far."""
    for position in range(len(codes)):
        row = uint64(position if step > 0 else len(codes) - 1 - position)
        _merge_row(passed, row, sums, uint64(codes[row]), has_squares)
        _merge_row(sums, uint64(codes[row]), parts, row, has_squares)


def sum_earlier_blocks(codes: Codes, blocks: NDArray[np.int64], parts: Floats, size: int) -> tuple[Floats, Floats]:
    """For each row of `parts`, the sum of its code's rows in earlier blocks. Then the total of each of `size` codes.

    The rows must be sorted by block.
    """
    earlier = np.empty(parts.shape)
    totals = np.zeros((size, *parts.shape[1:]))
    _pass_blocks(codes, blocks, parts, totals, earlier, _has_squares(parts))
    return earlier, totals


@kernel
def _pass_blocks(
    codes: Codes, blocks: NDArray[np.int64], parts: Floats, totals: Floats, earlier: Floats, has_squares: bool | None
) -> None:
    """For each block, read the totals so far for all its rows, and only then add those rows to them."""
    start = 0
    while start < len(codes):
        stop = start
        while stop < len(codes) and blocks[stop] == blocks[start]:
            _copy_row(totals, uint32(codes[stop]), earlier, uint64(stop))
            stop += 1
        for row in range(uint64(start), uint64(stop)):
            _merge_row(totals, uint64(codes[row]), parts, row, has_squares)
        start = stop


@kernel
def gather(values: Floats, codes: Codes, out: NDArray[Any]) -> None:
    """Write each row's values, to a row of `out` for each of their columns. The code -1 takes the last ones."""
    for first in range(0, len(codes), 1024):  # so that a code's values are still in the cache for the next column
        for column in range(uint64(len(out))):
            for row in range(uint64(first), uint64(min(first + 1024, len(codes)))):
                out[column, row] = values[codes[row], column]
