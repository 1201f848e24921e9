"""Ordered training values, block by block.

    survey   each partition's sums and order values. If the partitions interleave, rows move to blocks
    tree     the model, and each block's carry
    scan     each block's rows, read again and walked from its carry. This is lazy

A fitted history takes part as the tree's first leaves, which have no rows to scan. If labels
arrive late, a block's leaf has those that arrive in it. `arrivals` brings them there.
"""

from __future__ import annotations

import operator
from collections.abc import Sequence
from dataclasses import dataclass

import dask.dataframe as dd
import numpy as np
import pandas as pd

from distenc.backends.dask import arrivals, blocks, tree, waiting
from distenc.backends.dask.arrivals import Leaf
from distenc.backends.dask.graph import Graph, Reads, Task, meta_of, work_folder
from distenc.backends.dask.history import history_leaves
from distenc.backends.dask.large import LargeKeys
from distenc.backends.memory import pandas_columns as frames
from distenc.backends.memory import pandas_results as results
from distenc.blocks.carry import settled
from distenc.model.late_labels import Arrivals
from distenc.model.model import Model
from distenc.model.overall import Fitting
from distenc.model.training import OrderedRules, scanned_keys
from distenc.rows.order import Order
from distenc.rows.scan import scan_block
from distenc.spec import order_ranges as spans
from distenc.spec.recipe import Recipe
from distenc.stats.labels import Moments
from distenc.stats.statistics import Statistics, factorize
from distenc.storage.parquet_tables import Table


def scan(frame: dd.DataFrame, recipe: Recipe, history: Model | None) -> tuple[Model, dd.DataFrame]:
    graph, meta = Graph(), meta_of(frame)
    shared = graph.constant(recipe)
    reads, survey, sequence = _in_blocks(graph, frame, recipe, shared)
    leaves, span, late = list(survey.labels), blocks.span_of(survey.samples, recipe.scheme), tuple[Table, ...]()
    past = history_leaves(graph, history) if history else []
    if recipe.timing.delays and sequence:
        labels = [leaves[block.partition] for block in sequence]
        early, arrived = arrivals.leaves(
            graph, labels, recipe, blocks.ends_of(survey.samples, sequence, recipe.scheme), history
        )
        past, late = past + early, waiting.after(graph, labels, recipe, spans.clock(recipe.scheme, span))
        for block, leaf in zip(sequence, arrived, strict=True):
            leaves[block.partition] = leaf
    nodes = [tree.Node(leaf) for leaf in past]
    nodes += [tree.Node(leaves[own.partition], own.advances, own.partition) for own in sequence or [blocks.Block(0)]]

    root, found = tree.upward(graph, nodes, shared)
    fitting = Fitting(recipe, found.moments, span, late).after(history.fitting if history else None)
    fitting = fitting.with_remaining(work_folder) if history else fitting
    statistics = found.statistics
    large = {at: key for at, key in enumerate(recipe.keys) if statistics[at] is None}
    carries = tree.downward(graph, root, None, [at for at, table in enumerate(statistics) if table is not None])
    dealt: dict[int, Task] = {}
    if large:
        plan = LargeKeys.of(graph, [node.task for node in nodes], large)
        dealt = tree.by_bucket(graph, nodes, plan)
        statistics = [plan.written("totals", at) if at in large else table for at, table in enumerate(statistics)]
    model = Model.of(fitting, statistics[: len(recipe.keys)])

    rules, tied = graph.constant(OrderedRules.of(model)), {block.partition for block in sequence if block.starts_tied}
    parts = [
        graph.add(_encode, part, fingerprint, leaf, rules, carries.get(at), dealt.get(at), at in tied)
        for at, (part, fingerprint, leaf) in enumerate(zip(reads.whole, survey.fingerprints, leaves, strict=True))
    ]
    return model, graph.frame(parts, results.with_empty_outputs(meta, recipe), reads.divisions)


@dataclass(frozen=True)
class _Survey:
    """By partition."""

    #: Persisted: its `Leaf`, or the `Arrivals` of rows whose labels arrive late.
    labels: Sequence[Task]
    samples: Sequence[blocks.Sample]
    fingerprints: Sequence[tuple[int, int]]

    @classmethod
    def of(cls, graph: Graph, parts: Sequence[Task], recipe: Task) -> _Survey:
        read = [graph.add(_read, part, recipe) for part in parts]
        labels, notes = ([graph.add(operator.getitem, task, at) for task in read] for at in (0, 1))
        graph.persist([*labels, *notes])
        return cls(labels, *zip(*graph.compute(notes), strict=True))


def _in_blocks(
    graph: Graph, frame: dd.DataFrame, recipe: Recipe, shared: Task
) -> tuple[Reads, _Survey, list[blocks.Block]]:
    reads, meta = Reads.of(graph, frame, recipe.inputs), meta_of(frame)
    survey = _Survey.of(graph, reads.narrow, shared)
    sequence = blocks.as_blocks(survey.samples)
    if sequence is None:
        graph.forget(survey.labels)
        boundaries = blocks.Boundaries.of(survey.samples, recipe.scheme)
        narrow = [graph.add(_select, part, shared) for part in reads.narrow]
        whole = blocks.shuffle(graph, reads.whole, meta, boundaries)
        reads = Reads(blocks.shuffle(graph, narrow, meta[recipe.inputs], boundaries), whole, None)
        survey = _Survey.of(graph, reads.narrow, shared)
        sequence = blocks.as_blocks(survey.samples)
        assert sequence is not None  # boundaries keep blocks apart
    return reads, survey, sequence


def _select(frame: pd.DataFrame, recipe: Recipe) -> pd.DataFrame:
    return frame[recipe.inputs]


def _read(frame: pd.DataFrame, recipe: Recipe) -> tuple[Leaf | Arrivals, tuple[blocks.Sample, tuple[int, int]]]:
    rows = frames.rows_of(frame)
    rows.check(recipe)
    order = Order.of(rows, recipe.scheme)
    notes = blocks.Sample.of(rows, recipe.scheme, order), rows.fingerprint(recipe)
    if recipe.timing.delays and rows.size:
        return rows.arrivals(recipe).compact(), notes
    labels, latest = rows.labels(recipe), order.stored_rows(np.arange(order.visible[-1] if rows.size else 0, rows.size))
    coded = (factorize(rows.key(key), rows.size) for key in scanned_keys(recipe))
    return Leaf(Moments.of(labels, recipe), labels.settled_and_pending(coded, latest)), notes


def _encode(
    frame: pd.DataFrame,
    fingerprint: tuple[int, int],
    leaf: Leaf,
    rules: OrderedRules,
    carry: tree.Carry | None,
    dealt: list[tree.Parts] | None,
    tied: bool,
) -> pd.DataFrame:
    rows = frames.rows_of(frame)
    rows.check_unchanged(rules.recipe, fingerprint)
    carries = []
    for at, own in enumerate(leaf.statistics):
        if dealt and at in dealt[0]:
            carries.append(Statistics.join([bucket[at] for bucket in dealt]))
        else:  # a partition without rows is no block, and has no carry
            carries.append(Statistics(own.categories, carry[at]) if carry else own)
    outputs = scan_block(rows, rules, carries if tied else list(map(settled, carries)), leaf.others, complete=True)
    return results.attach(frame, rules.recipe.outputs, outputs)
