"""A key's statistics as a Spark frame, with the columns that its Parquet files have."""

from __future__ import annotations

from collections.abc import Sequence

import pyarrow as pa
from pyspark.sql import DataFrame, SparkSession
from pyspark.sql import functions as F

from distenc.backends.spark import files, transfer
from distenc.backends.spark.expressions import physical_type_name
from distenc.backends.spark.session import budget_of
from distenc.backends.spark.sql import sums
from distenc.spec.keys import CellKey
from distenc.stats.statistics import Table
from distenc.storage.parquet_tables import ParquetTable, is_count, member_names, sums_to_columns
from distenc.storage.places import Place


def as_frame(session: SparkSession, key: CellKey, table: Table, types: Sequence[pa.DataType]) -> DataFrame:
    """A table as a Spark frame, with the categories that columns of these types can hold, in their physical form."""
    members = member_names(len(types))
    sum_names = sums.names(table.sample.sums.shape[1:])
    if not isinstance(table, ParquetTable):
        statistics = table.read().converted(key, types)
        sum_columns = map(pa.array, sums_to_columns(statistics).values())
        return transfer.send(session, [*members, *sum_names], [*statistics.categories, *sum_columns])
    columns = [f"{name} {physical_type_name(type_)}" for name, type_ in zip(members, types, strict=True)]
    columns += [f"{name} {'long' if is_count(name) else 'double'}" for name in sum_names]
    rows = files.read(session, _in_types(session, key, table, tuple(types)).files, ", ".join(columns))
    return rows.select(*members, *(F.col(name).cast("double").alias(name) for name in sum_names))


def write(rows: DataFrame, types: Sequence[pa.DataType], rows_per_file: int, folder: Place) -> ParquetTable:
    """Write rows that have the columns of `as_frame` to a new folder. `types` are their category types."""
    columns = (F.col(name).cast("long").alias(name) if is_count(name) else name for name in rows.columns)
    rows.select(*columns).write.option("maxRecordsPerFile", max(rows_per_file, 1)).parquet(files.spark_url(folder))
    return ParquetTable.of(files.written_files(folder), types)


def _in_types(session: SparkSession, key: CellKey, table: ParquetTable, types: tuple[pa.DataType, ...]) -> ParquetTable:
    """The table itself if it has these types, and else a copy in them, which is made only once."""
    if types == table.types:
        return table
    if types not in table.copies:
        table.copies[types] = budget_of(session).store(part.converted(key, types) for part in table.parts())
    return table.copies[types]
