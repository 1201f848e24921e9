"""What a job on Dask shares with the backend."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import dask.dataframe as dd
import pandas as pd

from distenc.backends.dask.backend import current_budget
from distenc.backends.dask.runner import DaskRunner, as_tasks

__all__ = ["current_budget", "for_each_partition"]


def for_each_partition(frame: dd.DataFrame, function: Callable[[pd.DataFrame, int], Any]) -> list[Any]:
    """Call a function on each partition and its number now, and bring the results to the driver."""
    runner = DaskRunner()
    partitions = as_tasks(frame)
    return runner.collect(runner.map(function, partitions, range(len(partitions))))
