"""Inputs as other tools leave them. `Files` and the command line read the same rows, or give the same cause."""

import datetime as dt
import json
import shutil
from pathlib import Path

import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from deltalake import write_deltalake

import distenc
from tests.support.commands import STRICT, day, read, write
from tests.support.engines import spark_settings

FIT = "fit {} --model m --columns k --target y --overwrite --output out"
VIEW = getattr(pa, "string_view", pa.string)()  # the oldest Arrow has none


def one_row(path, t=0, **columns):
    write(path, {"k": ["a"], "y": [1], "t": [t]} | columns)


def assert_reads(cli, path, **expected):
    cli(FIT.format(path))
    for rows in (read("out"), distenc.Files(path).to_arrow().sort_by("t")):
        assert rows.select(list(expected)).to_pydict() == expected


def assert_refuses(cli, path, cause):
    assert cause in cli.fails(FIT.format(path))
    with pytest.raises(distenc.DistencError, match=cause):
        distenc.Files(path).to_arrow()


def log_stream(log_file, *names):
    entries = (json.dumps({"path": f"s3://elsewhere/out/{name}", "action": "add"}) for name in names)
    Path(log_file).parent.mkdir(exist_ok=True)
    Path(log_file).write_text("\n".join(["v1", *entries]))


def test_a_file_that_is_being_copied_does_not_count(cli):
    one_row("in/0.parquet")
    one_row("in/1.parquet._COPYING_")
    assert_reads(cli, "in", t=[0])
    one_row("in/1.parquet.tmp")
    assert_refuses(cli, "in", "1.parquet.tmp' is still being written")


@pytest.mark.parametrize("path", ["lake", "lake/stream", "lake/stream/day=1"])
def test_only_the_files_in_a_streams_log_count(cli, path):
    for number in range(4):
        one_row(f"lake/stream/day=1/part-{number}.parquet", number)
    log_stream("lake/stream/_spark_metadata/8", "day=1/part-0.parquet", "day=1/part-1.parquet")
    log_stream("lake/stream/_spark_metadata/9.compact", "day=1/part-1.parquet")
    log_stream("lake/stream/_spark_metadata/10", "day=1/part-2.parquet")
    assert_reads(cli, path, t=[1, 2])
    Path("lake/stream/_spark_metadata/11").write_text('v1\n{"path": ')
    assert_refuses(cli, path, "11' is damaged")


def test_the_output_of_a_real_stream(cli, spark):
    write("source/0.parquet", day(1))
    folders = {name: str(Path(name).absolute()) for name in ("source", "in", "checkpoint")}
    stream = spark.readStream.schema("k string, y long, t long").parquet(folders["source"]).writeStream
    stream.trigger(availableNow=True).start(folders["in"], checkpointLocation=folders["checkpoint"]).awaitTermination()
    shutil.copy(next(Path("in").glob("part-*")), "in/part-of-a-failed-task.parquet")
    assert_reads(cli, "in", t=[1, 1])


def test_only_what_databricks_has_committed_counts(each_cli):
    """Write 1 is older than its markers, 2 was replaced by 3, which had a task twice, and 4 has not finished."""
    names = [f"part-{number}-tid-{write_id}-x.parquet" for number, write_id in enumerate([1, 2, 3, 3, 4])]
    for number, name in enumerate(names):
        one_row(f"in/day=1/{name}", number)
    for write_id in (2, 3, 4):
        Path(f"in/day=1/_started_{write_id}").touch()
    Path("in/day=1/_committed_2").write_text(json.dumps({"added": names[1:2], "removed": []}))
    Path("in/day=1/_committed_3").write_text(json.dumps({"added": names[2:3], "removed": names[1:2]}))
    each_cli(f"fit in --model m {STRICT} --output out")
    assert read("out")["t"].to_pylist() == distenc.Files("in").to_arrow()["t"].to_pylist() == [0, 2]


def test_a_link_into_a_delta_table_does_not_bring_deleted_rows_back(cli):
    for time in (0, 1):
        rows = pa.table({"k": ["a"], "y": [1], "t": [time], "day": [1]})
        write_deltalake("table", rows, partition_by=["day"], mode="overwrite")
    Path("lake").mkdir()
    Path("lake/today").symlink_to(Path("table/day=1").absolute())
    assert_reads(cli, "lake/today", t=[1])
    assert_refuses(cli, "lake", "table' is a Delta table")


