"""The keys and the bytes that a store holds.

    state, spans                     see `state`
    model                            the manifest of the model that counts, without its tables
    published/TABLE/CATEGORY         a category's published sums: see `with_next`
    observed/LAYOUT/TABLE/CATEGORY   its observed sums: see `Observed`
    event/HASH                       the tag of an event's batch, and the channels in which it has been counted
    waiting/GENERATION/TABLE/CATEGORY, a stamp, and sums
                                     a mark: the sums of the category's waiting labels that arrive by that time

A TABLE is an encoder's number and a key's position, or "all" for all rows. Sums are 64-bit floats by channel and field.
"""

from __future__ import annotations

import hashlib
import struct
from bisect import bisect_left
from collections.abc import Container, Iterator, Sequence
from decimal import Decimal
from typing import Any

STATE = b"state"
SPANS = b"spans"
MODEL = b"model"
PUBLISHED = b"published/"
OBSERVED = b"observed/"
EVENTS = b"event/"
WAITING = b"waiting/"

#: Stands for a member that is null.
NULL = b"-"
#: The stamp of sums that every row sees.
SETTLED = bytes(10)
_STAMP_SIZE = len(SETTLED)
#: A *tag* is a number of this many bytes that stands for an observed batch.
TAG_SIZE = 4
_HEAD_SIZE = _STAMP_SIZE + TAG_SIZE

#: Starts a published entry: the generation from which its first sums count, and their size.
_SLOT = struct.Struct(">II")


def numbered(prefix: bytes, number: int) -> bytes:
    """The prefix of the entries of one generation or layout."""
    return b"%s%d/" % (prefix, number)


def number_in(key: bytes) -> int:
    """The generation or the layout of a key whose prefix is `numbered`."""
    return int(key.split(b"/", 2)[1])


def event_key(event_id: str) -> bytes:
    """An event's key. It is a hash, since an id may hold a value that is to be forgotten."""
    return EVENTS + hashlib.blake2b(event_id.encode(errors="surrogatepass"), digest_size=16).digest()


def as_member(value: Any) -> bytes:
    """A member's physical value as a part of a CATEGORY: its length and its text. Equal numbers have equal text."""
    if isinstance(value, str):
        text = value.encode("utf-8", "surrogatepass")
    elif value is None:
        return NULL
    elif isinstance(value, bytes):
        text = value
    elif isinstance(value, Decimal):
        text = b"%d/%d" % value.as_integer_ratio() if value.is_finite() else b"infinite"
    elif isinstance(value, int) or value.is_integer():
        text = b"%d" % value
    else:
        text = b"%r" % float(value)
    return b"%d:%s" % (len(text), text)


def members_in(category: bytes, count: int) -> Iterator[bytes]:
    """What `as_member` gave for each of the first members of a CATEGORY. Other bytes may follow that."""
    start = 0
    for _ in range(count):
        stop = start + 1
        if not category.startswith(NULL, start):
            colon = category.index(b":", start)
            stop = colon + 1 + int(category[start:colon])
        yield category[start:stop]
        start = stop


def stamp(time: float) -> bytes:
    """A time in ticks, as bytes that sort as times do: its nearest float, and what that misses of a large integer."""
    nearest = float(time) + 0.0
    (bits,) = struct.unpack(">Q", struct.pack(">d", nearest))
    rest = time - int(nearest) if isinstance(time, int) else 0
    return struct.pack(">QH", bits ^ (2**64 - 1 if nearest < 0 else 2**63), int(rest) + 2**15)


def with_next(generation: int, sums: bytes, visible_sums: bytes) -> bytes:
    """A published entry that has some sums from a generation on, and until then those that are visible now.

    Empty sums stand for no such category. So a publish can write each entry ahead, and switch all by one change.
    """
    return _SLOT.pack(generation, len(sums)) + sums + visible_sums


def first_entries(generation: int, sums: Sequence[bytes]) -> Iterator[bytes]:
    """What `with_next` gives for each of some new categories, whose sums are all of one size."""
    return map(_SLOT.pack(generation, len(sums[0])).__add__, sums)


