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
import pyarrow as pa
import pytest
from pyspark.errors import AnalysisException
from pyspark.ml.linalg import Vectors, VectorUDT
from pyspark.sql import functions as F

import distenc
from distenc import CatBoostEncoder, MeanEncoder, TargetEncoder
from distenc.backends.spark import heap, job_frame, lazy, runner, session, staging
from distenc.backends.spark.partitioning import partition_keys
from distenc.backends.spark.sql import gather, lookup, walk
from distenc.pieces import move
from tests.support import oracle, samples
from tests.support.engines import Pandas, Spark, spark_settings
from tests.support.oracle import assert_close
from tests.support.work import work_done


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


def test_jobs_scans_and_shuffles_do_not_multiply_with_the_keys(spark_engine, monkeypatch):
    monkeypatch.setattr(heap, "is_ample", lambda *_: True)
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
        assert (fit.runs, scoring.runs) == (4, 0)  # the map and reduce sides of the sums, and of the order's range
        assert ("MapInArrow" in "".join(plan)) == (spark_engine.plan == "arrow")
        seen.append((training.runs, plan.count("Scan"), plan.count("Exchange")))
    assert seen[0] == seen[1]


def test_scoring_broadcasts_and_runs_no_python(spark_engine):
    encoder = samples.SCHEMES["in-sample"]().fit(Pandas().frame(samples.table(0)))
    plan = plan_of(encoder.transform(spark_engine.frame(samples.table(1))))
    assert plan.count("BroadcastHashJoin") == len(samples.KEYS)
    assert not [step for step in plan if step == "Exchange" or "Python" in step or "Arrow" in step]


def test_categories_with_equal_hashes_keep_their_own_values(spark, tmp_path, monkeypatch):
    on_driver, in_spark = lookup.hash_columns, lookup.Columns.hash
    monkeypatch.setattr(lookup, "hash_columns", lambda *given: on_driver(*given) % 2)
    monkeypatch.setattr(lookup.Columns, "hash", lambda *given: F.pmod(in_spark(*given), F.lit(2)))
    engine, train, test = Spark(spark, tmp_path, "sql", ansi=True), samples.table(0), samples.table(1)
    encoder = samples.SCHEMES["in-sample"]().fit(Pandas().frame(train))
    with engine.active():
        assert_close(engine.score(encoder, test), oracle.scoring_values(encoder, train, test))


@pytest.mark.parametrize(("most", "hashed"), [(3, True), (2, False)])
def test_only_light_broadcasts_are_joined_on_a_hash(spark, monkeypatch, capsys, most, hashed):
    monkeypatch.setattr(lookup, "MOST_HASHED", most)
    train = pd.DataFrame({"a": ["x", "y"], "b": ["z", "z"], "y": [1, 0]})
    encoder = MeanEncoder(["a", "b"], "y", smoothing=0, unseen="null").fit(train)
    scored = encoder.transform(spark.createDataFrame([("x", "z"), ("y", "new")], "a string, b string"))
    scored.explain()
    assert ("xxhash64" in capsys.readouterr().out) == hashed
    assert sorted(map(tuple, scored.collect())) == [("x", "z", 1, 0.5), ("y", "new", 0, None)]


def test_keys_past_the_broadcasts_are_constants_of_the_plan(spark, tmp_path, monkeypatch):
    monkeypatch.setattr(lookup, "MOST_BROADCASTS", 1)
    engine, train, test = Spark(spark, tmp_path, "sql", ansi=True), samples.table(0), samples.table(1)
    with engine.active():
        encoder = samples.SCHEMES["fold-by"](unseen="null")
        assert_close(engine.train(encoder, train), oracle.training_values(encoder, train))
        scored = encoder.transform(engine.frame(test))
        assert plan_of(scored).count("BroadcastExchange") == 0
        assert_close(engine.values(encoder, scored), oracle.scoring_values(encoder, train, test))
    with contextlib.redirect_stdout(io.StringIO()) as printed:
        scored.explain()
    assert "json" not in printed.getvalue().lower()  # parsed once, not for each row