def test_linked_folders_and_files_count_once(cli):
    for number, path in enumerate(["in/0.parquet", "elsewhere/folder/1.parquet", "elsewhere/2.parquet"]):
        one_row(path, number)
    Path("in/day=1").symlink_to(Path("elsewhere/folder").absolute())
    Path("in/2.parquet").symlink_to("../elsewhere/2.parquet")
    assert_reads(cli, "in", t=[0, 1, 2], day=[None, 1, None])
    Path("in/latest").symlink_to("day=1")
    assert_refuses(cli, "in", "are the same file")
    Path("in/again").symlink_to(".")
    assert_refuses(cli, "in", "again/' leads to a folder that holds it")


@pytest.mark.parametrize("name", ["0.parquet", "2.parquet"])
def test_a_file_of_zero_bytes_is_named(each_cli, name):
    one_row("in/1.parquet")
    Path("in", name).touch()
    assert_refuses(each_cli, "in", f"{name}' is empty")


def test_a_folder_without_a_value_is_null(cli):
    write("in/k=/0.parquet", {"y": [1], "t": [0]})
    write("in/k=a/0.parquet", {"y": [1], "t": [1]})
    assert_reads(cli, "in", k=[None, "a"])


@pytest.mark.parametrize(
    ("old", "safe"),
    [
        ([dt.date(1000, 1, 1)], [dt.date(1582, 10, 15)]),
        ([{"at": [dt.datetime(1899, 12, 31)]}], [{"at": [dt.datetime(1900, 1, 1)]}]),
        (pa.array([[(1, dt.date(1, 1, 1))]], pa.map_(pa.int64(), pa.date32())), [None]),
    ],
)
def test_old_dates_in_spark_2s_calendar_are_refused(cli, old, safe):
    def write_as_spark_2(values):
        rows = pa.table(day(0) | {"born": values})
        pq.write_table(rows.replace_schema_metadata({"org.apache.spark.version": "2.4.8"}), "in.parquet")

    write_as_spark_2(old)
    assert_refuses(cli, "in.parquet", "in Spark 2's calendar")
    write_as_spark_2(safe)
    assert_reads(cli, "in.parquet", born=safe)


def test_spark_converts_its_old_calendar(cli, spark):
    with spark_settings(spark, {"spark.sql.parquet.datetimeRebaseModeInWrite": "LEGACY"}):
        spark.sql("SELECT DATE '1000-01-01' AS k, 1 AS y").write.parquet(str(Path("in").absolute()))
    line = "fit in --model m --columns k --target y"
    assert "Pass --engine spark" in cli.fails(line)
    cli(f"{line} --engine spark")
    assert distenc.load("m").table("k")["k"].tolist() == [dt.date(1000, 1, 1)]


def test_nested_int96_timestamps_are_instants(cli):
    noon = dt.datetime(2024, 1, 1, 12, tzinfo=dt.timezone.utc)
    nested = {"visits": [[{"at": noon, "n": 1}]]}
    write("in.parquet", day(0) | nested, use_deprecated_int96_timestamps=True, store_schema=False)
    assert_reads(cli, "in.parquet", **nested)


def test_a_delta_partition_without_a_zone_needs_its_writers(cli):
    noon = dt.datetime(2024, 1, 1, 12, tzinfo=dt.timezone.utc)
    write_deltalake("table", pa.table(day(0) | {"at": [noon]}), partition_by=["at"])
    log = Path("table/_delta_log", f"{0:020d}.json")
    actions = list(map(json.loads, log.read_text().splitlines()))

    def log_partition_value(text):
        next(action["add"] for action in actions if "add" in action)["partitionValues"] = {"at": text}
        log.write_text("\n".join(map(json.dumps, actions)))

    log_partition_value("2024-01-01T12:00:00.000000Z")
    assert_reads(cli, "table", at=[noon])
    log_partition_value("2024-01-01 13:00:00")
    assert_refuses(cli, "table", "'at' without a zone. Give that of its writer")
    assert "--time-zone UTC" in cli.fails(FIT.format("table"))
    assert "not all are times in 'Oslo'" in cli.fails(FIT.format("table --time-zone Oslo"))
    cli(FIT.format("table --time-zone Europe/Oslo"))
    assert read("out")["at"] == distenc.Files("table", time_zone="Europe/Oslo").to_arrow()["at"]
    assert read("out")["at"].to_pylist() == [noon]


