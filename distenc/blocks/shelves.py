"""Where a task leaves its results for later ones, on an engine that does not keep them: a *shelf*."""

from __future__ import annotations

import pickle
import uuid
from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import accumulate, pairwise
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
        pickles = _pickles(values)
        if sum(map(len, pickles)) <= SMALL_BYTES:
            return list(map(_Pickle, pickles))
        file = self.folder / uuid.uuid4().hex
        file.write(b"".join(pickles))
        return [_PickleInFile(file, start, stop) for start, stop in pairwise([0, *accumulate(map(len, pickles))])]


@dataclass(frozen=True)
class DriverShelf(Shelf):
    """Sends pickles to the driver, for a cluster that shares no folder."""

    #: What one task may send.
    most_bytes: int

    def put(self, values: Sequence[Any]) -> list[Receipt]:
        pickles = _pickles(values)
        if sum(map(len, pickles)) > self.most_bytes:
            raise NoWorkDirError(
                "The tasks have more to tell each other than may pass through the driver. Call "
                "distenc.set_options(work_dir=...) with a folder or URL that the driver and all workers can reach."
            )
        return list(map(_Pickle, pickles))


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


def _pickles(values: Sequence[Any]) -> list[bytes]:
    return [pickle.dumps(value, pickle.HIGHEST_PROTOCOL) for value in values]