@pytest.mark.parametrize("seed", [1, 3])
def test_many_keys_share_one_window(spark, tmp_path, monkeypatch, seed):
    monkeypatch.setattr(walk, "MOST_WINDOWS", 1)
    engine, train = Spark(spark, tmp_path, "sql", ansi=True), samples.table(seed)
    encoder = samples.SCHEMES["ordered"](**samples.settings(seed) | {"missing": "null" if seed == 1 else "category"})
    with engine.active():
        encoded = encoder.fit_transform(engine.frame(train))
        assert plan_of(encoded).count("Window") <= 4
        assert_close(engine.values(encoder, encoded), oracle.training_values(encoder, train))


def task_sizes(frame):
    """The rows of each task that computes the outputs."""
    tasks = frame.select(F.spark_partition_id().alias("task"), F.hash("*")).collect()
    return np.bincount([row.task for row in tasks])


@pytest.mark.parametrize("dates", [2000, 3])
def test_hot_categories_and_heavy_dates_are_spread_over_tasks(spark_engine, dates):
    rows, random = 2000, np.random.default_rng(0)
    data = {
        "k": [None if row % 20 else str(row % 7) for row in range(rows)],
        "y": (random.random(rows) < 0.02).astype(float),
        "t": random.permutation(rows) % dates,
    }
    encoder = CatBoostEncoder(["k"], "y", order_by="t", prior="visible")
    encoded = encoder.fit_transform(spark_engine.frame(data, range(250, rows, 250)))
    assert task_sizes(encoded).max() <= 2 * rows / 8
    assert_close(spark_engine.values(encoder, encoded), Pandas().train(encoder, data))


@pytest.mark.parametrize("hot", [None, 5])
def test_a_hot_category_of_a_large_key_is_spread_over_tasks(spark, tmp_path, hot):
    data = {"k": [hot if row % 20 else row for row in range(2000)], "y": np.ones(2000)}
    frame = Spark(spark, tmp_path, "sql", ansi=True).frame(data, [500, 1000, 1500])
    with distenc.set_options(broadcast_rows=0, work_dir=tmp_path), spark_settings(spark, SPREAD):
        scored = MeanEncoder(["k"], "y").fit(frame).transform(frame)
        assert "SortMergeJoin" in plan_of(scored)
        assert task_sizes(scored).max() < 600


SPREAD = {"spark.sql.shuffle.partitions": "4", "spark.sql.adaptive.coalescePartitions.enabled": "false"}


def test_a_message_larger_than_a_chunk_arrives_whole(spark):
    """The first pickle takes three chunks, and the last two are equal."""
    items = [np.random.default_rng(0).bytes(9 << 20), b"small", b"small"]
    assert runner.SparkRunner(spark, most_tasks=2).collect(bytes, items) == items


def test_each_partition_key_leads_to_a_partition_of_its_own(spark):
    reached = spark.range(1).select(F.explode(F.lit(partition_keys(97).tolist())).alias("key"))
    assert [row[0] for row in reached.select(F.pmod(F.hash(F.col("key").cast("long")), F.lit(97))).collect()] == [
        *range(97)
    ]


@pytest.mark.parametrize("order_by", ["t", "day", ["day", "user"]])
def test_the_rows_of_files_that_are_in_order_do_not_move(spark, tmp_path, monkeypatch, order_by):
    train = samples.table(2).sort_by([(name, "ascending") for name in np.atleast_1d(order_by)])
    engine, encoder = Spark(spark, tmp_path, "arrow", ansi=True), CatBoostEncoder(samples.KEYS, "y", order_by=order_by)
    packed = {"spark.sql.files.minPartitionNum": "1", "spark.sql.files.maxPartitionBytes": "12m"}  # 3 files a task
    monkeypatch.setattr(staging, "FEWEST_ROWS", 1)
    monkeypatch.delattr(move.MovedPieces, "__init__")
    with engine.active(), distenc.set_options(work_dir=tmp_path), spark_settings(spark, packed):
        values = engine.train(encoder, train, range(9, 90, 9))
    assert_close(values, oracle.training_values(encoder, samples.table(2)))


