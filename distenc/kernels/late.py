"""Loops that set labels apart from their rows."""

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
    """For each time, how many arrivals are before it. Both are sorted."""
    arrived, row = uint64(0), uint64(0)
    while row < len(times):  # without a branch, which could not be predicted
        is_earlier = arrived < len(arrivals) and arrivals[arrived] < times[row]
        counts[row] = arrived
        arrived, row = arrived + uint64(is_earlier), row + uint64(not is_earlier)


@kernel
def take_codes(codes: Codes, rows: NDArray[np.int64], out: Codes) -> None:
    for at in range(uint64(len(rows))):
        out[at] = codes[uint64(rows[at])]


def renumbered(codes: NDArray[Any], rows: NDArray[np.int64], size: int) -> tuple[NDArray[Any], NDArray[np.int64]]:
    """New codes for some rows, with no gaps, and the old code of each. There are `size` old ones."""
    taken, used = np.empty(len(rows), codes.dtype), np.zeros(size, bool)
    _take_and_mark(codes, rows, taken, used)
    translate(np.cumsum(used, dtype=np.int32) - np.int32(1), taken, taken)
    return taken, np.flatnonzero(used)


@kernel
def _take_and_mark(codes: NDArray[Any], rows: NDArray[np.int64], out: NDArray[Any], used: NDArray[np.bool_]) -> None:
    for at in range(uint64(len(rows))):
        out[at] = codes[uint64(rows[at])]
        used[uint64(out[at])] = True
