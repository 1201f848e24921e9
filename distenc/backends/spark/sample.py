"""A sample of a Spark frame. Only hashes and labels are shuffled."""

from __future__ import annotations

from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from distenc.backends.spark import transfer
from distenc.backends.spark.columns import SPARK, Columns, aliased
from distenc.rows.sampling import SEED, Sample, chance_of, digested, members_of, passed_over
from distenc.spec.recipe import Recipe


def sample(frame: DataFrame, columns: Columns, recipe: Recipe, wanted: int) -> Sample:
    labels = columns.labels(recipe)
    members = {f"member_{at}": columns.hash((member,), SEED) for at, member in enumerate(members_of(recipe))}
    rows = frame.select(*aliased({"digest": columns.hash(digested(recipe), SEED), **members, **labels}))
    rows = rows.dropna("all", subset=list(labels))
    chance = chance_of(wanted, rows.count())
    groups = rows.groupBy(*rows.columns).agg(F.count("digest").alias("rows"))
    kept = groups.where(passed_over(F.col("digest"), chance, SPARK) < F.col("rows"))
    return Sample.of(transfer.collect(kept).to_pandas(), chance, recipe)
