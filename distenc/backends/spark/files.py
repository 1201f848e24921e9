"""Work folders, and Parquet files in them, as Spark sees them."""

from __future__ import annotations

import re
from collections.abc import Sequence

from pyspark.sql import DataFrame, SparkSession
from pyspark.sql import types as T

from distenc import files
from distenc.backends.spark.transfer import is_connect
from distenc.files import Place


def on_this_machine(session: SparkSession) -> bool:
    """A Connect server may be anywhere, whatever its master."""
    return not is_connect(session) and str(session.conf.get("spark.master", "")).startswith("local")


def work_folder(session: SparkSession) -> Place:
    return files.work_folder(on_this_machine=on_this_machine(session))


def optional_work_folder(session: SparkSession) -> Place | None:
    return work_folder(session) if files.has_work_folder(on_this_machine=on_this_machine(session)) else None


def read(session: SparkSession, places: Sequence[Place], schema: T.StructType | str) -> DataFrame:
    patterns = (re.sub(r"[][{}*?\\]", r"\\\g<0>", place.url) for place in places)
    return session.read.schema(schema).options(ignoreMissingFiles=False, ignoreCorruptFiles=False).parquet(*patterns)


def written(frame: DataFrame, folder: Place) -> DataFrame:
    """The same rows, computed now and only once."""
    frame.write.parquet(folder.url)
    return read(frame.sparkSession, [folder], frame.schema)
