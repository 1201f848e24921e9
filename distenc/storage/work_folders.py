"""The temporary folders in which engines keep large tables and staged rows, and when they are deleted.

A folder is deleted once nothing refers to it, and at the latest when the process ends.

- A model refers to it through its tables: each `Place` in a folder has that folder as its `owner`.
- A lazy result may live on in a JVM or a scheduler, where Python's references do not reach. Its backend
  therefore calls `hold` with a test of whether the result is still in use, which each `sweep` runs.
- A pickle of a lazy result may be opened at any later time, so `hold_until_exit` keeps its folders.
"""

from __future__ import annotations

import atexit
import logging
import os
import tempfile
import threading
import uuid
import weakref
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from dataclasses import dataclass, replace
from typing import Any

from distenc.storage.places import Place


class WorkFolder:
    """The owner of one folder. When it is collected, the folder is deleted."""

    def __init__(self, place: Place, *, is_private: bool) -> None:
        #: Whether it lies in this machine's temporary folder, which other machines cannot reach.
        self.is_private = is_private
        self._place = place
        self._finalizer = weakref.finalize(self, _discard, place, os.getpid())
        self._finalizer.atexit = False
        _owners.add(self)

    def remove(self) -> None:
        """Delete the folder now, whatever refers to it."""
        if place := self.disown():
            place.remove()

    def disown(self) -> Place | None:
        """Leave it to the caller to delete the folder. Gives its place, unless it was deleted or disowned before."""
        return self._place if self._finalizer.detach() else None


@dataclass(frozen=True, eq=False)
class _Hold:
    """Folders that a lazy result reads."""

    folders: frozenset[WorkFolder]
    is_in_use: Callable[[], bool]


_owners: weakref.WeakSet[WorkFolder] = weakref.WeakSet()
_holds: set[_Hold] = set()
_held_until_exit: set[WorkFolder] = set()
#: Folders in remote stores that nothing refers to, and that the next sweep deletes.
_discarded: list[Place] = []
_sweeping = threading.Lock()
#: The sets of the `recording` blocks that this thread is in.
_records: ContextVar[tuple[set[WorkFolder], ...]] = ContextVar("records", default=())


def new(work_dir: str | None, *, is_brief: bool = False) -> Place:
    """A new folder under `work_dir`, or without one, in this machine's temporary folder.

    A brief one serves a few steps of a job. It is not recorded, since that would keep it until the job ends.
    """
    if work_dir is None:
        place = Place.of(tempfile.mkdtemp(prefix="distenc-"))
    else:
        place = Place.of(work_dir) / f"distenc-{uuid.uuid4().hex}"
    owner = WorkFolder(place, is_private=work_dir is None)
    if not is_brief:
        for record in _records.get():
            record.add(owner)
    return replace(place, owner=owner)


@contextmanager
def recording() -> Iterator[set[WorkFolder]]:
    """Gives a set that collects the folders that are made within the block."""
    record: set[WorkFolder] = set()
    token = _records.set((*_records.get(), record))
    try:
        yield record
    finally:
        _records.reset(token)


@contextmanager
def removed_afterwards() -> Iterator[None]:
    """Delete the folders that are made within the block at its end. That suits a job, which keeps no lazy result."""
    with recording() as made:
        try:
            yield
        finally:
            for folder in made:
                folder.remove()
            _holds.difference_update([hold for hold in list(_holds) if hold.folders & made])


def hold(folders: Iterable[WorkFolder], is_in_use: Callable[[], bool]) -> None:
    """Keep folders until a sweep finds that the lazy result that reads them is no longer in use."""
    _holds.add(_Hold(frozenset(folders), is_in_use))


def hold_until_exit(folders: Iterable[WorkFolder]) -> None:
    """Keep folders for the rest of the process."""
    _held_until_exit.update(folders)


def sweep() -> None:
    """Delete the folders of lazy results that are no longer in use, and any others that wait for it."""
    with _sweeping:
        _holds.difference_update([hold for hold in list(_holds) if not hold.is_in_use()])
        while _discarded:
            with suppress(OSError):  # a store that is down must not fail a fit that does not need it
                _discarded.pop().remove()


def _discard(place: Place, process: int) -> None:
    """Delete a local folder now, and a remote one at the next sweep.

    The garbage collector calls this on any thread, and on fsspec's own a remote store would block for ever.
    """
    if os.getpid() != process:  # a forked child inherits the owners
        return
    if place.is_local:
        with suppress(OSError):
            place.remove()
    else:
        _discarded.append(place)


class _InlineExecutor(ThreadPoolExecutor):
    """Does each call at once, in the thread that asks for it."""

    def submit(self, function: Callable[..., Any], /, *arguments: Any, **keywords: Any) -> Future[Any]:
        future: Future[Any] = Future()
        try:
            future.set_result(function(*arguments, **keywords))
        except Exception as error:
            future.set_exception(error)
        return future


def _remove_all(process: int) -> None:
    """Delete every folder, as the process ends."""
    if os.getpid() != process:
        return
    for place in [*_discarded, *filter(None, (owner.disown() for owner in list(_owners)))]:
        # A store's client looks its host up in a pool of threads, and by now Python has shut all such pools down.
        if getattr(place.fs, "async_impl", False):
            place.fs.loop.set_default_executor(_InlineExecutor())
        try:
            place.remove()
        except Exception as error:  # a store that is down must not keep the other folders
            logging.getLogger("distenc").warning("The work folder %r could not be deleted: %s", place.url, error)


atexit.register(_remove_all, os.getpid())
