"""Workers that are killed in the middle of a job, on clusters of real processes."""

import contextlib
import os
import signal
import subprocess
import sys
import time
from pathlib import Path

import pandas as pd
import psutil
import pyspark
import pytest
from distributed import Client, LocalCluster

import distenc
from tests import oracle, samples
from tests.conftest import free_port
from tests.engines import Dask, Pandas
from tests.oracle import assert_close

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


@contextlib.contextmanager
def processes(folder):
    """Gives a function that starts a process. All are killed at the end."""
    environment = {name: value for name, value in os.environ.items() if not name.startswith("SPARK_")}
    environment |= {
        "SPARK_HOME": str(Path(pyspark.__file__).parent),
        "SPARK_LOCAL_IP": "127.0.0.1",
        "SPARK_LOCAL_DIRS": str(folder),
        "PYSPARK_PYTHON": sys.executable,
        "JAVA_TOOL_OPTIONS": "-XX:TieredStopAtLevel=1 -XX:+UseSerialGC",
    }
    started = []

    def start(*command):
        with open(folder / f"{len(started)}.log", "w") as log:
            started.append(psutil.Popen(command, cwd=folder, env=environment, stdout=log, stderr=subprocess.STDOUT))
        return started[-1]

    try:
        yield start
    finally:
        for process in started:
            kill(process)


def kill(process):
    if process.poll() is None:
        for member in [process, *process.children(recursive=True)]:
            with contextlib.suppress(psutil.NoSuchProcess):
                member.kill()
        process.wait()


def test_a_spark_worker_dies_under_each_plan(java, tmp_path):
    train, stalled, port = samples.table(0), tmp_path / "stalled", str(free_port())
    Pandas().frame(train).assign(part=lambda rows: rows["row"] % 4).to_parquet(
        tmp_path / "rows", partition_cols=["part"]
    )
    master, spark_class = f"spark://127.0.0.1:{port}", Path(pyspark.__file__).parent / "bin" / "spark-class"
    (tmp_path / "daemon.conf").write_text("spark.master.rest.enabled false")
    shared = "--host", "127.0.0.1", "--webui-port", "0", "--properties-file", "daemon.conf"

    with processes(tmp_path) as start:

        def worker(name):
            own = "--cores", "1", "--memory", "1g", "--work-dir", name
            return start(spark_class, "org.apache.spark.deploy.worker.Worker", *shared, *own, master)

        job = start(sys.executable, "-c", SPARK_JOB, master)
        start(spark_class, "org.apache.spark.deploy.master.Master", *shared, "--port", port)
        workers, kills, deadline = [worker("first"), worker("second")], 0, time.monotonic() + 420
        while job.poll() is None and time.monotonic() < deadline:
            if stalled.exists():
                parents = psutil.Process(int(stalled.read_text())).parents()
                stalled.unlink()
                kill(next(process for process in workers if process in parents))
                kills += 1
                workers += [worker("third")] if kills == 1 else []
            time.sleep(0.1)
        printed = (tmp_path / "0.log").read_text()
        assert (job.poll(), kills) == (0, 2), printed[-5000:]

    encoder = distenc.CatBoostEncoder(["city", "user"], "y", order_by="t")
    for plan in ("arrow", "sql"):
        assert_close(Pandas().values(encoder, pd.read_parquet(tmp_path / plan)), oracle.training_values(encoder, train))
    assert "Call distenc.set_options(work_dir=...)" in printed
