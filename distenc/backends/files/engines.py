"""What `Files` needs of an engine: to run tasks, and to say where they can leave files."""

from __future__ import annotations

import sys
from collections.abc import Callable
from dataclasses import dataclass
from importlib import import_module
from typing import Any

from distenc.backends.files.threads import ThreadRunner
from distenc.errors import InvalidTypeError
from distenc.pieces.runner import Runner
from distenc.storage.budget import Budget

#: For each kind of engine: the module and the name of its class, and the module whose `engine_of` takes it.
_ENGINES = [
    ("distributed", "Client", "dask.runner"),
    ("pyspark.sql", "SparkSession", "spark.runner"),
    ("pyspark.sql.connect.session", "SparkSession", "spark.runner"),
]


@dataclass(frozen=True)
class Engine:
    """Runs the tasks of one `Files`, and of all that are made from it."""

    runner: Runner
    #: Gives the budget that the options now set for its workers.
    budget: Callable[[], Budget]
    #: Whether its own reader takes two column names that differ only in letter case for the same.
    ignores_case: bool = False
    #: Whether its tasks run in this process.
    is_in_process: bool = False
    #: The Spark session that runs its tasks, if any does.
    session: Any = None


def engine_for(given: Any) -> Engine:
    """The engine of a Dask client or a Spark session, or threads for None. This imports neither Dask nor Spark."""
    if given is None:
        return Engine(ThreadRunner(), Budget.current, is_in_process=True)
    for module, class_name, engine_module in _ENGINES:
        if isinstance(given, getattr(sys.modules.get(module), class_name, ())):
            engine: Engine = import_module(f"distenc.backends.{engine_module}").engine_of(given)
            return engine
    raise InvalidTypeError(f"engine must be a SparkSession, a Dask Client, or None for threads, not {given!r}.")
