"""Ways in which a job could lose or double rows and still succeed."""

import shutil
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pandas as pd
import pyarrow as pa
import pytest

import distenc
from distenc.cli import main
from distenc.datafiles import outputs, parts, pieces
from tests.support import stores  # noqa: F401  registers likehdfs://
from tests.support.commands import STRICT, before_first_call, day, read, tree, write
from tests.support.processes import Standalone, finish, free_port, processes, wait_for


def counts(model="m"):
    return distenc.load(model).table("k")["count"].tolist()


@pytest.mark.parametrize("output", ["out", "out.csv", "out --partition-by t"])
@pytest.mark.parametrize(
    ("fault", "found"), [("lost", "finds 1 "), ("all lost", "finds no file"), ("doubled", "finds 6")]
)
def test_a_draft_with_another_number_of_rows_is_not_published(cli, monkeypatch, output, fault, found):
    for number in range(2):
        write(f"in/{number}.parquet", day(number))
    write_part = parts.write_part

    def faulty(table, number, **settings):
        numbers = {"lost": [0] * (number == 0), "all lost": [], "doubled": [number, number + 2]}[fault]
        for written in numbers:
            write_part(table, written, **settings)

    monkeypatch.setattr(parts, "write_part", faulty)
    monkeypatch.setattr(pieces, "ROWS_OF_SMALL_PIECES", 0)
    before = tree()
    error = cli.fails(f"fit in --model m {STRICT} --output {output} --engine dask")
    assert f"has 3 rows, but this process {found}" in error
    assert tree() == before


def with_a_folder_of_its_own(folder):
    """The start of a command whose process has an empty folder at this path."""
    assert shutil.which("unshare"), "This test needs Linux's unshare"
    script = 'mount -t tmpfs none "$0" && exec "$@"'
    return "unshare", "--user", "--map-root-user", "--mount", "sh", "-c", script, folder


@pytest.mark.cluster
def test_a_dask_worker_that_does_not_share_the_output_folder(cli, tmp_path):
    write("in.parquet", day(1))
    (tmp_path / "lake").mkdir()
    dask, port = Path(sys.executable).with_name("dask"), free_port()
    private = "--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0"
    with processes(tmp_path) as start:
        start(dask, "scheduler", *private, "--port", str(port))
        wait_for(port)
        start(*with_a_folder_of_its_own(tmp_path / "lake"), dask, "worker", f"tcp://127.0.0.1:{port}", *private)
        job = f"fit in.parquet --model m {STRICT} --scheduler tcp://127.0.0.1:{port} --output"
        assert "has 2 rows, but this process finds no file" in cli.fails(f"{job} lake/out")
        assert not Path("m").exists()
        assert not list(Path("lake").iterdir())
        cli(f"{job} out")
    assert len(read("out")) == 2


SPARK_JOBS = """
import sys
import distenc, distenc.spark
from distenc.cli import main
from pyspark.sql import SparkSession

settings = {
    "spark.ui.enabled": "false", "spark.driver.host": "127.0.0.1", "spark.executor.memory": "600m",
    "spark.sql.shuffle.partitions": "2",
}
spark = SparkSession.builder.master(sys.argv[1]).config(map=settings).getOrCreate()
score = "transform in.parquet --model m --engine spark --output"
for line in (
    f"{score} lake/out",
    f"{score} lake/out --output-format json",
    "update in.parquet --model m --engine spark --batch-id 1 --work-dir lake/work --spark-plan sql",
    f"{score} out",
):
    try:
        main(line.split())
    except SystemExit:
        pass
try:
    distenc.spark.TargetEncoder(inputCols=["k"], labelCol="y").fit(spark.read.parquet("in.parquet")).save("lake/stage")
except ValueError as error:
    print("Error:", error)
"""


