"""Keeping models within the heap of a classic session's driver, which hangs when it runs out.

`broadcast_rows` is sized for one model on the default heap of 1 GiB. Where the heap has less room than that, because
other models and their broadcasts fill it, the budget is lowered for the call, and more keys go through files.
"""

from __future__ import annotations

import math
import weakref
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any

from pyspark.sql import DataFrame, SparkSession

from distenc.backends.spark import lifetimes
from distenc.backends.spark.session import jvm_of
from distenc.options import Options
from distenc.storage.budget import Budget

#: At its peak, collecting or broadcasting takes about this much heap for each row of a footprint.
BYTES_PER_ROW = 450
#: A smaller footprint is not worth a look at the heap.
LEAST_WATCHED = 50_000


@dataclass(frozen=True, eq=False)
class _Broadcast:
    """The tables that a lazy result will broadcast whenever it is computed."""

    model_token: str
    footprint: int
    watcher: lifetimes.JvmWatcher


_broadcasts: weakref.WeakKeyDictionary[SparkSession, set[_Broadcast]] = weakref.WeakKeyDictionary()


def lowered(budget: Budget, session: SparkSession, footprint: float = math.inf, model_token: str = "") -> Budget:
    """The budget itself or, if the heap has no room for that, a lower one.

    `footprint` is what the call needs, which a fit cannot know beforehand. Earlier results of the model that has this
    token do not count against it.
    """
    wanted = min(footprint, budget.rows, Options().broadcast_rows)
    jvm = jvm_of(session) if wanted >= LEAST_WATCHED else None
    if jvm is None or _room(session, model_token) >= wanted:
        return budget
    lifetimes.collect_garbage(jvm)
    room = _room(session, model_token)
    if room >= wanted:
        return budget
    shortage = (
        f"The Spark driver's heap has room for only about {room:,} more categories, beside the results and other "
        "data that are in use, so the cluster must keep these keys in files. Call "
        "distenc.set_options(work_dir=...) with a folder or URL that the driver and all workers can reach, or "
        "start Spark with more spark.driver.memory."
    )
    return replace(budget, rows=room, shortage=shortage)


def is_ample(session: SparkSession, footprint: int) -> bool:
    """Whether the heap is known to have twice the room that a footprint needs."""
    if footprint < LEAST_WATCHED:
        return True
    return jvm_of(session) is not None and _bytes(session)[1] >= 2 * BYTES_PER_ROW * footprint


def with_reservation(result: DataFrame, footprint: int, model_token: str) -> DataFrame:
    """The result, marked so that the heap which its broadcasts will take counts as used while it is in use."""
    if footprint < LEAST_WATCHED or jvm_of(result.sparkSession) is None:
        return result
    marked = result.where(lifetimes.new_mark().isNotNull())  # the optimizer takes this filter out
    with suppress(Exception):  # a platform may have other plans than Spark's own
        broadcast = _Broadcast(model_token, footprint, lifetimes.JvmWatcher(marked))
        _broadcasts.setdefault(result.sparkSession, set()).add(broadcast)
    return marked


def _room(session: SparkSession, model_token: str) -> int:
    """How large a footprint the heap can take."""
    broadcasts = _broadcasts.get(session, set())
    broadcasts.difference_update([broadcast for broadcast in list(broadcasts) if broadcast.watcher.is_collected()])
    by_model: dict[str, int] = {}
    for broadcast in list(broadcasts):
        by_model[broadcast.model_token] = max(by_model.get(broadcast.model_token, 0), broadcast.footprint)
    reserved_already = by_model.pop(model_token, 0)
    size, free = _bytes(session)
    unreserved = size // BYTES_PER_ROW - sum(by_model.values())
    return int(max(min(free // BYTES_PER_ROW, unreserved), reserved_already, 0))


def _bytes(session: Any) -> tuple[int, int]:
    """The heap's size, and how much of it is free. Garbage counts as used."""
    runtime = session._jvm.java.lang.Runtime.getRuntime()
    size = runtime.maxMemory()
    return size, size - runtime.totalMemory() + runtime.freeMemory()
