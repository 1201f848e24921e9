"""The columns of rows in memory, read for their role: key, label, order or fold."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextvars import copy_context
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, TypeVar

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from distenc import errors, kernels
from distenc.errors import InvalidValueError
from distenc.model.late_labels import Arrivals
from distenc.model.training import FOLD
from distenc.model.warning_signs import SAMPLED_TEXTS
from distenc.rows.targets import classes_in, labels_of
from distenc.spec import schema
from distenc.spec.keys import Binned, Member
from distenc.spec.recipe import Recipe
from distenc.spec.schemes import Folded, Ordered, Scheme
from distenc.spec.targets import Target
from distenc.spec.timing import Ticks, Timing, ticks
from distenc.stats import categories as keys
from distenc.stats.categories import Key
from distenc.stats.hashing import hash_columns
from distenc.stats.labels import Labels

Result = TypeVar("Result")

_FEWEST_ROWS_FOR_THREADS = 20_000
_FEWEST_ROWS_TO_SORT_KEYS = 500_000
_SAMPLED_ROWS = 2000
_MOST_KEYS_AT_A_TIME = 16


@dataclass(frozen=True)
class Rows:
    size: int
    read: Callable[[str], pa.ChunkedArray]
    threads: int = 1
    #: The position of the first row in the whole frame.
    offset: int = 0
    #: Gives a column as a NumPy array of numbers, if that needs no copy.
    numbers: Callable[[str], NDArray[Any] | None] = lambda name: None
    folds: pa.ChunkedArray | None = None

    def each(self, work: Callable[[Rows, int], Result], keys: Sequence[Key]) -> list[Result]:
        """Do each key's work, given the rows and the key's position. It runs in threads if that pays."""
        if self.size < _FEWEST_ROWS_FOR_THREADS:
            return [work(self, position) for position in range(len(keys))]
        step = min(max(len(keys) // (4 * self.threads), 1), _MOST_KEYS_AT_A_TIME)

        def run(start: int) -> list[Result]:
            batch = keys[start : start + step]
            ready = self.read_together([key[0] for key in batch if isinstance(key[0], str)]) if step > 1 else {}
            rows = replace(self, read=lambda name: ready[name] if name in ready else self.read(name))
            return [work(rows, start + position) for position in range(len(batch))]

        starts = list(range(0, len(keys), step))
        if (
            step == 1 and self.threads > 1 and self.size >= _FEWEST_ROWS_TO_SORT_KEYS
        ):  # the slowest first, so that no thread ends with one alone
            starts.sort(key=lambda at: -self._variety(keys[at]))
        if self.threads == 1:
            return [result for start in starts for result in run(start)]
        with ThreadPoolExecutor(self.threads) as pool:
            # The context holds a job's options, and its record of work folders.
            batches = {start: pool.submit(copy_context().run, run, start) for start in starts}
            try:
                return [result for start in sorted(batches) for result in batches[start].result()]
            finally:
                pool.shutdown(cancel_futures=True)

    def read_together(self, names: Sequence[str]) -> dict[str, pa.ChunkedArray]:
        """Those of some columns that may lie side by side in a matrix, and are then cheaper to read together."""
        views = {name: view for name in names if (view := self.numbers(name)) is not None}
        columns = kernels.contiguous(list(views.values())) if views else []
        return {name: pa.chunked_array([pa.array(column)]) for name, column in zip(views, columns, strict=True)}

    def _variety(self, key: Key) -> int:
        """The categories among the first rows, or in a dictionary."""
        names = (name for name in key if isinstance(name, str) and name != FOLD)
        columns = [keys.canonical(name, self.read(name)[:_SAMPLED_ROWS]) for name in names]
        return sum(
            len(c.chunk(0).dictionary if pa.types.is_dictionary(c.type) else keys.decoded(c).unique()) for c in columns
        )

    def key(self, key: Key) -> list[pa.ChunkedArray]:
        return list(map(self._member, key))

    def _member(self, member: Member) -> pa.ChunkedArray:
        if not isinstance(member, Binned):
            return self.folds if member == FOLD else keys.canonical(member, self.read(member))
        column = keys.decoded(self.read(member.name))
        if keys.is_missing(column).all():  # pandas gives such a column an arbitrary type
            return pa.chunked_array([pa.nulls(len(column), pa.int64())])
        schema.check_numbers("binned", member.name, column.type)
        numbers = keys.floats(column).to_numpy()
        return pa.chunked_array([pa.array(np.searchsorted(member.edges, numbers, "right"), mask=np.isnan(numbers))])

    def classes(self, target: Target, timing: Timing) -> list[str]:
        return classes_in(self._where_known(timing, target.name), target)

    def some_text(self, name: str) -> list[str]:
        """Evenly spaced values of a column, or none if it does not hold text."""
        column = self.read(name)
        if keys.kind(column.type) != "text":
            return []
        step = max(self.size // SAMPLED_TEXTS, 1)
        values = (column[row].as_py() for row in range(0, self.size, step))
        return [value for value in values if value is not None]

    def count_dropped_labels(self, recipe: Recipe) -> int:
        """The number of rows that have a value in a target, but no `label_time`."""
        assert recipe.timing.label_time is not None
        untimed = keys.is_missing(self.read(recipe.timing.label_time))
        if not untimed.any():
            return 0
        unlabelled = np.all([keys.is_missing(self.read(target.name)) for target in recipe.targets], axis=0)
        return int(np.count_nonzero(untimed & ~unlabelled))

    def labels(self, recipe: Recipe) -> Labels:
        labels = self._known_labels(recipe)
        return labels.fading(recipe.timing, self.times(recipe)) if recipe.timing.fades else labels

    def times(self, recipe: Recipe) -> Ticks:
        return ticks(recipe.scheme.columns[0], self.read(recipe.scheme.columns[0]))

    def arrival_times(self, recipe: Recipe) -> Ticks:
        """Where `label_time` is null there is no label, and the value means nothing."""
        if (name := recipe.timing.label_time) is not None:
            return ticks(name, self.read(name))
        times = self.times(recipe)
        return recipe.timing.arrivals(times, floats=times.dtype.kind == "f")

    def arrivals(self, recipe: Recipe) -> Arrivals:
        members = {member: self._member(member) for member in recipe.key_members}
        return Arrivals(members, self._known_labels(recipe), self.times(recipe), self.arrival_times(recipe))

    def _known_labels(self, recipe: Recipe) -> Labels:
        return labels_of(partial(self._where_known, recipe.timing), self.size, recipe)

    def _where_known(self, timing: Timing, name: str) -> pa.ChunkedArray:
        """A target or the weight. Where `label_time` is null, it may hold anything, and is read as null."""
        column = self.read(name)
        if timing.label_time is None or not (unknown := keys.is_missing(self.read(timing.label_time))).any():
            return column
        # In Arrow 15, `if_else` garbles a slice of text.
        return keys.decoded(column).take(pa.array(np.arange(self.size), mask=unknown))

    def check(self, recipe: Recipe) -> None:
        """Refuse types and nulls that training rows may not have."""
        self.check_scheme(recipe.scheme)
        for name in recipe.members if recipe.missing == "error" else ():
            if keys.is_missing(self.read(name)).any():
                raise InvalidValueError(errors.missing_value(name))
        if recipe.timing:
            self._check_times(recipe)

    def check_scheme(self, scheme: Scheme) -> None:
        schema.check_scheme(scheme, self._type_of)
        self.check_declared_order(scheme)
        for name in scheme.required:
            if keys.is_missing(self.read(name)).any():
                raise InvalidValueError(errors.null_in(name, scheme.role))

    def _check_times(self, recipe: Recipe) -> None:
        (order,), name, times = recipe.scheme.columns, recipe.timing.label_time, self.times(recipe)
        known = times if name is None else ticks(name, self.read(name))
        recipe.timing.check_range(order, times, beside_floats=known.dtype.kind == "f")
        if name is not None and ((known < times) & ~keys.is_missing(self.read(name))).any():
            raise InvalidValueError(errors.early_label(name, order))

    def _type_of(self, name: str) -> pa.DataType:
        """pandas gives a column of NaN, or one without rows, an arbitrary type."""
        column = self.read(name)
        is_empty = keys.is_missing(column[:1]).all() and keys.is_missing(column).all()
        return pa.null() if is_empty else column.type

    def check_declared_order(self, scheme: Scheme) -> None:
        """Rows are ordered by value, so refuse a categorical that declares another order."""
        for name in scheme.required if isinstance(scheme, Ordered) else ():
            column = self.read(name)
            for chunk in column.chunks if getattr(column.type, "ordered", False) else ():
                if pc.any(pc.less(chunk.dictionary[1:], chunk.dictionary[:-1])).as_py():
                    raise errors.InvalidTypeError(
                        f"The order column {name!r} is a categorical whose order is not that of its values. "
                        "Order by its codes instead (`.cat.codes` in pandas, `.to_physical()` in Polars)."
                    )

    def with_folds(self, scheme: Scheme) -> Rows:
        """The same rows, with `FOLD` as a column if the scheme has folds."""
        if not isinstance(scheme, Folded):
            return self
        if scheme.seed is None:
            return replace(self, folds=self.key(scheme.columns)[0])
        return replace(self, folds=pa.chunked_array([self.hashes(scheme.columns, scheme.seed) % scheme.folds]))

    def fingerprint(self, recipe: Recipe) -> tuple[int, int]:
        """The number of rows, and a digest of their labels and order or folds. It ignores how they are stored."""
        places = self.key(recipe.scheme.columns + recipe.timing.columns if self.folds is None else (FOLD,))
        if isinstance(recipe.scheme, Ordered) and not places:
            places = [pa.chunked_array([np.arange(self.size)])]
        labels = self.labels(recipe)
        numbers = (pa.array(own.view(np.int64)) for own in (*labels.values.T, labels.weights) if len(own) == self.size)
        return self.size, int(hash_columns([*numbers, *places], 0).sum())

    def check_unchanged(self, recipe: Recipe, fingerprint: tuple[int, int]) -> None:
        if self.size != fingerprint[0]:
            raise InvalidValueError(errors.changed_input(f"a partition had {fingerprint[0]} rows, then {self.size}"))
        if self.fingerprint(recipe) != fingerprint:
            raise InvalidValueError(errors.changed_input("a partition's labels, order or folds differ"))

    def hashes(self, names: Key, seed: int) -> NDArray[np.int64]:
        """The hash of some columns, or without any, of each row's position."""
        columns = self.key(names) or [pa.chunked_array([np.arange(self.offset, self.offset + self.size)])]
        return hash_columns(columns, seed)