@pytest.mark.cluster
def test_a_spark_worker_that_does_not_share_the_output_or_the_work_folder(cli, java, tmp_path):
    write("in.parquet", day(1))
    cli("fit in.parquet --model m --columns k --target y --output train")
    (tmp_path / "lake").mkdir()
    with processes(tmp_path) as start:
        cluster = Standalone(start, tmp_path)
        cluster.add_worker(*with_a_folder_of_its_own(tmp_path / "lake"))
        printed = finish(start(sys.executable, "-c", SPARK_JOBS, cluster.url))
    errors = [line for line in printed.splitlines() if line.startswith("Error:")]
    expected = ["finds no file", "finds no file", "must reach the same --work-dir", "did not arrive whole"]
    assert len(errors) == len(expected), printed[-5000:]
    assert all(part in error for part, error in zip(expected, errors, strict=True)), errors
    assert (len(read("out")), counts(), Path("lake/out").exists()) == (2, [2], False)


@pytest.mark.parametrize("settings", [STRICT, "--columns k --target y --encoder target"], ids=["clock", "no clock"])
def test_a_retried_update_after_a_new_fit_on_all_rows_is_refused(cli, settings):
    for number in range(4):
        write(f"{'all' if number < 2 else 'later'}/{number}.parquet", day(number))
    cli(f"fit all/0.parquet --model m {settings}")
    cli(retry := "update all/1.parquet --model m --batch-id d")
    cli(f"fit all --model m {settings} --overwrite")
    for number in (2, 3):
        assert "Batch 'd' was added before the model was fitted afresh" in cli.fails(retry)
        cli(f"update later/{number}.parquet --model m --batch-id {number} --keep-versions 2")
    assert "would count twice" in cli.fails(retry + " --output out" * (settings == STRICT))
    with pytest.raises(ValueError, match="would count twice"):
        distenc.load("m").partial_fit(pd.DataFrame(day(1)), "d")
    assert counts() == [15]


@pytest.mark.parametrize(
    ("settings", "label"), [(STRICT, 5), ("--columns k --target y --encoder target", 0)], ids=["later", "same fit"]
)
def test_a_batch_that_a_new_fit_cannot_hold_may_be_replayed(cli, settings, label):
    write("1.parquet", day(1))
    for history in (day(0), day(0, label)):
        write("0.parquet", history)
        cli(f"fit 0.parquet --model m {settings} --overwrite")
        assert "Added batch" in cli("update 1.parquet --model m --batch-id d")
    assert "holds batch 'd' already" in cli("update 1.parquet --model m --batch-id d")
    assert counts() == [3]


@pytest.mark.parametrize(
    ("log", "name"),
    [
        ("_delta_log/0.json", "a Delta"),
        (".hoodie/hoodie.properties", "a Hudi"),
        ("metadata/v1.metadata.json", "an Iceberg"),
        ("_spark_metadata/0", "a Streaming"),
    ],
)
def test_an_output_within_a_table_is_refused(cli, log, name):
    write("in.parquet", day(0))
    write(f"table/{log}", day(0))
    before = tree()
    for output in ("table/day=1", "table/data/day=1/rows.parquet"):
        assert f"table', {name} table, whose readers" in cli.fails(
            f"fit in.parquet --model m {STRICT} --output {output}"
        )
    assert tree() == before
    cli(f"fit in.parquet --model m {STRICT} --output table/_features")  # no reader would look for it there


def test_an_iceberg_tables_files_are_never_plain_parquet(cli):
    write("table/data/0.parquet", day(0))
    write("table/metadata/notes.parquet", day(0))
    cli(f"fit table/data --model m {STRICT}")
    Path("table/metadata/v1.metadata.json").write_text("{}")
    assert "is an Iceberg table" in cli.fails(f"fit table/data --model n {STRICT}")


@pytest.mark.parametrize("value", ["", "__HIVE_DEFAULT_PARTITION__"])
def test_a_value_that_would_be_null_as_a_folders_name_is_refused(each_cli, value):
    write("in.parquet", day(1) | {"k": [value, None]})
    before = tree()
    error = each_cli.fails(f"fit in.parquet --model m {STRICT} --output out --partition-by k")
    assert f"'k' holds {value!r}, which as a folder's name would be read back as null" in error
    assert tree() == before


