"""Parquet, folders and Spark's sources."""

import datetime as dt
from decimal import Decimal
from pathlib import Path

import pyarrow as pa
import pytest

import distenc
from distenc.datafiles import pieces
from tests.support.commands import STRICT, day, read, write
from tests.support.engines import Pandas


def test_columns_pass_through_and_folder_names_stay_text(each_cli):
    """The files' order needs a shuffle, and only one has the column `later`."""
    others = {
        "id": pa.array([2**62 + 1, None]),
        "price": [Decimal("1.50"), None],
        "at": pa.array([dt.datetime(2024, 3, 10, 2, 30), None], pa.timestamp("us")),
        "tags": [["x"], []],
        "a.b `c`": pa.array(["é", None]).dictionary_encode(),
    }
    write("in [1]/k=007/part.parquet", {"t": [0, 2], "y": [0, 0], **others})
    write("in [1]/k=7/part.parquet", {"t": [1, 3], "y": [0, 0], **others, "later": [1.5, 2.5]})
    Path("in [1]/_SUCCESS").touch()
    each_cli(f"fit 'in [1]' --model m {STRICT} --output \"it's [out]\"")
    out = read("it's [out]").to_pydict()
    assert (out["k"], out["k_te"], out["later"]) == (["007", "7"] * 2, [1, 1, 0.5, 0.5], [None, 1.5, None, 2.5])
    assert {name: out[name][1:3] for name in others} == pa.table(others).to_pydict()


def test_dates_in_folder_names_are_dates(each_cli):
    for name in ("9.1.2024", "10.1.2024"):
        write(f"in/t={name}/part.parquet", {"k": ["a"], "y": [0]})
    each_cli(f"fit in --model m {STRICT} --output out.csv")
    assert Path("out.csv").read_text().startswith('"k","y","t","k_te"\n')
    assert sorted(Path("out.csv").read_text().splitlines()[1:]) == ['"a",0,2024-01-09,1', '"a",0,2024-01-10,0.5']


def test_stored_dates_are_not_sorted_as_text(each_cli):
    write("in.parquet", day(1) | {"t": ["9/1/2024", "10/1/2024"]})
    assert "pass --key-types t=text" in each_cli.fails(f"fit in.parquet --model m {STRICT}")


def test_a_model_keeps_an_order_that_was_declared_text(each_cli):
    write("0.parquet", day(1) | {"t": ["r2", "r1"]})
    write("1.parquet", day(0) | {"t": ["r3"]})
    each_cli(f"fit 0.parquet --model m {STRICT} --key-types t=text")
    each_cli("update 1.parquet --model m --batch-id 1 --output out")
    assert read("out")["k_te"].to_pylist() == [1 / 3]


@pytest.mark.parametrize(
    "times", [["31DEC2024", "01JAN2025"], ["2024-9", "2024-10"], ["2024-01-01T09:00", "2024-01-01 10:00"], ["9", "10"]]
)
def test_only_iso_text_is_an_order_unless_declared(cli, times):
    write("in.parquet", day(1) | {"t": times})
    assert "pass --key-types t=text" in cli.fails(f"fit in.parquet --model m {STRICT}")
    cli(f"fit in.parquet --model m {STRICT} --key-types t=text")
    write("in.parquet", day(1) | {"t": ["2024-01-01 09:00:00.5", "2024-01-01 09:00:00"]})
    cli(f"fit in.parquet --model n {STRICT} --output out")
    assert read("out")["k_te"].to_pylist() == [1, 0.5]


def test_no_file_in_a_subfolder_is_passed_over(each_cli):
    write("in/rows.parquet", day(0, label=3))
    write("in/late/rows.parquet", day(1))
    each_cli("fit in --model m --columns k --target y")
    assert distenc.load("m").prior_ == 1


def test_spark_refuses_folders_that_it_would_read_in_part(cli, spark):
    write("in/rows.parquet", day(0))
    write("in/day=1/rows.parquet", day(1))
    line = "fit in --model m --columns k --target y --engine spark --spark-plan sql"
    assert "same NAME=VALUE folders" in cli.fails(line)


