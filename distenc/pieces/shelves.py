"""A runner for engines that keep nothing between tasks, such as a pool of threads or Spark's jobs.

Each task puts its outputs on a *shelf*, and the driver hands their *receipts* to the tasks that need them.
"""

from __future__ import annotations

import pickle
import threading
import uuid
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import partial
from itertools import pairwise
from typing import Any, NamedTuple

from distenc.errors import NoWorkDirError
from distenc.pieces.runner import Handle, Runner, Task, Tasks
from distenc.storage.places import Place
from distenc.storage.work_folders import WorkFolder

#: Outputs of up to this number of bytes are not worth a file, and go through the driver.
SMALL_BYTES = 32 << 10
_REQUESTS_AT_ONCE = 16


class Receipt(ABC):
    """Leads to one value on a shelf."""

    @abstractmethod
    def fetch(self) -> Any:
        """The value."""


class Shelf(ABC):
    """Takes the outputs of one stage."""

    @abstractmethod
    def put(self, values: Sequence[Any]) -> list[Receipt]:
        """In a task: leave some values, and get a receipt for each."""

    @property
    def work_folder(self) -> WorkFolder | None:
        """The folder that must last while the receipts are in use, if there is one."""
        return None


class ShelfRunner(Runner):
    """Runs a stage at a time, and has a shelf for the outputs of each."""

    #: A parcel is only a range of bytes on a shelf, which costs far less than a relay's pass over all of them.
    fan_out = 128

    @abstractmethod
    def call_on_each(self, function: Callable[[Any], Any], items: list[Any]) -> list[Any]:
        """Call a function on each item now, in parallel, and give the results in the items' sequence."""

    @abstractmethod
    def new_shelf(self, tasks: int) -> Shelf:
        """Where this number of tasks can leave their outputs."""

    def start(self, task: Task, arguments: Sequence[Sequence[Any]], *, has_outputs: bool) -> Tasks:
        return _ShelvingTasks(self, task, arguments, has_outputs)


class _ShelvingTasks(Tasks):
    """The tasks of a `ShelfRunner`. Once they have run they let go of their inputs, which frees those shelves."""

    def __init__(self, runner: ShelfRunner, task: Task, arguments: Sequence[Sequence[Any]], has_outputs: bool) -> None:
        self._runner = runner
        self._count = len(arguments)
        self._has_outputs = has_outputs
        self._pending: tuple[Task, Sequence[Sequence[Any]]] | None = task, arguments
        self._outcomes: list[tuple[Any, dict[int, Receipt]]] = []
        self._lock = threading.Lock()
        self.shelf: Shelf | None = None

    def reports(self) -> list[Any]:
        self._run_once()
        return [report for report, _ in self._outcomes]

    def outputs(self, position: int) -> list[Handle]:
        return [_Output(self, number, position) for number in range(self._count)]

    def receipt(self, number: int, position: int) -> Receipt | None:
        """The receipt of one task's output, unless that is None."""
        self._run_once()
        return self._outcomes[number][1].get(position)

    def _run_once(self) -> None:
        with self._lock:
            if self._pending is None:
                return
            task, arguments = self._pending
            items, _ = receipts_and_folders(arguments)
            self.shelf = self._runner.new_shelf(len(items)) if self._has_outputs else None
            self._outcomes = self._runner.call_on_each(partial(_call_and_shelve, task, self.shelf), items)
            self._pending = None


class _Output(NamedTuple):
    """The handle on one output of one task."""

    tasks: _ShelvingTasks
    number: int
    position: int


def receipts_and_folders(arguments: Sequence[Sequence[Any]]) -> tuple[list[list[Any]], set[WorkFolder]]:
    """Some lists of arguments with a receipt for each handle, and the work folders that those receipts need.

    The tasks that the handles lead to run now, unless they have run.
    """
    folders: set[WorkFolder] = set()
    return [_with_receipts(list(of_task), folders) for of_task in arguments], folders


def _with_receipts(argument: Any, folders: set[WorkFolder]) -> Any:
    """An argument with a receipt for each handle. The work folders of those are added to the `folders`."""
    if isinstance(argument, list):
        return [_with_receipts(item, folders) for item in argument]
    if not isinstance(argument, _Output):
        return argument
    receipt = argument.tasks.receipt(argument.number, argument.position)
    shelf = argument.tasks.shelf
    if shelf and shelf.work_folder:
        folders.add(shelf.work_folder)
    return receipt


