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
from distenc.spec.recipe_sets import RecipeSet
from distenc.storage import work_folders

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
    """Refuse a call of a fitting method that comes from `map_partitions`, which passes `partition_info`."""
    if partition_info is not None:
        raise InvalidValueError(
            f"map_partitions(encoder.{method}) would fit each partition alone, with its own prior and "
            f"order, which leaks labels. Call encoder.{method}(ddf) on the whole Dask frame."
        )


def shape_of_result(frame: Frame, recipes: RecipeSet) -> Frame:
    """What to answer while Dask is inferring `meta`."""
    from distenc.backends.memory.pandas_results import with_empty_outputs

    return cast(Frame, with_empty_outputs(frame, recipes.blueprints))


def pinned_by_dask(method: Method) -> Method:
    """Make a bound method keep its encoder's state from the moment that Dask puts it in a graph.

    A plain one would follow the encoder, and a later `fit` would change a lazy result.
    """
    return cast(Method, _Pinnable(method))


class _Pinnable:
    """The descriptor behind `pinned_by_dask`."""

    def __init__(self, function: Callable[..., Any]) -> None:
        self._function = function
        functools.update_wrapper(self, function)  # type: ignore[arg-type]

    def __get__(self, encoder: Any, owner: type | None = None) -> Callable[..., Any]:
        return self._function if encoder is None else _Bound(MethodType(self._function, encoder))


class _Bound:
    """A bound method. When Dask asks for its token, it swaps its encoder for a copy."""

    __wrapped__: Any

    def __init__(self, method: MethodType) -> None:
        functools.update_wrapper(self, method)
        self._is_pinned = False

    def __call__(self, *arguments: Any, **keywords: Any) -> Any:
        return self.__wrapped__(*arguments, **keywords)

    def __reduce__(self) -> tuple[Any, ...]:
        """For a task, the model goes as it is, so that a large key stays in its files."""
        encoder = self.__wrapped__.__self__
        name = self.__wrapped__.__name__
        if not (self._is_pinned and encoder._models):
            return getattr, (encoder, name)
        work_folders.hold_until_exit(encoder._models.work_folders)
        return _method_with_model, (encoder._without_models(), encoder._models, name)

    def __dask_tokenize__(self) -> tuple[Any, ...]:
        if not self._is_pinned:
            self.__wrapped__ = MethodType(self.__wrapped__.__func__, copy.copy(self.__wrapped__.__self__))
            self._is_pinned = True
        return self.__wrapped__.__name__, self.__wrapped__.__self__.__dask_tokenize__()


def _method_with_model(encoder: Any, model: Any, name: str) -> Any:
    encoder._models = model
    return getattr(encoder, name)
