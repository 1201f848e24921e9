"""Labels apart from their rows, each with the time at which it *arrives*: from then on, a later row may see it.

A model's *clock* is the latest time of any row. Labels that arrive after it are *waiting*. They are kept in a table
like any key's, with a row for each label. Its "categories" are the members of all keys, then the row's time, and
then the arrival. With a refresh, the clock and the arrivals are the starts of their periods.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from distenc import kernels
from distenc.kernels.pooling import WEIGHT
from distenc.spec.blueprint import Blueprint
from distenc.spec.keys import CellKey, Derived, Member
from distenc.spec.timing import Ticks
from distenc.stats import matching
from distenc.stats.aggregates import Moments
from distenc.stats.arrow_columns import as_categories, decoded
from distenc.stats.category_types import is_view
from distenc.stats.factorizing import Factorized, factorize
from distenc.stats.formulas import Sums
from distenc.stats.labels import Labels
from distenc.stats.statistics import Statistics, Store, Table, concatenate, widest_types

#: What the table of waiting labels holds of each: its count, sum and weight.
WAITING = Moments.first(WEIGHT + 1)


@dataclass(frozen=True)
class LateLabels:
    """Labels with their keys and times. They are *compact* if each member is one dictionary array."""

    #: A column for each of the blueprint's `members`.
    members: dict[Member, pa.ChunkedArray]
    #: The labels and their weights, before any half-life is applied.
    labels: Labels
    #: The time of each label's row.
    times: Ticks
    arrivals: Ticks

    @classmethod
    def from_waiting(cls, part: Statistics, blueprint: Blueprint) -> LateLabels:
        """The labels in a part of a table of waiting ones."""
        *members, times, arrivals = part.categories
        sums = Sums.of(np.moveaxis(part.sums, -1, 0))
        values = np.where(sums.count > 0, np.nan_to_num(sums.per_weight(sums.total)), np.nan)
        weights = np.empty(0) if blueprint.weight is None else sums.weight.max(axis=1)
        columns = {member: pa.chunked_array([array]) for member, array in zip(blueprint.members, members, strict=True)}
        return cls(columns, Labels(values, weights, blueprint.aggregate), times.to_numpy(), arrivals.to_numpy())

    @classmethod
    def join(cls, parts: Sequence[LateLabels]) -> LateLabels:
        """The labels of several compact parts as one, which is compact too. Their members may differ in type."""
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

    def compact(self, coded: Iterable[Factorized] | None = None) -> LateLabels:
        """The labels in their compact form. `coded` has the codes of each member, if they are known already."""
        coded = coded or (factorize([column], len(column)) for column in self.members.values())
        by_member = zip(self.members, coded, strict=True)
        members = {member: pa.chunked_array([_as_dictionary(codes)]) for member, codes in by_member}
        return replace(self, members=members)

    def take(self, rows: NDArray[np.int64]) -> LateLabels:
        """The labels at these positions. This one must be compact, and so is the result."""
        members = {member: _taken(column.chunk(0), rows) for member, column in self.members.items()}
        return LateLabels(members, self.labels.take(rows), self.times[rows], self.arrivals[rows])

    def key(self, key: CellKey) -> list[pa.ChunkedArray]:
        """The columns of a key."""
        return [self.members[member] for member in key if not isinstance(member, Derived)]  # an order has no folds

    def factorize(self, key: CellKey) -> Factorized:
        """Each label's code for a key. The labels must be compact."""
        if len(key) != 1:
            return factorize(self.key(key), len(self))
        column = self.key(key)[0].chunk(0)
        return Factorized(column.indices.to_numpy().astype(np.int32), (column.dictionary,), len(column.dictionary))

    def weighted(self, blueprint: Blueprint) -> Labels:
        """The labels, with the weights that any half-life gives them."""
        return blueprint.weighted(self.labels, self.times)

    def waiting(self, clock: float, threads: int = 1) -> tuple[Statistics, ...]:
        """The table of the labels that arrive after the clock, or no table if there are none."""
        is_waiting = (self.arrivals > clock) & self.labels.is_labelled
        rows = np.flatnonzero(is_waiting)
        if not len(rows):
            return ()
        labels = replace(self.labels.take(rows), aggregate=WAITING)
        mask = pa.array(is_waiting)
        with ThreadPoolExecutor(threads) as pool:
            members = pool.map(lambda column: as_categories(_filtered(column, mask)), self.members.values())
            sums = labels.sums(np.arange(len(rows), dtype=np.int32), len(rows))
        return (Statistics((*members, pa.array(self.times[rows]), pa.array(self.arrivals[rows])), sums, WAITING),)


