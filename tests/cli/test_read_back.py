"""Every form of output is read back, equal, by the default calls of pandas, Polars, DuckDB, Arrow and Spark."""

import datetime as dt
import json
import uuid
from pathlib import Path

import duckdb
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.csv
import pyarrow.parquet as pq
import pytest

import distenc
from tests.support.commands import STRICT, day, read, tree, write

CITIES = ["Zürich", "a/b=c: 100%", "東京 +1"]
ROWS = {"k": ["a"] * 3, "y": [0, 0, 0], "t": [0, 1, 2], "city": CITIES, "a.b": [7, 7, 8]}
ENCODED = ROWS | {"k_te": [1, 1 / 2, 1 / 3]}


@pytest.fixture(params=["in one process", "spark"])
def assert_read_back(request):
    """Asserts that each tool finds these rows, which are sorted by `t`, at a path."""
    spark = request.getfixturevalue("spark") if request.param == "spark" else None

    def rows_by_tool(path):
        is_csv = path.endswith(".csv")
        if spark:
            frame = spark.read.csv(path, header=True, inferSchema=True) if is_csv else spark.read.parquet(path)
            return [[row.asDict() for row in frame.collect()]]
        return [
            (pd.read_csv if is_csv else pd.read_parquet)(path).to_dict("records"),
            (pl.scan_csv if is_csv else pl.scan_parquet)(path).collect().to_dicts(),
            duckdb.execute(f"FROM read_{'csv' if is_csv else 'parquet'}(?)", [path]).df().to_dict("records"),
            (pyarrow.csv.read_csv if is_csv else pq.read_table)(path).to_pylist(),
        ]

    def check(path, expected):
        for rows in rows_by_tool(str(Path(path).absolute())):
            rows = sorted(rows, key=lambda row: row["t"])
            found = {name: [row[name] for row in rows] for name in rows[0]}
            if "day" in found:  # each tool has its own type for a folder's date
                found["day"] = [str(value)[:10] for value in found["day"]]
            assert found == expected

    return check


@pytest.mark.parametrize("output", ["out", "out.parquet", "out.csv", "out --partition-by city,a.b"])
def test_each_form_of_output(cli, assert_read_back, output):
    write("in.parquet", ROWS)
    cli(f"fit in.parquet --model m {STRICT} --output {output}")
    assert_read_back(output.split()[0], ENCODED)


@pytest.mark.parametrize("partition_by", ["", "--partition-by city"])
def test_the_output_of_sparks_own_writer(cli, spark, assert_read_back, partition_by):
    write("in.parquet", ROWS)
    for _ in range(2):
        cli(
            f"fit in.parquet --model m {STRICT} --output out {partition_by} --engine spark --spark-plan sql --overwrite"
        )
    assert_read_back("out", ENCODED)
    assert "Model: " in cli("inspect out")


@pytest.mark.parametrize("flags", ["", "--partition-by day"])
def test_a_folder_for_each_day_whose_rows_hold_the_day_too(cli, assert_read_back, flags):
    for number in range(3):
        rows = pa.table(ROWS | {"day": [dt.date(2025, 3, number + 1)] * 3})[number : number + 1]
        write(f"events/{number}.parquet", rows)
        job = f"update --batch-id {number}" if number else f"fit {STRICT}"
        cli(f"{job} events/{number}.parquet --model m --output train/day=2025-03-0{number + 1} {flags}")
    assert_read_back("train", ENCODED | {"day": ["2025-03-01", "2025-03-02", "2025-03-03"]})


@pytest.mark.parametrize(
    ("folder", "values"), [("03", [3, 3]), ("20250301", [dt.datetime(2025, 3, 1)] * 2), ("a%2Fb", ["a/b"] * 2)]
)
def test_a_folder_may_spell_its_value_otherwise(tmp_path, folder, values):
    write(tmp_path / "in.parquet", {"y": [0, 1], "part": values})
    distenc.Files(tmp_path / "in.parquet").write(output := tmp_path / f"part={folder}" / "rows.parquet")
    assert pq.read_schema(output).names == ["y"]


def test_a_folder_may_not_contradict_its_rows(each_cli):
    write("in.parquet", day(1) | {"day": ["2025-03-01", "2025-03-02"]})
    line = f"fit in.parquet --model m {STRICT} --output"
    assert "batch=…, or write to the folder above it with --partition-by day" in each_cli.fails(
        f"{line} train/day=2025-03-01"
    )
    assert list(tree()) == ["in.parquet"]
    each_cli(f"{line} train/batch=history")
    assert sorted(read("train")["day"].to_pylist()) == ["2025-03-01", "2025-03-02"]


def test_an_output_is_partitioned_by_a_folder_of_its_input(each_cli):
    write("events/day=2025-03-01/part.parquet", day(1))
    each_cli(f"fit events/day=2025-03-01 --model m {STRICT} --output train --partition-by day")
    distenc.Files("events/day=2025-03-01").write("copy", partition_by="day")
    assert len(read("train/day=2025-03-01")) == len(read("copy/day=2025-03-01")) == 2


def test_an_output_of_the_last_release_is_replaced_and_inspected(cli):
    write("in.parquet", day(1))
    cli(line := f"fit in.parquet --model m {STRICT} --output out --overwrite")
    Path("out/_DISTENC_LINEAGE").write_text(json.dumps(json.loads(cli("inspect out --json"))["lineage"][0]))
    Path("out/_DISTENC.parquet").unlink()
    Path("out/_DISTENC").write_text(json.dumps(["part-000000.parquet", "_DISTENC_LINEAGE", "_SUCCESS"]))
    assert "version 1" in cli("inspect out")
    cli(line)
    assert "version 2" in cli("inspect out")


def test_an_output_within_another_is_not_replaced_with_it(cli):
    write("in.parquet", day(1))
    cli(line := f"fit in.parquet --model m {STRICT} --output out --partition-by k --overwrite")
    cli(line.replace("out --part", "out/a --part"))
    assert "did not write as this output" in cli.fails(line)


@pytest.mark.parametrize(
    "output",
    [
        *("x.xlsx", "x.JSON", "x.feather", "x.orc", "x.parquet.gz"),
        *("x.csv --output-format parquet", "x.parquet --output-format csv"),
    ],
)
def test_a_name_that_says_another_format_is_refused(cli, output):
    write("in.parquet", day(0))
    assert "but its name says otherwise" in cli.fails(f"fit in.parquet --model m {STRICT} --output {output}")
    cli(f"fit in.parquet --model m {STRICT} --output x.json.v2")


@pytest.mark.parametrize("output", ["out.csv", "out --output-format csv --partition-by k"])
@pytest.mark.skipif(not hasattr(pa, "uuid"), reason="the oldest Arrow has no UUIDs or views")
def test_every_layout_of_text_is_written_to_csv(cli, output):
    ids = pa.array([uuid.UUID(int=1).bytes], pa.binary(16)).cast(pa.uuid())
    texts = {"k": pa.array(["a"], pa.string_view()), "view": pa.array([b"b"], pa.binary_view()), "id": ids}
    write("in.parquet", day(0) | texts)
    cli(f"fit in.parquet --model m {STRICT} --output {output}")
    (written,) = Path().rglob("[op]*.csv")
    assert f'"b","{uuid.UUID(int=1)}",1' in written.read_text()
