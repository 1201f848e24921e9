"""Noticing that the rows which get out-of-fold values are not those that the fit read.

A fold from `monotonically_increasing_id()` may change between the two reads, and a row then sees its own label. So the
fit adds the rows' digests up by *shard*, which here is the rows whose digests end alike, and the result does it again.
The rows must be shuffled for that. A further read would prove nothing, since each read may differ from the last.
"""

from __future__ import annotations

import contextlib
import io
import re
import threading

import pyarrow as pa
from pyspark.sql import Column, DataFrame, Window
from pyspark.sql import functions as F

from distenc import errors
from distenc.backends.spark.literals import literal
from distenc.backends.spark.shards import Checksums

_SHARDS = 4096
#: Two threads that each redirect the output, and put it back, could leave it redirected.
_explaining = threading.Lock()

#: The steps of a query plan that leave each row in the task that read it.
_ROW_BY_ROW = {"Scan parquet", "Scan orc", "ColumnarToRow", "Project", "Filter"}
#: The functions whose values depend on more than their row.
_UNSTEADY_FUNCTION = re.compile(
    r"\b(monotonically_increasing_id|spark_partition_id|input_file_block_\w+|rand\w*|uniform|uuid|shuffle|\w*reflect"
    r"|java_method|udf[^(]*)\(",
    re.IGNORECASE,
)


def gives_same_rows(frame: DataFrame) -> bool:
    """Whether every read of a frame must give the same rows: it makes them from a fixed list of files, one by one.

    That goes by the text of its plan, which is all that Spark Connect gives.
    """
    with _explaining, contextlib.redirect_stdout(io.StringIO()) as printed:
        frame.explain("formatted")
    plan = printed.getvalue()
    steps = set(re.findall(r"^\(\d+\) (Scan \w+|\w+)", plan, re.MULTILINE))
    reads_fixed_files = bool(steps) and steps <= _ROW_BY_ROW and "Location: InMemoryFileIndex" in plan
    return reads_fixed_files and not _UNSTEADY_FUNCTION.search(plan)


def shard_of(digest: Column) -> Column:
    """The shard of the row that has this digest."""
    return F.pmod(digest.cast("long"), F.lit(_SHARDS))


def checked(frame: DataFrame, digest: Column, checksums: Checksums) -> DataFrame:
    """A frame whose rows raise as they are computed unless each shard has the fit's count and sum of digests."""
    digest_name, shard_name, found_name = "__distenc_digest", "__distenc_shard", "__distenc_checksum"
    rows = frame.withColumn(digest_name, digest).withColumn(shard_name, shard_of(F.col(digest_name)))
    whole_shard = Window.partitionBy(shard_name)
    found = F.array(F.count(digest_name).over(whole_shard).cast("double"), F.sum(digest_name).over(whole_shard))
    by_shard = pa.array([checksums.get(shard, (0.0, 0.0)) for shard in range(_SHARDS)])
    has_changed = F.col(found_name) != literal(by_shard)[F.col(shard_name)]
    refusal = F.raise_error(F.lit(errors.changed_input("the folds, keys or labels differ")))
    unchanged = rows.withColumn(found_name, found).where(F.when(has_changed, refusal).otherwise(True))
    return unchanged.drop(digest_name, shard_name, found_name)
