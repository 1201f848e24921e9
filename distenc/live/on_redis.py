"""A store in Redis: one hash for a name's entries, and one sorted set for its marks.

A server that is short of memory evicts one of those whole, which a read notices. No category can go missing alone.
"""

from __future__ import annotations

import secrets
import struct
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any
from urllib.parse import urlsplit

from distenc.errors import InvalidValueError, StoreError
from distenc.live.stores import ENTRIES_AT_A_TIME, Changes, Result, Store, Values, end_of

#: The URL's own settings, such as ``?socket_timeout=1``, take precedence.
_SECONDS_TO_CONNECT = 5
_SECONDS_TO_ANSWER = 30
#: In seconds, how long a writer may wait when it finds another's turn. Each try doubles that, up to `_LONGEST_WAIT`.
_FIRST_WAIT = 0.0005
_LONGEST_WAIT = 0.02
#: A turn lasts this many times as long as the writer's last try, and at least `_SHORTEST_TURN` seconds.
_TRIES_IN_A_TURN = 4
_SHORTEST_TURN = 0.05

#: Makes some changes if some entries are as expected. Its arguments are the writer's name, the milliseconds of a turn,
#: and then those entries and the changes, each `_packed`.
#: A writer that finds other values gets the *turn*: for a short time no other may write, so a long list is not starved.
_CHANGE_IF_UNCHANGED = """
local entries, turn = KEYS[1], KEYS[2]
local writer, milliseconds, expected, changes = unpack(ARGV)
if (redis.call('GET', turn) or writer) ~= writer then return 'waiting' end
local key, value
local at = 1
while at <= #expected do
    key, value, at = struct.unpack('>I4c0I4c0', expected, at)
    if (redis.call('HGET', entries, key) or '') ~= value then
        redis.call('SET', turn, writer, 'PX', milliseconds)
        return 'outdated'
    end
end
at = 1
while at <= #changes do
    key, value, at = struct.unpack('>I4c0I4c0', changes, at)
    if value == '' then redis.call('HDEL', entries, key) else redis.call('HSET', entries, key, value) end
end
redis.call('DEL', turn)
return 'changed'
"""
_LENGTH = struct.Struct(">I")


class RedisStore(Store):
    """The keys ``distenc:entries:NAME``, ``distenc:marks:NAME`` and ``distenc:turn:NAME`` of a server."""

    def __init__(self, url: str, name: str) -> None:
        """Check a URL, and make a client for it. That connects only when it is first used."""
        try:
            import redis
        except ImportError as error:
            raise ImportError('Redis needs its client. Install it with: pip install "distenc[redis]"') from error
        try:
            self._client: Any = redis.Redis.from_url(
                url, socket_connect_timeout=_SECONDS_TO_CONNECT, socket_timeout=_SECONDS_TO_ANSWER
            )
            pool = self._client.connection_pool
            pool.connection_kwargs["decode_responses"] = False  # which a service's URL may ask for
            pool.connection_class(**pool.connection_kwargs)  # it refuses unknown settings, and does not connect
            parts = urlsplit(url)
            if "@" in parts.path + parts.query + parts.fragment:  # a part of the password would pass for the host
                raise ValueError
        except (TypeError, ValueError):  # whose text may hold a part of the password
            raise InvalidValueError(
                "The Redis URL cannot be read. Write redis://USER:PASSWORD@HOST:PORT/DB, with only the client's "
                "settings after it. In a password, write / # ? and @ as %2F %23 %3F and %40."
            ) from None
        self.shown = repr(f"{parts.scheme}://{parts.netloc.rpartition('@')[2]}{parts.path}")
        self._failure = redis.RedisError
        self._entries = f"distenc:entries:{name}"
        self._marks = f"distenc:marks:{name}"
        self._turn = f"distenc:turn:{name}"
        self._change_if_unchanged = self._client.register_script(_CHANGE_IF_UNCHANGED)

    def create(self) -> None:
        self.add_marks([b""])  # so that the sorted set is never empty, and exists unless it is lost

    def read(self, keys: Sequence[bytes], ranges: Sequence[tuple[bytes, bytes]] = ()) -> Values:
        with self._translated():
            if not ranges:
                return list(self._client.hmget(self._entries, keys))
            transaction = self._client.pipeline().hmget(self._entries, keys).exists(self._marks)
            for start, stop in ranges:
                transaction.zrevrangebylex(self._marks, b"(" + stop, b"(" + start, 0, 1)
            values, has_marks, *marks = transaction.execute()
        if any(values) and not has_marks:
            raise StoreError(f"The store {self.shown} has lost the model's waiting labels. Publish the model again.")
        return [*values, *(found[0] if found else None for found in marks)]

    def change(self, keys: Sequence[bytes], decide: Callable[[Values], tuple[Changes, Result]]) -> Result:
        writer = secrets.token_bytes(16)
        longest_wait = _FIRST_WAIT
        outcome = None
        while True:
            start = time.monotonic()
            values = self.read(keys)
            changes, result = decide(values)
            if not changes and outcome != b"outdated":  # else it has a turn to give back
                return result
            turn = max(_TRIES_IN_A_TURN * (time.monotonic() - start), _SHORTEST_TURN)
            arguments = writer, round(1000 * turn), _packed(zip(keys, values, strict=True)), _packed(changes.items())
            with self._translated():
                outcome = self._change_if_unchanged([self._entries, self._turn], arguments)
            if outcome == b"changed":
                return result
            if outcome == b"waiting":
                time.sleep(secrets.SystemRandom().uniform(0, longest_wait))
                longest_wait = min(2 * longest_wait, _LONGEST_WAIT)

    def keys(self, prefix: bytes) -> Iterator[list[bytes]]:
        cursor = None
        while cursor != 0:
            with self._translated():
                cursor, found = self._client.hscan(self._entries, cursor or 0, prefix + b"*", ENTRIES_AT_A_TIME)
            if found:
                yield list(found)

    def marks(self, prefix: bytes) -> Iterator[list[bytes]]:
        last = prefix
        while True:
            with self._translated():
                marks = self._client.zrangebylex(self._marks, b"(" + last, b"(" + end_of(prefix), 0, ENTRIES_AT_A_TIME)
            if not marks:
                return
            yield marks
            last = marks[-1]

    def add_marks(self, marks: Sequence[bytes]) -> None:
        with self._translated():
            self._client.zadd(self._marks, dict.fromkeys(marks, 0))

    def remove_marks(self, marks: Sequence[bytes]) -> None:
        with self._translated():
            self._client.zrem(self._marks, *marks)

    @contextmanager
    def _translated(self) -> Iterator[None]:
        try:
            yield
        except self._failure as error:
            raise StoreError(f"The store {self.shown} cannot be used: {error}") from error


def _packed(entries: Iterable[tuple[bytes, bytes | None]]) -> bytes:
    """Keys and values as one argument, each after its length, and with None as empty. The client is slow on many."""
    parts: list[bytes] = []
    for key, value in entries:
        value = value or b""
        parts += _LENGTH.pack(len(key)), key, _LENGTH.pack(len(value)), value
    return b"".join(parts)
