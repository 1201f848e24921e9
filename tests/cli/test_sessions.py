"""Commands that open a Spark session themselves, each in a process of its own."""

import sys
from pathlib import Path

import pyarrow.parquet as pq
import pytest

from tests.support.commands import STRICT, day, read, write
from tests.support.processes import connect_server, finish, processes

pytestmark = pytest.mark.cluster


@pytest.mark.parametrize("flag", ["--master", "--remote"])
def test_a_flag_says_where_spark_runs(java, tmp_path, flag):
    for number in range(2):
        write(tmp_path / f"in/{number}.parquet", day(number))
    with processes(tmp_path) as start:
        address = connect_server(start) if flag == "--remote" else "local[1]"
        job = f"fit in --model m --output out {STRICT} --spark-plan sql {flag} {address}".split()
        finish(start(Path(sys.executable).with_name("distenc"), *job))
    assert b"org.apache.spark.version" in pq.read_metadata(next(tmp_path.glob("out/part-*.parquet"))).metadata
    assert read(tmp_path / "out")["k_te"].to_pylist() == [1, 0.5, 0.5]


SIDE_BY_SIDE = """
import threading
from concurrent.futures import ThreadPoolExecutor
from distenc.cli import main
from distenc.datafiles import outputs
from pyspark import SparkContext

both_run, first_has_ended = threading.Barrier(2), threading.Event()
write_draft = outputs.Output.write_draft

def in_turn(output, *arguments):
    both_run.wait(200)
    if output._shown == "second":
        first_has_ended.wait(200)
    write_draft(output, *arguments)

def score(name):
    main(["transform", "in.parquet", "--model", "m", "--output", name, "--engine", "spark"])
    first_has_ended.set()

outputs.Output.write_draft = in_turn
with ThreadPoolExecutor(2) as pool:
    list(pool.map(score, ["first", "second"]))
assert SparkContext._active_spark_context is None
"""


def test_the_last_of_two_commands_in_threads_stops_the_session_that_they_share(java, cli, tmp_path):
    write("in.parquet", day(0))
    cli(f"fit in.parquet --model m {STRICT} --output train")
    with processes(tmp_path) as start:
        finish(start(sys.executable, "-c", SIDE_BY_SIDE))
    assert len(read("first")) == len(read("second")) == 1
