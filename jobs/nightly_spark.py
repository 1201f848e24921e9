"""The nightly job for spark-submit. It adds one day to the model, and may be retried.

spark-submit jobs/nightly_spark.py LAKE 2025-03-01

LAKE holds the folder events, with a partition for each day, and the model of a first `ModelStore.fit` or `distenc fit`.
"""

import sys

from pyspark.sql import SparkSession
from pyspark.sql import functions as F

import distenc


def main(lake: str, day: str) -> None:
    spark = SparkSession.builder.appName(f"distenc {day}").getOrCreate()
    events = spark.read.parquet(f"{lake}/events").where(F.col("day") == day).drop("day")
    report = distenc.ModelStore(f"{lake}/model").update(events, day, output=f"{lake}/train/day={day}")
    print(f"{day}: {report.status}, version {report.version}")


if __name__ == "__main__":
    main(*sys.argv[1:])
