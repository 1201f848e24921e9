"""A sample of a Spark frame, by the method of `rows.sampling`. Only hashes and labels are shuffled."""

from __future__ import annotations

from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from distenc.backends.spark import transfer
from distenc.backends.spark.columns import Columns
from distenc.backends.spark.expressions import SPARK, aliased
from distenc.rows.sampling import SEED, Sample, chance_of, hashed_keys, rows_skipped
from distenc.spec.recipe import Recipe


def sample(frame: DataFrame, columns: Columns, recipe: Recipe, wanted: int) -> Sample:
    """About so many of the frame's labelled rows."""
    labels = columns.labels(recipe)
    hashes = {name: columns.hash(key, SEED) for name, key in hashed_keys(recipe).items()}
    rows = frame.select(*aliased(hashes | labels)).dropna("all", subset=list(labels))
    chance = chance_of(wanted, rows.count())
    groups = rows.groupBy(*rows.columns).agg(F.count("digest").alias("rows"))
    kept = groups.where(rows_skipped(F.col("digest"), chance, SPARK) < F.col("rows"))
    return Sample.of(transfer.collect(kept).to_pandas(), chance, recipe)
