"""A job on Spark gives the same through `Files` as through Spark's own reader and writer, or else uses those."""

import datetime as dt
from decimal import Decimal
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from pyspark.ml.linalg import Vectors, VectorUDT

from distenc.backends.spark import plans
from distenc.cli.engines import spark as spark_engine
from distenc.storage.budget import Budget
from tests.support.commands import STRICT, day, read, write
from tests.support.engines import spark_settings

JOB = f"fit in --model m {STRICT} --engine spark --overwrite"


def is_by_spark(folder):
    return b"org.apache.spark.version" in pq.read_metadata(next(Path(folder).rglob("part-*.parquet"))).metadata


@pytest.mark.smoke
def test_both_ways_agree(cli, spark):
    """The order is INT96 around a change of the clocks, the key is in folder names, and the files' columns differ."""
    times = [dt.datetime(2024, 11, 3, 5, 30) + dt.timedelta(minutes=30 * step) for step in range(4)]
    others = {
        "price": [Decimal("1.50"), None],
        "tags": [["x"], []],
        "large": pa.array(["é", None], pa.large_string()),
        "coded": pa.array(["a", None]).dictionary_encode(),
        "narrow": pa.array([1, None], pa.int8()),
        "nothing": pa.nulls(2),
    }
    int96 = {"use_deprecated_int96_timestamps": True}
    write("in/k=007/day=1/a.parquet", {"t": times[::2], "y": [0, 1], **others}, **int96)
    write("in/k=007/day=2/a.parquet", {"t": times[1::2], "y": [1, 0], "later": [1.5, None]}, **int96)
    cli(f"{JOB} --output files --partition-by day")
    cli(f"{JOB} --output frame --partition-by day --spark-plan arrow")
    assert (is_by_spark("files"), is_by_spark("frame")) == (False, True)
    ours, theirs = (spark.read.parquet(str(Path(name).absolute())).sort("t") for name in ("files", "frame"))
    assert ours.dtypes == theirs.dtypes
    assert ours.collect() == theirs.collect()
    assert [row.k_te for row in ours.collect()] == [1, 1 / 2, 2 / 3, 3 / 4]


@pytest.mark.parametrize(
    ("extra", "flags", "settings", "reason"),
    [
        ({}, "--where 't > 0'", {}, "--where"),
        ({}, "", {"spark.sql.parquet.compression.codec": "gzip"}, "compression.codec"),
        ({"n": pa.array([1, 2], pa.uint8())}, "", {}, "uint8 of column 'n'"),
        ({"n": [0.5, 1.0]}, "--partition-by n", {}, "own folder names"),
    ],
)
def test_what_only_spark_does_is_left_to_it(cli, spark, caplog, extra, flags, settings, reason):
    write("in/a.parquet", day(1) | extra)
    with spark_settings(spark, settings):
        cli(f"{JOB} --output out {flags}")
    assert is_by_spark("out")
    assert reason in caplog.text


def test_a_vector_column_stays_one(cli, spark, caplog):
    rows = spark.createDataFrame([("a", 1, 1, Vectors.dense(1.0))], ["k", "y", "t", "features"])
    rows.write.parquet(str(Path("in").absolute()))
    cli(f"{JOB} --output out")
    assert spark.read.parquet(str(Path("out").absolute())).schema["features"].dataType == VectorUDT()
    assert "column 'features'" in caplog.text


def test_executors_without_distenc(cli, spark, caplog, monkeypatch):
    write("in/a.parquet", day(1))
    monkeypatch.setattr(plans, "__version__", "0.0.0")
    monkeypatch.setattr(plans, "_executor_obstacles", {})
    cli(f"{JOB} --output out")
    assert is_by_spark("out")
    assert "own reader, which is slower: Files cannot run on this session: the executors need" in caplog.text


def test_executors_whose_python_cannot_reach_the_files(cli, spark, caplog, monkeypatch):
    """The executors' copy of the file has another stamp than the driver's."""
    write("in/a.parquet", day(1))
    monkeypatch.setattr(spark_engine, "budget_of", lambda session: Budget.current(on_this_machine=False))
    monkeypatch.setattr("distenc.datafiles.footers._VERSION_FIELDS", ())
    cli(f"{JOB} --output out")
    assert (is_by_spark("out"), len(read("out"))) == (True, 2)
    assert "cannot reach the files" in caplog.text