def arrived_by(blueprint: Blueprint, waiting: Sequence[Table], clock: float) -> Iterator[LateLabels]:
    """The labels of these waiting tables that have arrived by a time, a part at a time."""
    for part in _selected_parts(waiting, lambda arrivals: arrivals <= clock):
        yield LateLabels.from_waiting(part, blueprint)


def are_from(time: float, waiting: Statistics) -> NDArray[np.bool_]:
    """For each of some waiting labels, whether its row is at a time or later."""
    return np.asarray(waiting.categories[-2].to_numpy() >= time)


def still_waiting(blueprint: Blueprint, waiting: Sequence[Table], clock: float, store: Store) -> tuple[Table, ...]:
    """The labels of these waiting tables that arrive after a time, as one table, or no table if there are none."""

    def later_parts() -> Iterator[Statistics]:
        return _selected_parts(waiting, lambda arrivals: arrivals > clock)

    if next(later_parts(), None) is None:
        return ()
    names = blueprint.waiting_key
    types = widest_types(names, waiting)
    parts = (concatenate(names, [part], types) for part in later_parts())
    if all(table.is_in_memory for table in waiting):
        return (Statistics.join(list(parts)),)
    return (store(parts),)


def _selected_parts(waiting: Sequence[Table], is_wanted: Callable[[Ticks], NDArray[np.bool_]]) -> Iterator[Statistics]:
    """The rows whose arrivals are wanted, in parts of which none is empty."""
    for table in waiting:
        for part in table.parts():
            selected = part.select(is_wanted(part.categories[-1].to_numpy()))
            if len(selected):
                yield selected


def _as_dictionary(factorized: Factorized) -> pa.DictionaryArray:
    """A coded column as a dictionary that has null among its values, and indices that are as narrow as they can be."""
    indices = factorized.codes.astype(np.min_scalar_type(-factorized.size))
    return pa.DictionaryArray.from_arrays(indices, factorized.categories[0], safe=False)


def _filtered(column: pa.ChunkedArray, mask: pa.Array) -> pa.ChunkedArray:
    """Some rows of a column. Arrow's `take` would first join all its chunks."""
    return (decoded(column) if is_view(column.type) else column).filter(mask)


def _joined(member: object, columns: Sequence[pa.DictionaryArray]) -> pa.ChunkedArray:
    """Dictionary arrays end to end, with each value once in the dictionary."""
    all_values = matching.concatenate(member, [column.dictionary for column in columns])
    distinct = _as_dictionary(factorize([all_values], len(all_values)))
    sizes = [len(column.dictionary) for column in columns]
    new_indices = np.split(distinct.indices.to_numpy(), np.cumsum(sizes[:-1], dtype=np.int64))
    indices = [new[column.indices.to_numpy()] for new, column in zip(new_indices, columns, strict=True)]
    return pa.chunked_array([pa.DictionaryArray.from_arrays(np.concatenate(indices), distinct.dictionary, safe=False)])


def _taken(column: pa.DictionaryArray, rows: NDArray[np.int64]) -> pa.ChunkedArray:
    """Some rows of a dictionary array, with only the values that they use."""
    indices, used = kernels.renumbered(column.indices.to_numpy(), rows, len(column.dictionary))
    return pa.chunked_array([pa.DictionaryArray.from_arrays(indices, column.dictionary.take(used), safe=False)])
