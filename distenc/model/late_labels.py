"""Labels apart from their rows, each with the time at which it *arrives*: a later row may see it.

A model's *clock* is the latest time of any row. Labels that arrive after it are *waiting*. They are
kept as a table like any key's, with a row for each: its "categories" are the members of all keys,
the row's time and the arrival.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from distenc import kernels
from distenc.kernels.pooling import WEIGHT
from distenc.spec.keys import Member
from distenc.spec.recipe import Recipe
from distenc.spec.timing import Ticks
from distenc.stats import categories as keys
from distenc.stats.categories import Key
from distenc.stats.formulas import Sums
from distenc.stats.labels import Labels, Moments
from distenc.stats.statistics import Factorized, Statistics, factorize, unite
from distenc.storage import parquet_tables as stored
from distenc.storage.parquet_tables import Stored, Table
from distenc.storage.places import Place

#: The fields that the table of waiting labels has.
WAITING_FIELDS = WEIGHT + 1


@dataclass(frozen=True)
class Arrivals:
    """Labels with their keys and times. They are *compact* if each member is one dictionary array."""

    #: A column for each of the recipe's `key_members`.
    members: dict[Member, pa.ChunkedArray]
    #: They do not fade yet.
    labels: Labels
    times: Ticks
    arrivals: Ticks

    @classmethod
    def waiting_in(cls, part: Statistics, recipe: Recipe) -> Arrivals:
        *members, times, arrivals = part.categories
        sums = Sums.of(np.moveaxis(part.sums, -1, 0))
        values = np.where(sums.count > 0, np.nan_to_num(sums.per_weight(sums.total)), np.nan)
        labels = Labels.of(recipe, values, np.empty(0) if recipe.weight is None else sums.weight.max(axis=1))
        columns = (pa.chunked_array([member]) for member in members)
        return cls(dict(zip(recipe.key_members, columns, strict=True)), labels, times.to_numpy(), arrivals.to_numpy())

    @classmethod
    def join(cls, parts: Sequence[Arrivals]) -> Arrivals:
        """The labels of several compact parts as one, which is compact too. Their members may differ in type."""
        if len(parts) == 1:
            return parts[0]
        members = {
            member: _joined(member, [part.members[member].chunk(0) for part in parts]) for member in parts[0].members
        }
        times = np.concatenate([part.times for part in parts])
        arrivals = np.concatenate([part.arrivals for part in parts])
        return cls(members, Labels.join([part.labels for part in parts]), times, arrivals)

    def __len__(self) -> int:
        return len(self.times)

    def __sizeof__(self) -> int:
        arrays = (*self.members.values(), self.labels.values, self.labels.weights, self.times, self.arrivals)
        return sum(array.nbytes for array in arrays)

    def take(self, rows: NDArray[np.int64]) -> Arrivals:
        """Some of these labels, which must be compact. So is the result."""
        members = {member: _with_used_values(column.chunk(0), rows) for member, column in self.members.items()}
        return Arrivals(members, self.labels.take(rows), self.times[rows], self.arrivals[rows])

    def compact(self) -> Arrivals:
        """The same, with each member as one array from `as_dictionary`."""
        members = {member: pa.chunked_array([as_dictionary(column)]) for member, column in self.members.items()}
        return replace(self, members=members)

    def key(self, key: Key) -> list[pa.ChunkedArray]:
        return [self.members[member] for member in key]

    def factorize(self, key: Key) -> Factorized:
        """Each label's code for a key, and the categories. The labels must be compact."""
        if len(key) != 1:
            return factorize(self.key(key), len(self))
        column = self.members[key[0]].chunk(0)
        return column.indices.to_numpy().astype(np.int32), (column.dictionary,), len(column.dictionary)

    def totals(self, recipe: Recipe, wanted: Iterable[Key]) -> tuple[Moments, list[Statistics]]:
        """The sums of all these labels, and their statistics for some keys."""
        labels = self.labels.fading(recipe.timing, self.times)
        return Moments.of(labels, recipe), [labels.by_category(self.key(key))[1] for key in wanted]

    def waiting(self, clock: float, threads: int = 1) -> tuple[Statistics, ...]:
        """The table of those that arrive after it, if there are any."""
        wanted = (self.arrivals > clock) & self.labels.exist
        if not len(rows := np.flatnonzero(wanted)):
            return ()
        labels, mask = replace(self.labels.take(rows), fields=WAITING_FIELDS), pa.array(wanted)
        with ThreadPoolExecutor(threads) as pool:
            members = pool.map(lambda column: keys.as_categories(_filtered(column, mask)), self.members.values())
            sums = labels.sums(np.arange(len(rows), dtype=np.int32), len(rows))
        return (Statistics((*members, pa.array(self.times[rows]), pa.array(self.arrivals[rows])), sums),)


