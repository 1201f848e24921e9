"""A fitted model's statistics as the cells of a share before all others, from which a scan continues."""

from __future__ import annotations

from collections.abc import Sequence
from functools import reduce

import pyarrow as pa
from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from distenc.backends.spark import files, transfer
from distenc.backends.spark.columns import Member
from distenc.backends.spark.sql import sums
from distenc.backends.spark.sql.aggregation import Aggregation
from distenc.model.model import Model
from distenc.model.training import scanned_keys, scanned_tables
from distenc.storage import parquet_tables as stored
from distenc.storage.parquet_tables import Stored

EARLIEST_SHARE = -1


def cells(aggregation: Aggregation, history: Model) -> DataFrame:
    """With the columns of the slots' `category`, the sums and share."""
    frame, slots, held, frames = aggregation.frame, aggregation.slots, [], []
    for number, (key, table) in enumerate(zip(scanned_keys(history.recipe), scanned_tables(history), strict=True)):
        types = [member.type for member in aggregation.keys[number]]
        if isinstance(table, Stored):
            rows = files.read_table(frame.sparkSession, key, table, types)
            members = [Member(F.col(name), type_) for name, type_ in zip(rows.columns, types, strict=False)]
            entry = (column.alias(name) for name, column in slots.entry(number, members).items())
            frames.append(rows.select(*entry, *sums.names(slots.shape)))
        else:
            held.append(slots.stacked(number, table.converted(key, types)))
    if held:
        frames.append(_sent(frame, held))
    return reduce(lambda a, b: a.union(b), frames).withColumn("share", F.lit(EARLIEST_SHARE).cast("long"))


def size(history: Model) -> int:
    """About how many cells there are."""
    return sum(len(t.files) * stored.ROWS_PER_FILE if isinstance(t, Stored) else len(t) for t in history.tables)


def _sent(beside: DataFrame, tables: Sequence[pa.Table]) -> DataFrame:
    table = pa.concat_tables(tables)
    rows = transfer.send(beside, table.column_names, [column.combine_chunks() for column in table.columns])
    return rows.withColumn("key", F.col("key").cast("int"))
