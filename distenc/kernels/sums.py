"""Loops that merge sums by code. `pooling` has their layout."""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy import uint32, uint64
from numpy.typing import NDArray

from distenc.kernels.arrays import Codes, Floats
from distenc.kernels.compiler import inline, kernel
from distenc.kernels.pooling import COUNT, ERA, SQUARES, SUM, WEIGHT, between, fade

_between = inline(between)
_FADED = fade(np.arange(18.0))  # the last is 0


@inline
def faded(eras: float) -> Any:
    """`fade`, and 1 for a time that is not later."""
    return _FADED[int(min(max(eras, 0.0), len(_FADED) - 1.0))]


@inline
def gain(weight: float, total: float, other_weight: float, other_total: float) -> Any:
    return _between(weight, total, other_weight, other_total) if weight > 0 and other_weight > 0 else 0.0


@inline
def _merge(sums: Floats, code: Any, channel: Any, parts: Floats, row: Any, source: Any) -> None:
    """Add one channel of a row of `parts` to one channel of a code."""
    scale = 1.0
    if sums.shape[2] > SQUARES:
        own, other = sums[code, channel], parts[row, source]
        if sums.shape[2] > ERA and other[WEIGHT] > 0:
            if own[WEIGHT] == 0 or own[ERA] < other[ERA]:
                for field in range(SUM, ERA):
                    own[field] *= faded(other[ERA] - own[ERA])
                own[ERA] = other[ERA]
            scale = faded(own[ERA] - other[ERA])
        own[SQUARES] += scale * other[SQUARES] + gain(own[WEIGHT], own[SUM], scale * other[WEIGHT], scale * other[SUM])
    if sums.shape[2] > WEIGHT:
        sums[code, channel, WEIGHT] += scale * parts[row, source, WEIGHT]
    sums[code, channel, COUNT] += parts[row, source, COUNT]
    sums[code, channel, SUM] += scale * parts[row, source, SUM]


@inline
def _merge_row(sums: Floats, code: Any, parts: Floats, row: Any) -> None:
    for channel in range(uint64(sums.shape[1])):
        _merge(sums, code, channel, parts, row, channel)


@inline
def _copy_row(sums: Floats, code: Any, out: Floats, row: Any) -> None:
    for channel in range(uint64(sums.shape[1])):
        for field in range(uint64(sums.shape[2])):
            out[row, channel, field] = sums[code, channel, field]


@kernel
def add_sums(codes: Codes, parts: Floats, sums: Floats) -> None:
    """Add each row of `parts` to the sums of its code."""
    for row in range(uint64(len(codes))):
        _merge_row(sums, uint32(codes[row]), parts, row)


def sum_earlier(codes: Codes, parts: Floats, size: int) -> Floats:
    """For each row of `parts`, the sum of the rows before it that have its code."""
    return _sum_passed(codes, parts, size, (1,))


def sum_others(codes: Codes, parts: Floats, size: int) -> Floats:
    """For each row of `parts`, the sum of the other rows that have its code.

    It is the rows before plus the rows after. The total less the row itself would let a label
    disturb, by rounding, a value that must not depend on it.
    """
    return _sum_passed(codes, parts, size, (1, -1))


def _sum_passed(codes: Codes, parts: Floats, size: int, steps: tuple[int, ...]) -> Floats:
    codes, parts, passed = np.ascontiguousarray(codes), np.ascontiguousarray(parts), np.zeros(parts.shape)
    for step in steps:
        _add_passed(codes, parts, step, np.zeros((size, *parts.shape[1:])), passed)
    return passed


@kernel
def _add_passed(codes: Codes, parts: Floats, step: int, sums: Floats, passed: Floats) -> None:
    for at in range(len(codes)):
        row = uint64(at if step > 0 else len(codes) - 1 - at)
        _merge_row(passed, row, sums, uint32(codes[row]))
        _merge_row(sums, uint32(codes[row]), parts, row)


@inline
def _settle(sums: Floats, code: Any) -> None:
    channels = sums.shape[1] // 2
    for channel in range(channels):
        _merge(sums, code, channel, sums, code, channels + channel)
        for field in range(sums.shape[2]):
            sums[code, channels + channel, field] = 0.0


@kernel
def pass_block(
    codes: Codes, block: Floats, epoch: int, advances: bool, epochs: Codes, sums: Floats, carry: Floats
) -> None:
    """Read a block's carry from settled and pending `sums`, then add the block to them.

    An epoch counts the blocks that have advanced. A code is settled only when it is met, so
    `epochs` has the one in which each was met last.
    """
    for row in range(uint64(len(codes))):
        code = uint32(codes[row])
        if epochs[code] < epoch:
            _settle(sums, code)
        _copy_row(sums, code, carry, row)
        if advances:
            _settle(sums, code)
        _merge_row(sums, code, block, row)
        epochs[code] = epoch + advances


@kernel
def settle(epoch: int, epochs: Codes, sums: Floats) -> None:
    """Bring the codes that `pass_block` has not met in this epoch up to it."""
    for code in range(len(sums)):
        if epochs[code] < epoch:
            _settle(sums, code)


@kernel
def gather(values: Floats, codes: Codes, out: NDArray[Any]) -> None:
    """Write each row's values, to a row of `out` for each of their columns. The code -1 takes the last ones."""
    for first in range(0, len(codes), 1024):  # so that a code's values are still in the cache for the next column
        for column in range(uint64(len(out))):
            for row in range(uint64(first), uint64(min(first + 1024, len(codes)))):
                out[column, row] = values[codes[row], column]
