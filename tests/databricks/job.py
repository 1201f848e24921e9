"""Runs in an environment like that of Databricks Runtime 15.4. Its argument is the address of a Connect server."""

import sys
from pathlib import Path

import pandas as pd
import pyarrow.parquet as pq
from pyspark.sql import SparkSession

import distenc
from distenc.cli import main
from tests.support import oracle, samples
from tests.support.oracle import assert_close

spark = SparkSession.builder.remote(sys.argv[1]).getOrCreate()
train, test = samples.table(0), samples.table(1)
pq.write_table(train, "train.parquet")
pq.write_table(test, "test.parquet")


def on_spark(name):
    return spark.read.parquet(str(Path(name).absolute()))


def check(encoder, read, collect):
    def values(frame):
        return collect(frame).sort_values("row")[encoder.output_columns].to_numpy(float).T

    assert_close(values(encoder.fit_transform(read("train.parquet"))), oracle.training_values(encoder, train))
    encoder.save("model")
    scored = distenc.load("model").transform(read("test.parquet"))
    assert_close(values(scored), oracle.scoring_values(encoder, train, test))


for seed, (scheme, features) in enumerate(zip(samples.SCHEMES, [None, *samples.FEATURES, None], strict=True)):
    check(samples.featured(scheme, features, seed), pd.read_parquet, lambda frame: frame)

# The server's workers are another release of PySpark, and cannot run this client's Python functions.
distenc.set_options(spark_plan="sql", work_dir=Path("work").absolute())
for scheme, budget in (("ordered", 1000), ("fold-column", 40)):
    with distenc.set_options(broadcast_rows=budget):
        encoder = samples.SCHEMES[scheme]()
        encoder.columns = ["city", ("shop", "user")]
        check(encoder, on_spark, lambda frame: frame.toPandas())

train.to_pandas().to_csv("train.csv", index=False)
encoder = distenc.CatBoostEncoder(["city"], "y", order_by="t")
for engine in ("pandas", "spark"):
    flags = f"--model {engine}-model --columns city --target y --order-by t --output {engine} --engine {engine}"
    main(["fit", "train.csv", *flags.split()])
    assert_close(pd.read_parquet(engine).sort_values("row")["city_te"], oracle.training_values(encoder, train))
