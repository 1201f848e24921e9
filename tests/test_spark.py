"""What is particular to Spark: jobs, plans, column types, settings and streams."""

import contextlib
import io
import logging
import os
import re
import subprocess
import sys
import textwrap

import numpy as np
import pandas as pd
import pytest
from pyspark.ml.linalg import Vectors, VectorUDT
from pyspark.sql import functions as F

import distenc
from distenc import CatBoostEncoder, MeanEncoder, TargetEncoder
from distenc.backends.spark import scan
from tests import oracle, samples
from tests.engines import Pandas, Spark
from tests.oracle import assert_close
from tests.work import work_done


def plan_of(frame):
    with contextlib.redirect_stdout(io.StringIO()) as printed:
        frame.explain("formatted")
    return re.findall(r"^\(\d+\) (\w+)", printed.getvalue(), re.MULTILINE)


def test_training_values_need_an_order_or_folds(spark_engine):
    frame = spark_engine.frame({"k": [1], "y": [1]})
    with pytest.raises(ValueError, match=r"order_by='time'.*Shuffled"):
        CatBoostEncoder(["k"], "y").fit_transform(frame)
    with pytest.raises(ValueError, match=r"fold_by.*fold_column"):
        TargetEncoder(["k"], "y").fit_transform(frame)


def test_jobs_scans_and_shuffles_do_not_multiply_with_the_keys(spark_engine):
    frame, seen = spark_engine.frame(samples.table(0)), []
    CatBoostEncoder(["city"], "y", order_by="t").fit_transform(frame)  # asks the executors what they have
    for keys in (samples.KEYS[:1], samples.KEYS):
        encoder = CatBoostEncoder(keys, "y", order_by="t")
        with work_done(spark_engine) as fit:
            encoder.fit(frame)
        with work_done(spark_engine) as training:
            plan = plan_of(encoder.fit_transform(frame))
        with work_done(spark_engine) as scoring:
            encoder.transform(frame)
        assert (fit.runs, scoring.runs) == (2, 0)  # the aggregation's map side, and its reduce side
        assert ("MapInArrow" in "".join(plan)) == (spark_engine.plan == "arrow")
        seen.append((training.runs, plan.count("Scan"), plan.count("Exchange")))
    assert seen[0] == seen[1]
    assert seen[0][1] == (1 if spark_engine.plan == "arrow" else 2)  # the driver has the Arrow plan's few carries


def test_scoring_broadcasts_and_runs_no_python(spark_engine):
    encoder = samples.SCHEMES["in-sample"]().fit(Pandas().frame(samples.table(0)))
    plan = plan_of(encoder.transform(spark_engine.frame(samples.table(1))))
    assert plan.count("BroadcastHashJoin") == len(samples.KEYS)
    assert not [step for step in plan if step == "Exchange" or "Python" in step or "Arrow" in step]


def test_a_hot_category_is_spread_over_tasks(spark_engine):
    rows = 2000
    data = {"k": np.arange(rows) % 20 == 0, "y": np.ones(rows), "t": np.random.default_rng(0).permutation(rows)}
    encoded = CatBoostEncoder(["k"], "y", order_by="t").fit_transform(spark_engine.frame(data, [500, 1000, 1500]))
    sizes = [row[1] for row in encoded.groupBy(F.spark_partition_id()).count().collect()]
    assert len(sizes) == 4
    assert max(sizes) <= 2 * rows / 4


@pytest.mark.parametrize("limit", ["_MOST_GATHERED_BLOCKS", "_MOST_GATHERED_CELLS", "_MOST_GATHERED_BYTES"])
def test_carries_that_the_driver_cannot_hold_are_computed_by_spark(spark, tmp_path, monkeypatch, limit):
    monkeypatch.setattr(scan, limit, 1)
    engine, train = Spark(spark, tmp_path, "arrow", ansi=True), samples.table(5)
    encoder = samples.SCHEMES["ordered"](prior="visible", smoothing="auto")
    with engine.active():
        encoded = encoder.fit_transform(engine.frame(train))
    assert "Window" in plan_of(encoded)
    assert_close(engine.values(encoder, encoded), oracle.training_values(encoder, train))


