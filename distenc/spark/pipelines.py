"""Telling `Pipeline.fit`'s own call of `transform` from every other.

`Pipeline.fit` fits a stage, transforms the same rows with the model, and fits the next stage on
the result. That one call must give training values. Any other must look up, whatever its frame,
and PySpark passes nothing that tells them apart. A flag for "the first call" is wrong where the
stage is last (no such call comes) or nested (each pipeline around it makes one), and a subclass of
`Pipeline` does not survive save and load. So this reads the call stack:

1. At fit, a model notes the pipelines that are fitting.
2. `transform` gives training values only while the nearest `fit` is one of those.

The `fit` of any other estimator, such as a `CrossValidator` that scores its validation fold, is
then nearer and rules it out. This needs `Estimator.fit(self, dataset)` to be on the stack of the
thread that transforms. tests/fronts/test_spark_ml.py fails if PySpark changes that.
"""

from __future__ import annotations

import inspect
import weakref
from collections.abc import Iterable, Iterator, Mapping
from itertools import takewhile
from typing import Any

from pyspark.ml import Estimator, Pipeline

from distenc.errors import InvalidValueError


class FittingPipelines:
    """Calls of `Pipeline.fit`, each known by its pipeline and its frame. It keeps neither alive."""

    def __init__(self, calls: Iterable[tuple[Any, Any]] = ()) -> None:
        self._calls = [(weakref.ref(pipeline), weakref.ref(frame)) for pipeline, frame in calls]

    @classmethod
    def now(cls) -> FittingPipelines:
        """The calls that this thread is in."""
        calls = [call for call in _fits() if isinstance(call[0], Pipeline)]
        if len(list(_calls(Pipeline.__module__, "_fit"))) > len(calls):
            raise InvalidValueError(
                "The pipeline is fitted without PySpark's own Estimator.fit, so the encoder cannot tell when to give "
                "training values. Have whatever replaces that method call it, or use the stage's fit_transform."
            )
        return cls(calls)

    def __bool__(self) -> bool:
        return bool(self._calls)

    @property
    def frames(self) -> list[Any]:
        """The frames of the calls, as far as they still exist."""
        return [frame for _, reference in self._calls if (frame := reference()) is not None]

    def one_is_calling(self) -> bool:
        """Whether the nearest call of any estimator's `fit` is one of these."""
        estimator, dataset = next(_fits(), (None, None))
        if estimator is None:
            return False
        return any(pipeline() is estimator and frame() is dataset for pipeline, frame in self._calls)


def frames_of_calling_pipelines() -> list[Any]:
    """The frames of the nearest calls of `fit`, as far as those are calls of pipelines."""
    return [frame for _, frame in takewhile(lambda call: isinstance(call[0], Pipeline), _fits())]


def _fits() -> Iterator[tuple[Any, Any]]:
    """The estimator and the frame of each call of `Estimator.fit` on the stack, nearest first."""
    return ((call["self"], call["dataset"]) for call in _calls(Estimator.__module__, "fit"))


def _calls(module: str, function: str) -> Iterator[Mapping[str, Any]]:
    """The variables of each call of a function of PySpark's on the stack, nearest first.

    It is known by its name and module, because tracking tools put wrappers of their own in its class.
    """
    call = inspect.currentframe()
    while call is not None:
        if call.f_code.co_name == function and call.f_globals.get("__name__") == module:
            yield call.f_locals
        call = call.f_back
