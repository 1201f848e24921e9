"""The rows and bytes of each stage of an ordered Spark job, which the cost model in the docs scales up."""

from __future__ import annotations

import json
import tempfile
from collections.abc import Iterator
from pathlib import Path
from urllib.request import urlopen

import distenc
from benchmarks import on_spark, workloads
from benchmarks.results import Row
from benchmarks.workloads import CLICKS_KEYS


def stages() -> Iterator[Row]:
    spark = on_spark.session(driver="8g", ui=True)
    address = f"http://127.0.0.1:{str(spark.sparkContext.uiWebUrl).rsplit(':', 1)[1]}"
    listing = f"{address}/api/v1/applications/{spark.sparkContext.applicationId}/stages?status=complete"
    reported: set[int] = set()
    for shuffled in (False, True):
        with tempfile.TemporaryDirectory() as folder, distenc.set_options(work_dir=folder):
            frame = spark.read.parquet(workloads.clicks(shuffled=shuffled))
            on_spark.consume(distenc.CatBoostEncoder(CLICKS_KEYS, "y", order_by="id").fit_transform(frame))
            kept = sum(file.stat().st_size for file in Path(folder).rglob("*") if file.is_file())
        workload = "`clicks`, shuffled" if shuffled else "`clicks`"
        with urlopen(listing) as response:
            stages = {stage["stageId"]: stage for stage in json.load(response)}
        for number in sorted(stages.keys() - reported):
            reported.add(number)
            stage = stages[number]
            yield {
                "Workload": workload,
                "Stage": number,
                "Tasks": stage["numTasks"],
                "Task time, s": stage["executorRunTime"] / 1e3,
                "Rows read": stage["inputRecords"],
                "MB shuffled": round(stage["shuffleWriteBytes"] / 1e6),
            }
        yield {"Workload": workload, "MB in the work folder": round(kept / 1e6)}
