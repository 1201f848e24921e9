"""Keeping the work folders that a lazy result reads for as long as it is in use."""

from __future__ import annotations

import uuid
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
    if client := current_client():
        work_folders.hold(folders, partial(_is_on_scheduler, client, key))
    task = dask.delayed(_Folders(folders), name=key, traverse=False)
    return result.map_partitions(_unchanged, task, meta=meta_of(result), enforce_metadata=False)


class _Folders:
    """Refers to work folders, but only in this process."""

    def __init__(self, folders: Iterable[WorkFolder] = ()) -> None:
        self._folders = list(folders)

    def __reduce__(self) -> tuple[Any, ...]:
        return _Folders, ()


def _unchanged(partition: pd.DataFrame, _: _Folders) -> pd.DataFrame:
    return partition


def _is_on_scheduler(client: Client, key: str) -> bool:
    if client.status == "closed":
        return False
    try:  # a lambda is sent by value, so the scheduler needs no distenc
        return bool(client.run_on_scheduler(lambda dask_scheduler: key in dask_scheduler.tasks))
    except Exception:  # it is out of reach, or runs no functions
        return True
