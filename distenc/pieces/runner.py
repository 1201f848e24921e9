"""What an engine supplies to run a job: a way to call a function on many inputs, and to keep what those calls give.

A job is a sequence of *stages*, each of which runs one function as many tasks. A task addresses its own messages. One
parcel from every sender to every address would cost the product of their numbers. So where both are many, parcels
first go to *relays*, each of which takes those for a range of addresses, and splits them into narrower ranges.
"""

from __future__ import annotations

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

from distenc.pieces.messages import Message, Result, joined

#: An engine's stand-in for something that lies with its workers. A task that is given one, even within lists, gets
#: the thing itself.
Handle = Any
#: What an engine runs: a function that gives its report for the driver, and its outputs for later tasks.
Task = Callable[..., tuple[Any, list[Any]]]


class Tasks(ABC):
    """The tasks of one stage on an engine. They run once, when their reports or outputs are first needed."""

    @abstractmethod
    def reports(self) -> list[Any]:
        """Each task's report. The tasks run now, and their outputs stay for as long as a handle leads to them."""

    @abstractmethod
    def outputs(self, position: int) -> list[Handle]:
        """For each task, a handle on its output at a position. This runs nothing."""


class Runner(ABC):
    """Runs stages, and moves messages between them. It knows nothing of what they compute."""

    #: The most parts into which a task splits its messages, unless the senders are no more than this.
    fan_out: int

    @abstractmethod
    def start(self, task: Task, arguments: Sequence[Sequence[Any]], *, has_outputs: bool) -> Tasks:
        """The tasks that call a function on each of some lists of arguments."""

    def collect(self, function: Callable[..., Any], *inputs: Sequence[Any]) -> list[Any]:
        """Call a function now on the first item of each input, on the second of each, and so on."""
        return self.start(partial(_reported, function), list(zip(*inputs, strict=True)), has_outputs=False).reports()

    def run(self, function: Callable[..., Result], *inputs: Sequence[Any], addresses: int = 0) -> Stage:
        """The stage that calls a function as `collect` does. Its messages go to this number of addresses."""
        arguments = list(zip(*inputs, strict=True))
        width = 1
        while len(arguments) > self.fan_out and addresses > width * self.fan_out:
            width *= self.fan_out
        task = partial(_packed, function, width, math.ceil(addresses / width))
        return Stage(self, self.start(task, arguments, has_outputs=True), addresses, width)


@dataclass(frozen=True)
class Stage:
    """Tasks that each give a `Result`."""

    runner: Runner
    #: Their outputs are what they keep, and then their messages for each range of addresses.
    tasks: Tasks
    addresses: int
    #: The number of addresses in a range.
    width: int

    def reports(self) -> list[Any]:
        """Run the tasks now, and give each one's report."""
        return self.tasks.reports()

    def kept(self) -> list[Handle]:
        """For each task, a handle on what it keeps."""
        return self.tasks.outputs(0)

    def parcels(self) -> list[list[Handle]]:
        """For each address, handles on the parcels that were sent there."""
        width = self.width
        by_range = [self.tasks.outputs(1 + number) for number in range(math.ceil(self.addresses / width))]
        split_into = len(by_range)
        while width > 1:
            by_range = self._relayed(by_range, width, split_into)
            width //= self.runner.fan_out
            split_into = self.runner.fan_out
        return by_range

    def _relayed(self, by_range: list[list[Handle]], width: int, split_into: int) -> list[list[Handle]]:
        """The messages for ranges of a width, split into narrower ones. Each sender has made `split_into` parts.

        A relay holds about as much as one sender, or as one address gets if that is more.
        """
        fan_out = self.runner.fan_out
        narrower = width // fan_out
        bundles: list[tuple[list[Handle], int]] = []
        relays_by_range = []
        for number, parts in enumerate(by_range):
            first_address = number * width
            size = max(split_into, len(parts) // min(width, self.addresses - first_address))
            first_relay = len(bundles)
            bundles += [(parts[start : start + size], first_address) for start in range(0, len(parts), size)]
            relays_by_range.append(slice(first_relay, len(bundles)))
        relays = self.runner.start(partial(_relay, narrower, fan_out), bundles, has_outputs=True)
        outputs = [relays.outputs(position) for position in range(fan_out)]
        narrower_ranges = [of_position[relays] for relays in relays_by_range for of_position in outputs]
        return narrower_ranges[: math.ceil(self.addresses / narrower)]


# The functions below run in tasks.


def _reported(function: Callable[..., Any], *arguments: Any) -> tuple[Any, list[Any]]:
    return function(*arguments), []


def _packed(function: Callable[..., Result], width: int, ranges: int, *arguments: Any) -> tuple[Any, list[Any]]:
    result = function(*arguments)
    return result.report, [result.kept, *_by_range(result.messages, 0, width, ranges)]


def _relay(width: int, ranges: int, parts: list[list[Message] | None], first_address: int) -> tuple[None, list[Any]]:
    messages = [message for part in parts for message in part or ()]
    return None, _by_range(messages, first_address, width, ranges)


def _by_range(messages: Sequence[Message], first_address: int, width: int, ranges: int) -> list[Any]:
    """For each range of addresses its messages, or None. For single addresses those are parcels."""
    by_range: list[list[Any]] = [[] for _ in range(ranges)]
    for message in joined(messages, ranges):
        for number, part in message.split((message.addresses - first_address) // width):
            by_range[number].append(part if width > 1 else part.content)
    return [part or None for part in by_range]
