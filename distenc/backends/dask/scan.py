"""Ordered training values: a parallel prefix sum over blocks.

    leaf     for each block and key: its categories, and their sums
    upward   for up to FAN_IN neighbours: their united categories and sums, and where each child's are
    root     the statistics of all rows, which are the model
    downward for each child: its *carry*, the sums of its own categories before it
    scan     each block's rows, read again and walked from its carry

Leaves and the upward pass run at fit and stay with the workers. The rest is lazy.

Rows that tie may lie in several blocks and must not see each other. So sums have four columns
here: count and sum of the *settled* rows, then of the *pending* ones, which have the latest order
value so far. A block whose last rows are later than that settles them.
"""

from __future__ import annotations

import operator
from collections.abc import Sequence
from dataclasses import dataclass, field

import dask.dataframe as dd
import numpy as np
import pandas as pd

from distenc import kernels
from distenc.backends.dask import blocks
from distenc.backends.dask.aggregate import Summary
from distenc.backends.dask.graph import Graph, Reads, Task, groups, meta_of
from distenc.backends.local import frames, results
from distenc.backends.local.order import Order
from distenc.backends.local.scan import scan_block
from distenc.model import Fitting, Model
from distenc.recipe import Recipe
from distenc.statistics import Codes, Floats, Moments, Statistics, factorize, unite
from distenc.training import OrderedRules, scanned_keys


@dataclass(frozen=True)
class _Leaf(Summary):
    sample: blocks.Sample
    fingerprint: tuple[int, int]


@dataclass(frozen=True)
class _Branch(Summary):
    #: By key, then by child: the codes here of the child's categories.
    codes: list[list[Codes]]


@dataclass(frozen=True)
class _Node:
    """The driver's handle on a leaf or a branch."""

    task: Task
    advances: bool
    block: blocks.Block | None = None
    children: Sequence[_Node] = field(default_factory=tuple)

    @property
    def arguments(self) -> tuple[list[Task], list[bool]]:
        return [child.task for child in self.children], [child.advances for child in self.children]


def scan(frame: dd.DataFrame, recipe: Recipe) -> tuple[Model, dd.DataFrame]:
    graph, meta = Graph(), meta_of(frame)
    shared = graph.constant(recipe)
    reads = Reads.of(graph, frame, recipe.inputs)
    leaves, samples = _survey(graph, reads.narrow, shared)
    blocks.warn_of_numbers_as_text(samples, recipe.scheme)
    sequence = blocks.as_blocks(samples)
    if sequence is None:
        graph.forget(leaves)
        boundaries = blocks.Boundaries.of(samples, recipe.scheme)
        narrow = [graph.add(_select, part, shared) for part in reads.narrow]
        whole = blocks.shuffle(graph, reads.whole, meta, boundaries)
        reads = Reads(blocks.shuffle(graph, narrow, meta[recipe.inputs], boundaries), whole, None)
        leaves, samples = _survey(graph, reads.narrow, shared)
        sequence = blocks.as_blocks(samples)
        assert sequence is not None  # boundaries keep blocks apart

    root = _upward(graph, leaves, sequence or [blocks.Block(0)], shared)
    model: Model = graph.compute([graph.add(_fit, root.task, shared)])[0]
    rules = graph.constant(OrderedRules.of(model))
    carries = _downward(graph, root, None)
    parts = [
        graph.add(_encode, part, leaf, rules, *carries.get(at, (None, False)))
        for at, (part, leaf) in enumerate(zip(reads.whole, leaves, strict=True))
    ]
    return model, graph.frame(parts, results.with_empty_outputs(meta, recipe), reads.divisions)


def _survey(graph: Graph, parts: Sequence[Task], recipe: Task) -> tuple[list[Task], list[blocks.Sample]]:
    leaves = [graph.add(_leaf, part, recipe) for part in parts]
    graph.persist(leaves)
    return leaves, graph.compute([graph.add(_sample, leaf) for leaf in leaves])


def _upward(graph: Graph, leaves: Sequence[Task], sequence: Sequence[blocks.Block], recipe: Task) -> _Node:
    nodes = [_Node(leaves[block.partition], block.advances, block) for block in sequence]
    branches: list[Task] = []
    while len(nodes) > 1:
        parents = []
        for children in groups(nodes):
            advances = [child.advances for child in children]
            branches.append(graph.add(_branch, [child.task for child in children], advances, recipe))
            parents.append(_Node(branches[-1], any(advances), None, children))
        nodes = parents
    if branches:
        graph.persist(branches)
    return nodes[0]