@pytest.mark.parametrize("refused", ["settings", "file names", "a join's file names"])
def test_a_platform_that_refuses_a_shortcut_gets_the_same_values(spark, tmp_path, monkeypatch, refused):
    """Serverless hides most settings, and Unity Catalog has no `input_file_name`."""
    get = type(spark.conf).get

    def hide(settings, name, *default):
        if name.startswith(("spark.master", "spark.sql.files", "spark.sql.leaf")):
            raise AnalysisException(f"[CONFIG_NOT_AVAILABLE] Configuration {name} is not available.")
        return get(settings, name, *default)

    train, engine = samples.table(2).sort_by("t"), Spark(spark, tmp_path, "arrow", ansi=True)
    encoder, frame = CatBoostEncoder(["city"], "y", order_by="t"), engine.frame(train)
    with distenc.set_options(work_dir=tmp_path), monkeypatch.context() as patch:
        if refused == "settings":
            patch.setattr(type(spark.conf), "get", hide)
        elif refused == "file names":
            patch.setattr(F, "input_file_name", lambda: F.call_function("not_in_unity_catalog"))
        else:
            frame = frame.join(engine.frame(train).select("row"), "row")
        encoded = encoder.fit_transform(frame)
    assert_close(engine.values(encoder, encoded), oracle.training_values(encoder, samples.table(2)))


@pytest.mark.smoke
@pytest.mark.parametrize("scheme", [{"order_by": "id"}, {"fold_by": "id"}, {"fold_column": "fold"}])
def test_a_staged_frame_is_read_once_and_so_may_change(spark, tmp_path, scheme):
    log = tmp_path / "reads"

    def noted(rows):
        with log.open("a") as file:
            file.write("." * len(rows))
        return rows

    rows = spark.range(0, 2000, 1, 2).selectExpr("id % 7 AS k", "int(id % 3 = 0) AS y")
    rows = rows.mapInArrow(lambda batches: map(noted, batches), rows.schema)
    frame = rows.withColumn("id", F.xxhash64(F.expr("uuid()"), F.current_timestamp())).withColumn(
        "fold", F.col("id") % 5
    )
    encoder = (CatBoostEncoder if "order_by" in scheme else TargetEncoder)(["k"], "y", **scheme)
    with distenc.set_options(work_dir=tmp_path / "work"):
        encoded = encoder.fit_transform(frame)
    for _ in range(2):
        table = pa.Table.from_pylist([row.asDict() for row in encoded.collect()])
        assert_close(table["k_te"], encoder.fit_transform(table.drop_columns("k_te"))["k_te"])
    assert len(log.read_text()) == 2000


def test_a_staged_piece_of_large_values_ends_early(spark, tmp_path, monkeypatch):
    monkeypatch.setattr(staging, "MOST_BYTES", 50_000)
    frame = spark.range(0, 200, 1, 1).selectExpr("id", "id % 5 AS k", "id % 2 AS y", "repeat('x', 1000) AS document")
    encoder = TargetEncoder(["k"], "y", fold_by="id")
    small_batches = spark_settings(spark, {"spark.sql.execution.arrow.maxRecordsPerBatch": "10"})
    with distenc.set_options(work_dir=tmp_path), small_batches:
        encoded = encoder.fit_transform(frame)
    assert len(list(tmp_path.rglob("*.others"))) == 4
    rows = pa.Table.from_pylist([row.asDict() for row in encoded.collect()])
    assert_close(rows["k_te"], encoder.fit_transform(rows.drop_columns("k_te"))["k_te"])


def test_a_file_that_is_listed_twice_counts_twice(spark, tmp_path):
    rows, path = pd.DataFrame({"k": 0, "y": [1.0, 3.0], "t": 1}), str(tmp_path / "rows" / "0.parquet")
    os.mkdir(tmp_path / "rows")
    rows.to_parquet(path)
    rows.assign(t=2).to_parquet(tmp_path / "rows" / "1.parquet")
    encoder = CatBoostEncoder(["k"], "y", order_by="t", prior=0)
    encoded = encoder.fit_transform(spark.read.parquet(str(tmp_path / "rows"), path))
    assert sorted(row.k_te for row in encoded.collect()) == [0, 0, 0, 0, 1.6, 1.6]