def size_of(value: Any) -> int:
    """The bytes that a task's output takes in memory."""
    return sum(map(size_of, value)) if isinstance(value, list | tuple) else int(value.__sizeof__())


def fetched(argument: Any) -> Any:
    """In a task: an argument with the value of each receipt in its place. Requests to a store overlap."""
    remote = remote_receipts(argument)
    values = {}
    if len(remote) > 1:
        with ThreadPoolExecutor(_REQUESTS_AT_ONCE) as pool:
            values = dict(zip(remote, pool.map(PickleInFile.fetch, remote), strict=True))
    return replaced(argument, lambda receipt: values[receipt] if receipt in values else receipt.fetch())


def remote_receipts(argument: Any) -> list[PickleInFile]:
    """The receipts within an argument whose values each take a request to a store."""
    if isinstance(argument, list):
        return [receipt for item in argument for receipt in remote_receipts(item)]
    return [argument] if isinstance(argument, PickleInFile) and not argument.file.is_local else []


def replaced(argument: Any, replacement_of: Callable[[Receipt], Any]) -> Any:
    """An argument with something else in the place of each receipt."""
    if isinstance(argument, list):
        return [replaced(item, replacement_of) for item in argument]
    return replacement_of(argument) if isinstance(argument, Receipt) else argument


def _call_and_shelve(task: Task, shelf: Shelf | None, arguments: list[Any]) -> tuple[Any, dict[int, Receipt]]:
    report, outputs = task(*fetched(arguments))
    filled = {position: output for position, output in enumerate(outputs) if output is not None}
    receipts = shelf.put(list(filled.values())) if shelf else []
    return report, dict(zip(filled, receipts, strict=True))


@dataclass(frozen=True, eq=False)
class FolderShelf(Shelf):
    """Keeps pickles in a folder that all workers reach. Each attempt of a task writes a file of its own."""

    folder: Place

    @property
    def work_folder(self) -> WorkFolder | None:
        owner: WorkFolder | None = self.folder.owner
        return owner

    def put(self, values: Sequence[Any]) -> list[Receipt]:
        receipts = _receipts_within(values, SMALL_BYTES) if size_of(values) <= SMALL_BYTES else None
        if receipts is not None:
            return receipts
        file = self.folder / uuid.uuid4().hex
        ends = [0]
        with file.opened_for_writing() as sink:
            for value in values:
                pickle.dump(value, sink, pickle.HIGHEST_PROTOCOL)  # which writes arrays without a copy
                ends.append(sink.tell())
        return [PickleInFile(file, start, stop) for start, stop in pairwise(ends)]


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


@dataclass(frozen=True, eq=False)
class Pickle(Receipt):
    """A receipt that holds its value's pickle itself, and so takes it through the driver."""

    content: bytes

    def fetch(self) -> Any:
        return pickle.loads(self.content)


@dataclass(frozen=True, eq=False)
class PickleInFile(Receipt):
    """A receipt that says which bytes of a file are its value's pickle."""

    file: Place
    start: int
    stop: int

    def fetch(self) -> Any:
        with self.file.opened_expected(self.start, self.stop) as content:
            return pickle.load(content)  # which reads arrays into their own memory, without a copy


class _TooLargeError(Exception):
    """Ends a pickling that has outgrown its `_BoundedSink`."""


class _BoundedSink:
    """A file in memory that refuses more bytes than it has room for."""

    def __init__(self, room: int) -> None:
        self.room = room
        self.content = bytearray()

    def write(self, data: Any) -> None:
        self.room -= memoryview(data).nbytes
        if self.room < 0:
            raise _TooLargeError
        self.content += memoryview(data).tobytes("A")


def pickle_within(value: Any, most_bytes: int) -> bytes | None:
    """A value's pickle, or None if that is larger than `most_bytes`. This is known without making it whole."""
    sink = _BoundedSink(most_bytes)
    try:
        pickle.dump(value, sink, pickle.HIGHEST_PROTOCOL)
    except _TooLargeError:
        return None
    return bytes(sink.content)


def _receipts_within(values: Sequence[Any], most_bytes: int) -> list[Receipt] | None:
    """Receipts that hold some values' pickles, or None if those are larger than `most_bytes` together."""
    receipts: list[Receipt] = []
    for value in values:
        content = pickle_within(value, most_bytes)
        if content is None:
            return None
        receipts.append(Pickle(content))
        most_bytes -= len(content)
    return receipts