def as_dictionary(column: pa.ChunkedArray, indices: type[np.integer[Any]] | None = None) -> pa.DictionaryArray:
    """Null is one of its values. By default the indices are as narrow as they can be."""
    codes, (categories,), size = factorize([column], len(column))
    return pa.DictionaryArray.from_arrays(codes.astype(indices or np.min_scalar_type(-size)), categories, safe=False)


def waiting_key(recipe: Recipe) -> Key:
    """What error messages call the columns of the table."""
    return (*recipe.key_members, *recipe.scheme.columns, *(recipe.timing.columns or recipe.scheme.columns))


def due(waiting: Sequence[Table], clock: float) -> Iterator[Statistics]:
    """The waiting labels that have arrived by then, a part at a time."""
    return _parts(waiting, lambda arrivals: arrivals <= clock)


def remaining(
    recipe: Recipe, waiting: Sequence[Table], clock: float, work_folder: Callable[[], Place]
) -> tuple[Table, ...]:
    """The others, as one table or none."""
    key, samples = waiting_key(recipe), list(map(stored.sample_of, waiting))
    if next(_parts(waiting, lambda arrivals: arrivals > clock), None) is None:
        return ()
    types = [keys.widest(name, [sample.types[at] for sample in samples]) for at, name in enumerate(key)]
    later = _parts(waiting, lambda arrivals: arrivals > clock)
    parts = (Statistics(tuple(unite(key, [part], types)), part.sums) for part in later)
    if any(isinstance(table, Stored) for table in waiting):
        return (Stored.written(parts, work_folder()),)
    return (Statistics.join(list(parts)),)


def _parts(waiting: Sequence[Table], wanted: Callable[[Ticks], NDArray[np.bool_]]) -> Iterator[Statistics]:
    parts = (part for table in waiting for part in stored.parts_of(table))
    return filter(len, (part.select(wanted(part.categories[-1].to_numpy())) for part in parts))


def _filtered(column: pa.ChunkedArray, wanted: pa.Array) -> pa.ChunkedArray:
    """`take` would first join all chunks."""
    return (keys.decoded(column) if keys.is_view(column.type) else column).filter(wanted)


def _joined(member: Member, columns: Sequence[pa.DictionaryArray]) -> pa.ChunkedArray:
    """Dictionary columns end to end, with each value once."""
    values = as_dictionary(pa.chunked_array([keys.concatenate(member, [column.dictionary for column in columns])]))
    starts = np.cumsum([0, *(len(column.dictionary) for column in columns)])
    codes = values.indices.to_numpy()
    indices = [codes[start:][column.indices.to_numpy()] for start, column in zip(starts, columns, strict=False)]
    return pa.chunked_array([pa.DictionaryArray.from_arrays(np.concatenate(indices), values.dictionary, safe=False)])


def _with_used_values(column: pa.DictionaryArray, rows: NDArray[np.int64]) -> pa.ChunkedArray:
    indices, used = kernels.renumbered(column.indices.to_numpy(), rows, len(column.dictionary))
    return pa.chunked_array([pa.DictionaryArray.from_arrays(indices, column.dictionary.take(used), safe=False)])
