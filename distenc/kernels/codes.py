"""Loops that rearrange codes: for labels that are apart from their rows, and for rows that lie in several groups."""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy import uint64
from numpy.typing import NDArray

from distenc.kernels.arrays import Codes
from distenc.kernels.compiler import kernel
from distenc.kernels.probing import translate


@kernel
def count_earlier(arrivals: NDArray[Any], times: NDArray[Any], counts: NDArray[np.int64]) -> None:
    """Write to `counts` how many arrivals are before each time. Both are sorted."""
    arrived = uint64(0)
    row = uint64(0)
    while row < len(times):  # without a branch, which could not be predicted
        is_earlier = arrived < len(arrivals) and arrivals[arrived] < times[row]
        counts[row] = arrived
        arrived = arrived + uint64(is_earlier)
        row = row + uint64(not is_earlier)


@kernel
def take_codes(codes: Codes, rows: NDArray[np.int64], out: Codes) -> None:
    """Write the codes of some rows to `out`."""
    for position in range(uint64(len(rows))):
        out[position] = codes[uint64(rows[position])]


def renumbered(codes: NDArray[Any], rows: NDArray[np.int64], size: int) -> tuple[NDArray[Any], NDArray[np.int64]]:
    """New codes for some rows, with no gaps, and the old code of each. There are `size` old ones."""
    taken = np.empty(len(rows), codes.dtype)
    used = np.zeros(size, bool)
    _take_and_mark(codes, rows, taken, used)
    translate(np.cumsum(used, dtype=np.int32) - np.int32(1), taken, taken)
    return taken, np.flatnonzero(used)


@kernel
def _take_and_mark(codes: NDArray[Any], rows: NDArray[np.int64], out: NDArray[Any], used: NDArray[np.bool_]) -> None:
    for position in range(uint64(len(rows))):
        out[position] = codes[uint64(rows[position])]
        used[uint64(out[position])] = True


def number_cells(
    codes: Codes, size: int, sequence: NDArray[np.int64], groups: NDArray[np.int64]
) -> tuple[Codes, Codes, NDArray[np.int64]]:
    """Number the pairs of code and group that occur, so that each group's come together.

    `sequence` lists the rows by group, and `groups` has the group of each row in that sequence. Returns the number of
    each row's pair, in the same sequence, and then each pair's code and its group.
    """
    cell_of_row = np.empty(len(sequence), np.int32)
    cell_codes = np.empty(len(sequence), np.int32)
    cell_groups = np.empty(len(sequence), np.int64)
    count = _number_cells(codes, sequence, groups, np.full(size, -1, np.int32), cell_of_row, cell_codes, cell_groups)
    return cell_of_row, cell_codes[:count].copy(), cell_groups[:count].copy()


@kernel
def _number_cells(
    codes: Codes, sequence: NDArray[np.int64], groups: NDArray[np.int64], latest_cell: Codes,
    cell_of_row: Codes, cell_codes: Codes, cell_groups: NDArray[np.int64],
) -> int:  # fmt: skip
    count = 0
    first_of_group = 0
    for position in range(len(sequence)):
        if position and groups[position] != groups[position - 1]:
            first_of_group = count
        code = uint64(codes[uint64(sequence[position])])
        if latest_cell[code] < first_of_group:
            latest_cell[code] = count
            cell_codes[count] = code
            cell_groups[count] = groups[position]
            count += 1
        cell_of_row[position] = latest_cell[code]
    return count