BLANK_DAYS = {
    "no rows, no types": pd.DataFrame(columns=["k", "y", "t"]),
    "no rows, floats": pd.DataFrame({"k": [], "y": [], "t": []}),
    "no keys": pd.DataFrame({"k": [None], "y": [0], "t": [1]}),
    "NaN for keys": pd.DataFrame({"k": [float("nan")], "y": [0], "t": [1]}),
}


@pytest.mark.parametrize("name", BLANK_DAYS)
def test_a_day_whose_types_pandas_had_to_guess(each_cli, name):
    distenc.CatBoostEncoder(["k"], "y", order_by="t", prior=1, min_count=1).fit(pd.DataFrame(day(0))).save("m")
    BLANK_DAYS[name].assign(note=None).to_parquet("blank.parquet", index=False)
    each_cli("update blank.parquet --model m --batch-id 1 --output out --allow-empty")
    assert read("out")["k_te"].to_pylist() == [1] * len(BLANK_DAYS[name])
    assert read("out").schema.field("k").type in (pa.string(), pa.large_string())
    assert sum(counts()) == 1 + len(BLANK_DAYS[name])


@pytest.mark.parametrize("blank_at", [0, 9])
def test_such_days_among_others(each_cli, blank_at):
    write("in [1]/day=5/rows.parquet", day(0))
    for number, rows in enumerate(BLANK_DAYS.values()):
        Path(f"in [1]/day={blank_at}").mkdir(exist_ok=True)
        rows.to_parquet(f"in [1]/day={blank_at}/{number}.parquet", index=False)
    each_cli("fit 'in [1]' --model m --columns k,day --target y")
    model = distenc.load("m")
    assert (counts(), model.table("k")["k"][0]) == ([1, 2], "a")
    assert dict(model.table("day")[["day", "count"]].values) == {"5": 1, str(blank_at): 2}


@pytest.mark.parametrize("engine", ["pandas", "dask"])
def test_a_schedule_on_hdfs(cli, monkeypatch, tmp_path, engine):
    cli.engine, root = engine, f"likehdfs://{tmp_path}"
    for number in range(3):
        write(f"{number}.parquet", day(number))
    places = f"--model {root}/m --output {root}/out --broadcast-rows 0 --work-dir {root}/work"
    cli(f"fit {root}/0.parquet {places} {STRICT}")
    cli(f"update {root}/1.parquet {places} --batch-id 1 --overwrite --keep-versions 2")
    assert read("out")["k_te"].to_pylist() == [0.5] * 2
    shutil.rmtree("out")

    def die():
        raise ConnectionAbortedError

    before_first_call(monkeypatch, distenc.storage.model_folders.ModelFolder, "save", die)
    cli.fails(line := f"update {root}/2.parquet {places} --batch-id 2")
    cli(line)  # which only the claim that the first run left allows
    assert (read("out")["k_te"].to_pylist(), counts()) == ([0.25] * 4, [7])
    assert not [*Path().glob(".*"), *Path("work").iterdir()]


@pytest.mark.smoke
def test_a_command_in_another_thread_leaves_the_callers_session_running(cli, spark):
    write("in.parquet", day(0))
    with ThreadPoolExecutor(1) as pool:
        pool.submit(main, f"fit in.parquet --model m {STRICT} --engine spark".split()).result()
    assert (spark.range(2).count(), counts()) == (2, [1])


def test_a_commands_options_are_its_own(cli, monkeypatch):
    write("in.parquet", day(0))
    seen = []

    def look():
        with ThreadPoolExecutor(1) as pool:
            seen.extend([distenc.options.current(), pool.submit(distenc.options.current).result()])

    before_first_call(monkeypatch, outputs.Output, "publish", look)
    cli(f"fit in.parquet --model m {STRICT} --output out --broadcast-rows 7")
    assert [options.broadcast_rows for options in seen] == [7, 2_000_000]
