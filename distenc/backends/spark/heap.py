"""The heap of a classic session's JVM."""

from __future__ import annotations

import time
from typing import Any

#: After a forced collection, the next waits for so many times as long as it took.
_REST = 10

_next_collection = 0.0


def collect_garbage_if_due(session: Any) -> None:
    """Run the JVM's collector, unless that would give it more than a small share of the time."""
    global _next_collection
    start = time.monotonic()
    if start >= _next_collection:
        session._jvm.System.gc()
        end = time.monotonic()
        _next_collection = end + _REST * (end - start)
