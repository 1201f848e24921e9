"""What the fronts that take arrays ask of a frame: its columns, and its scores as a matrix."""

from __future__ import annotations

from collections.abc import Hashable, Sequence
from typing import Any

import pandas as pd
import pyarrow as pa
from numpy.typing import NDArray

from distenc.backends import backend_for
from distenc.backends.memory.backend import MemoryBackend
from distenc.backends.memory.pandas_columns import rows_of
from distenc.model.sets import ModelSet
from distenc.rows.lookup import look_up
from distenc.rows.threads import for_each_key


def column_names(frame: Any) -> Sequence[Hashable]:
    """The names of the columns of any frame that an encoder takes."""
    return backend_for(frame).names


def is_frame(value: Any) -> bool:
    """Whether a value has named columns, unlike an array or a list of rows."""
    return hasattr(type(value), "columns") or isinstance(value, pa.RecordBatchReader)


def in_memory(frame: Any) -> Any:
    """A frame whose rows this process holds, after running any query or stream. None for one on Dask or Spark."""
    backend = backend_for(frame)
    if not isinstance(backend, MemoryBackend):
        return None
    backend.load(None)
    return backend.frame


def read_columns(frame: Any, names: Sequence[Any]) -> list[pa.ChunkedArray]:
    """Some columns of a frame in memory. They are converted in threads if that pays."""
    backend = backend_for(frame)
    assert isinstance(backend, MemoryBackend)
    return for_each_key(backend.rows, [(name,) for name in names], lambda rows, position: rows.read(names[position]))


def scores(model: ModelSet, frame: pd.DataFrame) -> NDArray[Any]:
    """What `transform` would add to a frame, by row and output."""
    return look_up(rows_of(frame, pa.cpu_count()), model.blueprints, model.lookups).T
