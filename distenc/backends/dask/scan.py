"""Ordered training values: a parallel prefix sum over blocks.

    leaf     for each block and key: its categories, and their sums
    upward   for up to FAN_IN neighbours: their united categories and sums, and where each child's are
    root     the statistics of all rows, which are the model
    downward for each child: its *carry*, the sums of its own categories before it
    scan     each block's rows, read again and walked from its carry

Leaves and the upward pass run at fit and stay with the workers. The rest is lazy. A key that
outgrows `broadcast_rows` on the way up leaves the tree: each of its buckets runs through all blocks.
A fitted history takes part as the first leaves, which have no rows to scan. So do labels that
arrive late, after the leaf of the block in which they do. `arrivals` brings them there.
"""

from __future__ import annotations

import operator
from collections.abc import Sequence
from dataclasses import dataclass, field, replace

import dask.dataframe as dd
import numpy as np
import pandas as pd

from distenc import options, spans
from distenc.arrivals import Arrivals
from distenc.backends.dask import arrivals, blocks
from distenc.backends.dask.aggregate import Summary
from distenc.backends.dask.exchange import exchange
from distenc.backends.dask.graph import Graph, Reads, Task, groups, meta_of, work_folder
from distenc.backends.dask.history import history_leaves
from distenc.backends.dask.large import LargeKeys, within
from distenc.backends.local import frames, results
from distenc.backends.local.order import Order
from distenc.backends.local.scan import scan_block
from distenc.carries import Run, settled
from distenc.fitting import Fitting
from distenc.labels import Moments
from distenc.model import Model
from distenc.recipe import Recipe
from distenc.statistics import Floats, Statistics
from distenc.stored import Table
from distenc.training import OrderedRules, scanned_keys

#: By a key's position.
Carry = dict[int, Floats]
Parts = dict[int, Statistics]


@dataclass(frozen=True)
class _Leaf(Summary):
    sample: blocks.Sample
    fingerprint: tuple[int, int]
    #: Labels that arrive late are here at first, and not in the sums.
    late: Arrivals | None = None

    def __sizeof__(self) -> int:
        return super().__sizeof__() + self.late.__sizeof__()


@dataclass(frozen=True)
class _Branch(Summary):
    runs: dict[int, Run]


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


def scan(frame: dd.DataFrame, recipe: Recipe, history: Model | None) -> tuple[Model, dd.DataFrame]:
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
    past = history_leaves(graph, history) if history else []
    nodes = [_Node(leaf, advances=True) for leaf in past]
    span, waiting = blocks.span_of(samples, recipe.scheme), tuple[Table, ...]()
    arrived: dict[int, Task] = {}
    if recipe.timing.delays and sequence:
        late = [graph.add(_late, leaves[block.partition]) for block in sequence]
        early, *rest = arrivals.gathered(graph, late, recipe, blocks.ends_of(samples, sequence, recipe.scheme), history)
        arrived = {block.partition: task for block, task in zip(sequence, rest, strict=True)}
        nodes.append(_Node(early, advances=True))
        waiting = arrivals.waiting(graph, late, recipe, spans.clock(recipe.scheme, span))
        leaves = [graph.add(_without_late, leaf) for leaf in leaves]
        graph.persist(leaves)
    for block in sequence or [blocks.Block(0)]:
        nodes.append(_Node(leaves[block.partition], block.advances, block))
        nodes += [_Node(arrived[block.partition], advances=False)] if arrived else []

    root = _upward(graph, nodes, shared)
    found: Summary = graph.compute([graph.add(_totals, root.task)])[0]
    fitting = Fitting(recipe, found.moments, span, waiting).after(history.fitting if history else None)
    fitting = fitting.with_remaining(work_folder) if history else fitting
    statistics = found.statistics
    large = {at: key for at, key in enumerate(recipe.keys) if statistics[at] is None}
    carries = _downward(graph, root, None, [at for at, table in enumerate(statistics) if table is not None])
    dealt: dict[int, Task] = {}
    if large:
        plan = LargeKeys.of(graph, [node.task for node in nodes], large)
        dealt = _by_bucket(graph, nodes, plan)
        statistics = [plan.written("totals", at) if at in large else table for at, table in enumerate(statistics)]
    model = Model.of(fitting, statistics[: len(recipe.keys)])

    rules, tied = graph.constant(OrderedRules.of(model)), {block.partition for block in sequence if block.starts_tied}
    parts = [
        graph.add(_encode, part, leaf, rules, carries.get(at), dealt.get(at), at in tied, arrived.get(at))
        for at, (part, leaf) in enumerate(zip(reads.whole, leaves, strict=True))
    ]
    return model, graph.frame(parts, results.with_empty_outputs(meta, recipe), reads.divisions)


def _survey(graph: Graph, parts: Sequence[Task], recipe: Task) -> tuple[list[Task], list[blocks.Sample]]:
    leaves = [graph.add(_leaf, part, recipe) for part in parts]
    graph.persist(leaves)
    return leaves, graph.compute([graph.add(_sample, leaf) for leaf in leaves])


def _upward(graph: Graph, nodes: Sequence[_Node], recipe: Task) -> _Node:
    branches: list[Task] = []
    while len(nodes) > 1 or not branches:
        parents = []
        for children in groups(nodes):
            tasks, advances = [child.task for child in children], [child.advances for child in children]
            branches.append(graph.add(_branch, tasks, advances, recipe, options.current.broadcast_rows))
            parents.append(_Node(branches[-1], any(advances), None, children))
        nodes = parents
    graph.persist(branches)
    return nodes[0]


