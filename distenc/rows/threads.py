"""Doing the work of many keys in threads. The kernels release the GIL."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextvars import copy_context
from dataclasses import replace
from typing import TypeVar

import pyarrow as pa

from distenc import kernels
from distenc.rows.rows import Rows
from distenc.spec.keys import CellKey
from distenc.stats.arrow_columns import canonical, decoded

Result = TypeVar("Result")

_FEWEST_ROWS_FOR_THREADS = 20_000
_FEWEST_ROWS_TO_SORT_KEYS = 500_000
_SAMPLED_ROWS = 2000
_MOST_KEYS_PER_BATCH = 16


def for_each_key(rows: Rows, keys: Sequence[CellKey], work: Callable[[Rows, int], Result]) -> list[Result]:
    """The result of `work` for each key, given the rows and the key's position. It runs in threads if that pays."""
    if rows.size < _FEWEST_ROWS_FOR_THREADS:
        return [work(rows, position) for position in range(len(keys))]
    batch_size = min(max(len(keys) // (4 * rows.threads), 1), _MOST_KEYS_PER_BATCH)

    def run_batch(start: int) -> list[Result]:
        batch = keys[start : start + batch_size]
        prepared = _with_columns_read(rows, batch) if batch_size > 1 else rows
        return [work(prepared, position) for position in range(start, start + len(batch))]

    starts = list(range(0, len(keys), batch_size))
    if rows.threads == 1:
        return [result for start in starts for result in run_batch(start)]
    if batch_size == 1 and rows.size >= _FEWEST_ROWS_TO_SORT_KEYS:
        starts.sort(key=lambda start: -_variety(rows, keys[start]))  # so that no thread ends with a slow key alone
    with ThreadPoolExecutor(rows.threads) as pool:
        # The context holds a job's options, and its record of work folders.
        batches = {start: pool.submit(copy_context().run, run_batch, start) for start in starts}
        try:
            return [result for start in sorted(batches) for result in batches[start].result()]
        finally:
            pool.shutdown(cancel_futures=True)


def _with_columns_read(rows: Rows, keys: Sequence[CellKey]) -> Rows:
    """The rows, with those key columns read together that may lie side by side in a matrix."""
    names = [key[0] for key in keys if key and isinstance(key[0], str)]
    views = {name: view for name in names if (view := rows.read_numbers(name)) is not None}
    if not views:
        return rows
    columns = kernels.contiguous(list(views.values()))
    ready = {name: pa.chunked_array([pa.array(column)]) for name, column in zip(views, columns, strict=True)}
    return replace(rows, read=lambda name: ready[name] if name in ready else rows.read(name))


def _variety(rows: Rows, key: CellKey) -> int:
    """A guess at how slow a key is: the number of its members' values among the first rows, or in a dictionary."""
    variety = 0
    for member in key:
        if isinstance(member, str):
            column = canonical(member, rows.read(member)[:_SAMPLED_ROWS])
            is_dictionary = pa.types.is_dictionary(column.type)
            variety += len(column.chunk(0).dictionary if is_dictionary else decoded(column).unique())
    return variety
