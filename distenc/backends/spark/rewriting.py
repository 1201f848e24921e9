"""Who merges and filters a large key's table for a Spark frame."""

from __future__ import annotations

from pyspark.sql import SparkSession

from distenc import options
from distenc.backends.spark.ordered_frame import MOST_TASKS
from distenc.backends.spark.plans import executor_obstacle
from distenc.backends.spark.runner import SparkRunner
from distenc.blocks.rewriting import TaskRewriter
from distenc.model.rewriting import Rewriter
from distenc.storage.budget import Budget


def rewriter_of(session: SparkSession, budget: Budget) -> Rewriter:
    """The session's executors, unless they lack distenc or the options keep them to SQL. Then it is the driver."""

    def runner_for(tasks: int) -> SparkRunner | None:
        if options.current().spark_plan == "sql" or executor_obstacle(session):
            return None
        return SparkRunner(session, min(tasks, MOST_TASKS))

    return TaskRewriter(runner_for, budget)
