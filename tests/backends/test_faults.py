"""Workers that are killed in the middle of a job, on clusters of real processes."""

import os
import signal
import sys
import time

import pandas as pd
import psutil
import pytest
from distributed import Client, LocalCluster

import distenc
from tests.support import oracle, samples
from tests.support.engines import Dask, Pandas
from tests.support.oracle import assert_close
from tests.support.processes import Standalone, kill, processes

pytestmark = pytest.mark.cluster


@pytest.mark.parametrize("broadcast_rows", [8, 1000])
def test_a_dask_worker_dies_in_the_fit_and_in_the_scan(tmp_path, broadcast_rows):
    train, encoder, armed = samples.table(0), samples.SCHEMES["ordered"](), tmp_path / "armed"

    def die_once(part):
        if (part["row"] == len(train) - 1).any() and armed.exists():
            armed.unlink()
            os.kill(os.getpid(), signal.SIGKILL)
        return part

    cluster = LocalCluster(n_workers=2, threads_per_worker=1, host="127.0.0.1", dashboard_address="127.0.0.1:0")
    with cluster, Client(cluster, set_as_default=False) as client:
        engine = Dask(client)
        with engine.active(), distenc.set_options(broadcast_rows=broadcast_rows):
            frame = engine.frame(train).map_partitions(die_once, meta=Pandas().frame(train).iloc[:0])
            armed.touch()
            encoded = encoder.fit_transform(frame)
            armed.touch(exist_ok=False)
            assert_close(engine.values(encoder, encoded), oracle.training_values(encoder, train))
    assert not armed.exists()


#: The last row stalls its task while the file `armed` exists, and leaves its process id in `stalled`.
SPARK_JOB = """
import os, sys, time
from pathlib import Path
import distenc
from pyspark.sql import SparkSession, functions as F

folder = Path.cwd()
armed = folder / "armed"

def stall(row, label):
    if row == 89 and armed.exists():
        armed.write_text(str(os.getpid()))
        armed.rename(folder / "stalled")
        time.sleep(300)
    return label

settings = {
    "spark.ui.enabled": "false", "spark.driver.host": "127.0.0.1", "spark.executor.memory": "600m",
    "spark.sql.shuffle.partitions": "2", "spark.sql.files.maxPartitionBytes": "4m", "spark.locality.wait": "0",
    "spark.shuffle.io.maxRetries": "0",
}
spark = SparkSession.builder.master(sys.argv[1]).config(map=settings).getOrCreate()
frame = spark.read.parquet("rows").withColumn("y", F.udf(stall, "double", useArrow=False)("row", "y"))
encoder = distenc.CatBoostEncoder(["city", "user"], "y", order_by="t")

with distenc.set_options(spark_plan="arrow"):
    encoded = encoder.fit_transform(frame)
    armed.touch()
    encoded.write.parquet("arrow")
with distenc.set_options(spark_plan="sql", broadcast_rows=8, work_dir="work"):
    armed.touch()
    encoder.fit_transform(frame).write.parquet("sql")
with distenc.set_options(broadcast_rows=8):
    try:
        encoder.fit(frame)
    except ValueError as error:
        print(error)
"""


def test_a_spark_worker_dies_under_each_plan(java, tmp_path):
    train, stalled = samples.table(0), tmp_path / "stalled"
    Pandas().frame(train).assign(part=lambda rows: rows["row"] % 4).to_parquet(
        tmp_path / "rows", partition_cols=["part"]
    )
    with processes(tmp_path) as start:
        cluster, kills, deadline = Standalone(start, tmp_path), 0, time.monotonic() + 420
        job = start(sys.executable, "-c", SPARK_JOB, cluster.url)
        cluster.add_worker()
        cluster.add_worker()
        while job.poll() is None and time.monotonic() < deadline:
            if stalled.exists():
                parents = psutil.Process(int(stalled.read_text())).parents()
                stalled.unlink()
                kill(next(process for process in cluster.workers if process in parents))
                kills += 1
                if kills == 1:
                    cluster.add_worker()
            time.sleep(0.1)
        printed = job.log.read_text()
        assert (job.poll(), kills) == (0, 2), printed[-5000:]

    encoder = distenc.CatBoostEncoder(["city", "user"], "y", order_by="t")
    for plan in ("arrow", "sql"):
        assert_close(Pandas().values(encoder, pd.read_parquet(tmp_path / plan)), oracle.training_values(encoder, train))
    assert "Call distenc.set_options(work_dir=...)" in printed
