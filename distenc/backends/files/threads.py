"""Threads in this process, as the engine of `Files`. Results that outgrow `MOST_HELD_BYTES` wait in files."""

from __future__ import annotations

import threading
import weakref
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextvars import copy_context
from dataclasses import dataclass
from typing import Any

import pyarrow as pa

from distenc.pieces.shelves import FolderShelf, Receipt, Shelf, ShelfRunner, size_of
from distenc.storage import work_folders
from distenc.storage.budget import Budget
from distenc.storage.work_folders import WorkFolder

#: The results that wait in memory for later tasks take at most this number of bytes.
MOST_HELD_BYTES = 512 << 20


class ThreadRunner(ShelfRunner):
    """Runs each stage in as many threads as Arrow uses. Arrow and the kernels release the GIL."""

    def __init__(self) -> None:
        self._held: weakref.WeakSet[_Held] = weakref.WeakSet()

    def call_on_each(self, function: Callable[[Any], Any], items: list[Any]) -> list[Any]:
        if len(items) == 1:
            return [function(items[0])]
        with ThreadPoolExecutor(pa.cpu_count()) as pool:
            futures = [pool.submit(copy_context().run, function, item) for item in items]  # it holds the options
            try:
                return [future.result() for future in futures]
            finally:
                pool.shutdown(cancel_futures=True)

    def new_shelf(self, tasks: int) -> Shelf:
        return _MemoryShelf(self._held)


@dataclass(frozen=True, eq=False)
class _Held(Receipt):
    """A value that stays in memory."""

    value: Any
    size_in_bytes: int

    def fetch(self) -> Any:
        return self.value


class _MemoryShelf(Shelf):
    """Holds values while there is room beside those of earlier stages, and then puts them in a work folder."""

    def __init__(self, held: weakref.WeakSet[_Held]) -> None:
        self._held = held
        self._free_bytes = MOST_HELD_BYTES - sum(receipt.size_in_bytes for receipt in list(held))
        self._overflow: FolderShelf | None = None
        self._lock = threading.Lock()

    @property
    def work_folder(self) -> WorkFolder | None:
        return self._overflow.work_folder if self._overflow else None

    def put(self, values: Sequence[Any]) -> list[Receipt]:
        receipts = [_Held(value, size_of(value)) for value in values]
        size = sum(receipt.size_in_bytes for receipt in receipts)
        with self._lock:
            if size <= self._free_bytes:
                self._free_bytes -= size
                self._held.update(receipts)
                return list(receipts)
            if self._overflow is None:
                self._overflow = FolderShelf(work_folders.new(Budget.current().work_dir, is_brief=True))
        return self._overflow.put(values)
