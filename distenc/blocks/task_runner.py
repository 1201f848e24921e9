"""A runner for engines that run a graph of single tasks, such as Dask. It builds their exchange out of `map`.

A message from every sender to every address would cost the product of their numbers. So where there would be many,
messages first go to *relays*, each of which joins those for a range of addresses. With each hop the ranges get
`FAN_IN` times as narrow.
"""

from __future__ import annotations

import operator
from abc import abstractmethod
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from distenc.blocks.messages import Inbox, Message, joined
from distenc.blocks.runner import Runner
from distenc.stats.grouping import rows_by_number

#: An engine's handle on the result of one task.
Task = Any

#: How many results one task merges, and among how many relays it splits its messages.
FAN_IN = 8


@dataclass(frozen=True)
class Traffic:
    """Where the messages of one sender go."""

    #: From the least.
    addresses: NDArray[np.int64]
    #: For each of those, the number of rows.
    rows: NDArray[np.int64]

    @classmethod
    def of(cls, messages: Sequence[Message]) -> Traffic:
        return cls.together([cls(*np.unique(message.addresses, return_counts=True)) for message in messages])

    @classmethod
    def to_all(cls, addresses: Any) -> Traffic:
        """The traffic of a sender whose messages are not known yet: the same amount to each of these addresses."""
        return cls(np.sort(addresses), np.ones(len(addresses), np.int64))

    @classmethod
    def together(cls, parts: Sequence[Traffic]) -> Traffic:
        nothing = np.empty(0, np.int64)
        all_addresses = np.concatenate([nothing, *(part.addresses for part in parts)])
        all_rows = np.concatenate([nothing, *(part.rows for part in parts)])
        addresses, positions = np.unique(all_addresses, return_inverse=True)
        return cls(addresses, np.bincount(positions, all_rows).astype(np.int64))


@dataclass(frozen=True)
class _Sender:
    """A task whose result is a list of messages, and where those go."""

    task: Task
    traffic: Traffic


class TaskRunner(Runner[list[Task]]):
    """A runner whose results are a list of tasks, so that the driver can pair and group them."""

    #: Messages go straight to their addresses if there are at most so many for each sender and each address.
    most_direct_messages = 8

    @abstractmethod
    def map(self, function: Callable[..., Any], *inputs: Sequence[Any]) -> list[Task]:
        """Call a function on the first item of each input, on the second of each, and so on.

        An item is a task, a list of tasks or any value. The function gets each task's result in its place.
        """

    def items(self, task: Task, count: int) -> list[Task]:
        """A task for each item of a result that is a list of so many."""
        return self.map(operator.getitem, [task] * count, range(count))

    def exchange(self, senders: Sequence[list[Task]]) -> list[Task]:
        return list(self.inboxes(self.keep([task for tasks in senders for task in tasks])).values())

    def inboxes(self, senders: list[Task], traffic: Traffic | None = None) -> dict[int, Task]:
        """By address, a lazy task that gives its `Inbox`. Each sender's result is a list of `Message`.

        With the `traffic` that every sender may have, nothing runs now. Without, the senders are asked for theirs,
        so they should have been kept.
        """
        traffics = [traffic] * len(senders) if traffic else self.collect(self.map(Traffic.of, senders))
        current = [_Sender(*pair) for pair in zip(senders, traffics, strict=True)]
        addresses = Traffic.together([traffic] if traffic else traffics).addresses
        relay_rows = max((int(traffic.rows.sum()) for traffic in traffics), default=0)

        width = 1
        while width * FAN_IN < len(addresses):
            width *= FAN_IN
        while width > 1 and _message_count(current) > self.most_direct_messages * max(len(current), len(addresses)):
            by_range = self._split(current, addresses[::width])
            bundles = [bundle for parts in by_range.values() for bundle in _bundles(parts, relay_rows)]
            relays = self.map(_relay, [[part.task for part in bundle] for bundle in bundles])
            traffics = [Traffic.together([part.traffic for part in bundle]) for bundle in bundles]
            current = [_Sender(*pair) for pair in zip(relays, traffics, strict=True)]
            width //= FAN_IN

        by_address = self._split(current, addresses)
        received = [[part.task for part in parts] for parts in by_address.values()]
        return dict(zip(by_address, self.map(_receive, list(by_address), received), strict=True))

    def reduce(self, merge: Callable[[list[Any]], Any], tasks: list[Task]) -> Task:
        """Merge the results of one or more tasks in a tree, so that no task gathers them all."""
        merged = self.map(merge, [tasks[start : start + FAN_IN] for start in range(0, len(tasks), FAN_IN)])
        return merged[0] if len(merged) == 1 else self.reduce(merge, merged)

    def _split(self, senders: Sequence[_Sender], starts: NDArray[np.int64]) -> dict[int, list[_Sender]]:
        """Split each sender's messages among ranges of addresses. Gives the parts by the start of their range."""
        by_range: defaultdict[int, list[_Sender]] = defaultdict(list)
        for sender in senders:
            addresses = sender.traffic.addresses
            rows = sender.traffic.rows
            ranges = rows_by_number(starts[np.searchsorted(starts, addresses, "right") - 1])
            tasks = [sender.task] * len(ranges)
            if len(ranges) > 1:
                (split,) = self.map(_split_messages, [sender.task], [np.array(list(ranges))])
                tasks = self.items(split, len(ranges))
            for (start, positions), task in zip(ranges.items(), tasks, strict=True):
                by_range[start].append(_Sender(task, Traffic(addresses[positions], rows[positions])))
        return by_range


def unchanged(value: Any) -> Any:
    """The function of a task that only passes a value on."""
    return value


def _message_count(senders: Sequence[_Sender]) -> int:
    return sum(len(sender.traffic.addresses) for sender in senders)


def _bundles(parts: Sequence[_Sender], rows: int) -> Iterator[list[_Sender]]:
    """Consecutive parts, in groups that each have about so many rows."""
    bundle: list[_Sender] = []
    bundled_rows = 0
    for part in parts:
        bundle.append(part)
        bundled_rows += int(part.traffic.rows.sum())
        if bundled_rows >= rows:
            yield bundle
            bundle = []
            bundled_rows = 0
    if bundle:
        yield bundle


def _split_messages(messages: list[Message], starts: NDArray[np.int64]) -> list[list[Message]]:
    """For each range of addresses, given the start of each, the messages for it."""
    by_range: list[list[Message]] = [[] for _ in starts]
    for message in messages:
        for number, part in message.split(np.searchsorted(starts, message.addresses, "right") - 1):
            by_range[number].append(part)
    return by_range


def _relay(parts: list[list[Message]]) -> list[Message]:
    return joined(message for messages in parts for message in messages)


def _receive(address: int, parts: list[list[Message]]) -> Inbox:
    return Inbox.of(address, (message.content for messages in parts for message in messages if len(message.addresses)))
