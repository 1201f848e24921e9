"""Keeping the work folders that a lazy frame reads for as long as it is in use."""

from __future__ import annotations

import inspect
import uuid
from collections.abc import Collection, Iterable
from functools import partial
from typing import Any

import dask
import dask.dataframe as dd
import pandas as pd
from distributed import Client

from distenc.storage import work_folders
from distenc.storage.work_folders import WorkFolder


def keeping_folders(frame: dd.DataFrame, folders: Collection[WorkFolder]) -> dd.DataFrame:
    """The frame, with a task that refers to the folders in every graph that is made from them."""
    if not folders:
        return frame
    key = f"distenc-folders-{uuid.uuid4().hex}"
    task = dask.delayed(_Folders(key, folders), name=key, traverse=False)
    return frame.map_partitions(_unchanged, task, meta=dd.utils.make_meta(frame), enforce_metadata=False)


class _Folders:
    """A task's value that refers to work folders. A pickle of it cannot, so they are held for whoever pickles it."""

    def __init__(self, key: str, folders: Iterable[WorkFolder] = ()) -> None:
        self._key = key
        self._folders = list(folders)

    def __reduce__(self) -> tuple[Any, ...]:
        if self._folders:
            self._hold_for_caller()
        return _Folders, (self._key,)

    def _hold_for_caller(self) -> None:
        """Keep the folders for as long as the pickle that is being made may be used, which its maker tells.

        A client is sending the graph to its scheduler, Dask is at some passing work, or the user keeps a pickle.
        """
        is_dask_at_work = False
        call = inspect.currentframe()
        while call is not None:
            module = call.f_globals.get("__name__", "")
            if module == Client.__module__ and isinstance(client := call.f_locals.get("self"), Client):
                work_folders.hold(self._folders, partial(_is_on_scheduler, client, self._key))
                return
            is_dask_at_work |= module.startswith(("dask.", "distributed."))
            call = call.f_back
        if not is_dask_at_work:
            work_folders.hold_until_exit(self._folders)


def _unchanged(partition: pd.DataFrame, _: _Folders) -> pd.DataFrame:
    return partition


def _is_on_scheduler(client: Client, key: str) -> bool:
    """Whether the client's scheduler has this task, or a graph that is still on its way there may."""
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
