"""What an engine supplies to run the block scan: map, exchange and collect."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from typing import Any, Generic, TypeVar

#: An engine's handle on the results of some tasks. They may lie with the workers, or not be computed yet.
Results = TypeVar("Results")


class Runner(ABC, Generic[Results]):
    """Runs functions as tasks, and moves messages between them. It knows nothing of what they compute."""

    @abstractmethod
    def map(self, function: Callable[[Any], Any], inputs: Results | list[Any], /) -> Results:
        """Call a function on each of some results, or on each item of a list that the driver has. This may be lazy."""

    @abstractmethod
    def exchange(self, senders: Sequence[Results]) -> Results:
        """An `Inbox` for each address that gets a message. Each of the senders' results is a list of `Message`."""

    @abstractmethod
    def collect(self, results: Results) -> list[Any]:
        """Compute some results, and bring them to the driver."""

    def keep(self, results: Results) -> Results:
        """The same results, computed once and left with the workers. An engine that cannot will compute them again."""
        return results
