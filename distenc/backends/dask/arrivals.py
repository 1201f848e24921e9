"""Labels that arrive after their rows, and so may belong to another block than those.

    keep     each block's labels stay with the workers, with their keys as codes
    send     each block adds them up by the block in which they arrive, and sends it those sums
    gather   a block's sums become a leaf of the scan, just after that of its rows

A label that arrives between a block's first row and its last is seen by only some of them, so it is
also sent as it is. One that arrives with the last row, or before the next block, is *pending* there.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd
import pyarrow as pa

from distenc import arrivals, keys, options, stored
from distenc.arrivals import Arrivals
from distenc.backends.dask.aggregate import Summary
from distenc.backends.dask.exchange import exchange
from distenc.backends.dask.graph import Graph, Task, work_folder
from distenc.backends.local.frames import rows_of
from distenc.files import Place
from distenc.labels import Moments
from distenc.model import Model
from distenc.recipe import Recipe
from distenc.statistics import Statistics, merge, unite
from distenc.stored import Stored, Table
from distenc.timing import Ticks
from distenc.training import scanned_keys


@dataclass(frozen=True)
class Arrived(Summary):
    """The labels that arrive in one block, or some of them."""

    #: Those of other blocks that only some of its rows may see.
    others: list[Arrivals]

    def __sizeof__(self) -> int:
        return super().__sizeof__() + sum(part.__sizeof__() for part in self.others)


@dataclass(frozen=True)
class _Routes:
    recipe: Recipe
    #: The times of each block's first row and of its last.
    firsts: Ticks
    lasts: Ticks


def gathered(
    graph: Graph, blocks: Sequence[Task], recipe: Recipe, ends: tuple[Ticks, Ticks], history: Model | None
) -> list[Task]:
    """From each block's `Arrivals`, what has `Arrived` before the first, and then in each. They are persisted."""
    routes = graph.constant(_Routes(recipe, *ends))
    senders = [graph.add(_send, labels, at, routes) for at, labels in enumerate(blocks)]
    for table in history.fitting.waiting if history else ():
        shared = graph.constant(table)
        files = range(len(table.files) if isinstance(table, Stored) else 1)
        senders += [graph.add(_recall, shared, number, routes) for number in files]
    arrived = [graph.add(_gather, letters, routes) for letters in exchange(graph, senders, len(blocks) + 1)]
    graph.persist(arrived)
    return arrived


def waiting(graph: Graph, labels: Sequence[Task], recipe: Recipe, clock: float) -> tuple[Table, ...]:
    """Of these `Arrivals`, the ones after the clock. Past `broadcast_rows`, they go to files."""
    parts = [graph.add(Arrivals.waiting, own, clock) for own in labels]
    graph.persist(parts)
    shapes = graph.compute([graph.add(_shape, part) for part in parts])
    found = [(part, *shape) for part, shape in zip(parts, shapes, strict=True) if shape]
    if not found:
        return ()
    tasks, weights, by_part = zip(*found, strict=True)
    if sum(weights) <= options.current.broadcast_rows:
        return arrivals.remaining(recipe, [own for (own,) in graph.compute(tasks)], clock, work_folder)
    types = list(map(keys.widest, arrivals.waiting_key(recipe), zip(*by_part, strict=True)))
    files = _Files(recipe, types, work_folder())
    shared = graph.constant(files)
    graph.compute([graph.add(_Files.write, shared, task, number) for number, task in enumerate(tasks)])
    return (Stored.of(files.folder, types, len(tasks)),)


def of_partition(frame: pd.DataFrame, recipe: Recipe) -> Arrivals:
    rows = rows_of(frame)
    rows.check(recipe)
    return rows.arrivals(recipe)


@dataclass(frozen=True)
class _Files:
    recipe: Recipe
    types: list[pa.DataType]
    folder: Place

    def write(self, parts: tuple[Statistics], number: int) -> None:
        categories = unite(arrivals.waiting_key(self.recipe), parts, self.types)
        stored.file_in(self.folder, number).write(stored.to_parquet(Statistics(tuple(categories), parts[0].sums)))


def _shape(parts: tuple[Statistics, ...]) -> tuple[int, tuple[pa.DataType, ...]] | None:
    return (stored.weight(parts[0]), parts[0].types) if parts else None


def _recall(table: Table, number: int, routes: _Routes) -> dict[int, Arrived]:
    part = table.part(number) if isinstance(table, Stored) else table
    return _send(Arrivals.waiting_in(part, routes.recipe), None, routes)


def _send(labels: Arrivals, own: int | None, routes: _Routes) -> dict[int, Arrived]:
    """A letter for each receiver. The one for block 0 is number 1."""
    recipe, firsts, lasts, arrives = routes.recipe, routes.firsts, routes.lasts, labels.arrivals
    blocks = np.maximum(np.searchsorted(lasts, arrives), own or 0)  # the first that does not end earlier
    rows = np.flatnonzero(labels.labels.exist & (blocks < len(lasts)))
    receivers = blocks[rows] + (arrives[rows] >= firsts[blocks[rows]])
    sequence = np.argsort(receivers.astype(np.min_scalar_type(len(lasts))), kind="stable")
    found, starts = np.unique(receivers[sequence], return_index=True)
    letters = {}
    for receiver, taken in zip(found.tolist(), np.split(rows[sequence], starts[1:]), strict=False):
        sent, block = labels.take(taken), receiver - 1
        within = (sent.arrivals < lasts[block]) & (block >= 0)
        faded = sent.labels.fading(recipe.timing, sent.times)
        pending = np.flatnonzero(~within & (block >= 0))
        cells = [faded.settled_and_pending(sent.key(key), pending) for key in scanned_keys(recipe)]
        others = [sent if within.all() else sent.take(np.flatnonzero(within))] if block != own and within.any() else []
        letters[receiver] = Arrived(Moments.of(faded, recipe), cells, others)
    return letters


def _gather(letters: list[Arrived], routes: _Routes) -> Arrived:
    recipe, (channels, fields) = routes.recipe, routes.recipe.shape
    cells = []
    for at, key in enumerate(scanned_keys(recipe)):
        nothing = Statistics(tuple(pa.nulls(1) for _ in key), np.zeros((1, 2 * channels, fields)))  # no leaf is empty
        parts = [letter.statistics[at] for letter in letters] or [nothing]
        cells.append(merge(key, parts) if len(parts) > 1 else parts[0])
    moments = Moments.together((letter.moments for letter in letters), recipe)
    return Arrived(moments, cells, [part for letter in letters for part in letter.others])
