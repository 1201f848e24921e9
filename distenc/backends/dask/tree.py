"""A parallel prefix sum over the blocks of the order.

    leaf     for each block and key: its categories, and their sums
    upward   for up to FAN_IN neighbours: their united categories and sums, and where each child's are
    root     the statistics of all rows, which are the model
    downward for each child: its *carry*, the sums of its own categories before it

The upward pass runs at once and stays with the workers. The downward one is lazy. A key that
outgrows `broadcast_rows` on the way up leaves the tree: each of its buckets runs through all blocks.
"""

from __future__ import annotations

import operator
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from distenc import options
from distenc.backends.dask.aggregate import Summary
from distenc.backends.dask.exchange import exchange
from distenc.backends.dask.graph import Graph, Task, groups
from distenc.backends.dask.large import LargeKeys, within
from distenc.blocks.carry import Run, settled
from distenc.kernels.arrays import Floats
from distenc.model.training import scanned_keys
from distenc.spec.recipe import Recipe
from distenc.stats.labels import Moments
from distenc.stats.statistics import Statistics

#: By a key's position.
Carry = dict[int, Floats]
Parts = dict[int, Statistics]


@dataclass(frozen=True)
class Node:
    """The driver's handle on a leaf or a branch."""

    task: Task
    advances: bool = True
    #: Of a leaf that has rows to scan.
    partition: int | None = None
    children: Sequence[Node] = ()


@dataclass(frozen=True)
class _Branch(Summary):
    runs: dict[int, Run]


def upward(graph: Graph, nodes: Sequence[Node], recipe: Task) -> tuple[Node, Summary]:
    """The root, and the sums of all leaves."""
    branches: list[Task] = []
    while len(nodes) > 1 or not branches:
        parents = []
        for children in groups(nodes):
            tasks, advances = _arguments(children)
            branches.append(graph.add(_branch, tasks, advances, recipe, options.current().broadcast_rows))
            parents.append(Node(branches[-1], any(advances), None, children))
        nodes = parents
    graph.persist(branches)
    return nodes[0], graph.compute([graph.add(_totals, nodes[0].task)])[0]


def downward(graph: Graph, node: Node, carry: Task, positions: list[int]) -> dict[int, Task]:
    """Each partition's `Carry`."""
    if not node.children:
        return {} if node.partition is None else {node.partition: carry}
    carries = graph.add(_carries, node.task, carry, *_arguments(node.children), positions)
    found = {}
    for at, child in enumerate(node.children):
        found.update(downward(graph, child, graph.add(operator.getitem, carries, at), positions))
    return found


def by_bucket(graph: Graph, leaves: Sequence[Node], large: LargeKeys) -> dict[int, Task]:
    """Write the large keys' totals now. Each partition's carry comes later, as `Parts` from each bucket."""
    buckets = large.deal(graph, [leaf.task for leaf in leaves])
    partitions = {at: leaf.partition for at, leaf in enumerate(leaves) if leaf.partition is not None}
    shared, advances = graph.constant(large), graph.constant(np.array([leaf.advances for leaf in leaves]))
    scanned = graph.constant(np.array(list(partitions)))
    walked = [graph.add(_walk_bucket, own, at, shared, advances, scanned) for at, own in enumerate(buckets)]
    graph.persist(walked)
    graph.compute([graph.add(len, task) for task in walked])
    return dict(zip(partitions.values(), exchange(graph, walked, len(partitions)), strict=True))


def _arguments(children: Sequence[Node]) -> tuple[list[Task], list[bool]]:
    return [child.task for child in children], [child.advances for child in children]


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
    carries = [Carry() for _ in children]
    for at in positions:
        parts = [child.statistics[at] for child in children]
        _, walked = branch.runs[at].walk(parts, advances, carry[at] if carry else None)
        for own, sums in zip(carries, walked, strict=True):
            own[at] = sums
    return carries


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
