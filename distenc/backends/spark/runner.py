"""The runner on Spark. Each stage is one job, in which Spark only starts the tasks."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from operator import itemgetter
from typing import Any

from pyspark.sql import SparkSession

from distenc.backends.files.engines import Engine
from distenc.backends.spark.delivery import delivered
from distenc.backends.spark.lazy import MOST_TASKS
from distenc.backends.spark.plans import executor_obstacle
from distenc.backends.spark.session import budget_of
from distenc.errors import InvalidValueError
from distenc.pieces.shelves import DriverShelf, FolderShelf, Shelf, ShelfRunner
from distenc.storage import work_folders

#: Without a work folder, the outputs of one stage pass through the driver, up to this number of bytes.
MOST_BYTES_THROUGH_DRIVER = 256 << 20


@dataclass(frozen=True)
class SparkRunner(ShelfRunner):
    """Runs tasks on the executors of a classic or a Connect session, which have distenc."""

    session: SparkSession
    #: A folder that the executors reach, in which the shelves lie. By default they are work folders.
    shelf_dir: str | None = None
    #: Past this number, one of Spark's tasks runs several of a stage's.
    most_tasks: int = MOST_TASKS

    def call_on_each(self, function: Callable[[Any], Any], items: list[Any]) -> list[Any]:
        pairs = [[number, item] for number, item in enumerate(items)]  # receipts are looked for only within lists
        numbered = delivered(self.session, pairs, self.most_tasks)
        results = numbered.map(partial(_call_numbered, function)).collect()
        return [result for _, result in sorted(results, key=itemgetter(0))]

    def new_shelf(self, tasks: int) -> Shelf:
        budget = budget_of(self.session)
        if self.shelf_dir is None and not budget.has_folder:
            return DriverShelf(MOST_BYTES_THROUGH_DRIVER // tasks)
        return FolderShelf(work_folders.new(self.shelf_dir or budget.work_dir, is_brief=True))


def engine_of(session: SparkSession, spare_dir: str | None = None) -> Engine:
    """A session as the engine of `Files`. `spare_dir` takes the tasks' messages if there is no work folder."""
    if obstacle := executor_obstacle(session, asks_again=True):
        raise InvalidValueError(f"Files cannot run on this session: {obstacle}. Mend that, or use spark.read.")
    runner = SparkRunner(session, None if budget_of(session).has_folder else spare_dir)
    return Engine(runner, partial(budget_of, session), ignores_case=True, session=session)


def _call_numbered(function: Callable[[Any], Any], numbered_item: list[Any]) -> tuple[int, Any]:
    number, item = numbered_item
    return number, function(item)