def _downward(graph: Graph, node: _Node, carry: Task, positions: list[int]) -> dict[int, Task]:
    """Each partition's carry."""
    if not node.children:
        return {node.block.partition: carry} if node.block else {}
    carries = graph.add(_carries, node.task, carry, *node.arguments, positions)
    found = {}
    for at, child in enumerate(node.children):
        found.update(_downward(graph, child, graph.add(operator.getitem, carries, at), positions))
    return found


def _by_bucket(graph: Graph, leaves: Sequence[_Node], large: LargeKeys) -> dict[int, Task]:
    """Write the large keys' totals now. Each partition's carry comes later, a part from each bucket."""
    buckets = large.deal(graph, [leaf.task for leaf in leaves])
    partitions = [leaf.block.partition for leaf in leaves if leaf.block]
    shared, advances = graph.constant(large), graph.constant(np.array([leaf.advances for leaf in leaves]))
    scanned = graph.constant(np.flatnonzero([leaf.block is not None for leaf in leaves]))
    walked = [graph.add(_walk_bucket, own, at, shared, advances, scanned) for at, own in enumerate(buckets)]
    graph.persist(walked)
    graph.compute([graph.add(len, task) for task in walked])
    return dict(zip(partitions, exchange(graph, walked, len(partitions)), strict=True))


def _select(frame: pd.DataFrame, recipe: Recipe) -> pd.DataFrame:
    return frame[recipe.inputs]


def _sample(leaf: _Leaf) -> blocks.Sample:
    return leaf.sample


def _late(leaf: _Leaf) -> Arrivals | None:
    return leaf.late


def _without_late(leaf: _Leaf) -> _Leaf:
    return replace(leaf, late=None)


def _leaf(frame: pd.DataFrame, recipe: Recipe) -> _Leaf:
    rows = frames.rows_of(frame)
    rows.check(recipe)
    labels, order = rows.labels(recipe), Order.of(rows, recipe.scheme)
    late = rows.arrivals(recipe).compact() if recipe.timing.delays else None
    labels, read = (labels, rows.key) if late is None else (labels.without(slice(None)), late.key)
    latest = order.stored_rows(np.arange(order.visible[-1] if rows.size else 0, rows.size))
    summaries = [labels.settled_and_pending(read(key), latest) for key in scanned_keys(recipe)]
    sample = blocks.Sample.of(rows, recipe.scheme, order)
    return _Leaf(Moments.of(labels, recipe), summaries, sample, rows.fingerprint(recipe), late)


def _branch(children: list[Summary], advances: list[bool], recipe: Recipe, budget: int) -> _Branch:
    runs, merged = {}, []
    for position, key in enumerate(scanned_keys(recipe)):
        parts = [child.statistics[position] for child in children]
        if all(parts):
            runs[position] = Run.of(key, parts)
        merged.append(runs[position].walk(parts, advances)[0] if position in runs else None)
    merged = within(budget, merged, len(recipe.keys))
    kept = {position: run for position, run in runs.items() if merged[position]}
    return _Branch(Moments.together((child.moments for child in children), recipe), merged, kept)


def _totals(root: Summary) -> Summary:
    return Summary(root.moments, [table and settled(table) for table in root.statistics])


def _carries(
    branch: _Branch, carry: Carry | None, children: list[Summary], advances: list[bool], positions: list[int]
) -> list[Carry]:
    by_key = {
        at: branch.runs[at].walk([child.statistics[at] for child in children], advances, carry[at] if carry else None)[
            1
        ]
        for at in positions
    }
    return [{at: carries[child] for at, carries in by_key.items()} for child in range(len(children))]


def _walk_bucket(
    blocks: list[Parts], bucket: int, large: LargeKeys, advances: Sequence[bool], scanned: Sequence[int]
) -> list[Parts]:
    """The carries of the leaves that are `scanned`."""
    answers = [Parts() for _ in blocks]
    for position, key in large.keys.items():
        parts = [block[position] for block in blocks]
        totals, carries = Run.of(key, parts, large.types[position]).walk(parts, advances)
        large.write("totals", position, bucket, settled(totals).labelled())
        for answer, part, carry in zip(answers, parts, carries, strict=True):
            answer[position] = Statistics(part.categories, carry)
    return [answers[at] for at in scanned]


def _encode(
    frame: pd.DataFrame,
    leaf: _Leaf,
    rules: OrderedRules,
    carry: Carry | None,
    dealt: list[Parts] | None,
    tied: bool,
    arrived: arrivals.Arrived | None,
) -> pd.DataFrame:
    rows = frames.rows_of(frame)
    rows.check_unchanged(rules.recipe, leaf.fingerprint)
    carries = []
    for at, own in enumerate(leaf.statistics):
        if dealt and at in dealt[0]:
            carries.append(Statistics.join([bucket[at] for bucket in dealt]))
        else:  # a partition without rows is no block, and has no carry
            carries.append(Statistics(own.categories, carry[at]) if carry else own)
    outputs = scan_block(
        rows, rules, carries if tied else list(map(settled, carries)), arrived.others if arrived else (), complete=True
    )
    return results.attach(frame, rules.recipe.outputs, outputs)
