"""The block scan's runner on Dask, and the way from a Dask frame to its tasks and back.

Graphs are built as plain dicts. Chained `dask.delayed` calls copy their ancestors' layers, which is quadratic in the
number of partitions.
"""

from __future__ import annotations

import uuid
from collections import UserDict
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from types import MethodType
from typing import Any

import dask
import dask.dataframe as dd
import pandas as pd
from dask.delayed import Delayed
from dask.highlevelgraph import HighLevelGraph
from dask.optimization import cull
from distributed import Client

from distenc.blocks.task_runner import TaskRunner


@dataclass(frozen=True, eq=False)
class DaskTask:
    """The driver's handle on one task. A kept result stays with the workers for as long as a handle leads to it."""

    key: Any
    #: A part of a Dask graph that has this key. The partitions of a frame share one.
    entries: Mapping[Any, Any] = field(repr=False)
    #: The tasks whose keys those entries need.
    inputs: Sequence[DaskTask] = field(default=(), repr=False)


@dataclass(frozen=True)
class DaskRunner(TaskRunner):
    """Runs tasks on a client's cluster or, without one, on the scheduler that Dask would use now."""

    client: Client | None = None

    def map(self, function: Callable[..., Any], *inputs: Sequence[Any]) -> list[DaskTask]:
        name = getattr(getattr(function, "func", function), "__name__", "call").strip("_")
        callee: Any = function
        if isinstance(function, partial | MethodType):  # it may hold large values, which should travel only once
            callee = _task("function", _Quoted(function))
        return [_call_task(name, [callee, *arguments]) for arguments in zip(*inputs, strict=True)]

    def collect(self, results: list[DaskTask]) -> list[Any]:
        (gathered,) = _delayed([_task("collect", (list, [task.key for task in results]), results)])
        return list(self.client.compute(gathered).result() if self.client else gathered.compute())

    def keep(self, results: list[DaskTask]) -> list[DaskTask]:
        persisted = self.client.persist(_delayed(results)) if self.client else dask.persist(*_delayed(results))
        return [DaskTask(kept.key, dict(kept.dask)) for kept in persisted]


def current_client() -> Client | None:
    """The client that Dask would use now. Its local schedulers have none."""
    client = getattr(dask.base.get_scheduler(), "__self__", None)
    return client if isinstance(client, Client) else None


def as_tasks(frame: dd.DataFrame) -> list[DaskTask]:
    """A task for each of a frame's partitions."""
    # These are the steps of Dask's optimizer, apart from its tuning. That merges the files of a narrow read, so two
    # reads of one frame would be cut differently. Its setting would switch it off for all threads.
    optimized = dd.DataFrame(frame.expr.simplify().lower_completely().simplify().fuse())
    partitions = optimized.to_delayed(optimize_graph=False)
    entries = dict(partitions[0].dask)
    return [DaskTask(partition.key, entries) for partition in partitions]


def as_frame(tasks: Sequence[DaskTask], meta: pd.DataFrame, divisions: Any = None) -> dd.DataFrame:
    """The frame whose partitions these tasks give."""
    # `from_delayed` either insists that partitions match `meta` exactly, or breaks `to_dask_array`.
    keys = [task.key for task in tasks]
    layer = _Layer(cull(_graph(tasks), keys)[0])
    return dd.from_graph(layer, meta, divisions or (None,) * (len(tasks) + 1), keys, "distenc")


@dataclass(frozen=True, eq=False)
class _Quoted:
    """A value in a graph. Left bare, a list, a tuple or a text could be taken for a task or a key."""

    value: Any


class _Layer(UserDict[Any, Any]):
    """A graph whose keys are unique, so that Dask can tell it from others without pickling what it holds."""

    def __dask_tokenize__(self) -> list[str]:
        return sorted(map(str, self))


def _task(name: str, computation: Any, inputs: Sequence[DaskTask] = ()) -> DaskTask:
    key = f"distenc-{name}-{uuid.uuid4().hex}"
    return DaskTask(key, {key: computation}, inputs)


def _call_task(name: str, items: Sequence[Any]) -> DaskTask:
    """The task that calls the first item with the others. Each is a task, a list of tasks or any value."""
    inputs = []

    def in_graph(item: Any) -> Any:
        if isinstance(item, DaskTask):
            inputs.append(item)
            return item.key
        if isinstance(item, list) and all(isinstance(element, DaskTask) for element in item):
            return list(map(in_graph, item))
        return _Quoted(item)

    return _task(name, (_call, *map(in_graph, items)), inputs)


def _call(*items: Any) -> Any:
    function, *arguments = (item.value if isinstance(item, _Quoted) else item for item in items)
    return function(*arguments)


def _graph(tasks: Sequence[DaskTask]) -> dict[Any, Any]:
    """The entries of some tasks, and of all that they depend on."""
    graph: dict[Any, Any] = {}
    visited_entries = set()
    unvisited = list(tasks)
    while unvisited:
        task = unvisited.pop()
        if id(task.entries) not in visited_entries:
            visited_entries.add(id(task.entries))
            graph.update(task.entries)
            unvisited.extend(task.inputs)
    return graph


def _delayed(tasks: Sequence[DaskTask]) -> list[Delayed]:
    layer = f"distenc-{uuid.uuid4().hex}"
    graph = HighLevelGraph.from_collections(layer, _graph(tasks))
    return [Delayed(task.key, graph, layer=layer) for task in tasks]
