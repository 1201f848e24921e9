"""A pandas frame with outputs after its own columns."""

from __future__ import annotations

from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from distenc import kernels
from distenc.backends.memory.pandas_columns import holds_numpy_numbers
from distenc.spec.recipe import Recipe

_MANY_VALUES = 1_000_000
_COLUMNS_AT_A_TIME = 16


def attach(frame: pd.DataFrame, names: Sequence[str], outputs: NDArray[Any], threads: int = 1) -> pd.DataFrame:
    """A new frame. Writing to it never changes `frame`."""
    added = pd.DataFrame(outputs.T, frame.index, pd.Index(names, name=frame.columns.name), copy=False)
    if outputs.size >= _MANY_VALUES and type(frame) is pd.DataFrame and not _copies_on_write():
        result = _concat_with_one_copy(frame, added, threads)
    else:
        result = pd.concat([frame, added], axis=1)
    result.attrs = frame.attrs
    return result


def with_empty_outputs(frame: pd.DataFrame, recipe: Recipe) -> pd.DataFrame:
    """A frame with the columns and types of the result, for Dask's `meta`."""
    return attach(frame, recipe.outputs, np.full((len(recipe.outputs), len(frame)), np.nan, recipe.dtype))


def _copies_on_write() -> bool:
    return not pd.__version__.startswith(("1.", "2.")) or pd.get_option("mode.copy_on_write") is True


def _concat_with_one_copy(frame: pd.DataFrame, added: pd.DataFrame, threads: int) -> pd.DataFrame:
    """pandas 2's `concat` copies the outputs, and the input up to three times. That takes longer than encoding."""
    own = [series for _, series in frame.items()]

    def copy(start: int) -> list[pd.Series]:
        batch = dict(enumerate(own[start : start + _COLUMNS_AT_A_TIME]))
        views = {at: series.to_numpy() for at, series in batch.items() if holds_numpy_numbers(series)}
        gathered = zip(views, kernels.contiguous(list(views.values())), strict=True)
        fresh = {at: pd.Series(array, frame.index, copy=False) for at, array in gathered if array is not views[at]}
        return [fresh[at] if at in fresh else series.copy() for at, series in batch.items()]

    with ThreadPoolExecutor(threads) as pool:
        columns = [series for batch in pool.map(copy, range(0, len(own), _COLUMNS_AT_A_TIME)) for series in batch]
    columns += [series for _, series in added.items()]
    result = pd.DataFrame(dict(enumerate(columns)), frame.index, copy=False)
    result.columns = frame.columns.append(added.columns)
    return result
