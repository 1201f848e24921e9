"""A runner for engines that can only call one function on many items, such as a pool of threads or a Spark job.

It notes calls without running them. When results are collected, it runs the calls that they need in *stages*. A stage
is some *chains* that do not depend on each other, and a chain is calls that each feed only the next, in one task.

A result that another task needs is put on a `Shelf`. From then on it stands for its call, which never runs again.
"""

from __future__ import annotations

import threading
from abc import abstractmethod
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

from distenc.blocks.shelves import Receipt, Shelf
from distenc.blocks.task_runner import TaskRunner, unchanged


@dataclass(eq=False)
class Call:
    """The driver's handle on one task."""

    function: Callable[..., Any] | None
    #: Each is a task, a list of tasks or any value.
    arguments: Sequence[Any]
    is_kept: bool = False
    #: Whether the result is a list, whose items are shelved apart because each goes to another task.
    is_divided: bool = False
    #: Once it is shelved, the receipt of the result, or that of each item.
    receipts: list[Receipt] | None = None
    #: The shelf of those, whose files last as long as something refers to it.
    shelf: Shelf | None = None

    def settle(self, receipts: list[Receipt], shelf: Shelf | None) -> None:
        """Let the shelved result stand for the call. That lets go of its inputs, and so frees their results."""
        self.receipts = receipts
        self.shelf = shelf
        self.function = None
        self.arguments = ()


@dataclass(frozen=True, eq=False)
class Item:
    """The driver's handle on one item of a divided result."""

    call: Call
    position: int


class _Previous:
    """Stands for the result of the step before, among the arguments of a step."""


@dataclass(frozen=True)
class _Step:
    """A call, as a worker gets it."""

    #: The position of its function among those of the stage, which travel only once.
    function_number: int
    #: Each task among them has become a `Receipt` or `_Previous`.
    arguments: list[Any]
    is_shelved: bool
    is_divided: bool
    is_collected: bool


#: What comes back of one step: its receipts if it is shelved, and its result if it is collected.
_Outcome = tuple[list[Receipt] | None, Any]


class StagedRunner(TaskRunner):
    """Runs calls a stage at a time, and only when they are collected."""

    #: A message is only a range of bytes on a shelf, which costs far less than a relay's pass over all of them.
    most_direct_messages = 128

    def __init__(self) -> None:
        self._lock = threading.RLock()

    @abstractmethod
    def run_stage(self, function: Callable[[Any], Any], items: list[Any]) -> list[Any]:
        """Call a function on each item now, each in a task, and give the results in the same sequence."""

    @abstractmethod
    def new_shelf(self, tasks: int) -> Shelf:
        """Where the tasks of one stage, of which there are so many, can leave results for later ones."""

    def map(self, function: Callable[..., Any], *inputs: Sequence[Any]) -> list[Call]:
        return [Call(function, arguments) for arguments in zip(*inputs, strict=True)]

    def keep(self, results: list[Call]) -> list[Call]:
        for call in results:
            call.is_kept = True
        return results

    def items(self, task: Call, count: int) -> list[Item]:
        task.is_divided = True
        return [Item(task, position) for position in range(count)]

    def collect(self, results: list[Call]) -> list[Any]:
        wanted = self.map(unchanged, results)
        values: dict[Call, Any] = dict.fromkeys(wanted)
        with self._lock:
            stages = _stages(wanted)
            while stages:  # a stage that is done must not keep its calls, or their results, alive
                self._run(stages.pop(0), values)
        return list(values.values())

    def _run(self, chains: list[list[Call]], values: dict[Call, Any]) -> None:
        """Run one stage. `values` has an entry for each collected call, which gets its result."""
        functions = {id(call.function): call.function for chain in chains for call in chain}
        numbers = {function_id: number for number, function_id in enumerate(functions)}

        def step_of(call: Call, is_last: bool) -> _Step:
            is_shelved = call.is_kept or (is_last and call not in values)
            arguments = list(map(_for_worker, call.arguments))
            return _Step(numbers[id(call.function)], arguments, is_shelved, call.is_divided, call in values)

        steps = [[step_of(call, call is chain[-1]) for call in chain] for chain in chains]
        needs_shelf = any(step.is_shelved for chain_steps in steps for step in chain_steps)
        shelf = self.new_shelf(len(chains)) if needs_shelf else None
        outcomes = self.run_stage(partial(_run_chain, functions=list(functions.values()), shelf=shelf), steps)
        for chain, chain_outcomes in zip(chains, outcomes, strict=True):
            for call, (receipts, value) in zip(chain, chain_outcomes, strict=True):
                if call in values:
                    values[call] = value
                if receipts is not None:
                    call.settle(receipts, shelf)


def _stages(wanted: Sequence[Call]) -> list[list[list[Call]]]:
    """The chains of each stage that must run for some calls."""
    inputs: dict[Call, list[Call]] = {}
    for call in wanted:
        _add_pending(call, inputs)
    consumer_counts = Counter(source for sources in inputs.values() for source in sources)
    chain_of: dict[Call, list[Call]] = {}
    stage_of: dict[Call, int] = {}
    by_stage = defaultdict(list)
    for call, sources in inputs.items():
        if len(sources) == 1 and consumer_counts[sources[0]] == 1 and not sources[0].is_divided:
            chain_of[call] = chain_of[sources[0]]
            stage_of[call] = stage_of[sources[0]]
        else:
            chain_of[call] = []
            stage_of[call] = 1 + max((stage_of[source] for source in sources), default=0)
            by_stage[stage_of[call]].append(chain_of[call])
        chain_of[call].append(call)
    return [by_stage[stage] for stage in sorted(by_stage)]


def _add_pending(call: Call, inputs: dict[Call, list[Call]]) -> None:
    """Enter a call that must run with those of its inputs that must too, after doing the same for each of those."""
    if call not in inputs:
        sources = [source for source in dict.fromkeys(_calls_in(call.arguments)) if source.receipts is None]
        for source in sources:
            _add_pending(source, inputs)
        inputs[call] = sources


def _calls_in(arguments: Sequence[Any]) -> Iterator[Call]:
    for argument in arguments:
        if isinstance(argument, list):
            yield from _calls_in(argument)
        elif isinstance(argument, Call | Item):
            yield argument.call if isinstance(argument, Item) else argument


def _for_worker(argument: Any) -> Any:
    """An argument of a call that is about to run. A task that is not shelved by now is the one before in its chain."""
    if isinstance(argument, list):
        return list(map(_for_worker, argument))
    if isinstance(argument, Item):
        assert argument.call.receipts is not None
        return argument.call.receipts[argument.position]
    if isinstance(argument, Call):
        return _Previous() if argument.receipts is None else argument.receipts[0]
    return argument


# The functions below run in tasks.


def _run_chain(steps: list[_Step], functions: Sequence[Any], shelf: Shelf | None) -> list[_Outcome]:
    outcomes: list[_Outcome] = []
    result = None
    for step in steps:
        result = functions[step.function_number](*_fetched(step.arguments, result))
        receipts = shelf.put(result if step.is_divided else [result]) if shelf and step.is_shelved else None
        outcomes.append((receipts, result if step.is_collected else None))
    return outcomes


def _fetched(argument: Any, previous_result: Any) -> Any:
    if isinstance(argument, list):
        return [_fetched(item, previous_result) for item in argument]
    if isinstance(argument, Receipt):
        return argument.fetch()
    return previous_result if isinstance(argument, _Previous) else argument
