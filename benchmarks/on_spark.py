"""Spark `local[2]`, from Parquet into the `noop` sink. Every side's time includes its fit."""

from __future__ import annotations

import os
import pickle
import sys
from collections.abc import Callable, Iterator

from pyspark.ml.feature import StringIndexer, TargetEncoder
from pyspark.sql import DataFrame, SparkSession, Window
from pyspark.sql import functions as F

import distenc
from benchmarks import workloads
from benchmarks.harness import Rival, Side, compare
from benchmarks.results import Row
from benchmarks.workloads import CLICKS_KEYS
from distenc.options import SparkPlan

OUTPUTS = [f"{key}_te" for key in CLICKS_KEYS]
_WHOLE_STAGE = "spark.sql.codegen.wholeStage"


def ordered() -> Iterator[Row]:
    source = workloads.clicks()

    def from_files(frame: DataFrame) -> DataFrame:
        files = distenc.Files(source, engine=frame.sparkSession)
        return distenc.CatBoostEncoder(CLICKS_KEYS, "y", order_by="id").fit_transform(files).to_spark()

    sides = {"distenc": _with_plan("auto"), "distenc, from `Files`": from_files, "distenc, SQL plan": _with_plan("sql")}
    yield from _compare(source, sides | {"a window per key": with_windows})


def shuffled() -> Iterator[Row]:
    sides = {"distenc": _with_plan("auto"), "a window per key": with_windows}
    yield from _compare(workloads.clicks(shuffled=True), sides)


def folds() -> Iterator[Row]:
    """Both sides take five folds from the id. A row's prior is the mean of the other folds."""

    def ours(frame: DataFrame) -> DataFrame:
        encoder = distenc.TargetEncoder(CLICKS_KEYS, "y", fold_column="fold", smoothing=1.0)
        return encoder.fit_transform(frame.withColumn("fold", F.col("id") % 5))

    def by_hand(frame: DataFrame) -> DataFrame:
        rows = frame.withColumn("fold", F.col("id") % 5)
        own_sums = F.sum("y").alias("sum"), F.count("y").alias("count")
        by_fold = rows.groupBy("fold").agg(*own_sums).collect()
        total, count = (sum(row[name] for row in by_fold) for name in ("sum", "count"))
        priors = F.array(*(F.lit((total - own[1]) / (count - own[2])) for own in sorted(by_fold)))
        joined = rows
        for key, output in zip(CLICKS_KEYS, OUTPUTS, strict=True):
            other_sum, other_count = (
                F.sum(name).over(Window.partitionBy(key)) - F.col(name) for name in ("sum", "count")
            )
            value = (other_sum + priors[F.col("fold").cast("int")]) / (other_count + 1)
            table = rows.groupBy(key, "fold").agg(*own_sums).select(key, "fold", value.alias(output))
            joined = joined.join(F.broadcast(table), [key, "fold"], "left")
        return joined

    yield from _compare(workloads.clicks(), {"distenc": ours, "a `groupBy` and a join per key": by_hand})


def _with_plan(plan: SparkPlan) -> Callable[[DataFrame], DataFrame]:
    def encode(frame: DataFrame) -> DataFrame:
        with distenc.set_options(spark_plan=plan):
            return distenc.CatBoostEncoder(CLICKS_KEYS, "y", order_by="id").fit_transform(frame)

    return encode


def with_windows(frame: DataFrame) -> DataFrame:
    tables = [frame.groupBy(key).agg(F.count("y"), F.sum("y")).toArrow() for key in CLICKS_KEYS]
    prior = sum(tables[0][2].to_pylist()) / sum(tables[0][1].to_pylist())
    windows = (Window.partitionBy(key).orderBy("id").rowsBetween(Window.unboundedPreceding, -1) for key in CLICKS_KEYS)
    values = ((F.coalesce(F.sum("y").over(w), F.lit(0)) + prior) / (F.count("y").over(w) + 1) for w in windows)
    return frame.withColumns(dict(zip(OUTPUTS, values, strict=True)))


