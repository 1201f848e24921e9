"""`Files` as a lazy Spark frame, whose tasks read and encode the pieces with Arrow and hand the rows to Spark."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import Any

import pyarrow as pa
from pyspark.sql import DataFrame, SparkSession
from pyspark.sql.pandas.types import from_arrow_schema

from distenc.backends.files.table import LazyTable
from distenc.backends.spark.delivery import frame_of_pieces
from distenc.datafiles import delta_types
from distenc.datafiles.nested_types import with_leaves
from distenc.errors import InvalidValueError
from distenc.stats.arrow_columns import decoded

#: The JVM holds one batch of a piece at a time.
_ROWS_PER_BATCH = 10_000


def as_spark_frame(table: LazyTable, session: SparkSession) -> DataFrame:
    """The frame of a table whose tasks run on this session. Spark has the same types as Delta."""
    remedy = "Leave it out with Files(columns=...), or store it as numbers or text"
    held = pa.schema((field.name, delta_types.nearest(field, "Spark", remedy)) for field in table.schema)
    schema = pa.schema((field.name, with_leaves(field.type, _with_narrow_offsets)) for field in held)
    table_of = partial(_for_spark, table.reader(table.columns), schema)
    spark_schema = from_arrow_schema(schema, prefer_timestamp_ntz=True)
    return frame_of_pieces(session, table_of, table.sources, spark_schema, table.folders)


def _with_narrow_offsets(type_: pa.DataType) -> pa.DataType:
    return {"large_string": pa.string(), "large_binary": pa.binary()}.get(str(type_), type_)


def _for_spark(read: Callable[[Any], pa.Table], schema: pa.Schema, source: Any) -> pa.Table:
    """In a task: one piece, in batches that have Spark's types."""
    piece = pa.Table.from_arrays(list(map(_cast, read(source).columns, schema)), schema=schema)
    return pa.Table.from_batches(piece.to_batches(_ROWS_PER_BATCH), schema)


def _cast(column: pa.ChunkedArray, field: pa.Field) -> pa.ChunkedArray:
    try:
        return (column if pa.types.is_dictionary(column.type) else decoded(column)).cast(field.type)
    except pa.ArrowInvalid as error:
        raise InvalidValueError(
            f"Column {field.name!r} has a value that Spark's type cannot hold ({error}). Leave it out with "
            "Files(columns=...), or write the rows with Files.write."
        ) from error