@pytest.mark.parametrize("has_folder", [False, True])
def test_carries_come_from_a_work_folder_or_are_computed_again(spark_engine, tmp_path, monkeypatch, has_folder):
    monkeypatch.setattr(session, "on_this_machine", lambda _: False)
    monkeypatch.setattr(job_frame, "_MOST_ROWS_PER_TASK", 20)
    train, encoder = samples.table(5), CatBoostEncoder(["size"], "y", order_by="day", prior="visible", smoothing="auto")
    with distenc.set_options(work_dir=tmp_path / "work" if has_folder else None):
        encoded = encoder.fit_transform(spark_engine.frame(train))
    assert any(tmp_path.glob("work/*/*")) == has_folder
    assert task_sizes(encoded).max() <= 30  # each date has about that many, and the largest partition more
    assert_close(spark_engine.values(encoder, encoded), oracle.training_values(encoder, train))


def test_without_a_work_dir_the_driver_takes_no_more_than_its_budget(spark_engine, monkeypatch):
    monkeypatch.setattr(gather, "_ALLOWANCE", 0)
    monkeypatch.setattr(session, "on_this_machine", lambda _: False)
    frame = spark_engine.frame({"k": ["a" * 600, "b" * 600], "y": [1, 2], "t": [1, 2]})
    with distenc.set_options(broadcast_rows=8), pytest.raises(ValueError, match=r"set_options\(work_dir"):
        CatBoostEncoder(["k"], "y", order_by="t").fit_transform(frame)


def test_other_columns_pass_through_untouched(spark_engine, monkeypatch):
    monkeypatch.setattr(walk, "MOST_WINDOWS", 0)  # the rows then pass an aggregation too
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


@pytest.mark.cluster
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
    environment["JAVA_TOOL_OPTIONS"] = "-XX:TieredStopAtLevel=1 -XX:+UseSerialGC"
    ran = subprocess.run(
        [sys.executable, "-c", textwrap.dedent(script)], env=environment, capture_output=True, text=True, check=False
    )
    assert ran.stdout.splitlines()[-3:] == ["[0.0, 0.0, 0.5, 0.5]", "[0.67, 0.67, 0.67, 0.67]", "None"], ran.stderr
    assert "takes the SQL plan" in ran.stderr


def test_an_output_that_differs_only_in_case_is_a_clash(spark_engine):
    with pytest.raises(ValueError, match=r"'k_te' clashes.*letter case"):
        MeanEncoder(["k"], "y").fit_transform(spark_engine.frame({"k": [1], "y": [1], "K_TE": [1]}))
    with pytest.raises(ValueError, match=r"2 columns named 'k'.*letter case"):
        MeanEncoder(["k"], "y").fit(spark_engine.frame({"k": [1], "y": [1], "K": [1]}))


@pytest.mark.filterwarnings("ignore:Column .* differ only in letter case")
def test_collated_text_is_matched_and_ordered_by_its_bytes(spark_engine):
    if not hasattr(F, "collate"):
        pytest.skip("collations came with Spark 4.0")
    data = {"k": list("aAaA"), "y": [1, 2, 3, 4], "t": list("abAB")}
    frame = spark_engine.frame(data).withColumns({name: F.collate(name, "UTF8_LCASE") for name in "kt"})
    encoder = CatBoostEncoder(["k"], "y", order_by=distenc.AsText("t"))
    assert_close(spark_engine.values(encoder, encoder.fit_transform(frame)), oracle.training_values(encoder, data))
    assert_close(spark_engine.values(encoder, encoder.transform(frame)), oracle.scoring_values(encoder, data, data))


@pytest.mark.parametrize("budget", [1000, 0], ids=["broadcast", "from files"])
def test_a_stream_is_scored_but_not_fitted(spark, tmp_path, budget):
    encoder = MeanEncoder(["k"], "y").fit(pd.DataFrame({"k": ["a", None], "y": [1, 3]}))
    (tmp_path / "in").mkdir()
    pd.DataFrame({"k": ["a", "new", None], "y": [0, 1, 2]}).to_parquet(tmp_path / "in" / "0.parquet")
    stream = spark.readStream.schema("k string, y long").parquet(str(tmp_path / "in"))
    with pytest.raises(ValueError, match="streaming frame cannot be fitted"):
        encoder.fit(stream)
    with distenc.set_options(broadcast_rows=budget, work_dir=tmp_path / "work"):
        scored = encoder.transform(stream)
    writer = scored.writeStream.option("checkpointLocation", str(tmp_path / "state"))
    writer.trigger(availableNow=True).start(str(tmp_path / "out"), format="parquet").awaitTermination()
    assert pd.read_parquet(tmp_path / "out").sort_values("y")["k_te"].tolist() == [1, 2, 3]