MONTHS_END = {"k": ["a"] * 3, "y": [0, 0, 0], "ds": [20240130, 20240131, 20240201]}
DELAYED = "--columns k --target y --order-by ds --prior 1 --label-delay 1d"


@pytest.mark.parametrize("layout", ["folders", "csv", "integers", "text"])
def test_dates_of_digits_are_an_order_of_days(each_cli, layout):
    line = f"fit in --model m {DELAYED} --output out"
    if layout == "folders":
        pq.write_to_dataset(pa.table(MONTHS_END), "in", partition_cols=["ds"])
    elif layout == "csv":
        Path("in").mkdir()
        pd.DataFrame(MONTHS_END).to_csv("in/rows.csv", index=False)
    else:
        write("in/rows.parquet", MONTHS_END | {"ds": list(map(str if layout == "text" else int, MONTHS_END["ds"]))})
        assert "--key-types" in each_cli.fails(line)
        line += " --key-types ds=date"
    each_cli(line)
    assert read("out", "ds")["k_te"].to_pylist() == [1, 1, 1 / 2]
    write("later/ds=20240202/rows.parquet", {"k": ["a"], "y": [0]})
    each_cli("update later/ds=20240202 --model m --batch-id 1 --output more")
    assert read("more", "ds")["k_te"].to_pylist() == [1 / 3]


def test_time_is_not_counted_in_dates_of_digits(tmp_path):
    def encoder(**timing):
        return distenc.CatBoostEncoder(["k"], "y", order_by="ds", prior=1, **timing)

    write(path := tmp_path / "in.parquet", MONTHS_END)
    for timing in ({"half_life": "1d"}, {"half_life": 1}, {"label_delay": 1}, {"refresh": 7}):
        for method in ("fit", "partial_fit"):
            with pytest.raises(distenc.DistencError, match=r"20240130.*types=\{'ds': 'date'\}"):
                getattr(encoder(**timing), method)(distenc.Files(path))
    as_dates, as_floats = (distenc.Files(path, types={"ds": word}) for word in ("date", "float"))
    assert encoder(label_delay="1d").fit_transform(as_dates).to_arrow()["k_te"].to_pylist() == [1, 1, 1 / 2]
    assert encoder(label_delay=1).fit_transform(as_floats).to_arrow()["k_te"].to_pylist() == [1, 1, 1 / 3]
    assert encoder(refresh=1).fit_transform(distenc.Files(path)).to_arrow()["k_te"].to_pylist() == [1, 1, 1 / 3]


@pytest.mark.parametrize(
    ("stored", "word", "expected"),
    [
        ([75001, None], "text", ["75001", None]),
        (["007", "8"], "int", [7, 8]),
        ([2024013008], "timestamp", [dt.datetime(2024, 1, 30, 8)]),
        (["true", "0"], "bool", [True, False]),
        ([20240230], "date", None),
        ([7.5], "int", None),
        ([2], "bool", None),
        ([dt.datetime(2024, 1, 1, 8)], "date", None),
    ],
)
def test_a_declared_type_loses_nothing(tmp_path, stored, word, expected):
    write(tmp_path / "in.parquet", {"k": stored})
    frame = distenc.Files(tmp_path / "in.parquet", types={"k": word})
    if expected:
        assert frame.to_arrow()["k"].to_pylist() == expected
    else:
        with pytest.raises(TypeError, match=r"Column 'k' .* not all of them can be read as"):
            frame.to_arrow()


NOON = dt.datetime(2024, 1, 1, 12, tzinfo=dt.timezone.utc)


