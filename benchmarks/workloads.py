"""The benchmark tables, generated from a seed."""

from __future__ import annotations

import base64
import uuid
from collections.abc import Callable, Iterator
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
PAYMENTS_KEYS = CLICKS_KEYS[2::3]
CLICKS_TARGETS = ["y", "y2", "y3", "y4"]
#: In steps of `id`: a tenth of the log.
CLICKS_DELAY = CLICKS_ROWS // 10
USERS = 20_000_000
VISITS_KEYS = ["user", "site"]
DATA = Path(__file__).resolve().parent.parent / "build" / "benchmarks"


def wide(size: int) -> tuple[NDArray[np.float64], NDArray[np.float64]]:
    """A C-ordered matrix of `size` columns with `size` categories each, and its target."""
    random = np.random.default_rng(0)
    return random.integers(size, size=(WIDE_ROWS, size)).astype(np.float64), random.random(WIDE_ROWS)


def wide_floats(size: int) -> tuple[NDArray[np.float64], NDArray[np.float64]]:
    """`wide`, with categories that are no whole numbers."""
    matrix, target = wide(size)
    return matrix * 0.37, target


def clicks(*, shuffled: bool = False, times: int = 1) -> str:
    """The click log, or one with `times` as many rows and files, over the same categories."""
    random = np.random.default_rng(0)
    rows = CLICKS_ROWS // CLICKS_FILES

    def files() -> Iterator[pa.Table]:
        words = [_words(random.choice(2**32, size, replace=False)) for size in CLICKS_CATEGORIES]
        odds = [np.arange(1, size + 1) ** -1.05 for size in CLICKS_CATEGORIES]
        ids = random.permutation(CLICKS_ROWS * times) if shuffled else np.arange(CLICKS_ROWS * times)
        for file_ids in np.split(ids, CLICKS_FILES * times):
            keys = (w.take(random.choice(len(w), rows, p=p / p.sum())) for w, p in zip(words, odds, strict=True))
            yield pa.table({"id": file_ids, "y": _labels(random, rows), **dict(zip(CLICKS_KEYS, keys, strict=True))})

    return _written(f"clicks-shuffled-{times}" if shuffled else f"clicks-{times}", files())


def clicks_uuid() -> str:
    """The click log, with UUIDs of 36 characters as its categories."""
    random = np.random.default_rng(3)
    return _with_other_categories("clicks-uuid", lambda: str(uuid.UUID(bytes=random.bytes(16))), 0.0)


def clicks_mixed() -> str:
    """The click log, with categories of 6 to 40 bytes, and with null in 5% of each key's rows."""
    random = np.random.default_rng(4)
    return _with_other_categories(
        "clicks-mixed", lambda: base64.b64encode(random.bytes(30)).decode()[: random.integers(6, 41)], 0.05
    )


def _with_other_categories(name: str, new_category: Callable[[], str], null_share: float) -> str:
    random = np.random.default_rng(5)

    def files() -> Iterator[pa.Table]:
        table = pq.read_table(clicks())
        for key in CLICKS_KEYS:
            coded = table[key].combine_chunks().dictionary_encode()
            categories = pa.array([new_category() for _ in range(len(coded.dictionary))])
            codes = pa.array(coded.indices.to_numpy(), mask=random.random(len(table)) < null_share)
            table = table.set_column(table.column_names.index(key), key, categories.take(codes))
        rows = CLICKS_ROWS // CLICKS_FILES
        yield from (table.slice(start, rows) for start in range(0, CLICKS_ROWS, rows))

    return _written(name, files())


def tenfold_row(seconds: float, tenfold_seconds: float) -> dict[str, float]:
    """The figures of a job on `clicks`, and on ten times its rows."""
    return {
        f"{CLICKS_ROWS:,} rows, s": seconds,
        f"{10 * CLICKS_ROWS:,} rows, s": tenfold_seconds,
        "Ratio": tenfold_seconds / seconds,
    }


def clicks_with_targets() -> str:
    """The click log with the other `CLICKS_TARGETS` too."""
    random = np.random.default_rng(1)
    source = Path(clicks())

    def files() -> Iterator[pa.Table]:
        for table in map(pq.read_table, sorted(source.iterdir())):
            more = {name: _labels(random, len(table)) for name in CLICKS_TARGETS[1:]}
            yield pa.table(dict(zip(table.column_names, table.columns, strict=True)) | more)

    return _written("clicks-targets", files())


