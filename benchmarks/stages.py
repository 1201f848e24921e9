"""The rows and bytes of each stage of an ordered Spark job, which the cost model in the docs scales up."""

from __future__ import annotations

import json
import tempfile
from pathlib import Path
from urllib.request import urlopen

import distenc
from benchmarks import on_spark, workloads
from benchmarks.workloads import CLICKS_KEYS


def stages() -> None:
    spark = on_spark.session(driver="8g", ui=True)
    address = f"http://127.0.0.1:{str(spark.sparkContext.uiWebUrl).rsplit(':', 1)[1]}"
    listing, known = f"{address}/api/v1/applications/{spark.sparkContext.applicationId}/stages?status=complete", -1
    for shuffled in (False, True):
        with tempfile.TemporaryDirectory() as folder, distenc.set_options(work_dir=folder):
            frame = spark.read.parquet(workloads.clicks(shuffled=shuffled))
            on_spark.consume(distenc.CatBoostEncoder(CLICKS_KEYS, "y", order_by="id").fit_transform(frame))
            kept = sum(file.stat().st_size for file in Path(folder).rglob("*") if file.is_file())
        print(f"\n{'clicks-shuffled' if shuffled else 'clicks'}: {kept / 1e6:.0f} MB in the work folder")
        print("| Stage | Tasks | Task time, s | Rows read | MB read | MB shuffled |\n|--:|--:|--:|--:|--:|--:|")
        with urlopen(listing) as response:
            found = sorted(json.load(response), key=lambda stage: stage["stageId"])
        for stage in (stage for stage in found if stage["stageId"] > known):
            work = f"{stage['stageId']} | {stage['numTasks']} | {stage['executorRunTime'] / 1e3:.1f}"
            sizes = f"{stage['inputBytes'] / 1e6:.0f} | {stage['shuffleWriteBytes'] / 1e6:.0f}"
            print(f"| {work} | {stage['inputRecords']:,} | {sizes} |")
        known = found[-1]["stageId"]
