"""Knowing a frame again by its identity, so that its rows are not scored with their own labels."""

from __future__ import annotations

import weakref
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass


@dataclass(frozen=True)
class FittedFrames:
    """Some frames whose labels a fit holds. It reads no row, and keeps no frame alive."""

    _references: tuple[weakref.ref[object], ...] = ()

    @classmethod
    def of(cls, frames: Iterable[object]) -> FittedFrames:
        references = []
        for frame in frames:
            with suppress(TypeError):  # some streams allow no weak reference
                references.append(weakref.ref(frame))
        return cls(tuple(references))

    @property
    def frames(self) -> list[object]:
        """The frames that still exist."""
        return [frame for reference in self._references if (frame := reference()) is not None]

    def __contains__(self, frame: object) -> bool:
        return any(reference() is frame for reference in self._references)