@pytest.mark.parametrize(
    ("value", "types"),
    [
        (NOON, [pa.timestamp("us", "UTC"), pa.timestamp("ms", "+00:00"), pa.timestamp("ns", "Europe/Oslo")]),
        ("a", [pa.string(), VIEW, pa.large_string(), pa.dictionary(pa.int8(), pa.string())]),
        (["a"], [pa.list_(pa.string()), pa.large_list(VIEW)]),
        ({"at": NOON}, [pa.struct({"at": pa.timestamp("us", zone)}) for zone in ("UTC", "Etc/UTC")]),
    ],
    ids=["zones", "text", "lists", "structs"],
)
def test_files_that_differ_only_in_spelling(cli, value, types):
    for number, type_ in enumerate(types):
        one_row(f"in/{number}.parquet", number, other=pa.array([value], type_))
    assert_reads(cli, "in", other=[value] * len(types))


def test_files_that_differ_in_kind_are_named(cli):
    one_row("in/0.parquet", other=[NOON])
    one_row("in/1.parquet", other=[NOON.replace(tzinfo=None)])
    assert_refuses(cli, "in", "0.parquet', and timestamp")


@pytest.mark.parametrize(("fitted", "folder"), [("75001", "75001"), (7, "007"), (True, "true"), (1.5, "1.5")])
def test_a_folders_key_takes_the_models_type(tmp_path, fitted, folder):
    encoder = distenc.MeanEncoder(["k"], "y").fit(pa.table({"k": [fitted, None], "y": [1, 0]}))
    write(tmp_path / f"k={folder}/0.parquet", {"y": [0]})
    assert encoder.transform(distenc.Files(tmp_path)).to_arrow().to_pydict() == {"y": [0], "k": [fitted], "k_te": [1]}
    assert encoder.partial_fit(distenc.Files(tmp_path)).table("k")["count"].tolist() == [2, 1]


def test_a_delta_partition_takes_a_declared_type(cli):
    write_deltalake("table", pa.table(day(0) | {"k": ["7"]}), partition_by=["k"])
    cli(FIT.format("table/k=7 --key-types k=int"))
    assert read("out")["k"].to_pylist() == [7]


@pytest.mark.parametrize("first", ["dates", "midnights"])
def test_dates_and_midnights_are_the_same_keys_and_order(each_cli, first):
    def days(kind, number):
        class_ = dt.date if kind == "dates" else dt.datetime
        return {"k": [class_(2025, 1, 1)], "y": [0], "t": [class_(2025, 3, number)]}

    write("0.parquet", days(first, 1))
    write("1.parquet", days("midnights" if first == "dates" else "dates", 2))
    each_cli(f"fit 0.parquet --model m {STRICT}")
    each_cli("update 1.parquet --model m --batch-id 1 --output out --max-unseen 0")
    assert read("out")["k_te"].to_pylist() == [1 / 2]
    assert distenc.load("m").transform(distenc.Files("1.parquet")).to_arrow()["k_te"].to_pylist() == [1 / 3]


def test_a_time_of_day_is_not_taken_for_its_date(each_cli):
    one_row("0.parquet", k=[dt.date(2025, 1, 1)])
    one_row("1.parquet", k=[dt.datetime(2025, 1, 1, 8)])
    each_cli(f"fit 0.parquet --model m {STRICT}")
    assert "not all of them can be read as dates" in each_cli.fails("transform 1.parquet --model m --output out")


@pytest.mark.parametrize("later_rows", [1, 500])
def test_the_first_row_with_another_date_format_is_named(cli, later_rows):
    Path("in").mkdir()
    Path("in/0.csv").write_text("k,y,t\na,1,2024-01-30\n")
    Path("in/1.csv").write_text("k,y,t\na,1,2024-01-31\na,1,2024-01-31\n" + "a,1,13/02/2024\n" * later_rows)
    error = cli.fails(f"fit in --model m {STRICT}")
    assert "'13/02/2024' in row 3 under the header of" in error
    assert "1.csv', which cannot be read like the '2024-01-31' before it" in error


