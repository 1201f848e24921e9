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
from distenc.pieces.shelves import fetched, run_for
from distenc.stats.category_types import kind_of


def as_dask_frame(table: LazyTable) -> dd.DataFrame:
    """The frame of a table whose tasks run on Dask or on threads. It has a partition for each piece."""
    sources, shelf_folders = run_for(table.sources)
    as_pandas = partial(_as_pandas, schema=table.schema, complete=table.complete)
    tasks = calls(partial(_partition, as_pandas, table.reader(table.columns)), ([source] for source in sources))
    frame = as_frame(tasks, dd.utils.clear_known_categories(as_pandas(table.schema.empty_table())))
    folders = table.folders | shelf_folders
    return lifetimes.keeping_folders(frame, folders) if folders else frame


def _partition(
    as_pandas: Callable[[pa.Table], pd.DataFrame], read: Callable[[Any], pa.Table], source: Any
) -> pd.DataFrame:
    return as_pandas(read(fetched(source)))


def _as_pandas(table: pa.Table, *, schema: pa.Schema, complete: Collection[str]) -> pd.DataFrame:
    """A piece in the dtypes that all pieces have. The `complete` columns have no null in any."""
    columns = {}
    for name, column in zip(table.column_names, in_schema(table, schema).columns, strict=True):
        columns[name] = column.to_pandas(types_mapper=partial(_dtype_of, is_complete=name in complete))
    return pd.DataFrame(columns, copy=False)


def _dtype_of(type_: pa.DataType, *, is_complete: bool) -> Any:
    """The dtype of a column, or None for Arrow's choice. With a null, that would round integers to floats."""
    if type_ in (pa.string(), pa.large_string()):
        return pd.StringDtype("pyarrow")
    if pa.types.is_nested(type_):
        return pd.ArrowDtype(type_)
    if is_complete or pa.types.is_dictionary(type_):
        return None
    if kind_of(type_) == "integers":
        return pd.api.types.pandas_dtype(str(type_).replace("uint", "UInt").replace("int", "Int"))
    return pd.BooleanDtype() if type_ == pa.bool_() else None
