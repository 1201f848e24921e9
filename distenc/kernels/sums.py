"""Loops that add labels up by code.

`sums` has a row for each code, and the columns count and sum. A NaN label adds nothing.

A *running* state has four: the count, the sum of the labels' leading bits, the sum of their rest,
and padding. Added whole, many equal labels far from zero would all round the same way, and their
mean would drift. Their leading bits add up exactly, and the rest is too small to matter.
"""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy import uint32, uint64
from numpy.typing import NDArray

from distenc.kernels.compiler import add_label, inline, kernel

Codes = NDArray[np.int32]
Floats = NDArray[np.float64]


@inline
def _add_label(running: Floats, code: uint32, label: float) -> None:
    if not np.isnan(label):
        add_label(running, uint64(code) * uint64(4), label)


def new_running(size: int) -> Floats:
    """Aligned, so that no code's state spans two cache lines."""
    room = np.full(4 * size + 3, 0.0)
    return room[-room.ctypes.data // 8 % 4 :][: 4 * size].reshape(size, 4)


def sum_labels(codes: Codes, labels: Floats, size: int) -> Floats:
    """The sums of each of `size` codes."""
    running = new_running(size)
    _add_labels(codes, labels, running)
    return sums_of(running)


def sums_of(running: Floats) -> Floats:
    running[:, 1] += running[:, 2]
    return running[:, :2].copy()


@kernel
def _add_labels(codes: Codes, labels: Floats, running: Floats) -> None:
    for row in range(len(codes)):
        _add_label(running, uint32(codes[row]), labels[row])


@kernel
def add_sums(codes: Codes, parts: Floats, sums: Floats) -> None:
    """Add each row of `parts` to the sums of its code."""
    for row in range(len(codes)):
        for column in range(parts.shape[1]):
            sums[uint32(codes[row]), column] += parts[row, column]


def sum_earlier(codes: Codes, parts: Floats, size: int) -> Floats:
    """For each row of `parts`, the sum of the rows before it that have its code."""
    earlier = np.empty(parts.shape)
    _sum_earlier(np.ascontiguousarray(codes), np.ascontiguousarray(parts), np.zeros((size, parts.shape[1])), earlier)
    return earlier


@kernel
def _sum_earlier(codes: Codes, parts: Floats, running: Floats, earlier: Floats) -> None:
    for row in range(len(codes)):
        for column in range(parts.shape[1]):
            earlier[row, column] = running[codes[row], column]
            running[codes[row], column] += parts[row, column]


def sum_others(codes: Codes, parts: Floats, size: int) -> Floats:
    """For each row of `parts`, the sum of the other rows that have its code.

    It is the rows before plus the rows after. The total less the row itself would let a label
    disturb, by rounding, a value that must not depend on it.
    """
    return sum_earlier(codes, parts, size) + sum_earlier(codes[::-1], parts[::-1], size)[::-1]


@inline
def _settle(sums: Floats, code: Any) -> None:
    sums[code, 0] += sums[code, 2]
    sums[code, 1] += sums[code, 3]
    sums[code, 2] = sums[code, 3] = 0.0


@kernel
def pass_block(
    codes: Codes, block: Floats, epoch: int, advances: bool, epochs: Codes, sums: Floats, carry: Floats
) -> None:
    """Read a block's carry from settled and pending `sums`, then add the block to them.

    An epoch counts the blocks that have advanced. A code is settled only when it is met, so
    `epochs` has the one in which each was met last.
    """
    for row in range(len(codes)):
        code = uint32(codes[row])
        if epochs[code] < epoch:
            _settle(sums, code)
        for column in range(4):
            carry[row, column] = sums[code, column]
        if advances:
            _settle(sums, code)
        for column in range(4):
            sums[code, column] += block[row, column]
        epochs[code] = epoch + advances


@kernel
def settle(epoch: int, epochs: Codes, sums: Floats) -> None:
    """Bring the codes that `pass_block` has not met in this epoch up to it."""
    for code in range(len(sums)):
        if epochs[code] < epoch:
            _settle(sums, code)


@kernel
def scan(codes: Codes, labels: Floats, visible: NDArray[np.int64], start: int, running: Floats, seen: Floats) -> None:
    """Write to `seen` (counts, then sums) what the rows from `start` on may see.

    Rows are in order, and row i may see the first `visible[i]` of them. Consecutive calls
    with one `running` state continue each other.
    """
    added = visible[start - 1] if start else 0
    for step in range(seen.shape[1]):
        row = uint64(start + step)
        while added < visible[row]:
            _add_label(running, uint32(codes[uint64(added)]), labels[uint64(added)])
            added += 1
        code = uint32(codes[row])
        seen[0, step], seen[1, step] = running[code, 0], running[code, 1] + running[code, 2]


@kernel
def gather(values: Floats, codes: Codes, out: NDArray[Any]) -> None:
    """Write each row's value. The code -1 takes the last one."""
    for row in range(len(codes)):
        out[row] = values[codes[row]]
