"""Keeping the work folders that a lazy result reads for as long as it is in use."""

from __future__ import annotations

import uuid
import weakref
from collections.abc import Iterable
from functools import partial
from typing import Any

import dask
import dask.dataframe as dd
import pandas as pd
from distributed import Client

from distenc import work_folders
from distenc.backends.dask.graph import current_client, meta_of
from distenc.work_folders import WorkFolder


def holding(result: dd.DataFrame, folders: Iterable[WorkFolder]) -> dd.DataFrame:
    """The same rows, with a task that refers to the folders in every graph that is made from them.

    After `persist` or `Client.compute`, only the scheduler has that task. So it is asked too.
    """
    key = f"distenc-folders-{uuid.uuid4().hex}"
    marker = _Folders(folders)
    if client := current_client():
        work_folders.hold(folders, partial(_is_in_use, weakref.ref(marker), client, key))
    task = dask.delayed(marker, name=key, traverse=False)
    return result.map_partitions(_unchanged, task, meta=meta_of(result), enforce_metadata=False)


class _Folders:
    """Refers to work folders, but only in this process."""

    def __init__(self, folders: Iterable[WorkFolder] = ()) -> None:
        self._folders = list(folders)

    def __reduce__(self) -> tuple[Any, ...]:
        return _Folders, ()


def _unchanged(partition: pd.DataFrame, _: _Folders) -> pd.DataFrame:
    return partition


def _is_in_use(marker: weakref.ref[_Folders], client: Client, key: str) -> bool:
    """Whether a graph in this process or on the scheduler has the marker's task, or one on its way there may."""
    if marker() is not None:
        return True
    if client.status == "closed":
        return False
    pending = [name for name, future in list(client.futures.items()) if future.status == "pending"]

    def has_or_awaits(dask_scheduler: Any) -> bool:  # it is sent by value, so the scheduler needs no distenc
        tasks = dask_scheduler.tasks
        return key in tasks or (key, 0) in tasks or any(name not in tasks for name in pending)

    try:
        return bool(client.run_on_scheduler(has_or_awaits))
    except Exception:  # it is out of reach, or runs no functions
        return True
