"""Keeping models within the heap of a classic session's driver, which hangs when it runs out.

`broadcast_rows` is sized for one model on the default heap of 1 GiB. Where the heap has less room than that, because
other models and their broadcasts fill it, the limit is lowered for the call, and more keys go through files.
"""

from __future__ import annotations

import math
import weakref
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from typing import Any

from pyspark.sql import DataFrame, SparkSession

from distenc import options
from distenc.backends.spark import lifetimes
from distenc.backends.spark.session import jvm_of
from distenc.errors import NoWorkDirError

#: At its peak, collecting or broadcasting takes about so much heap for each row of `broadcast_rows`.
BYTES_PER_ROW = 450
#: A lighter model is not worth a look at the heap.
LEAST_WATCHED = 50_000


@dataclass(frozen=True, eq=False)
class _Broadcast:
    """The tables that a lazy result will broadcast whenever it is computed."""

    model_token: str
    weight: int
    watcher: lifetimes.JvmWatcher


_broadcasts: weakref.WeakKeyDictionary[SparkSession, set[_Broadcast]] = weakref.WeakKeyDictionary()


@contextmanager
def making_room(session: SparkSession, weight: float = math.inf, model_token: str = "") -> Iterator[bool]:
    """Within the block, `broadcast_rows` is what the heap has room for. Gives whether that is lower.

    `weight` is what the call needs, which a fit cannot know beforehand.
    Earlier results of the model with this token do not count against it.
    """
    wanted = min(weight, options.current().broadcast_rows, options.Options().broadcast_rows)
    room = wanted
    if wanted >= LEAST_WATCHED and (jvm := jvm_of(session)):
        room = _room(session, model_token)
        if room < wanted:
            lifetimes.collect_garbage(jvm)
            room = _room(session, model_token)
    if room >= wanted:
        yield False
        return
    try:
        with options.for_this_thread({"broadcast_rows": int(room)}):
            yield True
    except NoWorkDirError as error:
        raise NoWorkDirError(
            f"The Spark driver's heap has room for only about {room:,} more categories, beside the results and other "
            "data that are in use, so the cluster must keep these keys in files. Call "
            "distenc.set_options(work_dir=...) with a folder or URL that the driver and all workers can reach, or "
            "start Spark with more spark.driver.memory."
        ) from error


def is_ample(session: SparkSession, weight: int) -> bool:
    """Whether the heap is known to have twice the room that so much weight needs."""
    if weight < LEAST_WATCHED:
        return True
    return jvm_of(session) is not None and _bytes(session)[1] >= 2 * BYTES_PER_ROW * weight


def with_reservation(result: DataFrame, weight: int, model_token: str) -> DataFrame:
    """The same rows. The heap that their broadcasts will take counts as used for as long as they are in use."""
    if weight < LEAST_WATCHED or jvm_of(result.sparkSession) is None:
        return result
    marked = result.where(lifetimes.new_mark().isNotNull())  # the optimizer takes this filter out
    with suppress(Exception):  # a platform may have other plans than Spark's own
        broadcast = _Broadcast(model_token, weight, lifetimes.JvmWatcher(marked))
        _broadcasts.setdefault(result.sparkSession, set()).add(broadcast)
    return marked


def _room(session: SparkSession, model_token: str) -> int:
    """How many rows of `broadcast_rows` the heap can take."""
    broadcasts = _broadcasts.get(session, set())
    broadcasts.difference_update([broadcast for broadcast in list(broadcasts) if broadcast.watcher.is_collected()])
    by_model: dict[str, int] = {}
    for broadcast in list(broadcasts):
        by_model[broadcast.model_token] = max(by_model.get(broadcast.model_token, 0), broadcast.weight)
    reserved_already = by_model.pop(model_token, 0)
    size, free = _bytes(session)
    unreserved = size // BYTES_PER_ROW - sum(by_model.values())
    return int(max(min(free // BYTES_PER_ROW, unreserved), reserved_already, 0))


def _bytes(session: Any) -> tuple[int, int]:
    """The heap's size, and how much of it is free. Garbage counts as used."""
    runtime = session._jvm.java.lang.Runtime.getRuntime()
    size = runtime.maxMemory()
    return size, size - runtime.totalMemory() + runtime.freeMemory()