def test_a_folder_name_serves_the_files_that_lack_its_column(cli):
    write("in/k=a/rows.parquet", {"k": ["a"], "y": [1]})
    write("in/k=b/rows.parquet", {"y": [0]})
    cli(line := "fit in --model m --columns k --target y --overwrite")
    assert distenc.load("m").table("k")["k"].tolist() == ["a", "b"]
    write("in/k=c/rows.parquet", {"Y": [0]})
    assert "Rename one" in cli.fails(line)


@pytest.mark.parametrize("engine", ["pandas", "dask"])
def test_the_row_order_is_that_of_numbered_files_and_their_row_groups(cli, monkeypatch, engine):
    monkeypatch.setattr(pieces, "ROWS_PER_PIECE", 1)
    for number, rows in ((2, [0, 1]), (10, [2, 3])):
        write(f"in/part.{number}.parquet", day(1) | {"t": rows}, row_group_size=1)
    cli(f"fit in --model m --columns k --target y --prior 1 --output out --engine {engine}")
    assert read("out")["k_te"].to_pylist() == [1, 1 / 2, 1 / 3, 1 / 4]


def test_sparks_timestamps_are_instants(cli):
    write("in.parquet", day(0) | {"t": [dt.datetime(2024, 1, 1)]}, use_deprecated_int96_timestamps=True)
    cli(f"fit in.parquet --model m {STRICT}")
    assert "t=2024-01-01 00:00:00+00:00" in cli("inspect m")


@pytest.mark.parametrize("output", ["out", "out --output-format csv"])
def test_a_partitions_value_stays_in_its_name(cli, output):
    write("in.parquet", day(1) | {"k": ["../../a b", None]})
    cli(f"fit in.parquet --model m {STRICT} --partition-by k --output {output}")
    assert len(list(Path("out").glob("k=*/part-*"))) == 2
    cli("fit out --model again --columns k --target y")
    assert distenc.load("again").table("k")["k"].dropna().tolist() == ["../../a b"]


@pytest.mark.parametrize("path", ["lake", "lake/table", "lake/table/day=1", "lake/table/day=1/part.parquet"])
def test_a_delta_folder_is_never_plain_parquet(cli, path):
    write("lake/table/day=1/part.parquet", day(0))
    Path("lake/table/_delta_log").mkdir()
    Path("lake/table/_delta_log/00000000000000000000.json").write_text("{}")
    for flags in ("", "--engine dask", "--format parquet", "--engine spark --format parquet"):
        assert "lake/table' is a Delta table" in cli.fails(f"fit {path} --model m {STRICT} {flags}")


def test_files_that_do_not_belong(cli):
    Path("in").mkdir()
    assert "no data files" in cli.fails(line := f"fit in --model m {STRICT}")
    Path("in/notes").write_text("k,y,t")
    assert "notes' is not a Parquet file. Name its format with --format" in cli.fails(line)
    write("in/1.parquet", day(0))
    assert "notes' is damaged, or is not Parquet" in cli.fails(line)
    write("in/notes", day(0) | {"k": [1]})
    assert "cannot be read as one table" in cli.fails(line)


def test_sparks_tables_and_data_sources(cli, spark):
    distenc.MeanEncoder(["k"], "y").fit(Pandas().frame(day(0, label=3))).save("m")
    spark.sql("SELECT 'a' AS k, id AS t FROM range(4)").createOrReplaceTempView("events")
    cli.engine = "spark"
    conditions = "--where 't > 1 OR t = 1 -- a comment' --where 't < 3'"
    cli(f"transform events --model m {conditions} --output out --output-format json")
    assert sorted(map(tuple, spark.read.json(str(Path("out").absolute())).collect())) == [("a", 3, 1), ("a", 3, 2)]
    Path("in.json").write_text('[\n{"k": "a",\n"t": 1}]')
    cli(f"transform {Path('in.json').absolute()} --format json --read-option multiLine=true --model m --output more")
    assert read("more").to_pylist() == [{"k": "a", "t": 1, "k_te": 3}]
    assert "no file or folder 'absent', and as a table" in cli.fails("transform absent --model m --output none")
