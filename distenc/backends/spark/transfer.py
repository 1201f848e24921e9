"""Tables between the driver and Spark, through Arrow, with no Python on the executors."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyspark
from pyspark.sql import DataFrame, SparkSession
from pyspark.sql import functions as F
from pyspark.sql import types as T

from distenc.backends.spark.columns import plain_type
from distenc.backends.spark.session import is_connect, setting
from distenc.stats.physical import to_plain

_ARROW_SETTING = "spark.sql.execution.arrow.pyspark.enabled"
#: Whether `createDataFrame` does. Having `toArrow` does not tell: Databricks Runtime 15.4 has only that.
_TAKES_ARROW_TABLES = int(pyspark.__version__.split(".")[0]) >= 4
_PACKED_ROWS = 50_000
_ARROW_TYPES = {
    "int": pa.int32(),
    "bigint": pa.int64(),
    "double": pa.float64(),
    "string": pa.string(),
    "binary": pa.binary(),
}


def collect(frame: DataFrame) -> pa.Table:
    """The rows of a frame whose columns are plain."""
    if hasattr(type(frame), "toArrow"):
        table = frame.toArrow()
        return table.cast(pa.schema((field.name, _arrow_type(field.dataType)) for field in frame.schema))
    fields = frame.schema.fields
    # pandas would round longs in a column with nulls, so they travel as text.
    safe = [F.col(f.name).cast("string") if isinstance(f.dataType, T.LongType) else F.col(f.name) for f in fields]
    with _arrow_enabled(frame.sparkSession):
        rows: Any = frame.select(*safe).toPandas()
    columns = (
        pa.array(rows.iloc[:, at], from_pandas=True).cast(_arrow_type(f.dataType)) for at, f in enumerate(fields)
    )
    return pa.table(list(columns), names=frame.columns)


def send(beside: DataFrame, names: Sequence[str], columns: Sequence[pa.Array]) -> DataFrame:
    """A frame in the session of `beside` with the plain form of these columns.

    The rows travel packed into a few arrays. Spark's planner visits every row of a local table,
    many times over, which takes seconds for a large lookup.
    """
    session, rows = beside.sparkSession, len(columns[0])
    offsets = pa.array(np.append(np.arange(0, max(rows, 1), _PACKED_ROWS), rows), pa.int32())
    packed = pa.table([pa.ListArray.from_arrays(offsets, to_plain(column)) for column in columns], names=list(names))
    if _TAKES_ARROW_TABLES:
        frame = session.createDataFrame(packed)
    else:
        types = (plain_type(column.type) for column in columns)
        schema = ", ".join(f"{name} array<{type_}>" for name, type_ in zip(names, types, strict=True))
        with _arrow_enabled(session):
            frame = session.createDataFrame(pd.DataFrame(packed.to_pydict()), schema)
    return frame.select(F.inline(F.arrays_zip(*names)))


def _arrow_type(type_: Any) -> pa.DataType:
    if isinstance(type_, T.DecimalType):
        return pa.decimal128(type_.precision, type_.scale)
    return _ARROW_TYPES[type_.simpleString()]


@contextmanager
def _arrow_enabled(session: SparkSession) -> Iterator[None]:
    """Spark 3.5 classic otherwise moves pandas frames row by row, through Python on the executors."""
    if is_connect(session):
        yield
        return
    before = setting(session, _ARROW_SETTING)
    session.conf.set(_ARROW_SETTING, "true")
    try:
        yield
    finally:
        session.conf.unset(_ARROW_SETTING) if before is None else session.conf.set(_ARROW_SETTING, before)
