"""Timing distenc and its rivals in one run, after checking that they agree."""

from __future__ import annotations

import contextlib
import gc
import math
import statistics
import sys
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import psutil

from benchmarks.results import Row

#: Whether `compare` runs the rivals and the floors too.
has_rivals = True
#: By a limit in seconds, the number of warm runs of a side that is faster.
_RUNS_BELOW = {2: 21, 10: 7, 30: 3, 60: 2, math.inf: 1}


@dataclass
class Side:
    """One way to do a job, and the times that it has taken."""

    name: str
    #: Does the job, and returns its result.
    run: Callable[[], Any]
    #: Gives numbers from that result, which must equal the first side's. None for a floor, which encodes nothing.
    values: Callable[[Any], Any] | None
    #: For a lazy result, computes every column. The first run computes `values` instead.
    consume: Callable[[Any], Any] | None = None
    first: float = 0.0
    peak: int = 0
    warm: list[float] = field(default_factory=list)


class Rival(Side):
    """A side that does not use distenc."""


def compare(job: str, sides: Sequence[Side]) -> Iterator[Row]:
    """A row for each side. The first is ours, and each ratio is to that."""
    sides = [side for side in sides if has_rivals or not isinstance(side, Rival)]
    expected = None
    for side in sides:
        values = _first_run(side)
        print(f"{side.name}: first run {side.first:.3g} s", file=sys.stderr, flush=True)
        expected = values if expected is None else expected
        if side.values:
            np.testing.assert_allclose(values, expected, rtol=1e-9, err_msg=f"{side.name} gives other values")
        del values
    del expected
    # Sides take turns, so that a machine that slows down slows them all.
    for turn in range(21):
        for side in sides:
            if turn < _warm_runs(side):
                gc.collect()
                start = time.perf_counter()
                result = side.run()
                if side.consume:
                    side.consume(result)
                side.warm.append(time.perf_counter() - start)
                del result
    ours = statistics.median(sides[0].warm)
    for side in sides:
        median = statistics.median(side.warm)
        yield {
            "Job": job,
            "Side": side.name,
            "Median, s": median,
            "Fastest, s": min(side.warm),
            "Slowest, s": max(side.warm),
            "Ratio": median / ours,
            "First run, s": side.first,
            "Added memory, MiB": side.peak >> 20,
        }


def _warm_runs(side: Side) -> int:
    seconds = min([side.first, *side.warm])
    return next(runs for limit, runs in _RUNS_BELOW.items() if seconds < limit)


def _first_run(side: Side) -> Any:
    """Note a side's first time and its memory, and give its values."""
    gc.collect()
    before = resident()
    with watching(resident) as watch:
        result = side.run()
        values = side.values(result) if side.values and side.consume else None
    side.first = watch.seconds
    side.peak = max(watch.peak - before, 0)
    return side.values(result) if side.values and not side.consume else values


@dataclass
class Watch:
    """What `watching` has measured."""

    seconds: float = 0.0
    peak: int = 0


@contextlib.contextmanager
def watching(memory: Callable[[], int] = lambda: 0) -> Iterator[Watch]:
    """How long a block takes, and the most that `memory` reaches meanwhile."""
    watch = Watch()
    done = threading.Event()
    start = time.perf_counter()

    def sample() -> None:
        while not done.wait(0.1):
            watch.peak = max(watch.peak, memory())

    watcher = threading.Thread(target=sample)
    watcher.start()
    try:
        yield watch
        watch.seconds = time.perf_counter() - start
    finally:
        done.set()
        watcher.join()
    watch.peak = max(watch.peak, memory())


def resident(root: psutil.Process | None = None) -> int:
    """The memory of a process, by default this one, and of its children."""
    root = root or psutil.Process()
    total = 0
    for process in (root, *root.children(recursive=True)):
        with contextlib.suppress(psutil.NoSuchProcess):
            total += process.memory_info().rss
    return total
