"""The time of each stage of an ordered job on Spark, which the estimate in the docs scales up."""

import json
import tempfile
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from urllib.request import urlopen

from pyspark.sql import SparkSession

import distenc
from benchmarks import on_spark, workloads
from benchmarks.harness import watching
from benchmarks.results import Row
from benchmarks.workloads import CLICKS_KEYS

#: The stages that have a task for every piece or bucket, in their sequence.
_IN_ORDER = ["Plan", "Summarize", "Carry", "Encode and write"]
_SHUFFLED = ["Plan", "Send the rows", "Gather them", "Summarize", "Carry", "Encode, and return the outputs", "Write"]


def stages() -> Iterator[Row]:
    """A job on 40,000,000 rows, after one on a tenth of them has warmed the session."""
    with on_spark.session(driver="4g", ui=True) as spark:
        _run_job(spark, workloads.clicks(shuffled=True))
        for title, names in (("In order", _IN_ORDER), ("Shuffled", _SHUFFLED)):
            earlier = _stage_seconds(spark)
            peak_bytes = _run_job(spark, workloads.clicks(shuffled=title == "Shuffled", times=10))
            new = [seconds for number, seconds in sorted(_stage_seconds(spark).items()) if number not in earlier]
            for name, seconds in zip(names, new, strict=True):
                yield {"Files": title, "Step": name, "Task time, s": seconds}
            total = {"Task time, s": sum(new), "The work folder's peak, GB": peak_bytes / 1e9}
            yield {"Files": title, "Step": "**All**", **total}


def _run_job(spark: SparkSession, source: str) -> int:
    """Encode some files, and return the most bytes that the work folder held."""
    encoder = distenc.CatBoostEncoder(CLICKS_KEYS, "y", order_by="id")
    with tempfile.TemporaryDirectory() as folder, distenc.set_options(work_dir=f"{folder}/work"):
        with watching(lambda: _bytes_in(Path(folder, "work"))) as watch:
            encoder.fit_transform(distenc.Files(source, engine=spark)).write(f"{folder}/out")
        return watch.peak


def _bytes_in(folder: Path) -> int:
    with suppress(FileNotFoundError):  # a stage's files went while they were counted
        return sum(file.stat().st_size for file in folder.rglob("*"))
    return 0


def _stage_seconds(spark: SparkSession) -> dict[int, float]:
    """By its number, the task time of each finished stage that ran Python in many tasks."""
    context = spark.sparkContext
    port = str(context.uiWebUrl).rsplit(":", 1)[1]
    with urlopen(f"http://127.0.0.1:{port}/api/v1/applications/{context.applicationId}/stages") as response:
        finished = [stage for stage in json.load(response) if stage["status"] == "COMPLETE"]
    doing_work = (stage for stage in finished if stage["numTasks"] > 8 and not stage["shuffleWriteBytes"])
    return {stage["stageId"]: stage["executorRunTime"] / 1e3 for stage in doing_work}
