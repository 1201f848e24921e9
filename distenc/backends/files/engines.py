"""What `Files` needs of an engine: to run tasks, and to say where they can leave files."""

from __future__ import annotations

import sys
from abc import ABC, abstractmethod
from importlib import import_module
from typing import Any, ClassVar

from distenc.blocks.task_runner import TaskRunner
from distenc.errors import InvalidTypeError
from distenc.storage.budget import Budget

#: For each kind of engine: the module and the name of its class, and the module whose `ENGINE` takes it.
_ENGINES = [
    ("distributed", "Client", "dask.for_files"),
    ("pyspark.sql", "SparkSession", "spark.for_files"),
    ("pyspark.sql.connect.session", "SparkSession", "spark.for_files"),
]


class Engine(ABC):
    """Runs the tasks of one `Files`, and of all that are made from it."""

    runner: TaskRunner
    #: Whether its own reader takes two column names that differ only in letter case for the same.
    ignores_case: ClassVar[bool] = False
    #: Whether its tasks run in this process.
    is_in_process: ClassVar[bool] = False

    @property
    @abstractmethod
    def budget(self) -> Budget:
        """How much the driver may hold, and where the workers can leave the rest."""

    def threads_per_task(self, tasks: int) -> int:
        """How many threads each of so many tasks may use."""
        return 1


def engine_for(given: Any) -> Engine:
    """The engine of a Dask client or a Spark session, or threads for None. This imports neither Dask nor Spark."""
    if given is None:
        threads: Engine = import_module("distenc.backends.files.threads").ThreadEngine()
        return threads
    for module, class_name, engine_module in _ENGINES:
        if isinstance(given, getattr(sys.modules.get(module), class_name, ())):
            engine: Engine = import_module(f"distenc.backends.{engine_module}").ENGINE(given)
            return engine
    raise InvalidTypeError(f"engine must be a SparkSession, a Dask Client, or None for threads, not {given!r}.")
