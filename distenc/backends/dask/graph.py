"""Task graphs over a frame's partitions.

They are built as plain dicts. Chained `dask.delayed` calls copy their ancestors' layers, which is
quadratic in the number of partitions.
"""

from __future__ import annotations

import uuid
from collections import UserDict
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import Any

import dask
import dask.dataframe as dd
import pandas as pd
from dask.delayed import Delayed
from dask.highlevelgraph import HighLevelGraph
from dask.optimization import cull
from distributed import Client, LocalCluster

from distenc.storage import work_folders
from distenc.storage.places import Place

#: The key of a task.
Task = Any

#: How many results one task merges.
FAN_IN = 8


class _Layer(UserDict[Task, Any]):
    def __dask_tokenize__(self) -> list[str]:
        """The tasks' names are unique, so Dask need not pickle what they hold."""
        return sorted(map(str, self))


class Graph:
    def __init__(self) -> None:
        self._tasks: dict[Task, Any] = {}

    def add(self, function: Callable[..., Any], *arguments: Any) -> Task:
        """Add a call. Tasks among the arguments, also within lists, stand for their results."""
        return self._put(getattr(function, "__name__", "call").strip("_"), (function, *arguments))

    def constant(self, value: Any) -> Task:
        """Add an object once, however many tasks use it. It must not be a list, a tuple or text."""
        return self._put(type(value).__name__.lower(), value)

    def partitions(self, frame: dd.DataFrame) -> list[Task]:
        """Add the tasks that make a frame's partitions."""
        # Tuning merges the files of a narrow read, so two reads of one frame would be cut differently.
        with dask.config.set({"optimization.tune.active": False}):
            parts = frame.to_delayed()
        self._tasks.update(parts[0].dask)
        return [part.key for part in parts]

    def reduce(self, tasks: Sequence[Task], merge: Callable[..., Any], *arguments: Any) -> Task:
        """Merge results in a tree, so that no task gathers them all."""
        merged = [self.add(merge, list(group), *arguments) for group in groups(tasks)]
        return merged[0] if len(merged) == 1 else self.reduce(merged, merge, *arguments)

    def compute(self, tasks: Iterable[Task]) -> list[Any]:
        results: list[Any] = self._delayed([self.add(list, list(tasks))])[0].compute()
        return results

    def persist(self, tasks: Sequence[Task]) -> None:
        """Run tasks now, and keep their results for later ones: on the workers, if there are any."""
        for persisted in dask.persist(*self._delayed(tasks)):
            self._tasks.update(persisted.dask)

    def forget(self, tasks: Iterable[Task]) -> None:
        """Let go of persisted results that no later task will use."""
        for task in tasks:
            del self._tasks[task]

    def frame(self, tasks: Sequence[Task], meta: pd.DataFrame, divisions: Any = None) -> dd.DataFrame:
        # `from_delayed` either insists that partitions match `meta` exactly, or breaks `to_dask_array`.
        layer = _Layer(cull(self._tasks, list(tasks))[0])
        return dd.from_graph(layer, meta, divisions or (None,) * (len(tasks) + 1), list(tasks), "distenc")

    def _put(self, name: str, value: Any) -> Task:
        task = f"distenc-{name}-{uuid.uuid4().hex}"
        self._tasks[task] = value
        return task

    def _delayed(self, tasks: Sequence[Task]) -> list[Delayed]:
        layer = f"distenc-{uuid.uuid4().hex}"
        graph = HighLevelGraph.from_collections(layer, dict(self._tasks))
        return [Delayed(task, graph, layer=layer) for task in tasks]


@dataclass(frozen=True)
class Reads:
    """Two reads of one frame, cut alike: the columns that fitting needs, and all of them."""

    narrow: list[Task]
    whole: list[Task]
    divisions: Any

    @classmethod
    def of(cls, graph: Graph, frame: dd.DataFrame, columns: list[str]) -> Reads:
        whole = graph.partitions(frame)
        narrow = graph.partitions(frame[columns])
        divisions = frame.divisions if len(whole) == frame.npartitions else None
        return cls(narrow if len(narrow) == len(whole) else whole, whole, divisions)


def groups(items: Sequence[Any]) -> list[Sequence[Any]]:
    return [items[start : start + FAN_IN] for start in range(0, len(items), FAN_IN)]


def untouched_objects() -> Any:
    """A context in which a new frame's object columns are not converted to text."""
    return dask.config.set({"dataframe.convert-string": False})


def current_client() -> Client | None:
    """The client that would compute a frame now. None for the local schedulers."""
    client = getattr(dask.base.get_scheduler(), "__self__", None)
    return client if isinstance(client, Client) else None


def work_folder() -> Place:
    client = current_client()
    return work_folders.new(on_this_machine=client is None or isinstance(client.cluster, LocalCluster))


def meta_of(frame: dd.DataFrame) -> pd.DataFrame:
    return dd.utils.make_meta(frame)
