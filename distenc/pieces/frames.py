"""What a job needs of a frame: its rows as pieces, and a way to add the outputs to them."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from functools import partial
from operator import attrgetter
from typing import Any

from distenc.pieces.messages import Result
from distenc.pieces.runner import Runner, Stage
from distenc.pieces.survey import Extent
from distenc.rows.rows import Rows
from distenc.rows.terms import Outputs
from distenc.spec.blueprint_sets import BlueprintSet


class Pieces(ABC):
    """The pieces of a frame. There is at least one.

    Where a method takes sequences `beside` the rows, those have an item for each piece, which the function gets after
    the piece's `Rows`. Such an item may be a handle of the `runner`, or a list of handles.
    """

    runner: Runner
    #: Each piece's number of rows, if they are *stored*: cheap to read again, and then sure to be the same. It is None
    #: for pieces that are computed at each read, as those of Dask are.
    sizes: Sequence[int] | None = None
    #: Where each piece lies in the job's order, if that was learned while they were stored.
    extents: Sequence[Extent] | None = None

    @abstractmethod
    def __len__(self) -> int: ...

    @abstractmethod
    def sources(self, columns: Sequence[str]) -> tuple[Callable[[Any], Rows], Sequence[Any]]:
        """A function that gives a piece's rows with at least these columns, and its argument for each piece."""

    @abstractmethod
    def with_outputs(
        self, blueprints: BlueprintSet, columns: Sequence[str], encode: Callable[..., Outputs], *beside: Sequence[Any]
    ) -> Any:
        """The frame, lazily and with all its columns, and then the outputs that `encode` makes of some of those."""

    def collect(
        self,
        function: Callable[..., Any],
        columns: Sequence[str],
        which: slice = slice(None),
        *,
        beside: Sequence[Sequence[Any]] = (),
    ) -> list[Any]:
        """Call a function now on the rows of each piece, or of some, and bring the results to the driver."""
        read, sources = self.sources(list(dict.fromkeys(columns)))
        return self.runner.collect(partial(_on_rows, function, read), sources[which], *beside)

    def run(
        self, function: Callable[..., Result], columns: Sequence[str], *beside: Sequence[Any], addresses: int = 0
    ) -> Stage:
        """The stage that calls a function on each piece's rows, and whose messages go to this number of addresses."""
        read, sources = self.sources(list(dict.fromkeys(columns)))
        return self.runner.run(partial(_on_rows, function, read), sources, *beside, addresses=addresses)

    def count_rows(self, columns: Sequence[str]) -> Sequence[int]:
        """Each piece's number of rows. Unless they are stored, that takes a pass over these columns."""
        return self.collect(attrgetter("size"), columns) if self.sizes is None else self.sizes


def _on_rows(function: Callable[..., Any], read: Callable[[Any], Rows], source: Any, *beside: Any) -> Any:
    return function(read(source), *beside)
