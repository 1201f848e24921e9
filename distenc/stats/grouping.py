"""Grouping rows by a number, such as their bucket or their address."""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy.typing import NDArray


def stable_sequence(numbers: NDArray[Any]) -> NDArray[np.int64]:
    """The positions that sort some integers, with equal ones in their given sequence."""
    if (numbers[1:] >= numbers[:-1]).all():
        return np.arange(len(numbers))
    from_zero = numbers - numbers.min()
    narrow = from_zero.astype(np.min_scalar_type(from_zero.max()))  # NumPy sorts narrow integers by radix
    return np.argsort(narrow, kind="stable")


def rows_by_number(numbers: NDArray[Any]) -> dict[int, NDArray[np.int64]]:
    """For each integer that occurs, from the least, the rising positions at which it does."""
    if len(numbers) and numbers.min() == numbers.max():
        return {int(numbers[0]): np.arange(len(numbers))}
    sequence = stable_sequence(numbers)
    ordered = numbers[sequence]
    groups = np.split(sequence, np.flatnonzero(ordered[1:] != ordered[:-1]) + 1)
    return {int(numbers[rows[0]]): rows for rows in groups if len(rows)}


def as_selection(rows: NDArray[np.int64]) -> slice | NDArray[np.int64]:
    """Some positions, as a slice if each follows the one before. Taking that copies nothing."""
    are_neighbours = len(rows) and rows[-1] - rows[0] + 1 == len(rows) and (rows[1:] > rows[:-1]).all()
    return slice(int(rows[0]), int(rows[-1]) + 1) if are_neighbours else rows


def rows_of_each(numbers: NDArray[Any], count: int) -> list[NDArray[np.int64]]:
    """For each integer from 0 to below `count`, whether it occurs or not, the positions at which it does."""
    occurring = rows_by_number(numbers)
    assert all(0 <= number < count for number in occurring)
    return [occurring.get(number, np.empty(0, np.int64)) for number in range(count)]