@pytest.mark.parametrize("change", [{"y": [0.0, 1.0, 1.0, 0.0]}, {"k": list("aaba")}, {"t": [2, 1, 3, 4]}])
@pytest.mark.parametrize(
    "encoder", [CatBoostEncoder(["k"], "y", order_by="t"), TargetEncoder(["k"], "y", fold_by="t", folds=2, seed=1)]
)
def test_an_input_that_changes_between_reads_is_refused(spark_engine, tmp_path, monkeypatch, change, encoder):
    monkeypatch.setattr(session, "on_this_machine", lambda _: False)  # which leaves no folder to stage it in
    data = {"k": list("aaab"), "y": [1.0, 0.0, 1.0, 0.0], "t": [1, 2, 3, 4]}

    def write(rows):
        # Spark remembers a file's length, so both versions have the same.
        (tmp_path / "rows.json").write_text(pd.DataFrame(rows).to_json(orient="records", lines=True).ljust(200))

    write(data)
    frame = spark_engine.session.read.schema("k string, y double, t long").json(str(tmp_path / "rows.json"))
    encoded = encoder.fit_transform(frame)
    write(data | change)
    with pytest.raises(Exception, match="other rows when it was read again"):
        encoded.collect()


@pytest.mark.smoke
@pytest.mark.parametrize("folds", [{"fold_by": "id"}, {"fold_column": "fold"}])
def test_folds_that_change_between_reads_are_refused(spark, monkeypatch, folds):
    """The fit reads fewer columns than the result, so the shuffle deals its rows out in another way."""
    monkeypatch.setattr(session, "on_this_machine", lambda _: False)
    rows = spark.range(0, 2000, 1, 2).selectExpr("string(xxhash64(id)) AS note", "id % 7 AS k", "int(id % 3 = 0) AS y")
    shuffled = rows.repartition(3)
    encoder = TargetEncoder(["k"], "y", **folds)

    def with_ids(ids):
        return shuffled.withColumn("id", ids).withColumn("fold", F.pmod("id", F.lit(5)))

    with pytest.raises(Exception, match="other rows when it was read again"):
        encoder.fit_transform(with_ids(F.monotonically_increasing_id())).collect()
    steady = encoder.fit_transform(with_ids(F.xxhash64("note"))).collect()
    table = pa.Table.from_pylist([row.asDict() for row in steady])
    assert_close(table["k_te"], encoder.fit_transform(table.drop_columns("k_te"))["k_te"])


@pytest.mark.parametrize(
    ("ids", "is_checked"), [("row + 1", False), ("monotonically_increasing_id()", True), ("rand()", True)]
)
def test_folds_move_no_row_of_files_that_cannot_change(spark, tmp_path, capsys, ids, is_checked):
    engine = Spark(spark, tmp_path, "sql", ansi=True)
    frame = engine.frame(samples.table(0)).where("row > 3").selectExpr("city", "y", f"{ids} AS id")
    with engine.active():
        encoded = TargetEncoder(["city"], "y", fold_by="id").fit_transform(frame)
    encoded.explain()
    assert ("Window" in capsys.readouterr().out) == is_checked
    assert len(encoded.collect()) == 86


def test_a_repeated_task_sends_the_same_chunks_and_equal_messages_all_arrive(monkeypatch):
    monkeypatch.setattr(lazy, "_CHUNK_BYTES", 10)
    contents = ["a text of several chunks", "a text of several chunks", "another"]
    chunks = [chunk for content in contents for chunk in lazy.to_chunks(content)]
    assert list(lazy.to_chunks(contents[0])) == list(lazy.to_chunks(contents[1]))
    assert sorted(lazy.from_chunks(reversed(chunks))) == contents
