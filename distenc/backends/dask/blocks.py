"""Partitions as blocks of the order: finding out whether they are, and shuffling them if not."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise

import numpy as np
import pandas as pd
import pyarrow as pa
from numpy.typing import NDArray

from distenc.backends.dask.graph import Graph, Task, untouched_objects
from distenc.backends.memory.pandas_columns import rows_of
from distenc.rows.order import Order, order_table, sortable
from distenc.rows.rows import Rows
from distenc.spec import order_ranges as spans
from distenc.spec.order_ranges import Span
from distenc.spec.schemes import Scheme
from distenc.spec.timing import Ticks, ticks
from distenc.stats import categories as keys

_SAMPLED_ROWS = 64
_BLOCK, _PLACE, _INDEX = "__distenc_block", "__distenc_place", "__distenc_index"


@dataclass(frozen=True)
class Sample:
    """Evenly spaced order values of a partition of `rows` rows, from its first to its last."""

    rows: int
    values: pa.Table | None

    @classmethod
    def of(cls, rows: Rows, scheme: Scheme, order: Order) -> Sample:
        if not (scheme.columns and rows.size):
            return cls(rows.size, None)
        positions = np.linspace(0, rows.size - 1, min(rows.size, _SAMPLED_ROWS)).astype(np.int64)
        return cls(rows.size, order_table(rows, scheme).take(order.stored_rows(positions)))


@dataclass(frozen=True)
class Block:
    """A partition with rows. Each block ends no later than the next begins."""

    partition: int
    #: Whether its first rows tie with the last rows of the block before.
    starts_tied: bool = False
    #: Whether its last rows are later than those.
    advances: bool = True


def as_blocks(samples: Sequence[Sample]) -> list[Block] | None:
    """The partitions from earliest to latest, or None if their rows interleave."""
    partitions = [at for at, sample in enumerate(samples) if sample.rows]
    if not partitions or samples[partitions[0]].values is None:
        return [Block(partition) for partition in partitions]
    values, sizes = _pooled(samples)
    ranks, stops = sortable(values), np.cumsum(sizes)
    ends = sorted((ranks[stops[at] - sizes[at]], ranks[stops[at] - 1], at) for at in partitions)
    blocks = [Block(ends[0][2])]
    for (_, previous, _), (first, last, partition) in pairwise(ends):
        if first < previous:
            return None
        blocks.append(Block(partition, bool(first == previous), bool(last > previous)))
    return blocks


def span_of(samples: Sequence[Sample], scheme: Scheme) -> Span:
    """Each sample has its partition's first and last values."""
    if not (scheme.has_clock and any(sample.rows for sample in samples)):
        return ()
    columns = zip(scheme.columns, _pooled(samples)[0].columns, strict=True)
    return spans.covering(scheme, [[keys.canonical(*named).combine_chunks() for named in columns]])


def ends_of(samples: Sequence[Sample], blocks: Sequence[Block], scheme: Scheme) -> tuple[Ticks, Ticks]:
    """The times of each block's first row, and of each one's last."""
    times = [ticks(scheme.columns[0], _pooled([samples[block.partition]])[0][0]) for block in blocks]
    return np.array([own[0] for own in times]), np.array([own[-1] for own in times])


@dataclass(frozen=True)
class Boundaries:
    """Where blocks begin. Among rows that tie, the partition that they come from decides.

    That spreads a heavy order value over several blocks, in the same way at every read.
    """

    scheme: Scheme
    values: pa.Table
    partitions: NDArray[np.int64]

    @classmethod
    def of(cls, samples: Sequence[Sample], scheme: Scheme) -> Boundaries:
        values, sizes = _pooled(samples)
        partitions = np.repeat(np.arange(len(samples)), sizes)
        weights = np.repeat([sample.rows for sample in samples] / np.maximum(sizes, 1), sizes)
        sequence = np.lexsort((partitions, sortable(values)))
        passed = np.cumsum(weights[sequence])
        cuts = sequence[np.searchsorted(passed, passed[-1] * np.arange(1, len(samples)) / len(samples), "right")]
        return cls(scheme, values.take(cuts), partitions[cuts])

    def blocks(self, frame: pd.DataFrame, partition: int) -> NDArray[np.int64]:
        if frame.empty:
            return np.empty(0, np.int64)
        ranks = sortable(_joined([self.values, order_table(rows_of(frame), self.scheme)]))
        cuts, rows = np.split(ranks, [len(self.values)])
        passed = self.partitions <= partition
        return np.searchsorted(cuts[passed], rows, "right") + np.searchsorted(cuts[~passed], rows, "left")


def shuffle(graph: Graph, parts: Sequence[Task], meta: pd.DataFrame, boundaries: Boundaries) -> list[Task]:
    """Move each row to its block. `set_index` routes exactly, where `shuffle` would hash."""
    shared, shape = graph.constant(boundaries), graph.constant(meta)
    routed = [graph.add(_route, part, shared, at) for at, part in enumerate(parts)]
    with untouched_objects():
        frame = graph.frame(routed, _route(meta, boundaries, 0))
        # The peer-to-peer shuffle goes through Arrow, which alters or refuses many Python objects.
        method = "tasks" if any(dtype in (object, "category") for dtype in frame.dtypes) else None
        moved = graph.partitions(frame.set_index(_BLOCK, divisions=list(range(len(parts) + 1)), shuffle_method=method))
    return [graph.add(_restore, part, shape) for part in moved]


def _route(frame: pd.DataFrame, boundaries: Boundaries, partition: int) -> pd.DataFrame:
    """Plain columns only: the frame's own under new names, its index, each row's place, and its block."""
    routed = frame.set_axis([f"c{at}" for at in range(frame.shape[1])], axis=1)
    routed = routed.rename_axis([f"{_INDEX}{level}" for level in range(frame.index.nlevels)]).reset_index()
    routed[_PLACE] = np.arange(len(frame)) + (partition << 40)
    routed[_BLOCK] = boundaries.blocks(frame, partition)
    return routed


def _restore(routed: pd.DataFrame, meta: pd.DataFrame) -> pd.DataFrame:
    """A shuffle's rows arrive in any sequence. Sorted, columns that are computed apart still line up."""
    routed = routed.sort_values(_PLACE, kind="stable").drop(columns=_PLACE)
    frame = routed.set_index(list(routed.columns[: meta.index.nlevels]))
    return frame.rename_axis(meta.index.names).set_axis(meta.columns, axis=1)


def _pooled(samples: Sequence[Sample]) -> tuple[pa.Table, NDArray[np.int64]]:
    sizes = np.array([0 if sample.values is None else len(sample.values) for sample in samples])
    return _joined([sample.values for sample in samples if sample.values is not None]), sizes


def _joined(tables: Sequence[pa.Table]) -> pa.Table:
    return pa.concat_tables(tables, promote_options="permissive")