def _downward(graph: Graph, node: _Node, carry: Task) -> dict[int, tuple[Task, bool]]:
    """By partition: its carry, and whether it starts tied."""
    if node.block is not None:
        return {node.block.partition: (carry, node.block.starts_tied)}
    carries = graph.add(_carries, node.task, carry, *node.arguments)
    found = {}
    for position, child in enumerate(node.children):
        found.update(_downward(graph, child, graph.add(operator.getitem, carries, position)))
    return found


def _select(frame: pd.DataFrame, recipe: Recipe) -> pd.DataFrame:
    return frame[recipe.inputs]


def _sample(leaf: _Leaf) -> blocks.Sample:
    return leaf.sample


def _leaf(frame: pd.DataFrame, recipe: Recipe) -> _Leaf:
    frames.check_ordered_categoricals(frame, recipe.scheme)  # `meta` may not know the categories
    rows = frames.rows_of(frame)
    labels = rows.labels(recipe)
    rows.check(recipe)
    order = Order.of(rows, recipe.scheme)
    latest = order.stored_rows(np.arange(order.visible[-1] if rows.size else 0, rows.size))
    settled_labels = labels.copy()
    settled_labels[latest] = np.nan
    summaries = []
    for key in scanned_keys(recipe):
        codes, categories, size = factorize(rows.key(key), rows.size)
        settled = kernels.sum_labels(codes, settled_labels, size)
        pending = kernels.sum_labels(codes[latest], labels[latest], size)
        summaries.append(Statistics(categories, np.hstack([settled, pending])))
    return _Leaf(Moments.of(labels), summaries, blocks.Sample.of(rows, recipe.scheme, order), rows.fingerprint(recipe))


def _branch(children: list[Summary], advances: list[bool], recipe: Recipe) -> _Branch:
    summaries, codes_by_key = [], []
    for position, key in enumerate(scanned_keys(recipe)):
        parts = [child.statistics[position] for child in children]
        sizes = [len(part) for part in parts]
        codes, categories, size = factorize(unite(key, parts), sum(sizes))
        codes_by_key.append(np.split(codes, np.cumsum(sizes[:-1])))
        sums = np.zeros((size, 4))
        for part, part_codes, advancing in zip(parts, codes_by_key[-1], advances, strict=True):
            _pass(sums, part, part_codes, advancing)
        summaries.append(Statistics(categories, sums))
    return _Branch(sum((child.moments for child in children), Moments()), summaries, codes_by_key)


def _carries(
    branch: _Branch, carry: list[Floats] | None, children: list[Summary], advances: list[bool]
) -> list[list[Floats]]:
    carries: list[list[Floats]] = [[] for _ in children]
    for position, codes_by_child in enumerate(branch.codes):
        sums = np.zeros_like(branch.statistics[position].sums) if carry is None else carry[position].copy()
        for child, codes, advancing, child_carry in zip(children, codes_by_child, advances, carries, strict=True):
            child_carry.append(sums.take(codes, axis=0))
            _pass(sums, child.statistics[position], codes, advancing)
    return carries


def _pass(sums: Floats, part: Statistics, codes: Codes, advances: bool) -> None:
    """Move the running sums past a child."""
    if advances:
        sums[:, :2] = _settled(sums)
        sums[:, 2:] = 0.0
    kernels.add_sums(codes, part.sums, sums)


def _settled(sums: Floats) -> Floats:
    return sums[:, :2] + sums[:, 2:]


def _fit(root: Summary, recipe: Recipe) -> Model:
    keys = root.statistics[: len(recipe.keys)]
    return Fitting(recipe, root.moments).model([Statistics(key.categories, _settled(key.sums)) for key in keys])


def _encode(
    frame: pd.DataFrame, leaf: _Leaf, rules: OrderedRules, carry: list[Floats] | None, starts_tied: bool
) -> pd.DataFrame:
    rows = frames.rows_of(frame)
    rows.check_unchanged(rules.recipe, leaf.fingerprint)
    sums = carry or [np.zeros_like(statistics.sums) for statistics in leaf.statistics]
    carries = [
        Statistics(statistics.categories, key_sums if starts_tied else _settled(key_sums))
        for statistics, key_sums in zip(leaf.statistics, sums, strict=True)
    ]
    return results.attach(frame, rules.recipe.outputs, scan_block(rows, rules, carries, complete=True))