def payments() -> str:
    """The click log with only the `PAYMENTS_KEYS`, and with an `amount` in whole cents."""
    random = np.random.default_rng(6)
    source = Path(clicks())

    def files() -> Iterator[pa.Table]:
        for file in sorted(source.iterdir()):
            table = pq.read_table(file, columns=["id", "y", *PAYMENTS_KEYS])
            yield table.append_column("amount", pa.array(np.ceil(random.lognormal(7, 1, len(table)))))

    return _written("payments", files())


def clicks_with_label_times(times: int = 1) -> str:
    """The click log with `known`, which follows `id` by an exponential wait of a tenth of the log on average."""
    random = np.random.default_rng(2)
    source = Path(clicks(times=times))

    def files() -> Iterator[pa.Table]:
        for table in map(pq.read_table, sorted(source.iterdir())):
            waits = random.exponential(CLICKS_DELAY * times, len(table)).astype(np.int64)
            yield table.append_column("known", pa.array(table["id"].to_numpy() + waits))

    return _written(f"clicks-label-times-{times}", files())


def skewed() -> str:
    """8 files whose keys `hot` and `null` have 95% of the rows in one category. `id` and `date` are in no order."""
    random = np.random.default_rng(0)
    rows = 125_000

    def files() -> Iterator[pa.Table]:
        for ids in np.split(random.permutation(8 * rows), 8):
            rare = random.integers(10_000, size=rows)
            is_hot = random.random(rows) < 0.95
            keys = {"hot": np.where(is_hot, 0, rare), "null": pa.array(rare, mask=is_hot)}
            yield pa.table({"id": ids, "date": ids % 7, "y": _labels(random, rows), **keys})

    return _written("skewed", files())


def users() -> str:
    """24,000,000 rows in 24 files. `user` is text with `USERS` categories."""
    random = np.random.default_rng(0)
    rows = 1_000_000

    def files() -> Iterator[pa.Table]:
        for ids in np.split(np.arange(24 * rows), 24):
            user = pa.array(ids % USERS * 2654435761 % 2**32).cast(pa.string())
            yield pa.table({"id": ids, "y": _labels(random, rows), "user": user})

    return _written("users", files())


def visits(rows: int) -> str:
    """A log in the order of `id`, in files of 1,000,000 rows. It has a `user` for every ten rows, and 10,000 sites.

    Every tenth row goes to the next user in turn, so that all users occur. The other rows have Zipf frequencies.
    """
    random = np.random.default_rng(0)
    size = 1_000_000

    def zipf(categories: int) -> NDArray[np.int64]:
        return np.exp(random.random(size) * np.log(categories + 1)).astype(np.int64) - 1

    def files() -> Iterator[pa.Table]:
        for start in range(0, rows, size):
            ids = np.arange(start, start + size)
            ranks = zipf(rows // 10)
            ranks[::10] = ids[::10] // 10
            user = ranks * 2654435761 % 2**32
            yield pa.table({"id": ids, "y": _labels(random, size), "user": user, "site": zipf(10_000)})

    return _written(f"visits-{rows}", files(), use_dictionary=["y", "site"])


def many_keys(keys: int) -> str:
    """20,000 rows in 4 files, with keys of 100 categories."""
    random = np.random.default_rng(0)
    rows = 5_000

    def files() -> Iterator[pa.Table]:
        for ids in np.split(random.permutation(4 * rows), 4):
            columns = {
                f"c{number}": _words(np.arange(100)).take(random.integers(100, size=rows)) for number in range(keys)
            }
            yield pa.table({"id": ids, "y": _labels(random, rows), **columns})

    return _written(f"keys-{keys}", files())


def _words(numbers: NDArray[np.int64]) -> pa.Array:
    return pa.array([f"{number:08x}" for number in numbers])


def _labels(random: np.random.Generator, rows: int) -> NDArray[np.int64]:
    return (random.random(rows) < 0.25).astype(np.int64)


def _written(name: str, tables: Iterator[pa.Table], use_dictionary: list[str] | bool = True) -> str:
    """The folder of a workload's Parquet files, which are written on first use."""
    folder = DATA / name
    if not folder.exists():
        draft = folder.with_suffix(".draft")
        draft.mkdir(parents=True, exist_ok=True)
        for index, table in enumerate(tables):
            pq.write_table(table, draft / f"part-{index:03d}.parquet", use_dictionary=use_dictionary)
        draft.rename(folder)
    return str(folder)
