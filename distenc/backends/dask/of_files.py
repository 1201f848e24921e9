"""`Files` as a lazy Dask frame, whose tasks read and encode the pieces with Arrow and hand the rows to pandas."""

from __future__ import annotations

from collections.abc import Callable, Collection
from functools import partial
from typing import Any

import dask.dataframe as dd
import pandas as pd
import pyarrow as pa

from distenc.backends.dask import lifetimes
from distenc.backends.dask.runner import as_frame, calls
from distenc.backends.files.table import LazyTable
from distenc.datafiles.pieces import in_schema
from distenc.pieces.shelves import fetched, receipts_and_folders

#: The type that pandas takes for its text.
_TEXT_IN_PANDAS = pa.string() if pd.__version__.startswith(("1.", "2.0.", "2.1.")) else pa.large_string()


def as_dask_frame(table: LazyTable) -> dd.DataFrame:
    """The frame of a table whose tasks run on Dask or on threads. It has a partition for each piece."""
    sources, shelf_folders = receipts_and_folders(table.sources)
    as_pandas = partial(_as_pandas, schema=table.schema, complete=table.complete)
    tasks = calls(partial(_partition, as_pandas, table.reader(table.columns)), ([source] for source in sources))
    frame = as_frame(tasks, dd.utils.clear_known_categories(as_pandas(table.schema.empty_table())))
    return lifetimes.keeping_folders(frame, table.folders | shelf_folders)


def _partition(
    as_pandas: Callable[[pa.Table], pd.DataFrame], read: Callable[[Any], pa.Table], source: Any
) -> pd.DataFrame:
    return as_pandas(read(fetched(source)))


def _as_pandas(table: pa.Table, *, schema: pa.Schema, complete: Collection[str]) -> pd.DataFrame:
    """A piece in the dtypes that all pieces have. The `complete` columns have no null in any."""
    columns = {}
    for name, column in zip(table.column_names, in_schema(table, schema).columns, strict=True):
        if str(column.type) in ("string", "large_string", "string_view"):
            column = column.cast(_TEXT_IN_PANDAS)
        columns[name] = column.to_pandas(types_mapper=partial(_dtype_of, is_complete=name in complete))
    return pd.DataFrame(columns, copy=False)


def _dtype_of(type_: pa.DataType, *, is_complete: bool) -> Any:
    """The dtype of a column, or None for Arrow's own choice. It is never `object`, whose type Dask cannot tell."""
    if type_ == _TEXT_IN_PANDAS:
        return pd.StringDtype("pyarrow")
    if isinstance(type_, pa.ExtensionType) and type_.extension_name.startswith("pandas."):
        return type_.to_pandas_dtype()
    if pa.types.is_integer(type_):  # given a null, Arrow would round them to floats
        return None if is_complete else pd.api.types.pandas_dtype(str(type_).replace("u", "U").replace("int", "Int"))
    if pa.types.is_boolean(type_):
        return None if is_complete else pd.BooleanDtype()
    has_own_dtype = (pa.types.is_floating, pa.types.is_timestamp, pa.types.is_duration, pa.types.is_dictionary)
    return None if any(is_kind(type_) for is_kind in has_own_dtype) else pd.ArrowDtype(type_)
