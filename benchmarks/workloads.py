"""The benchmark tables, generated from a seed."""

from __future__ import annotations

from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from numpy.typing import NDArray

WIDE_ROWS = 100_000
CLICKS_ROWS = 4_000_000
CLICKS_FILES = 8
CLICKS_CATEGORIES = [3, 10, 30, 100, 300, 1_000, 3_000, 10_000, 30_000, 100_000, 300_000, 1_000_000]
CLICKS_KEYS = [f"c{index}" for index in range(len(CLICKS_CATEGORIES))]
DATA = Path(__file__).resolve().parent.parent / "build" / "benchmarks"


def wide(size: int) -> tuple[NDArray[np.float64], NDArray[np.float64]]:
    """A C-ordered matrix of `size` columns with `size` categories each, and its target."""
    random = np.random.default_rng(0)
    return random.integers(size, size=(WIDE_ROWS, size)).astype(np.float64), random.random(WIDE_ROWS)


def clicks(*, shuffled: bool = False) -> str:
    """The folder of the click log's Parquet files, which are written on first use."""
    folder = DATA / ("clicks-shuffled" if shuffled else "clicks")
    if not folder.exists():
        table = _click_log(shuffled)
        draft = folder.with_suffix(".draft")
        draft.mkdir(parents=True, exist_ok=True)
        rows = CLICKS_ROWS // CLICKS_FILES
        for index in range(CLICKS_FILES):
            pq.write_table(table.slice(index * rows, rows), draft / f"part-{index}.parquet")
        draft.rename(folder)
    return str(folder)


def _click_log(shuffled: bool) -> pa.Table:
    random = np.random.default_rng(0)
    columns = {"y": pa.array((random.random(CLICKS_ROWS) < 0.25).astype(np.int64))}
    for name, size in zip(CLICKS_KEYS, CLICKS_CATEGORIES, strict=True):
        words = pa.array([f"{word:08x}" for word in random.choice(2**32, size, replace=False)])
        zipf = np.arange(1, size + 1) ** -1.05
        columns[name] = words.take(random.choice(size, CLICKS_ROWS, p=zipf / zipf.sum()))
    ids = random.permutation(CLICKS_ROWS) if shuffled else np.arange(CLICKS_ROWS)
    return pa.table({"id": ids, **columns})
