"""Settings for how work runs. They never change a value, and are no part of a saved model."""

from __future__ import annotations

from contextlib import AbstractContextManager
from dataclasses import dataclass, replace
from typing import Literal, get_args

from distenc.errors import InvalidValueError

SparkPlan = Literal["auto", "sql", "arrow"]


@dataclass(frozen=True)
class Options:
    spark_plan: SparkPlan = "auto"


current = Options()


@dataclass
class _Restore(AbstractContextManager[None]):
    previous: Options

    def __enter__(self) -> None:
        return None

    def __exit__(self, *_: object) -> None:
        global current
        current = self.previous


def set_options(*, spark_plan: SparkPlan | None = None) -> AbstractContextManager[None]:
    """Set how work runs: for the whole process, or until the end of a ``with`` block.

    Parameters
    ----------
    spark_plan : {"auto", "sql", "arrow"}
        How Spark computes ordered training values. "sql" uses window functions and needs nothing
        on the executors. "arrow" is faster and needs distenc there. "auto", the initial setting,
        takes "arrow" where it can run, and logs its choice to the ``distenc`` logger.

    Examples
    --------
    >>> import distenc
    >>> with distenc.set_options(spark_plan="sql"):
    ...     pass
    """
    global current
    restore = _Restore(current)
    if spark_plan is not None:
        if spark_plan not in get_args(SparkPlan):
            raise InvalidValueError(f"spark_plan must be 'auto', 'sql' or 'arrow', not {spark_plan!r}.")
        current = replace(current, spark_plan=spark_plan)
    return restore