def visible_in(entry: bytes | None, generation: int) -> bytes:
    """The sums that a published entry has in a generation."""
    if entry is None:
        return b""
    first_generation, size = _SLOT.unpack_from(entry)
    end = _SLOT.size + size
    return entry[_SLOT.size : end] if first_generation <= generation else entry[end:]


def is_ahead(entry: bytes | None, generation: int) -> bool:
    """Whether a published entry was written for a later generation, by a publish that has not finished."""
    return entry is not None and _SLOT.unpack_from(entry)[0] > generation


def event_entry(tag: bytes, counted: int) -> bytes:
    """An event's entry. `counted` has a bit for each channel of each encoder in turn."""
    return b"%s%x" % (tag, counted)


def read_event(entry: bytes) -> tuple[bytes, int]:
    """What `event_entry` was given."""
    return entry[:TAG_SIZE], int(entry[TAG_SIZE:], 16)


class Observed:
    """A category's observed sums, as *records* of equal size: a *head* of a stamp and a batch's tag, and sums.

    They are sorted by head. So each batch's `SETTLED` record comes first, and then any labels that have yet to arrive.
    """

    def __init__(self, entry: bytes | None, size_of_sums: int) -> None:
        self.entry = entry or b""
        self._width = _HEAD_SIZE + size_of_sums

    def __len__(self) -> int:
        return len(self.entry) // self._width

    def take_arrived(self, before: bytes) -> list[tuple[bytes, bytes]]:
        """Remove the records that have `arrived`, and return them."""
        records = arrived(self.entry, self._width - _HEAD_SIZE, before)
        self.entry = self.entry[len(records) * self._width :]
        return records

    def take(self, head: bytes) -> list[bytes]:
        """Remove any record that has a head, and return its sums."""
        start = self._start_of(head)
        if not self.entry.startswith(head, start):
            return []
        sums = self.entry[start + _HEAD_SIZE : start + self._width]
        self.entry = self.entry[:start] + self.entry[start + self._width :]
        return [sums]

    def put(self, head: bytes, sums: bytes) -> None:
        """Add a record with a head that no other has."""
        start = self._start_of(head)
        self.entry = b"".join((self.entry[:start], head, sums, self.entry[start:]))

    def keep(self, tags: Container[bytes]) -> None:
        """Drop the records of all other batches."""
        records = (self.entry[start : start + self._width] for start in range(0, len(self.entry), self._width))
        self.entry = b"".join(record for record in records if record[_STAMP_SIZE:_HEAD_SIZE] in tags)

    def _start_of(self, head: bytes) -> int:
        if not self.entry:
            return 0
        starts = range(0, len(self.entry), self._width)
        return self._width * bisect_left(starts, head, key=lambda start: self.entry[start : start + _HEAD_SIZE])


def arrived(entry: bytes, size_of_sums: int, before: bytes) -> list[tuple[bytes, bytes]]:
    """The tag and the sums of each record of an `Observed` entry whose stamp sorts before some bytes."""
    records = []
    start = 0
    while start < len(entry) and entry[start : start + _STAMP_SIZE] < before:
        sums_start = start + _HEAD_SIZE
        stop = sums_start + size_of_sums
        records.append((entry[start + _STAMP_SIZE : sums_start], entry[sums_start:stop]))
        start = stop
    return records


def through(time: float | None) -> bytes:
    """What the stamps of a time and of all earlier ones sort before. Without a time, only `SETTLED` does."""
    return (SETTLED if time is None else stamp(time)) + b"\0"


def table_in(key: bytes) -> tuple[int, bytes, bytes]:
    """Of a published or observed key or a mark: its encoder's number, its TABLE, and all that follows that."""
    *_, table, rest = key.split(b"/", 2 if key.startswith(PUBLISHED) else 3)
    return int(table.partition(b".")[0]), table + b"/", rest
