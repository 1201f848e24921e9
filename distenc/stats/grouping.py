"""Rows that share a small number, such as a bucket or an address."""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy.typing import NDArray


def rows_by_number(numbers: NDArray[Any]) -> dict[int, NDArray[np.int64]]:
    """For each number that occurs, from the least, its positions in their sequence. None may be below 0."""
    assert numbers.min(initial=0) >= 0
    narrow = numbers.astype(np.min_scalar_type(numbers.max(initial=0)))  # NumPy sorts narrow integers by radix
    sequence = np.argsort(narrow, kind="stable")
    ordered = narrow[sequence]
    groups = np.split(sequence, np.flatnonzero(ordered[1:] != ordered[:-1]) + 1)
    return {int(numbers[rows[0]]): rows for rows in groups if len(rows)}


def rows_of_each(numbers: NDArray[Any], size: int) -> list[NDArray[np.int64]]:
    """The same for every number below `size`, whether it occurs or not."""
    found, nothing = rows_by_number(numbers), np.empty(0, np.int64)
    assert max(found, default=-1) < size
    return [found.get(number, nothing) for number in range(size)]
