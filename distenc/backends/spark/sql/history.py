"""A fitted history as cells of the shard before all others, from which the windows continue."""

from __future__ import annotations

from functools import reduce

import pyarrow as pa
from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from distenc.backends.spark import transfer
from distenc.backends.spark.expressions import aliased
from distenc.backends.spark.sql import sums, tables
from distenc.backends.spark.sql.aggregation import Aggregation
from distenc.model.model import Model
from distenc.model.training import tallied_tables
from distenc.pieces.shards import BEFORE_ALL
from distenc.storage.parquet_tables import member_names


def cells(aggregation: Aggregation, history: Model) -> DataFrame:
    """The history's statistics, with the columns that `aggregation.cells("shard")` gives."""
    session = aggregation.frame.sparkSession
    stacking = aggregation.stacking
    keys = history.recipe.blueprint.tallied_keys
    frames = []
    in_memory = []
    for position, (key, table) in enumerate(zip(keys, tallied_tables(history), strict=True)):
        types = stacking.types_of(position)
        if table.is_in_memory:
            in_memory.append(stacking.stacked(position, table.read().converted(key, types)))
        else:
            entry = stacking.entry(position, list(map(F.col, member_names(len(key)))))
            frames.append(
                tables.as_frame(session, key, table, types).select(*aliased(entry), *sums.names(stacking.shape))
            )
    if in_memory:  # they travel as one frame, since a union of hundreds would be slow to plan
        stacked = pa.concat_tables(in_memory)
        frame = transfer.send(session, stacked.column_names, [column.combine_chunks() for column in stacked.columns])
        frames.append(frame.withColumn("key", F.col("key").cast("int")))
    return reduce(lambda first, second: first.union(second), frames).withColumn("shard", F.lit(BEFORE_ALL))