def with_broadcast_joins(frame: DataFrame) -> DataFrame:
    prior = frame.agg(F.avg("y")).collect()[0][0]
    joined = frame
    for key, output in zip(CLICKS_KEYS, OUTPUTS, strict=True):
        table = frame.groupBy(key).agg(((F.sum("y") + prior) / (F.count("y") + 1)).alias(output))
        joined = joined.join(F.broadcast(table), key, "left")
    return joined.fillna(prior, OUTPUTS)


def lookup() -> Iterator[Row]:
    def ours(frame: DataFrame) -> DataFrame:
        return distenc.MeanEncoder(CLICKS_KEYS, "y", smoothing=1.0).fit(frame).transform(frame)

    def with_mllib(frame: DataFrame) -> DataFrame:
        indices = [f"{key}_index" for key in CLICKS_KEYS]
        indexed = StringIndexer(inputCols=CLICKS_KEYS, outputCols=indices).fit(frame).transform(frame)
        encoder = TargetEncoder(inputCols=indices, outputCols=OUTPUTS, labelCol="y", smoothing=1.0)
        model = encoder.fit(indexed)
        # MLlib's best setting: with whole-stage code, its scoring of this many categories runs for over ten minutes.
        frame.sparkSession.conf.set(_WHOLE_STAGE, "false")
        return model.transform(indexed).drop(*indices)

    yield from _compare(
        workloads.clicks(),
        {
            "distenc": ours,
            "a broadcast join per key": with_broadcast_joins,
            "MLlib": with_mllib,
        },
    )


def second_transform() -> Iterator[Row]:
    with session(driver="8g") as spark:
        clicks = spark.read.parquet(workloads.clicks())
        encoder = distenc.MeanEncoder(CLICKS_KEYS, "y").fit(clicks)
        rows = spark.createDataFrame(clicks.limit(1000).toArrow())
        stored = pickle.dumps(encoder)
        sides = [
            Side("With the same encoder again", lambda: encoder.transform(rows), checksums, consume),
            Side("With one that was just loaded", lambda: pickle.loads(stored).transform(rows), checksums, consume),
        ]
        yield from compare("`transform` of 1,000 rows", sides)


def session(master: str = "local[2]", **memory: str) -> SparkSession:
    os.environ.update(SPARK_LOCAL_IP="127.0.0.1", PYSPARK_PYTHON=sys.executable)
    settings = {
        **{f"spark.{role}.memory": size for role, size in memory.items()},
        "spark.sql.shuffle.partitions": "8",
        "spark.ui.enabled": "false",
        "spark.ui.showConsoleProgress": "false",
        "spark.log.level": "ERROR",
    }
    return SparkSession.builder.master(master).config(map=dict(settings)).getOrCreate()


def _compare(source: str, encoders: dict[str, Callable[[DataFrame], DataFrame]]) -> Iterator[Row]:
    spark = session(driver="8g")

    def side(name: str, encode: Callable[[DataFrame], DataFrame]) -> Side:
        def run() -> DataFrame:
            spark.conf.unset(_WHOLE_STAGE)  # which the side before may have set
            return encode(spark.read.parquet(source))

        return (Side if name.startswith("distenc") else Rival)(name, run, checksums, consume)

    yield from compare("Fit and result", [side(name, encode) for name, encode in encoders.items()])
    spark.stop()


def checksums(frame: DataFrame, outputs: list[str] = OUTPUTS) -> list[float]:
    """Each output's sum, weighted by a hash of the id so that values in the wrong rows would show."""
    weight = F.pmod(F.xxhash64("id"), F.lit(1000))
    frame = frame.coalesce(2)  # a boundary for code generation, so that the side's own plan runs as it is
    return list(frame.agg(*(F.sum(F.col(output) * weight) for output in outputs)).collect()[0])


def consume(frame: DataFrame) -> None:
    frame.write.format("noop").mode("overwrite").save()