@pytest.mark.parametrize("gathered_blocks", [0, 32])
def test_other_columns_pass_through_untouched(spark_engine, monkeypatch, gathered_blocks):
    monkeypatch.setattr(scan, "_MOST_GATHERED_BLOCKS", gathered_blocks)
    vector = F.udf(lambda n: Vectors.sparse(3, {1: n}) if n % 2 else Vectors.dense([n]), VectorUDT(), useArrow=False)
    others = {
        "vector": vector("row"),
        "map": F.expr("map('a', row, 'b', NULL)"),
        "decimal": F.expr("CAST(row / 7 AS DECIMAL(38, 18))"),
        "zoned": F.expr("timestamp_micros(1636263000000001 + row * 1800000000)"),
        "naive": F.expr("TIMESTAMP_NTZ '2021-03-14 02:30:00'"),
        "nested": F.expr("named_struct('a.b', array(row, NULL), 'c', X'00FF')"),
        "large": F.expr("IF(row = 1, NULL, 9007199254740993)"),
        "interval": F.expr("INTERVAL 3 DAYS"),
        "nothing": F.lit(None),
    }
    frame = spark_engine.frame({"k": list("aaab"), "y": [1, 0, 1, 0]}).select(
        "*",
        *(column.alias(name) for name, column in others.items()),
        F.lit(1).alias("twice", metadata={"note": "kept"}),
        F.lit(2).alias("twice"),
    )
    encoder = CatBoostEncoder(["k"], "y", order_by="row")
    expected = frame.orderBy("row").collect()
    for encoded, values in [
        (encoder.fit_transform(frame), [0.5, 0.75, 0.5, 0.5]),
        (encoder.transform(frame), [0.625, 0.625, 0.625, 0.5]),
    ]:
        for before, after in zip(frame.schema, encoded.schema, strict=False):
            assert (after.name, after.dataType, after.metadata) == (before.name, before.dataType, before.metadata)
        rows = encoded.orderBy("row").collect()
        assert [row[:-1] for row in rows] == list(map(tuple, expected))
        assert_close([row[-1] for row in rows], values)


def test_auto_takes_the_plan_that_can_run_and_says_why(spark, caplog):
    frame = spark.range(4).select("id", (F.col("id") % 2).alias("k"), F.lit(1).alias("y"))
    encoder, awkward = CatBoostEncoder(["k"], "y", order_by="id", prior=0), frame.withColumn("empty", F.array())
    with caplog.at_level(logging.INFO, "distenc"):
        assert "MapInArrow" in "".join(plan_of(encoder.fit_transform(frame)))
        assert [row.k_te for row in encoder.fit_transform(awkward).orderBy("id").collect()] == [0, 0, 0.5, 0.5]
    assert re.search(r"Arrow plan.*\n.*SQL plan.*column 'empty'", caplog.text)
    with distenc.set_options(spark_plan="arrow"), pytest.raises(ValueError, match="cannot carry column 'empty'"):
        encoder.fit_transform(awkward)


