"""A pandas frame with outputs after its own columns."""

from __future__ import annotations

from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import pyarrow as pa

from distenc import kernels
from distenc.backends.memory.pandas_columns import holds_numpy_numbers, rows_of
from distenc.backends.queries import Cutoff
from distenc.errors import InvalidTypeError
from distenc.rows.terms import Outputs
from distenc.spec.blueprint_sets import BlueprintSet

_MANY_VALUES = 1_000_000
_COLUMNS_AT_A_TIME = 16


def with_outputs(frame: pd.DataFrame, names: Sequence[str], outputs: Outputs, threads: int = 1) -> pd.DataFrame:
    """A new frame, with the outputs after the columns of this one. Writing to it never changes `frame`."""
    if type(frame) is not pd.DataFrame:  # only this keeps all that a subclass has of its own
        return frame.assign(**dict(zip(names, outputs, strict=True)))
    added = pd.DataFrame(outputs.T, frame.index, pd.Index(names, name=frame.columns.name), copy=False)
    if outputs.size >= _MANY_VALUES and not _copies_on_write():
        result = _concat_with_one_copy(frame, added, threads)
    else:
        result = pd.concat([frame, added], axis=1)
    result.attrs = frame.attrs
    return result


def with_empty_outputs(frame: pd.DataFrame, blueprints: BlueprintSet) -> pd.DataFrame:
    """A frame with the columns and types of the result, for Dask's `meta`."""
    return with_outputs(
        frame, blueprints.outputs, np.full((len(blueprints.outputs), len(frame)), np.nan, blueprints.dtype)
    )


def blank_late(frame: pd.DataFrame, cutoff: Cutoff, names: Sequence[str]) -> pd.DataFrame:
    """A new frame, with NaN in some columns of its late rows."""
    is_late = cutoff.late_rows(rows_of(frame))
    return frame.assign(**{name: frame[name].mask(is_late) for name in names})


def as_table(frame: pd.DataFrame) -> pa.Table:
    """A frame as it is written to an output. An index that has a name becomes a column."""
    try:
        return pa.Table.from_pandas(frame, preserve_index=any(frame.index.names)).replace_schema_metadata()
    except (pa.ArrowException, OverflowError) as error:
        raise InvalidTypeError(f"The frame cannot be written: {error}. Cast that column, or drop it.") from error


def _copies_on_write() -> bool:
    return not pd.__version__.startswith(("1.", "2.")) or pd.get_option("mode.copy_on_write") is True


def _concat_with_one_copy(frame: pd.DataFrame, added: pd.DataFrame, threads: int) -> pd.DataFrame:
    """Two frames side by side. pandas 2's `concat` copies up to three times, which takes longer than the encoding."""
    inputs = [series for _, series in frame.items()]
    batches = [inputs[start : start + _COLUMNS_AT_A_TIME] for start in range(0, len(inputs), _COLUMNS_AT_A_TIME)]
    with ThreadPoolExecutor(threads) as pool:
        columns = [series for copies in pool.map(_copied, batches) for series in copies]
    columns += [series for _, series in added.items()]
    result = pd.DataFrame(dict(enumerate(columns)), frame.index, copy=False)
    result.columns = frame.columns.append(added.columns)
    return result


def _copied(columns: Sequence[pd.Series]) -> list[pd.Series]:
    """A copy of each column. Those that lie side by side in a matrix are read together."""
    views = {position: series.to_numpy() for position, series in enumerate(columns) if holds_numpy_numbers(series)}
    copies = {
        position: pd.Series(array, columns[position].index, copy=False)
        for position, array in zip(views, kernels.contiguous(list(views.values())), strict=True)
        if array is not views[position]
    }
    return [copies[position] if position in copies else series.copy() for position, series in enumerate(columns)]