def test_a_link_into_a_streams_output_leads_only_to_committed_files(cli):
    for number in range(2):
        one_row(f"stream/day=1/part-{number}.parquet", number)
    log_stream("stream/_spark_metadata/0", "day=1/part-1.parquet")
    Path("in").mkdir()
    Path("in/day=1").symlink_to("../stream/day=1")
    Path("in/day=1_$folder$").touch()
    assert_reads(cli, "in", t=[1])
    log_stream("stream/_spark_metadata/2", "day=1/part-0.parquet")
    assert_refuses(cli, "in", "_spark_metadata' is damaged")


def test_ids_that_pandas_made_floats_are_read_as_their_digits(each_cli):
    write("ids.parquet", {"k": ["12345678901", "7"], "y": [1, 0]})
    each_cli("fit ids.parquet --model m --columns k --target y --smoothing 0 --min-count 1 --missing null")
    write("new.parquet", {"k": [12345678901.0, float("nan"), 0.5], "t": [0, 1, 2]})
    each_cli("transform new.parquet --model m --key-types k=text --output out")
    assert read("out").select(["k", "k_te"]).to_pydict() == {"k": ["12345678901", None, "0.5"], "k_te": [1, None, 0.5]}


def test_scoring_leaves_the_order_column_as_it_is(each_cli):
    one_row("old.parquet", dt.date(2025, 1, 1))
    each_cli("fit old.parquet --model m --columns k --target y --order-by t")
    one_row("new.parquet", morning := dt.datetime(2025, 1, 3, 5))
    each_cli("transform new.parquet --model m --output out")
    assert read("out")["t"].to_pylist() == [morning]


@pytest.mark.parametrize(("first", "type_"), [(202412, "date"), (2024123123, "timestamp")])
def test_months_and_hours_of_digits_get_a_remedy_that_works(cli, first, type_):
    write("in.parquet", {"k": ["a", "a"], "y": [1, 0], "t": [first, {"date": 202501, "timestamp": 2025010100}[type_]]})
    fit = FIT.format("in.parquet") + " --order-by t"
    assert f"--key-types t={type_}" in cli.fails(f"{fit} --half-life 2")
    cli(f"{fit} --half-life 60d --key-types t={type_}")
    assert read("out")["t"][1].as_py().isoformat().startswith("2025-01-01")


def csv_day(cli, number, amount, more="", run=None):
    Path(f"{number}.csv").write_text(f"k,y,t,amount\na,1,{number},{amount}\n")
    return (run or cli)(f"update {number}.csv --model m --batch-id {number} --output train/day={number} {more}")


def test_the_days_of_csv_agree_in_their_types(cli):
    one_row("in.parquet")
    cli(f"fit in.parquet --model m {STRICT}")
    csv_day(cli, 1, "10")
    assert "--key-types amount=float" in csv_day(cli, 2, "10.5", run=cli.fails)
    csv_day(cli, 1, "10", "--key-types amount=float --replace")
    for number, amount in enumerate(["10.5", "11", "NA"], 2):
        csv_day(cli, number, amount)
    assert {pq.read_schema(file).field("amount").type for file in Path("train").glob("*/part*")} == {pa.float64()}


def test_a_partitioned_history_and_its_days_are_replaced_together(cli):
    one_row("history/day=0/0.parquet")
    fit = f"fit history --model m {STRICT} --output train --partition-by day --overwrite"
    cli(fit)
    one_row("history/day=1/0.parquet", 1)
    cli("update history/day=1 --model m --batch-id 1 --output train/day=1")
    cli(fit)
    assert read("train")["t"].to_pylist() == [0, 1]


@pytest.mark.parametrize(
    ("value", "folder"),
    [
        (dt.datetime(2025, 3, 1, tzinfo=dt.timezone.utc), "2025-03-01"),
        (20250301, "2025-03-01"),
        (True, "True"),
        (1.0, "1.0"),
        (dt.datetime(2025, 3, 1, 8), "2025-03-01T08:00:00"),
    ],
)
def test_an_outputs_folder_may_spell_its_value_in_any_way(cli, value, folder):
    one_row("in.parquet", day=[value])
    cli(f"fit in.parquet --model m {STRICT} --output train/day={folder}")
    assert "some rows hold" in cli.fails(f"fit in.parquet --model m {STRICT} --overwrite --output train/day=2")