@pytest.mark.spark
def test_executors_without_python_can_train_and_score(java, tmp_path):
    script = """
        import distenc
        from pyspark.sql import SparkSession

        spark = SparkSession.builder.master("local[2]").config("spark.ui.enabled", "false").getOrCreate()
        frame = spark.range(4).selectExpr("id", "id % 2 AS k", "1 AS y")
        encoder = distenc.CatBoostEncoder(["k"], "y", order_by="id", prior=0)
        for encoded in (encoder.fit_transform(frame), encoder.transform(frame)):
            print([round(row.k_te, 2) for row in encoded.orderBy("id").collect()])
        print(spark.conf.get("spark.sql.execution.arrow.pyspark.enabled", None))
    """
    environment = {name: value for name, value in os.environ.items() if not name.startswith("SPARK_")}
    environment |= {"PYSPARK_PYTHON": str(tmp_path / "no-python"), "SPARK_LOCAL_IP": "127.0.0.1"}
    ran = subprocess.run(
        [sys.executable, "-c", textwrap.dedent(script)], env=environment, capture_output=True, text=True, check=False
    )
    assert ran.stdout.splitlines()[-3:] == ["[0.0, 0.0, 0.5, 0.5]", "[0.67, 0.67, 0.67, 0.67]", "None"], ran.stderr
    assert "use the SQL plan" in ran.stderr


def test_an_output_that_differs_only_in_case_is_a_clash(spark_engine):
    with pytest.raises(ValueError, match=r"'k_te' clashes.*letter case"):
        MeanEncoder(["k"], "y").fit_transform(spark_engine.frame({"k": [1], "y": [1], "K_TE": [1]}))
    with pytest.raises(ValueError, match=r"2 columns named 'k'.*letter case"):
        MeanEncoder(["k"], "y").fit(spark_engine.frame({"k": [1], "y": [1], "K": [1]}))


def test_collated_text_is_matched_and_ordered_by_its_bytes(spark_engine):
    if not hasattr(F, "collate"):
        pytest.skip("collations came with Spark 4.0")
    data = {"k": list("aAaA"), "y": [1, 2, 3, 4], "t": list("abAB")}
    frame = spark_engine.frame(data).withColumns({name: F.collate(name, "UTF8_LCASE") for name in "kt"})
    encoder = CatBoostEncoder(["k"], "y", order_by="t")
    assert_close(spark_engine.values(encoder, encoder.fit_transform(frame)), oracle.training_values(encoder, data))
    assert_close(spark_engine.values(encoder, encoder.transform(frame)), oracle.scoring_values(encoder, data, data))


def test_a_stream_is_scored_but_not_fitted(spark, tmp_path):
    encoder = MeanEncoder(["k"], "y").fit(pd.DataFrame({"k": ["a", None], "y": [1, 3]}))
    (tmp_path / "in").mkdir()
    pd.DataFrame({"k": ["a", "new", None], "y": [0, 1, 2]}).to_parquet(tmp_path / "in" / "0.parquet")
    stream = spark.readStream.schema("k string, y long").parquet(str(tmp_path / "in"))
    with pytest.raises(ValueError, match="streaming frame cannot be fitted"):
        encoder.fit(stream)
    writer = encoder.transform(stream).writeStream.option("checkpointLocation", str(tmp_path / "state"))
    writer.trigger(availableNow=True).start(str(tmp_path / "out"), format="parquet").awaitTermination()
    assert pd.read_parquet(tmp_path / "out").sort_values("y")["k_te"].tolist() == [1, 2, 3]


@pytest.mark.parametrize("change", [{"y": [1.0, 0.0, 1.0, 1.0]}, {"y": [1.0, None, 1.0, 0.0]}])
def test_an_input_that_changes_between_reads_is_refused(spark_engine, tmp_path, change):
    data = {"k": list("aaab"), "y": [1.0, 0.0, 1.0, 0.0], "t": [1, 2, 3, 4]}

    def write(rows):
        # Spark remembers a file's length, so both versions have the same.
        (tmp_path / "rows.json").write_text(pd.DataFrame(rows).to_json(orient="records", lines=True).ljust(200))

    write(data)
    frame = spark_engine.session.read.schema("k string, y double, t long").json(str(tmp_path / "rows.json"))
    encoded = CatBoostEncoder(["k"], "y", order_by="t").fit_transform(frame)
    write(data | change)
    with pytest.raises(Exception, match="other rows when it was read again"):
        encoded.collect()
