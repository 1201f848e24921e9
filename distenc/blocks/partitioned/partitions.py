"""What the jobs in this folder need of a frame, and how they notice that it changed between two reads."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from operator import attrgetter
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from distenc import errors
from distenc.blocks.task_runner import Task, TaskRunner
from distenc.errors import InvalidValueError
from distenc.model.folds import FOLDS
from distenc.rows.rows import Rows
from distenc.rows.terms import Outputs
from distenc.spec.recipe import Recipe
from distenc.spec.schemes import Ordered
from distenc.stats.hashing import hash_columns

#: Takes a partition's rows and its number, and gives each row the number of the partition that it is to move to.
Destinations = Callable[[Rows, int], NDArray[np.int64]]


class Partitions(ABC):
    """The partitions of a frame, for a job that reads certain columns. There is at least one.

    Where a method takes further sequences, they have an item for each partition, which the function gets after the
    partition's `Rows`. Such an item may be a task of the `runner`, or a list of tasks.
    """

    runner: TaskRunner
    #: Whether a read of only the order columns costs little, so that it pays to learn first if rows must move.
    is_cheap_to_read_again = False

    @abstractmethod
    def __len__(self) -> int: ...

    def sizes(self) -> list[int]:
        """Each partition's number of rows. This may take a pass."""
        return self.runner.collect(self.map(attrgetter("size")))

    @abstractmethod
    def map(self, function: Callable[..., Any], *beside: Sequence[Any]) -> list[Task]:
        """Call a function on each partition's rows. They have only the job's columns."""

    @abstractmethod
    def with_outputs(self, recipe: Recipe, encode: Callable[..., Outputs], *beside: Sequence[Any]) -> Any:
        """The frame, lazily and with all its columns, and then the outputs that `encode` gives each partition."""

    @abstractmethod
    def shuffled(self, destinations: Destinations) -> Partitions:
        """As many partitions, with every row in that of its destination."""


@dataclass(frozen=True)
class Checksum:
    """What a fit read of one partition: the labels, and the order or folds. It ignores how they are stored."""

    rows: int
    digest: int

    @classmethod
    def of(cls, rows: Rows, recipe: Recipe) -> Checksum:
        labels = rows.labels(recipe)
        numbers = [*labels.values.T, *labels.weights_by_half_life.T] if len(labels.weights) else list(labels.values.T)
        hashed = [pa.array(column.view(np.int64)) for column in numbers]
        if rows.folds is not None:
            hashed += rows.key(FOLDS)
        elif recipe.scheme.columns:
            hashed += rows.key(recipe.scheme.columns + recipe.timing.columns)
        elif isinstance(recipe.scheme, Ordered):
            hashed.append(pa.array(np.arange(rows.size)))
        return cls(rows.size, int(hash_columns(hashed).sum()))

    def check(self, rows: Rows, recipe: Recipe) -> None:
        """Refuse a second read of the partition that gives other rows."""
        if rows.size != self.rows:
            raise InvalidValueError(errors.changed_input(f"a partition had {self.rows} rows, then {rows.size}"))
        if Checksum.of(rows, recipe) != self:
            raise InvalidValueError(errors.changed_input("a partition's labels, order or folds differ"))
