"""A store in an SQLite file. With a write-ahead log, readers never wait, and a killed writer leaves no half change."""

from __future__ import annotations

import sqlite3
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import cache
from pathlib import Path
from typing import Any

from distenc.errors import ModelNotFoundError, StoreError
from distenc.live.sqlite_connections import Connections
from distenc.live.stores import ENTRIES_AT_A_TIME, Changes, Result, Store, Values, end_of

#: The oldest SQLite that Python comes with takes 999.
_PARAMETERS_IN_A_STATEMENT = 900

_LAST_MARK = "SELECT key FROM distenc WHERE name = ? AND key > ? AND key < ? ORDER BY key DESC LIMIT 1"
_NEXT_KEYS = f"SELECT key FROM distenc WHERE name = ? AND key > ? AND key < ? ORDER BY key LIMIT {ENTRIES_AT_A_TIME}"
_GET = "SELECT key, value FROM distenc WHERE name = ?1 AND key IN ({})"
_PUT = "INSERT OR REPLACE INTO distenc VALUES {}"
_DELETE = "DELETE FROM distenc WHERE name = ?1 AND key IN ({})"


class SqliteStore(Store):
    """The rows of one name in the table "distenc". A mark is a row whose value is empty."""

    def __init__(self, path: str, name: str) -> None:
        self.shown = repr(path)
        self._path = Path(path).absolute()
        self._name = name
        self._connections = Connections(self._path)

    def create(self) -> None:
        try:
            self._path.parent.mkdir(parents=True, exist_ok=True)
            self._connections.opened("rwc").close()
        except (OSError, sqlite3.Error) as error:
            raise self._unusable(error) from error
        with self._connection() as connection:
            connection.execute("PRAGMA journal_mode = WAL")
            connection.execute(
                "CREATE TABLE IF NOT EXISTS distenc (name TEXT, key BLOB, value BLOB, PRIMARY KEY (name, key)) "
                "WITHOUT ROWID"
            )

    def read(self, keys: Sequence[bytes], ranges: Sequence[tuple[bytes, bytes]] = ()) -> Values:
        if not ranges and len(keys) <= _PARAMETERS_IN_A_STATEMENT:  # one statement needs no transaction
            with self._connection() as connection:
                return self._values(connection, keys)
        with self._transaction("DEFERRED") as connection:
            values = self._values(connection, keys)
            for start, stop in ranges:
                found = connection.execute(_LAST_MARK, (self._name, bytearray(start), bytearray(stop))).fetchall()
                values.append(found[0][0] if found else None)
        return values

    def change(self, keys: Sequence[bytes], decide: Callable[[Values], tuple[Changes, Result]]) -> Result:
        with self._transaction("IMMEDIATE") as connection:
            changes, result = decide(self._values(connection, keys))
            puts: list[bytes] = []
            deletions = []
            for key, value in changes.items():
                if value is None:
                    deletions.append(key)
                else:
                    puts += key, value
            self._for_all(connection, _PUT, "(?1, ?, ?)", puts)
            self._for_all(connection, _DELETE, "?", deletions)
        return result

    def keys(self, prefix: bytes) -> Iterator[list[bytes]]:
        last = prefix
        while True:
            with self._transaction("DEFERRED") as connection:
                keys = [key for (key,) in connection.execute(_NEXT_KEYS, (self._name, last, end_of(prefix)))]
            if not keys:
                return
            yield keys
            last = keys[-1]

    def marks(self, prefix: bytes) -> Iterator[list[bytes]]:
        return self.keys(prefix)

    def add_marks(self, marks: Sequence[bytes]) -> None:
        self.change([], lambda _: (dict.fromkeys(marks, b""), None))

    def remove_marks(self, marks: Sequence[bytes]) -> None:
        self.change([], lambda _: (dict.fromkeys(marks), None))

    def scrub(self) -> None:
        """Write the file anew, since a page may keep a stale copy of a row that has moved, and empty the log."""
        with self._connection() as connection:
            connection.execute("VACUUM")
            ((is_blocked, *_),) = connection.execute("PRAGMA wal_checkpoint(TRUNCATE)").fetchall()
        if is_blocked:
            raise StoreError(f"Another program keeps reading {self.shown}, so its log holds deleted values. Try again.")

    def _values(self, connection: sqlite3.Connection, keys: Sequence[bytes]) -> Values:
        found = dict(self._for_all(connection, _GET, "?", keys))
        return list(map(found.get, keys))

    def _for_all(
        self, connection: sqlite3.Connection, statement: str, item: str, parameters: Sequence[bytes]
    ) -> list[Any]:
        """The rows that a statement gives, whose list has an item for all the parameters. It may take several runs."""
        rows: list[Any] = []
        for start in range(0, len(parameters), _PARAMETERS_IN_A_STATEMENT):
            some = parameters[start : start + _PARAMETERS_IN_A_STATEMENT]
            # Python looks for an adapter of each `bytes`, which takes longer than this copy.
            rows += connection.execute(_with_items(statement, item, len(some)), (self._name, *map(bytearray, some)))
        return rows

    @contextmanager
    def _transaction(self, kind: str) -> Iterator[sqlite3.Connection]:
        with self._connection() as connection, connection:  # which commits, or on an error rolls back
            connection.execute(f"BEGIN {kind}")
            yield connection

    @contextmanager
    def _connection(self) -> Iterator[sqlite3.Connection]:
        """A connection for this thread alone, whose errors become distenc's."""
        try:
            connection = self._connections.borrow()
        except (OSError, sqlite3.Error) as error:
            raise self._unusable(error) from error
        try:
            yield connection
        except sqlite3.Error as error:
            raise self._unusable(error) from error
        finally:
            self._connections.give_back(connection)

    def _unusable(self, cause: Exception) -> OSError:
        if isinstance(cause, FileNotFoundError) or "no such table" in str(cause):
            return ModelNotFoundError(f"No model has been published to {self.shown}. Call publish first.")
        return StoreError(f"The store {self.shown} cannot be used: {cause}.")


@cache
def _with_items(statement: str, item: str, parameter_count: int) -> str:
    """A statement whose list has room for a number of parameters, besides the name."""
    return statement.format(", ".join([item] * (parameter_count // item.replace("?1", "").count("?"))))
