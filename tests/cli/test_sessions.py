"""Commands that open a Spark session themselves, each in a process of its own."""

import sys
from pathlib import Path

import pyarrow.parquet as pq
import pytest

from tests.cli.commands import STRICT, day, read, write
from tests.conftest import free_port
from tests.processes import SPARK_BIN, finish, processes, wait_for

pytestmark = pytest.mark.cluster


def connect_server(start):
    port = free_port()
    settings = ["ui.enabled=false", "connect.grpc.binding.address=127.0.0.1", f"connect.grpc.binding.port={port}"]
    server = "--master=local[1]", "--class=org.apache.spark.sql.connect.service.SparkConnectServer"
    start(SPARK_BIN / "spark-submit", *server, *(f"--conf=spark.{setting}" for setting in settings))
    wait_for(port)
    return f"sc://127.0.0.1:{port}"


@pytest.mark.parametrize("flag", ["--master", "--remote"])
def test_a_flag_says_where_spark_runs(java, tmp_path, flag):
    for number in range(2):
        write(tmp_path / f"in/{number}.parquet", day(number))
    with processes(tmp_path) as start:
        address = connect_server(start) if flag == "--remote" else "local[1]"
        job = f"fit in --model m --output out {STRICT} --spark-plan sql {flag} {address}".split()
        finish(start(Path(sys.executable).with_name("distenc"), *job))
    assert b"org.apache.spark.version" in pq.read_metadata(next(tmp_path.glob("out/*.parquet"))).metadata
    assert read(tmp_path / "out")["k_te"].to_pylist() == [1, 0.5, 0.5]
