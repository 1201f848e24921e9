"""Cells: the sums of one key's category within one shard. They are what a job's messages mostly hold."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Hashable, Iterable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from distenc import kernels
from distenc.pieces.messages import Divisible
from distenc.stats.factorizing import Factorized
from distenc.stats.grouping import as_selection, rows_by_number, stable_sequence
from distenc.stats.labels import Labels
from distenc.stats.statistics import Statistics

_Runs = tuple[NDArray[Any], NDArray[np.int32]]


@dataclass(frozen=True, eq=False)
class Cells(Divisible):
    """A table with a row for each cell. Keys that have the same types can share one, so that messages are few."""

    #: For each cell, the position of its key.
    key_positions: NDArray[np.int32]
    #: For each cell, the number of its shard.
    shards: NDArray[np.int64]
    statistics: Statistics

    @classmethod
    def of_key(cls, position: int, shards: int | NDArray[np.int64], statistics: Statistics) -> Cells:
        """The cells of one key, given the shard of each or one shard for all."""
        count = len(statistics)
        return cls(np.full(count, position, np.int32), np.full(count, shards, np.int64), statistics)

    @classmethod
    def join(cls, parts: Sequence[Cells]) -> Cells:
        return cls(
            np.concatenate([part.key_positions for part in parts]),
            np.concatenate([part.shards for part in parts]),
            Statistics.join([part.statistics for part in parts]),
        )

    def __len__(self) -> int:
        return len(self.key_positions)

    def __sizeof__(self) -> int:
        return int(self.key_positions.nbytes + self.shards.nbytes + self.statistics.__sizeof__())

    def __reduce__(self) -> tuple[Any, ...]:
        """Cells travel at about half their size: keys and shards as runs, and sums as float32 if that is exact."""
        sums = self.statistics.sums
        with np.errstate(over="ignore"):
            narrow: Any = sums.astype(np.float32)
        # Arrow pickles a slice with all of its array, so the categories are copied.
        categories = (pa.concat_arrays([member]) for member in self.statistics.categories)
        statistics = self.statistics.with_rows(categories, narrow if np.array_equal(narrow, sums) else sums)
        return _unpickled, (_runs(self.key_positions), _runs(self.shards), statistics)

    @property
    def kind(self) -> Hashable:
        return self.statistics.types, self.statistics.sums.shape[1:]

    @property
    def topic(self) -> Hashable:
        """The position of the key, if all cells have the same."""
        first = int(self.key_positions[0])
        return first if (self.key_positions == first).all() else None

    def take(self, rows: NDArray[np.int64]) -> Cells:
        selection = as_selection(rows)
        return Cells(self.key_positions[selection], self.shards[selection], self.statistics.take(selection))


def _runs(numbers: NDArray[Any]) -> _Runs:
    """Some numbers as the value and the length of each run of equal ones."""
    is_start = np.ones(len(numbers) + 1, bool)
    is_start[1:-1] = numbers[1:] != numbers[:-1]
    starts = np.flatnonzero(is_start)
    return numbers[starts[:-1]], np.diff(starts).astype(np.int32)


def _unpickled(key_positions: _Runs, shards: _Runs, statistics: Statistics) -> Cells:
    sums = statistics.sums.astype(np.float64, copy=False)
    return Cells(np.repeat(*key_positions), np.repeat(*shards), statistics.with_rows(statistics.categories, sums))


class ShardedLabels:
    """The labels of some rows, sorted by shard once so that each key can add them up."""

    def __init__(self, labels: Labels, shards: NDArray[np.int64], *, uses_all_codes: bool = False) -> None:
        """`uses_all_codes` says that each key will have hardly any category that these rows lack."""
        is_one_shard = uses_all_codes and len(shards) > 0 and shards.min() == shards.max()
        self._sequence = None if is_one_shard else stable_sequence(shards)
        self._shards = shards if self._sequence is None else shards[self._sequence]
        self._labels = labels if self._sequence is None else labels.take(self._sequence)

    def add_up(self, position: int, key: Factorized) -> Cells:
        """At least the cells that the rows fall in, also those without a label, for the key at a position."""
        if self._sequence is None:
            return Cells.of_key(position, self._shards[0], self._labels.by_code(key))
        cell_of_row, cell_codes, cell_shards = kernels.number_cells(key.codes, key.size, self._sequence, self._shards)
        categories = tuple(member.take(cell_codes) for member in key.categories)
        statistics = self._labels.by_code(Factorized(cell_of_row, categories, len(cell_codes)))
        return Cells.of_key(position, cell_shards, statistics)


def by_key(tables: Iterable[Cells]) -> dict[int, list[Cells]]:
    """By a key's position, its cells in these tables. A key that has none gives an empty list."""
    result = defaultdict(list)
    for cells in filter(len, tables):
        if cells.key_positions.min() == cells.key_positions.max():
            result[int(cells.key_positions[0])].append(cells)
        else:
            for position, rows in rows_by_number(cells.key_positions).items():
                result[position].append(cells.take(rows))
    return result
