"""What an encoder's methods need to be safe inside Dask's `map_partitions`. Dask is not imported."""

from __future__ import annotations

import copy
import functools
import inspect
import sys
from collections.abc import Callable
from types import MethodType
from typing import Any, TypeVar, cast

from distenc.errors import InvalidValueError
from distenc.spec.recipe import Recipe

Frame = TypeVar("Frame")
Method = TypeVar("Method", bound=Callable[..., Any])


def dask_is_inferring_meta() -> bool:
    """Whether Dask is calling on made-up rows, only to learn the columns of the result.

    Such rows must not be fitted on, and their values and types must not be refused. Dask has no
    flag for it, so this looks for its function on the stack. A test fails if that is renamed.
    """
    frame = inspect.currentframe() if "dask.dataframe" in sys.modules else None
    while frame is not None:
        if frame.f_code.co_name == "emulate" and frame.f_globals["__name__"].startswith("dask."):
            return True
        frame = frame.f_back
    return False


def refuse_partition(partition_info: object, method: str) -> None:
    if partition_info is not None:
        raise InvalidValueError(
            f"map_partitions(encoder.{method}) would fit each partition alone, with its own prior and "
            f"order, which leaks labels. Call encoder.{method}(ddf) on the whole Dask frame."
        )


def shape_of_result(frame: Frame, recipe: Recipe) -> Frame:
    """What to answer while Dask is inferring `meta`."""
    from distenc.backends.memory.pandas_results import with_empty_outputs

    return cast(Frame, with_empty_outputs(frame, recipe))


def pinned_by_dask(method: Method) -> Method:
    """Make a bound method keep its encoder's state from the moment that Dask puts it in a graph.

    A plain one would follow the encoder, and a later `fit` would change a lazy result.
    """
    return cast(Method, _Pinnable(method))


class _Pinnable:
    def __init__(self, function: Callable[..., Any]) -> None:
        self._function = function
        functools.update_wrapper(self, function)  # type: ignore[arg-type]

    def __get__(self, encoder: Any, owner: type | None = None) -> Callable[..., Any]:
        return self._function if encoder is None else _Bound(MethodType(self._function, encoder))


class _Bound:
    __wrapped__: MethodType

    def __init__(self, method: MethodType) -> None:
        functools.update_wrapper(self, method)
        self._pinned = False

    def __call__(self, *arguments: Any, **keywords: Any) -> Any:
        return self.__wrapped__(*arguments, **keywords)

    def __reduce__(self) -> tuple[Any, ...]:
        return getattr, (self.__wrapped__.__self__, self.__wrapped__.__name__)

    def __dask_tokenize__(self) -> tuple[Any, ...]:
        method = self.__wrapped__
        if not self._pinned:
            method = self.__wrapped__ = MethodType(method.__func__, copy.copy(method.__self__))
            self._pinned = True
        return method.__name__, cast(Any, method.__self__).__dask_tokenize__()
