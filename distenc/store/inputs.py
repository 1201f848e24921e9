"""Where a run's rows come from. The command line has an `Input` of its own, which opens a path only if it must."""

from __future__ import annotations

from abc import ABC, abstractmethod
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass
from typing import Any

from distenc.backends.files.frame import Files, table_of
from distenc.datafiles.outputs import Output
from distenc.internal import Encoder


@dataclass(frozen=True)
class Origin:
    """What is known of an input without reading a row."""

    #: What an output's lineage says of it.
    facts: dict[str, Any]
    #: A hash that stays the same as long as the rows do. None if only reading them would tell.
    signature: str | None = None
    #: For each file that is known, a hash of it and of the rows that are chosen from it, however its path is written.
    file_hashes: frozenset[str] = frozenset()


class Input(ABC):
    """The rows of one run."""

    #: What a message calls them.
    shown: str

    @property
    @abstractmethod
    def origin(self) -> Origin:
        """What is known of them now. It raises if they cannot be found."""

    @abstractmethod
    def opened(self, encoder: Encoder, output: Output | None) -> AbstractContextManager[Any]:
        """Gives the frame that an encoder is to read. If there is an output, the frame has all columns."""


class FrameInput(Input):
    """A frame that the caller holds."""

    shown = "the frame"

    def __init__(self, frame: Any) -> None:
        self._frame = frame
        #: The path of its files, if it is `Files`.
        self.path = table_of(frame).place.url if isinstance(frame, Files) else None

    @property
    def origin(self) -> Origin:
        return Origin({"path": self.path, "format": "frame", "table_version": None, "files": None, "where": []})

    def opened(self, encoder: Encoder, output: Output | None) -> AbstractContextManager[Any]:
        return nullcontext(self._frame)
