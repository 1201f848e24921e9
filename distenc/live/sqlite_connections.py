"""The connections of a process to one SQLite file, which its threads borrow in turn."""

from __future__ import annotations

import os
import sqlite3
import weakref
from contextlib import suppress
from pathlib import Path

#: How long a writer waits for another. A `scrub` of some gigabytes takes about a minute.
_PATIENCE_IN_SECONDS = 300
_SETTINGS = (
    "synchronous = NORMAL",
    f"mmap_size = {2**40}",  # SQLite's own cache is emptied by each change that another connection makes
    "cache_size = -32000",
    "wal_autocheckpoint = 20000",  # pages. Events change the same ones again and again
)


class Connections:
    """A pool of connections. It has none at a fork, since SQLite would then lose track of its locks in the child."""

    def __init__(self, path: Path) -> None:
        self._path = path
        self._idle: list[sqlite3.Connection] = []
        self._inode: int | None = None
        _POOLS.add(self)

    def __del__(self) -> None:
        self.close_idle()

    def borrow(self) -> sqlite3.Connection:
        """A connection that no other thread has. It raises `FileNotFoundError` if the file is gone."""
        inode = os.stat(self._path).st_ino
        if inode != self._inode:  # a connection would go on with a file that has been deleted
            self.close_idle()
            self._inode = inode
        with suppress(IndexError):
            return self._idle.pop()
        return self.opened("rw")

    def give_back(self, connection: sqlite3.Connection) -> None:
        self._idle.append(connection)

    def opened(self, mode: str) -> sqlite3.Connection:
        """A new connection, in one of SQLite's modes."""
        url = f"{self._path.as_uri()}?mode={mode}"
        connection = sqlite3.connect(
            url, timeout=_PATIENCE_IN_SECONDS, isolation_level=None, check_same_thread=False, uri=True
        )
        for setting in _SETTINGS:
            connection.execute(f"PRAGMA {setting}")
        return connection

    def close_idle(self) -> None:
        with suppress(IndexError):
            while True:
                self._idle.pop().close()


_POOLS: weakref.WeakSet[Connections] = weakref.WeakSet()


def _close_all_idle() -> None:
    for pool in list(_POOLS):
        pool.close_idle()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(before=_close_all_idle)
