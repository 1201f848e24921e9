"""What `Live` needs of a store, and the choice of one by its URL."""

from __future__ import annotations

import os
import re
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from itertools import islice
from typing import TypeVar

from distenc.errors import InvalidTypeError, InvalidValueError

Item = TypeVar("Item")
Result = TypeVar("Result")
#: The value of each key that was asked for, or None where there is none.
Values = list[bytes | None]
#: By key, its new value, or None to delete it.
Changes = Mapping[bytes, bytes | None]

#: Large jobs read and write this number of entries at a time, so that others never wait long.
ENTRIES_AT_A_TIME = 5000
#: A URL starts so, and a path does not. A single letter is a Windows drive.
_SCHEME = re.compile(r"\s*[A-Za-z][\w+.-]+:")


class Store(ABC):
    """The entries of one name in a database. Threads may share it, and it may be used after a fork.

    An *entry* is a value under a key. A *mark* is a key without a value, and marks are kept in their sort order.
    """

    #: The store as a message names it, without any password.
    shown: str

    @abstractmethod
    def read(self, keys: Sequence[bytes], ranges: Sequence[tuple[bytes, bytes]] = ()) -> Values:
        """In one round trip and as of one moment: each key's value, and then the last mark within each open range."""

    @abstractmethod
    def change(self, keys: Sequence[bytes], decide: Callable[[Values], tuple[Changes, Result]]) -> Result:
        """Make all the changes that a function decides on, given some keys' values, or none if it raises.

        No other change of those keys comes between. The function may be called again, and its last result is returned.
        """

    @abstractmethod
    def keys(self, prefix: bytes) -> Iterator[list[bytes]]:
        """The keys of the entries that start with a prefix, some at a time. They may be changed meanwhile."""

    @abstractmethod
    def marks(self, prefix: bytes) -> Iterator[list[bytes]]:
        """The marks that start with a prefix, some at a time. They may be removed meanwhile."""

    @abstractmethod
    def add_marks(self, marks: Sequence[bytes]) -> None:
        """Add one or more marks."""

    @abstractmethod
    def remove_marks(self, marks: Sequence[bytes]) -> None:
        """Remove one or more marks."""

    def create(self) -> None:  # noqa: B027
        """Make the store, if it is of a kind that has to be made."""

    def scrub(self) -> None:  # noqa: B027
        """Leave no trace of deleted entries, as far as that is in a client's hands."""


def store_at(url: str | os.PathLike[str], name: str) -> Store:
    """The entries of a name at a URL, or in the SQLite file at a path. Nothing is opened yet."""
    if not (isinstance(url, str | os.PathLike) and os.fspath(url)):
        raise InvalidTypeError("Live takes a URL, such as 'sqlite:///live.db' or 'redis://localhost:6379/0'.")
    text = os.fspath(url)
    if text.startswith(("redis://", "rediss://", "unix://")):
        from distenc.live.on_redis import RedisStore

        return RedisStore(text, name)
    from distenc.live.on_sqlite import SqliteStore

    path = text.removeprefix("sqlite:///")
    if _SCHEME.match(path) or "://" in path or path in ("", ":memory:") or re.search(r"\?\w+=", path):
        raise InvalidValueError(  # without the text, which may hold a password
            "The store must be sqlite:///RELATIVE/PATH, sqlite:////ABSOLUTE/PATH, a file's path, or a URL that starts "
            "with redis://, rediss:// or unix://."
        )
    return SqliteStore(os.path.expanduser(path), name)


def end_of(prefix: bytes) -> bytes:
    """The least key after all that start with a prefix. That must end in an ASCII character."""
    return prefix[:-1] + bytes([prefix[-1] + 1])


def in_batches(items: Iterable[Item], size: int = ENTRIES_AT_A_TIME) -> Iterator[list[Item]]:
    """Some items in their sequence, as lists of up to `size`."""
    iterator = iter(items)
    while batch := list(islice(iterator, size)):
        yield batch
