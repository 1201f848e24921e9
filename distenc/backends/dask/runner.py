"""The runner on Dask, and the way from a Dask frame to its tasks and back.

Graphs are built as plain dicts. Chained `dask.delayed` calls copy their ancestors' layers, which is quadratic in the
number of partitions.
"""

from __future__ import annotations

import uuid
from collections import UserDict
from collections.abc import Callable, Iterable, Mapping, Sequence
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
from distributed import Client, LocalCluster

from distenc.backends.files.engines import Engine
from distenc.pieces.runner import Handle, Runner, Task, Tasks
from distenc.pieces.shelves import pickle_within
from distenc.storage.budget import Budget

#: A function whose pickle has up to this number of bytes is a part of each task that calls it.
_MOST_BYTES_IN_EACH_TASK = 32 << 10


@dataclass(frozen=True, eq=False)
class DaskTask:
    """The driver's handle on one task. A kept result stays with the workers for as long as a handle leads to it."""

    key: Any
    #: A part of a Dask graph that has this key. The partitions of a frame share one.
    entries: Mapping[Any, Any] = field(repr=False)
    #: The tasks whose keys those entries need.
    inputs: Sequence[DaskTask] = field(default=(), repr=False)


@dataclass(frozen=True)
class DaskRunner(Runner):
    """Runs tasks on a client's cluster or, without one, on the scheduler that Dask would use now."""

    client: Client | None = None

    fan_out = 16

    def start(self, task: Task, arguments: Sequence[Sequence[Any]], *, has_outputs: bool) -> Tasks:
        return _DaskTasks(self.client, calls(task, arguments), has_outputs)


@dataclass
class _DaskTasks(Tasks):
    """The tasks of one stage. Their outputs stay with the workers, and a lost one is computed again."""

    client: Client | None
    tasks: list[DaskTask]
    has_outputs: bool

    def reports(self) -> list[Any]:
        if self.has_outputs:
            lazy = _delayed(self.tasks)
            persisted = self.client.persist(lazy) if self.client else dask.persist(*lazy)
            self.tasks = [DaskTask(kept.key, dict(kept.dask)) for kept in persisted]
        reports = calls(_report, [[task] for task in self.tasks])
        (gathered,) = _delayed([_task(_new_name("reports"), (list, [task.key for task in reports]), reports)])
        return list(self.client.compute(gathered).result() if self.client else gathered.compute())

    def outputs(self, position: int) -> list[Handle]:
        return calls(_output, [[task, position] for task in self.tasks])


def calls(function: Callable[..., Any], arguments: Iterable[Sequence[Any]]) -> list[DaskTask]:
    """A lazy task for each list of arguments. Those may be tasks, also within lists, or any values."""
    callee: Any = function
    # A large function should travel only once. A small one is no task, as Dask would start all calls on its worker.
    if isinstance(function, partial | MethodType) and pickle_within(function, _MOST_BYTES_IN_EACH_TASK) is None:
        callee = _task(_new_name("function"), _Quoted(function))
    name = _new_name(_name_of(function))  # by which Dask tells that the tasks are one group
    return [_call_task((name, number), [callee, *of_task]) for number, of_task in enumerate(arguments)]


def engine_of(client: Client) -> Engine:
    """A client, which need not be the current one, as the engine of `Files`."""
    return Engine(DaskRunner(client), partial(budget_of, client))


def budget_of(client: Client | None) -> Budget:
    """The budget that the options set, for a job on a client or on a local scheduler."""
    return Budget.current(on_this_machine=client is None or isinstance(client.cluster, LocalCluster))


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


def _new_name(word: str) -> str:
    return f"distenc-{word}-{uuid.uuid4().hex}"


def _task(key: Any, computation: Any, inputs: Sequence[DaskTask] = ()) -> DaskTask:
    return DaskTask(key, {key: computation}, inputs)


def _call_task(key: Any, items: Sequence[Any]) -> DaskTask:
    """The task that calls the first item with the others."""
    inputs = []

    def in_graph(item: Any) -> Any:
        if isinstance(item, DaskTask):
            inputs.append(item)
            return item.key
        if isinstance(item, list):
            return list(map(in_graph, item))
        return _Quoted(item)

    return _task(key, (_call, *map(in_graph, items)), inputs)


def _name_of(function: Callable[..., Any]) -> str:
    """What Dask's dashboard calls a function's tasks: the innermost function that was bound first to another."""
    while isinstance(function, partial):
        function = function.args[0] if function.args and callable(function.args[0]) else function.func
    return getattr(function, "__name__", "call").strip("_")


def _call(*items: Any) -> Any:
    function, *arguments = map(_unquoted, items)
    return function(*arguments)


def _unquoted(item: Any) -> Any:
    if isinstance(item, list):
        return list(map(_unquoted, item))
    return item.value if isinstance(item, _Quoted) else item


def _report(outcome: tuple[Any, list[Any]]) -> Any:
    return outcome[0]


def _output(outcome: tuple[Any, list[Any]], position: int) -> Any:
    return outcome[1][position]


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
