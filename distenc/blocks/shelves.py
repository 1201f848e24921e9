"""Where a task leaves its results for later ones, on an engine that does not keep them: a *shelf*."""

from __future__ import annotations

import pickle
import uuid
from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import Any

from distenc.errors import NoWorkDirError
from distenc.storage.places import Place

#: Results of up to so many bytes are not worth a file, and go through the driver.
SMALL_BYTES = 32 << 10


class Receipt(ABC):
    """Leads to one value on a shelf."""

    @abstractmethod
    def fetch(self) -> Any:
        """The value."""


class Shelf(ABC):
    """Takes the results of one stage."""

    @abstractmethod
    def put(self, values: Sequence[Any]) -> list[Receipt]:
        """In a task: leave some values, and get a receipt for each."""


@dataclass(frozen=True)
class FolderShelf(Shelf):
    """Keeps pickles in a folder that all workers reach. Each attempt of a task writes a file of its own."""

    folder: Place

    def put(self, values: Sequence[Any]) -> list[Receipt]:
        receipts = _receipts_within(values, SMALL_BYTES)
        if receipts is not None:
            return receipts
        file = self.folder / uuid.uuid4().hex
        ends = [0]
        with file.opened_for_writing() as sink:
            for value in values:
                pickle.dump(value, sink, pickle.HIGHEST_PROTOCOL)  # which writes arrays without a copy
                ends.append(sink.tell())
        return [_PickleInFile(file, start, stop) for start, stop in pairwise(ends)]


@dataclass(frozen=True)
class DriverShelf(Shelf):
    """Sends pickles to the driver, for a cluster that shares no folder."""

    #: What one task may send.
    most_bytes: int

    def put(self, values: Sequence[Any]) -> list[Receipt]:
        receipts = _receipts_within(values, self.most_bytes)
        if receipts is None:
            raise NoWorkDirError(
                "The tasks have more to tell each other than may pass through the driver. Call "
                "distenc.set_options(work_dir=...) with a folder or URL that the driver and all workers can reach."
            )
        return receipts


@dataclass(frozen=True)
class _Pickle(Receipt):
    """A receipt that holds its value's pickle itself, and so takes it through the driver."""

    content: bytes

    def fetch(self) -> Any:
        return pickle.loads(self.content)


@dataclass(frozen=True)
class _PickleInFile(Receipt):
    """A receipt that says which bytes of a file are its value's pickle."""

    file: Place
    start: int
    stop: int

    def fetch(self) -> Any:
        return pickle.loads(self.file.read_expected(self.start, self.stop))


class _TooLargeError(Exception):
    """Ends a pickling that has outgrown its `_BoundedSink`."""


class _BoundedSink:
    """A file in memory that takes only so many bytes."""

    def __init__(self, room: int) -> None:
        self.room = room
        self.content = bytearray()

    def write(self, data: Any) -> None:
        self.room -= memoryview(data).nbytes
        if self.room < 0:
            raise _TooLargeError
        self.content += memoryview(data).tobytes("A")


def _receipts_within(values: Sequence[Any], most_bytes: int) -> list[Receipt] | None:
    """Receipts that hold some values' pickles, or None if those are larger. That is known without making them whole."""
    receipts: list[Receipt] = []
    for value in values:
        sink = _BoundedSink(most_bytes)
        try:
            pickle.dump(value, sink, pickle.HIGHEST_PROTOCOL)
        except _TooLargeError:
            return None
        receipts.append(_Pickle(bytes(sink.content)))
        most_bytes = sink.room
    return receipts
