"""Work folders, and Parquet files in them, as Spark sees them."""

from __future__ import annotations

import re
from collections.abc import Sequence

import pyarrow as pa
from pyspark.sql import DataFrame, SparkSession
from pyspark.sql import functions as F
from pyspark.sql import types as T

from distenc import errors
from distenc.backends.spark import lifetimes
from distenc.backends.spark.columns import plain_type
from distenc.backends.spark.session import on_this_machine
from distenc.backends.spark.sql import sums
from distenc.stats.categories import Key
from distenc.storage import parquet_tables as stored
from distenc.storage import work_folders
from distenc.storage.parquet_tables import Stored
from distenc.storage.places import Place, is_on_databricks


def work_folder(session: SparkSession) -> Place:
    return work_folders.new(on_this_machine=on_this_machine(session))


def optional_work_folder(session: SparkSession) -> Place | None:
    return work_folder(session) if work_folders.is_available(on_this_machine=on_this_machine(session)) else None


def spark_url(place: Place) -> str:
    """The name by which Spark reaches a place. On Databricks, ``file:`` would mean each machine's own disk."""
    if place.is_local and is_on_databricks():
        if place.path.startswith("/Volumes/"):
            return place.path
        if place.path.startswith("/dbfs/"):
            return f"dbfs:{place.path.removeprefix('/dbfs')}"
    return place.url


def literal(place: Place) -> str:
    """The name by which Spark reads a place, and nothing else: it takes that name for a pattern."""
    return re.sub(r"[][{}*?\\]", r"\\\g<0>", spark_url(place))


def read(session: SparkSession, places: Sequence[Place], schema: T.StructType | str) -> DataFrame:
    """Parquet files of one folder, which is kept while the frame is in use."""
    reader = session.read.schema(schema).options(ignoreMissingFiles=False, ignoreCorruptFiles=False)
    return lifetimes.keeping_folder(reader.parquet(*map(literal, places)), places[0])


def read_table(session: SparkSession, key: Key, table: Stored, types: Sequence[pa.DataType]) -> DataFrame:
    """The categories that columns of these types can hold, in the plain form of those types."""
    types = tuple(types)
    if types != table.types and types not in table.converted:
        parts = (part.converted(key, types) for part in table.parts())
        table.converted[types] = Stored.written(parts, work_folder(session))
    members, added = stored.member_names(len(types)), sums.names(table.sample.sums.shape[1:])
    columns = [f"{name} {plain_type(type_)}" for name, type_ in zip(members, types, strict=True)]
    columns += [f"{name} {'long' if stored.is_count(name) else 'double'}" for name in added]
    rows = read(session, table.converted.get(types, table).files, ", ".join(columns))
    return rows.select(*members, *(F.col(name).cast("double").alias(name) for name in added))


def write_table(rows: DataFrame, types: Sequence[pa.DataType], rows_per_file: int, folder: Place) -> Stored:
    """The rows have the columns that `read_table` gives."""
    columns = (F.col(name).cast("long").alias(name) if stored.is_count(name) else name for name in rows.columns)
    rows.select(*columns).write.option("maxRecordsPerFile", max(rows_per_file, 1)).parquet(spark_url(folder))
    return Stored.of(folder, types)


def written(frame: DataFrame, folder: Place) -> DataFrame:
    """The same rows, computed now and only once."""
    frame.write.parquet(spark_url(folder))
    if not any(name.endswith(".parquet") for name in folder.names()):  # Spark writes one even without rows
        raise errors.lost_file(f"What the executors wrote to {folder.url!r}")
    return read(frame.sparkSession, [folder], frame.schema)
