"""A Spark session, as the engine of `Files`. Each stage is one job, in which Spark only starts the tasks."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from operator import itemgetter
from typing import Any

from pyspark.sql import SparkSession

from distenc.backends.files.engines import Engine
from distenc.backends.spark.ordered_frame import MOST_TASKS
from distenc.backends.spark.plans import executor_obstacle
from distenc.backends.spark.runner import SparkRunner
from distenc.backends.spark.session import budget_of
from distenc.blocks.shelves import DriverShelf, FolderShelf, Shelf
from distenc.blocks.staged_runner import StagedRunner
from distenc.errors import InvalidValueError
from distenc.storage import work_folders
from distenc.storage.budget import Budget

#: Without a work folder, the results of one stage pass through the driver, up to so many bytes.
MOST_BYTES_THROUGH_DRIVER = 256 << 20


class _JobRunner(StagedRunner):
    """Runs each stage as a Spark job."""

    def __init__(self, session: SparkSession, spare_dir: str | None) -> None:
        super().__init__()
        self._session = session
        self._spare_dir = spare_dir

    def run_stage(self, function: Callable[[Any], Any], items: list[Any]) -> list[Any]:
        runner = SparkRunner(self._session, min(len(items), MOST_TASKS))
        numbered = runner.collect(runner.map(partial(_call_numbered, function), list(enumerate(items))))
        return [result for _, result in sorted(numbered, key=itemgetter(0))]

    def new_shelf(self, tasks: int) -> Shelf:
        budget = budget_of(self._session)
        if budget.has_folder:
            return FolderShelf(work_folders.new(budget.work_dir, is_brief=True))
        if self._spare_dir is not None:
            return FolderShelf(work_folders.new(self._spare_dir, is_brief=True))
        return DriverShelf(MOST_BYTES_THROUGH_DRIVER // tasks)


class SparkEngine(Engine):
    """A classic or a Connect session, whose executors have distenc."""

    ignores_case = True

    def __init__(self, session: SparkSession, spare_dir: str | None = None) -> None:
        """`spare_dir` is a folder that the executors reach, for the tasks' messages if there is no work folder."""
        if obstacle := executor_obstacle(session, asks_again=True):
            raise InvalidValueError(f"Files cannot run on this session: {obstacle}. Mend that, or use spark.read.")
        self.runner = _JobRunner(session, spare_dir)
        self._session = session

    @property
    def budget(self) -> Budget:
        return budget_of(self._session)


def _call_numbered(function: Callable[[Any], Any], numbered_item: tuple[int, Any]) -> tuple[int, Any]:
    number, item = numbered_item
    return number, function(item)


ENGINE = SparkEngine
