"""Bringing late labels near their blocks in a few hops, when each partition has labels for many blocks.

A message from every partition to every block would cost the square of their number. So labels are first sent to
relays, each of which collects those for a range of blocks. With each hop the ranges get `FAN_IN` times as narrow.
"""

from __future__ import annotations

import operator
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from distenc.backends.dask.graph import FAN_IN, Graph, Task
from distenc.model.late_labels import Arrivals
from distenc.stats.grouping import rows_by_number

#: Up to so many messages for each block, on average, are sent without a relay.
MOST_MESSAGES_PER_BLOCK = 8


@dataclass(frozen=True)
class Parcel:
    """Labels on their way to other blocks."""

    labels: Arrivals
    #: For each label, the address of its block.
    addresses: NDArray[np.int64]
    #: For each label, whether it is pending there.
    pending: NDArray[np.bool_]

    def __sizeof__(self) -> int:
        return self.labels.__sizeof__() + self.addresses.nbytes + self.pending.nbytes

    def take(self, rows: NDArray[np.int64]) -> Parcel:
        return Parcel(self.labels.take(rows), self.addresses[rows], self.pending[rows])


@dataclass(frozen=True)
class Holder:
    """The driver's handle on a `Parcel`."""

    task: Task
    #: The addresses in it, from the least, and the number of labels for each.
    addresses: NDArray[np.int64]
    counts: NDArray[np.int64]


def relayed(graph: Graph, parcels: Sequence[Task], receivers: int) -> list[Holder]:
    """The same labels, in parcels that have few addresses each. The given ones must be persisted."""
    contents = graph.compute([graph.add(_contents, parcel) for parcel in parcels])
    holders = [Holder(parcel, *content) for parcel, content in zip(parcels, contents, strict=True)]
    capacity = max(int(holder.counts.sum()) for holder in holders)
    width = 1
    while width * FAN_IN < receivers:
        width *= FAN_IN
    while width > 1 and sum(len(holder.addresses) for holder in holders) > MOST_MESSAGES_PER_BLOCK * receivers:
        holders = _hop(graph, holders, width, capacity)
        width //= FAN_IN
    return holders


def _hop(graph: Graph, holders: Sequence[Holder], width: int, capacity: int) -> list[Holder]:
    """Relays that each have about `capacity` labels, all for one range of `width` addresses."""
    by_range: defaultdict[int, list[Holder]] = defaultdict(list)
    for holder in holders:
        split = graph.add(_split, holder.task, width)
        for number, positions in rows_by_number(holder.addresses // width).items():
            part = graph.add(operator.getitem, split, number)
            by_range[number].append(Holder(part, holder.addresses[positions], holder.counts[positions]))
    return [_relay(graph, bundle) for parts in by_range.values() for bundle in _bundles(parts, capacity)]


def _bundles(parts: Sequence[Holder], capacity: int) -> Iterator[list[Holder]]:
    bundle, size = [], 0
    for part in parts:
        bundle.append(part)
        size += int(part.counts.sum())
        if size >= capacity:
            yield bundle
            bundle, size = [], 0
    if bundle:
        yield bundle


def _relay(graph: Graph, parts: Sequence[Holder]) -> Holder:
    addresses, positions = np.unique(np.concatenate([part.addresses for part in parts]), return_inverse=True)
    counts = np.bincount(positions, np.concatenate([part.counts for part in parts])).astype(np.int64)
    return Holder(graph.add(_join, [part.task for part in parts]), addresses, counts)


def _contents(parcel: Parcel) -> tuple[NDArray[np.int64], NDArray[np.int64]]:
    return np.unique(parcel.addresses, return_counts=True)


def _split(parcel: Parcel, width: int) -> dict[int, Parcel]:
    return {number: parcel.take(rows) for number, rows in rows_by_number(parcel.addresses // width).items()}


def _join(parcels: list[Parcel]) -> Parcel:
    return Parcel(
        Arrivals.join([parcel.labels for parcel in parcels]),
        np.concatenate([parcel.addresses for parcel in parcels]),
        np.concatenate([parcel.pending for parcel in parcels]),
    )
