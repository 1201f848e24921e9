"""Tables between the driver and Spark, through Arrow, with no Python on the executors."""

from __future__ import annotations

import threading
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

from distenc.backends.spark.expressions import physical_type_name
from distenc.backends.spark.session import is_connect, setting
from distenc.stats.physical import to_physical

_ARROW_SETTING = "spark.sql.execution.arrow.pyspark.enabled"
#: Two threads that each switch that setting on, and put it back, could leave it on.
_changing_setting = threading.Lock()
#: Whether `createDataFrame` takes an Arrow table. `toArrow` is no sign of it: Databricks Runtime 15.4 has only that.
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
    """The rows of a frame whose columns have physical types."""
    if hasattr(type(frame), "toArrow"):
        table = frame.toArrow()
        return table.cast(pa.schema((field.name, _arrow_type(field.dataType)) for field in frame.schema))
    fields = frame.schema.fields
    # pandas would round longs in a column with nulls, so they travel as text.
    as_text = [F.col(field.name).cast("string") if field.dataType == T.LongType() else field.name for field in fields]
    with _arrow_enabled(frame.sparkSession):
        rows: Any = frame.select(*as_text).toPandas()
    columns = (
        pa.array(rows.iloc[:, position], from_pandas=True).cast(_arrow_type(field.dataType))
        for position, field in enumerate(fields)
    )
    return pa.table(list(columns), names=frame.columns)


def send(session: SparkSession, names: Sequence[str], columns: Sequence[pa.Array]) -> DataFrame:
    """A frame with the physical form of these columns.

    The rows travel packed into a few arrays. Spark's planner visits every row of a local table,
    many times over, which takes seconds for a large lookup.
    """
    rows = len(columns[0])
    offsets = pa.array(np.append(np.arange(0, max(rows, 1), _PACKED_ROWS), rows), pa.int32())
    packed = pa.table([pa.ListArray.from_arrays(offsets, to_physical(column)) for column in columns], names=list(names))
    if _TAKES_ARROW_TABLES:
        frame = session.createDataFrame(packed)
    else:
        types = (physical_type_name(column.type) for column in columns)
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
    """Within the block, pandas frames move through Arrow. Classic Spark 3.5 would move them row by row in Python."""
    if is_connect(session):
        yield
        return
    with _changing_setting:
        before = setting(session, _ARROW_SETTING)
        session.conf.set(_ARROW_SETTING, "true")
        try:
            yield
        finally:
            if before is None:
                session.conf.unset(_ARROW_SETTING)
            else:
                session.conf.set(_ARROW_SETTING, before)
