"""Places in stores, and frames in Parquet files, as Spark sees them."""

from __future__ import annotations

import re
from collections.abc import Sequence

from pyspark.sql import DataFrame, SparkSession
from pyspark.sql import types as T

from distenc import errors
from distenc.backends.spark import lifetimes
from distenc.storage.places import Place, is_on_databricks


def spark_url(place: Place) -> str:
    """The name by which Spark reaches a place. On Databricks, ``file:`` would mean each machine's own disk."""
    if place.is_local and is_on_databricks():
        if place.path.startswith("/Volumes/"):
            return place.path
        if place.path.startswith("/dbfs/"):
            return f"dbfs:{place.path.removeprefix('/dbfs')}"
    return place.url


def escaped_url(place: Place) -> str:
    """The name by which Spark reads a place and nothing else, since it takes that name for a pattern."""
    return re.sub(r"[][{}*?\\]", r"\\\g<0>", spark_url(place))


def read(session: SparkSession, places: Sequence[Place], schema: T.StructType | str) -> DataFrame:
    """The rows of Parquet files in one folder, which is kept while the frame is in use."""
    reader = session.read.schema(schema).options(ignoreMissingFiles=False, ignoreCorruptFiles=False)
    folder = places[0].owner
    return lifetimes.keeping_folders(reader.parquet(*map(escaped_url, places)), [folder] if folder else [])


def materialized(frame: DataFrame, folder: Place) -> DataFrame:
    """A frame's rows, computed now and only once, and read from a folder from then on."""
    frame.write.parquet(spark_url(folder))
    written_files(folder)
    return read(frame.sparkSession, [folder], frame.schema)


def written_files(folder: Place) -> list[Place]:
    """The Parquet files that Spark has written to a folder. It writes one even without rows, so none is an error."""
    files = [folder / name for name in folder.names() if name.endswith(".parquet")]
    if not files:
        raise errors.lost_file(f"What the executors wrote to {folder.url!r}")
    return files
