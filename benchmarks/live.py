"""`distenc.Live` with 12 keys and 20,000,000 categories, beside a bare read of the same entries."""

from __future__ import annotations

import functools
import re
import sqlite3
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import redis

import distenc
from benchmarks.results import Row
from tests.support.redis_server import redis_server

ROWS = 10_000_000
#: By key, its number of categories. Each has at least one row.
SIZES = [10_000_000, 5_000_000, 3_000_000, 1_000_000, 600_000, 300_000, 80_000, 15_000, 4000, 900, 90, 10]
KEYS = [f"key_{number}" for number in range(len(SIZES))]
_TIMED_ROWS = 10_000
_NIGHTLY_ROWS = 100_000


def compare() -> Iterator[Row]:
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        _save_models(folder)
        file = folder / "live.db"
        yield {"Store": "SQLite", **_measured(folder, f"sqlite:///{file}", _bare_sqlite(file))}
        with redis_server(folder) as port:
            url = f"redis://127.0.0.1:{port}/0"
            yield {"Store": "Redis", **_measured(folder, url, _bare_redis(url))}


def _table(start: int, count: int, *, has_all_categories: bool = False) -> pa.Table:
    """Rows from a time on, one for each tick. Their categories are drawn evenly, so no cache holds the large keys."""
    random = np.random.default_rng(start)
    columns = {"t": np.arange(start, start + count), "y": random.integers(2, size=count)}
    for key, size in zip(KEYS, SIZES, strict=True):
        codes = random.permutation(count) % size if has_all_categories else random.integers(size, size=count)
        ids = codes * 2_654_435_761 % 2**32  # distinct, and in no order
        columns[key] = pc.utf8_lpad(pa.array(ids).cast(pa.string()), 10, "0")
    return pa.table(columns)


def _save_models(folder: Path) -> None:
    """Version 1 is the fit, and version 2 has a night's batch more."""
    encoder = distenc.CatBoostEncoder(KEYS, "y", order_by="t", min_count=1)
    encoder.fit(_table(0, ROWS, has_all_categories=True)).save(folder / "model")
    encoder.partial_fit(_table(ROWS, _NIGHTLY_ROWS), "today").save(folder / "model")


def _measured(folder: Path, url: str, bare_read: Callable[[list[bytes]], Any]) -> Row:
    live = distenc.Live(url)
    first_publish = _publish(folder, url, version=1)
    today = _table(ROWS, _NIGHTLY_ROWS).to_pylist()
    one_by_one = _seconds(lambda row: live.observe(row, event_id=row["t"], batch_id="today"), today[:_TIMED_ROWS])
    rates = {"Events a second, one by one": _TIMED_ROWS / sum(one_by_one)}
    for size, rows in ((100, today[_TIMED_ROWS : 4 * _TIMED_ROWS]), (1000, today[4 * _TIMED_ROWS : 7 * _TIMED_ROWS])):
        lists = [rows[start : start + size] for start in range(0, len(rows), size)]
        seconds = _seconds(
            lambda some: live.observe(some, event_id=[row["t"] for row in some], batch_id="today"), lists
        )
        rates[f"In lists of {size:,}"] = len(rows) / sum(seconds)

    # Each side has rows of its own, so that neither finds the pages that the other has read.
    asked = _table(2 * ROWS, 3 * _TIMED_ROWS).to_pylist()
    scores = _seconds(live.score, asked[::3])
    bare_reads = _seconds(bare_read, list(map(_entries_of, asked[1::3])))
    start_seconds, start_memory = sorted(_start(url, row) for row in asked[2:16:3])[2]
    later_publish = _publish(folder, url, version=2)

    expected = (
        distenc.load(folder / "model")
        .transform(pa.Table.from_pylist(today[::100]))
        .select([f"{key}_te" for key in KEYS])
    )
    np.testing.assert_allclose([list(row.values()) for row in live.score(today[::100])], expected.to_pandas())
    return {
        "`score`, µs": float(np.median(scores)) * 1e6,
        "99th percentile, µs": float(np.percentile(scores, 99)) * 1e6,
        "Bare read, µs": float(np.median(bare_reads)) * 1e6,
        **rates,
        "Start, s": start_seconds,
        "Start, MiB": start_memory,
        "First publish, categories a second": sum(SIZES) / first_publish[0],
        "Its memory, MiB": first_publish[1],
        "Next publish, s": later_publish[0],
    }


def _seconds(call: Callable[[Any], Any], arguments: Iterable[Any]) -> list[float]:
    """The time of each call."""
    times = []
    for argument in arguments:
        start = time.perf_counter()
        call(argument)
        times.append(time.perf_counter() - start)
    return times


def _publish(folder: Path, url: str, version: int) -> tuple[float, int]:
    """The seconds and the MiB of the command."""
    arguments = ["publish", str(folder / "model"), url, f"--model-version={version}"]
    return _in_new_process(f"import distenc.cli; distenc.cli.main({arguments!r})")


def _start(url: str, row: Row) -> tuple[float, int]:
    """The seconds and the MiB of a process that scores one row."""
    return _in_new_process(f"import distenc; distenc.Live({url!r}).score({row!r})")


def _in_new_process(code: str) -> tuple[float, int]:
    """The seconds that a process takes to run some code, and its peak of memory in MiB, as Linux tells it."""
    start = time.perf_counter()
    printed = subprocess.check_output([sys.executable, "-c", f"{code}; print(open('/proc/self/status').read())"])
    (kibibytes,) = re.findall(rb"VmHWM:\s*(\d+)", printed)
    return time.perf_counter() - start, int(kibibytes) >> 10


def _entries_of(row: Row) -> list[bytes]:
    """The keys that `score` reads for a row."""
    places = [b"0.all/", *(b"0.%d/10:%s" % (number, row[key].encode()) for number, key in enumerate(KEYS))]
    return [b"state", b"spans", *(prefix + place for place in places for prefix in (b"published/", b"observed/0/"))]


def _bare_sqlite(file: Path) -> Callable[[list[bytes]], Any]:
    connect = functools.cache(lambda: sqlite3.connect(file, isolation_level=None))

    def read(keys: list[bytes]) -> None:
        query = f"SELECT key, value FROM distenc WHERE name = 'default' AND key IN ({', '.join('?' * len(keys))})"
        assert len(connect().execute(query, list(map(bytearray, keys))).fetchall()) > len(KEYS) + 2

    return read


def _bare_redis(url: str) -> Callable[[list[bytes]], Any]:
    client = redis.Redis.from_url(url)

    def read(keys: list[bytes]) -> None:
        assert client.hmget("distenc:entries:default", keys).count(None) < len(KEYS)

    return read
