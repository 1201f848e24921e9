"""`Files`, the public frame over Parquet."""

from __future__ import annotations

import json
import os
from collections.abc import Mapping, Sequence
from functools import partial
from typing import TYPE_CHECKING, Any

import pyarrow as pa

from distenc import checks
from distenc.backends.files.engines import engine_for
from distenc.backends.files.table import LazyTable
from distenc.datafiles import conversions, folder_names
from distenc.datafiles.delta_input import DeltaInput
from distenc.datafiles.outputs import Output, RowCount
from distenc.datafiles.pieces import in_schema
from distenc.datafiles.sources import Source
from distenc.errors import InvalidTypeError, InvalidValueError
from distenc.spec import schema
from distenc.storage.places import Place

if TYPE_CHECKING:
    from dask.dataframe import DataFrame as DaskFrame
    from pyspark.sql import DataFrame as SparkFrame


class Files:
    """A lazy frame over Parquet files or a Delta table. Every method that takes a frame takes it, and gives one back.

    Each task reads and writes its own row groups with Arrow. That is the fastest way from Parquet to Parquet, and the
    table need not fit in memory. The list of files is fixed now. The rows are in the order of the files' names.

    Parameters
    ----------
    path : str or path
        A local path or any fsspec URL, which the workers must reach too. A folder named NAME=VALUE gives a column.
        A Delta table, or a partition of one, needs ``distenc[delta]``, and is read at the version that it has now.
    engine : SparkSession or Dask Client, optional
        What runs the tasks. Its workers need distenc. By default, threads in this process.
    columns : list of str, optional
        The columns to have. By default all.
    types : dict, optional
        By column, the type to read it as: "text", "int", "float", "bool", "date" or "timestamp". So ``{"ds": "date"}``
        makes a date of 20240130. A value that would change is an error.
    time_zone : str, optional
        The zone of a Delta table's writer, such as "Europe/Oslo", if its partitions are timestamps without a zone.

    Examples
    --------
    >>> import tempfile, pandas as pd, distenc
    >>> with tempfile.TemporaryDirectory() as lake:
    ...     pd.DataFrame({"city": ["a", "a", "a"], "y": [1, 0, 1]}).to_parquet(f"{lake}/clicks.parquet")
    ...     encoder = distenc.CatBoostEncoder(["city"], "y", prior=0.5)
    ...     encoder.fit_transform(distenc.Files(f"{lake}/clicks.parquet")).write(f"{lake}/train")
    ...     distenc.Files(f"{lake}/train").to_arrow()["city_te"].to_pylist()
    [0.5, 0.75, 0.5]
    """

    __module__ = "distenc"

    def __init__(
        self,
        path: str | os.PathLike[str],
        *,
        engine: Any = None,
        columns: Sequence[str] | None = None,
        types: Mapping[str, str] | None = None,
        time_zone: str | None = None,
    ) -> None:
        if not isinstance(path, str | os.PathLike):
            raise InvalidTypeError(f"Files takes the path of one file or one folder, not a {type(path).__name__}.")
        task_engine = engine_for(engine)
        wanted = None if columns is None else list(dict.fromkeys(checks.names("columns", columns)))
        declared = _checked_types(types)
        place = Place.of(path)
        delta = DeltaInput.at(place, time_zone=None if time_zone is None else checks.text("time_zone", time_zone))
        source = Source("delta", place, delta=delta) if delta else Source.of_files(os.fspath(path), "parquet")
        in_path = folder_names.values_in(place.path)
        parquet = source.parquet(in_path)
        schema.check_present(parquet.schema.names, [*(wanted or ()), *declared], ignore_case=False, holder="input")
        unasked = set(parquet.guessed_from_folders.names).intersection(in_path).difference(declared)
        names = wanted or [name for name in parquet.schema.names if name not in unasked]
        table = LazyTable.of(parquet, names, task_engine, place)
        self._table = table.retyped(conversions.as_declared(table.schema, declared))

    def __repr__(self) -> str:
        return f"<Files of {self._table.place.url!r}: {sum(self._table.sizes):,} rows of {self.columns}>"

    @property
    def columns(self) -> list[str]:
        """The names of the columns."""
        return self._table.columns

    def to_arrow(self) -> pa.Table:
        """Compute all rows, and bring them to this process as one Arrow table."""
        table = self._table
        return pa.concat_tables(table.collect(partial(in_schema, schema=table.schema), self.columns))

    def to_spark(self) -> SparkFrame:
        """The rows as a lazy Spark frame of the session that is the `engine`. No copy of them is written.

        Each action on that frame reads and encodes all columns again. So never write it over its own input, which
        Spark would delete first.
        """
        session = self._table.engine.session
        if session is None:
            raise InvalidValueError("to_spark needs a Spark session as the engine. Give Files(..., engine=spark).")
        from distenc.backends.spark.of_files import as_spark_frame

        return as_spark_frame(self._table, session)

    def to_dask(self) -> DaskFrame:
        """The rows as a lazy Dask frame, in their sequence. No copy of them is written.

        If the `engine` is a Dask client, compute the frame with that one. Each computation reads and encodes all
        columns again. So never write it over its own input, which Dask would delete first.
        """
        if self._table.engine.session is not None:
            raise InvalidValueError(
                "to_dask needs a Dask client or threads as the engine. Give Files(..., engine=client)."
            )
        from distenc.backends.dask.of_files import as_dask_frame

        return as_dask_frame(self._table)

    def write(
        self, path: str | os.PathLike[str], *, partition_by: str | Sequence[str] | None = None, overwrite: bool = False
    ) -> None:
        """Compute all rows, and write them to a folder of Parquet files, which appears only once it is complete.

        As on the command line, a name that ends in ``.csv`` gives one CSV file. On threads, one that ends in
        ``.parquet`` gives one Parquet file.

        Parameters
        ----------
        path : str or path
            A local path or any fsspec URL, which the workers must reach too.
        partition_by : str or list of str, optional
            Write a folder named NAME=VALUE for each value of these columns.
        overwrite : bool
            Replace an earlier output. A folder with files that distenc did not write there is never replaced.
        """
        partition_columns = [] if partition_by is None else list(checks.names("partition_by", partition_by))
        table = self._table.with_folder_columns(partition_columns)
        schema.check_present(table.columns, partition_columns, ignore_case=False)
        source = self._table.place.resolved()
        if source.overlaps(Place.of(path).resolved()):
            raise InvalidValueError(
                f"The output {os.fspath(path)!r} overlaps the input {source.url!r}. Choose another."
            )
        job = json.dumps(["write", source.url, self.columns])
        output = Output(os.fspath(path), job, partition_by=partition_columns, overwrite=overwrite)
        output.check()
        output.check_values(table)
        try:
            output.write_draft(table, RowCount(sum(table.sizes)))
            output.publish()
        finally:
            output.discard_draft()
        output.clean_up(others_too=True)


def frame_of(table: LazyTable) -> Files:
    """The frame that has a lazy table."""
    frame = object.__new__(Files)
    frame._table = table
    return frame


def table_of(frame: Files) -> LazyTable:
    """The lazy table behind a frame."""
    return frame._table


def _checked_types(types: Mapping[str, str] | None) -> Mapping[str, str]:
    if not (types is None or (isinstance(types, Mapping) and all(isinstance(word, str) for word in types.values()))):
        raise InvalidTypeError(f"types must be a dict of words by column, such as {{'ds': 'date'}}, not {types!r}.")
    return types or {}
