"""Labels that arrive after their rows, and so may belong to another block than those.

    keep     each block's labels stay with the workers, with their keys as codes
    send     each block sends those that arrive in another one there, through `relays` if those are many
    gather   a block's leaf has its rows' categories, and the sums of all labels that arrive in it

A label that arrives between a block's first row and its last is seen by only some of them, so it is
sent as it is. One that arrives with the last row, or before the next block, is *pending* there, and
only sums of those are sent.
"""

from __future__ import annotations

import operator
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from distenc.backends.dask.aggregate import Summary
from distenc.backends.dask.graph import Graph, Task
from distenc.backends.dask.relays import Parcel, relayed
from distenc.model.late_labels import Arrivals
from distenc.model.model import Model
from distenc.model.training import scanned_keys
from distenc.spec.recipe import Recipe
from distenc.spec.timing import Ticks
from distenc.stats.grouping import rows_by_number
from distenc.stats.labels import Moments
from distenc.stats.statistics import Statistics, merge
from distenc.storage.parquet_tables import Stored, Table

#: In place of a block, for a label that has none: it is null, or arrives after the last row.
_NO_BLOCK = -2

_Letter = list[Arrivals | Summary]


@dataclass(frozen=True)
class Leaf(Summary):
    """The labels that arrive in one block."""

    #: Those of other blocks that only some of its rows may see.
    others: Sequence[Arrivals] = ()

    def __sizeof__(self) -> int:
        return super().__sizeof__() + sum(part.__sizeof__() for part in self.others)


@dataclass(frozen=True)
class _Routes:
    """Tells in which block a label arrives."""

    recipe: Recipe
    #: The times of each block's first row and of its last.
    firsts: Ticks
    lasts: Ticks

    def of(self, labels: Arrivals, own: int) -> tuple[NDArray[np.int64], NDArray[np.bool_]]:
        """Each label's block, and whether it is pending there. Block -1 is the time before the first."""
        arrives, count = labels.arrivals, len(self.lasts)
        ending = np.maximum(np.searchsorted(self.lasts, arrives), own)  # the first that does not end earlier
        nearest = np.minimum(ending, count - 1)
        has_block = labels.labels.exist & (ending < count)
        blocks = np.where(has_block, ending - (arrives < self.firsts[nearest]), _NO_BLOCK)
        return blocks, (blocks < ending) | (arrives == self.lasts[nearest])


def leaves(
    graph: Graph, blocks: Sequence[Task], recipe: Recipe, ends: tuple[Ticks, Ticks], history: Model | None
) -> tuple[list[Task], list[Task]]:
    """From each block's `Arrivals`, any `Leaf` for the time before the first, and each one's. They are persisted."""
    routes = graph.constant(_Routes(recipe, *ends))
    parcels = [graph.add(_parcel, labels, at, routes) for at, labels in enumerate(blocks)]
    for table in history.fitting.waiting if history else ():
        shared = graph.constant(table)
        files = range(len(table.files) if isinstance(table, Stored) else 1)
        parcels += [graph.add(_recall, shared, number, routes) for number in files]
    graph.persist(parcels)
    letters: list[list[Task]] = [[] for _ in range(len(blocks) + 1)]
    for holder in relayed(graph, parcels, len(letters)):
        sender = graph.add(_send, holder.task, routes)
        for address in holder.addresses.tolist():
            letters[address].append(graph.add(operator.getitem, sender, address))
    before, *received = letters
    early = [graph.add(_gather, before, None, -1, routes)] if history else []
    own = [graph.add(_gather, *both, at, routes) for at, both in enumerate(zip(received, blocks, strict=True))]
    graph.persist(early + own)
    graph.forget(parcels)
    return early, own


def _recall(table: Table, number: int, routes: _Routes) -> Parcel:
    part = table.part(number) if isinstance(table, Stored) else table
    return _parcel(Arrivals.waiting_in(part, routes.recipe).compact(), None, routes)


def _parcel(labels: Arrivals, own: int | None, routes: _Routes) -> Parcel:
    """The labels that arrive in another block than their own. Block 0 has the address 1."""
    blocks, pending = routes.of(labels, own or 0)
    return Parcel(labels, blocks + 1, pending).take(np.flatnonzero((blocks != _NO_BLOCK) & (blocks != own)))


def _send(parcel: Parcel, routes: _Routes) -> dict[int, _Letter]:
    """A letter for each address."""
    letters: dict[int, _Letter] = {}
    for kind, rows in rows_by_number(2 * parcel.addresses + parcel.pending).items():
        address, is_pending = divmod(kind, 2)
        sent = parcel.labels.take(rows)
        # Every row sees the labels from before the first block, so those are settled.
        part = _summed(sent, np.full(len(sent), address > 0), routes.recipe) if is_pending else sent
        letters.setdefault(address, []).append(part)
    return letters


def _gather(letters: list[_Letter], own: Arrivals | None, block: int, routes: _Routes) -> Leaf:
    recipe, (channels, fields) = routes.recipe, routes.recipe.shape
    others = [part for letter in letters for part in letter if isinstance(part, Arrivals)]
    others = [Arrivals.join(others)] if others else []
    parts = [part for letter in letters for part in letter if isinstance(part, Summary)]
    parts += [_summed(part, np.zeros(len(part), bool), recipe) for part in others]
    if own is not None:
        blocks, pending = routes.of(own, block)
        here = replace(own, labels=own.labels.without(blocks != block))
        parts.append(_summed(here, pending & (blocks == block), recipe))
    cells = []
    for at, key in enumerate(scanned_keys(recipe)):
        nothing = Statistics(tuple(pa.nulls(1) for _ in key), np.zeros((1, 2 * channels, fields)))  # no leaf is empty
        cells.append(merge(key, [part.statistics[at] for part in parts] or [nothing]))
    return Leaf(Moments.together((part.moments for part in parts), recipe), cells, others)


def _summed(labels: Arrivals, pending: NDArray[np.bool_], recipe: Recipe) -> Summary:
    faded = labels.labels.fading(recipe.timing, labels.times)
    cells = faded.settled_and_pending(map(labels.factorize, scanned_keys(recipe)), np.flatnonzero(pending))
    return Summary(Moments.of(faded, recipe), cells)
