"""Real Delta tables as input and as output, and the lineage of every kind of output."""

import datetime
import json
import re
import shutil
import string
import struct
import subprocess
import sys
import uuid
from decimal import Decimal
from functools import partial
from pathlib import Path

import pyarrow as pa
import pytest
from deltalake import DeltaTable, write_deltalake

import distenc
from distenc.datafiles import delta_output, outputs
from distenc.storage.model_folders import ModelFolder
from tests.support import oracle, samples
from tests.support.commands import STRICT, before_first_call, day, read, tree, write
from tests.support.oracle import assert_close


def rows_of(table):
    parts = distenc.Files(table).to_arrow()
    assert len(parts) == sum(pa.table(DeltaTable(table).get_add_actions())["num_records"].to_pylist())
    return parts.sort_by("t")


def add_to_log(table, *actions):
    """Commit what only other writers than deltalake would."""
    file = Path(table, "_delta_log", f"{DeltaTable(table).version() + 1:020d}.json")
    file.write_text("\n".join(map(json.dumps, actions)))


def first_action(table, kind):
    lines = Path(table, "_delta_log", f"{0:020d}.json").read_text().splitlines()
    return next(action[kind] for action in map(json.loads, lines) if kind in action)


@pytest.mark.smoke
def test_deletes_a_new_column_and_a_writer_during_the_job(files_engine, tmp_path):
    rows, table = samples.table(0).select(["city", "shop", "user", "y", "t", "row"]), tmp_path / "a table"
    write_deltalake(table, rows[:40].drop_columns("shop"), partition_by=["city"])
    write_deltalake(table, rows[40:], mode="append", schema_mode="merge")
    DeltaTable(table).delete("t % 3 = 0")
    DeltaTable(table).create_checkpoint()
    frame = distenc.Files(table, engine=files_engine.engine)
    encoder = distenc.CatBoostEncoder(["city", ("shop", "user")], "y", order_by="t")
    encoded = encoder.fit_transform(frame)
    write_deltalake(table, rows[:5], mode="overwrite")

    expected = rows.set_column(1, "shop", pa.concat_arrays([pa.nulls(40, pa.int64()), rows["shop"][40:].chunk(0)]))
    expected = expected.filter(pa.array(rows["t"].to_numpy() % 3 > 0))
    assert_close(files_engine.values(encoder, encoded), oracle.training_values(encoder, expected))
    assert len(distenc.Files(table).to_arrow()) == 5


@pytest.mark.parametrize("cli_engine", ["pandas", "dask", "files-spark"])
def test_a_schedule_from_one_table_to_another(cli, cli_engine, request, monkeypatch):
    cli.engine = cli_engine.removeprefix("files-")
    if cli.engine == "spark":
        request.getfixturevalue("spark")

    def append(number):
        dates = [datetime.date(2025, 3, number + 1)] * 2**number
        write_deltalake("events", pa.table(day(number) | {"day": dates}), mode="append", partition_by=["day"])

    def update(number, flags=""):
        folder = f"events/day=2025-03-0{number + 1}"
        return f'update {folder} --model m --batch-id "it\'s {number}" --output train --output-format delta {flags}'

    append(0)
    before_first_call(monkeypatch, outputs.Output, "write_draft", lambda: append(1))
    cli(f"fit events --model m {STRICT} --output train --output-format delta")
    append(2)
    cli(update(1))
    before_first_call(monkeypatch, ModelFolder, "save", lambda: 1 / 0)
    cli.fails(update(2))
    cli(update(2))
    assert rows_of("train")["k_te"].to_pylist() == [1] + [1 / 2] * 2 + [1 / 4] * 4

    append(3)
    cli(update(1))
    assert not cli.warned
    DeltaTable("events").update({"y": "1"}, predicate="t = 1")
    assert "--replace" in cli.fails(update(1))
    version = DeltaTable("train").version()
    cli(update(2, "--replace --read-option versionAsOf=2"))
    assert (DeltaTable("train").version(), len(rows_of("train"))) == (version + 1, 7)
    lineages = json.loads(cli("inspect train --json"))["lineage"]
    facts = [(lineage["batch_id"], lineage["input"]["table_version"]) for lineage in lineages]
    assert facts == [(None, 0), ("it's 1", 2), ("it's 2", 2)]


def test_an_emptied_partition_takes_its_rows_out_of_the_output(cli):
    write_deltalake("events", pa.concat_tables(map(pa.table, [day(0), day(1)])), partition_by=["t"])
    cli(f"fit events/t=0 --model m {STRICT}")
    cli(line := "update events/t=1 --model m --batch-id 1 --output train --output-format delta --partition-by k")
    assert len(rows_of("train")) == 2
    DeltaTable("events").delete("t = 1")
    assert "--allow-empty" in cli.fails(f"{line} --replace")
    cli(f"{line} --replace --allow-empty")
    assert "has no rows with" in cli.warned
    assert (len(rows_of("train")), distenc.load("m").table("k")["count"].tolist()) == (0, [1])


@pytest.mark.parametrize("obstacle", ["deletion vectors", "column mapping"])
def test_what_only_spark_honours_is_refused_by_name(cli, obstacle):
    write_deltalake("events", pa.table(day(5)), configuration={"delta.enableDeletionVectors": "true"})
    cli(f"fit events --model m {STRICT}")
    if obstacle == "column mapping":
        metadata = first_action("events", "metaData")
        schema = json.loads(metadata["schemaString"])
        for number, field in enumerate(schema["fields"], 1):
            field["metadata"] = {"delta.columnMapping.id": number, "delta.columnMapping.physicalName": f"c{number}"}
        mapping = {"delta.columnMapping.mode": "name", "delta.columnMapping.maxColumnId": "3"}
        protocol = first_action("events", "protocol")
        protocol |= {name: [*protocol[name], "columnMapping"] for name in ("readerFeatures", "writerFeatures")}
        metadata |= {"configuration": mapping, "schemaString": json.dumps(schema)}
        add_to_log("events", {"protocol": protocol}, {"metaData": metadata})
    else:
        added = first_action("events", "add")
        removed = {"path": added["path"], "dataChange": True, "deletionTimestamp": 0}
        add_to_log("events", {"remove": removed}, {"add": added | {"deletionVector": deleting_the_first_row()}})
    assert f"with {obstacle}, which only Spark's own reader honours. Pass --engine spark" in cli.fails(
        f"fit events --model n {STRICT}"
    )


def deleting_the_first_row():
    """An inline deletion vector: a portable Roaring bitmap of one value, in Z85."""
    bitmap = struct.pack("<IQIIIHHIH", 1681511377, 1, 0, 12346, 1, 0, 0, 16, 0)
    alphabet = string.digits + string.ascii_letters + ".-:+=^!/*?&<>()[]{}@%$#"
    words = struct.unpack(">9I", bitmap + bytes(2))
    text = "".join(alphabet[word // 85**power % 85] for word in words for power in reversed(range(5)))
    return {"storageType": "i", "pathOrInlineDv": text, "sizeInBytes": len(bitmap), "cardinality": 1}


def test_a_job_that_needs_sparks_connector_says_why(cli, spark):
    write_deltalake("events", pa.table(day(0)))
    error = cli.fails(f"fit events --model m {STRICT} --engine spark --where 't > 0'")
    assert "needs Spark's own Delta reader (--where" in error


@pytest.mark.parametrize(
    ("first", "second", "message"),
    [
        ({"n": [1]}, {"n": [0.5, 1]}, "Column 'n' holds double, which does not fit the int64"),
        ({"n": [1]}, {"n": ["1", "2"]}, "does not fit the int64"),
        ({"n": pa.array([1], pa.float32())}, {"n": [0.1, 1]}, "does not fit the float"),
        ({"n": [{"a": 1}]}, {"n": [{"a": 1, "b": 2}] * 2}, "does not fit the struct"),
        ({"n": [[1]]}, {"n": [["1"], []]}, "does not fit the list"),
        ({"n": [1]}, {"N": [1, 2]}, "deltalake cannot write"),
        ({"n": [None]}, {"n": [1, 2]}, None),
        ({"n": [{"a": [1]}]}, {"n": [{"a": [2]}, {"a": []}]}, None),
        ({"n": [1]}, {"n": pa.array([None, None], pa.string()), "new": [1, 2]}, None),
        ({"n": pa.array([1], pa.timestamp("ns"))}, {"u": pa.array([2**64 - 1] * 2, pa.uint64())}, None),
        ({"n": pa.array(["a"]).dictionary_encode()}, {"n": ["b", "c"], "list": [[1], []]}, None),
    ],
)
def test_a_batch_with_other_columns_is_written_whole_or_not_at_all(cli, first, second, message):
    write("0.parquet", day(0) | first)
    write("1.parquet", day(1) | second)
    cli(f"fit 0.parquet --model m {STRICT} --output train --output-format delta")
    line = "update 1.parquet --model m --batch-id 1 --output train --output-format delta"
    if message:
        assert message in cli.fails(line)
        assert (len(rows_of("train")), distenc.load("m").batches_) == (1, [])
    else:
        cli(line)
        assert rows_of("train")[1:].select(list(second)).to_pydict() == pa.table(second).to_pydict()


@pytest.mark.parametrize(
    ("values", "expected"),
    [
        *([(pa.array([uuid.UUID(int=1).bytes], pa.uuid()), str(uuid.UUID(int=1)))] if hasattr(pa, "uuid") else []),
        (pa.array([[255]], pa.list_(pa.uint8())), [255]),
        (pa.array([{"a": [1, 2]}], pa.struct({"a": pa.list_(pa.uint32(), 2)})), {"a": [1, 2]}),
        (pa.array([Decimal("1.5")], pa.decimal256(5, 1)), Decimal("1.5")),
        (pa.array([1], pa.duration("s")), None),
        (pa.array([[1]], pa.list_(pa.time32("s"))), None),
    ],
)
def test_a_type_that_delta_lacks_becomes_the_nearest_or_is_named(cli, values, expected):
    write("0.parquet", day(0) | {"n": values})
    line = f"fit 0.parquet --model m {STRICT} --output train --output-format delta"
    if expected is None:
        assert re.search("Column 'n' holds .*, for which Delta has no type", cli.fails(line))
    else:
        cli(line)
        assert rows_of("train")["n"].to_pylist() == [expected]


def test_the_types_of_csv_may_change_from_night_to_night(cli):
    for night, values in enumerate(["10,A1", "11,12", "10.5,1.50", "12,B", "13.5,C"]):
        Path("in.csv").write_text(f"k,y,t,amount,code\na,0,{min(night, 3)},{values}\n")
        job = f"update --batch-id {min(night, 3)} {'--replace' * (night == 4)}" if night else f"fit {STRICT}"
        cli(f"{job} in.csv --model m --output train --output-format delta")
    assert rows_of("train").select(["amount", "code", "distenc_batch"]).to_pydict() == {
        "amount": [10, 11, 10.5, 13.5],
        "code": ["A1", "12", "1.50", "C"],
        "distenc_batch": [None, "1", "2", "3"],
    }


@pytest.mark.parametrize("runs_before", [0, 1])
def test_two_runs_at_once_add_their_batch_once(cli, monkeypatch, runs_before):
    """The other run commits while this one streams its rows to the table."""
    for number in range(2):
        write(f"{number}.parquet", day(number))
    cli(f"fit 0.parquet --model m {STRICT} {'--output train --output-format delta' * runs_before}")
    shutil.copytree("m", "other")
    line = "update 1.parquet --batch-id 1 --output train --output-format delta --model"
    other_run = partial(subprocess.run, [sys.executable, "-m", "distenc", *line.split(), "other"], check=True)
    before_first_call(monkeypatch, delta_output.DeltaOutput, "_conformed", other_run)
    assert "at the same time" in cli.fails(f"{line} m")
    assert len(rows_of("train")) == 2 + runs_before
    cli(f"{line} m")
    assert len(rows_of("train")) == 2 + runs_before


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("transform 0.parquet --model m --output events", "distenc did not make"),
        ("transform 0.parquet --model m --output train", "exists already. Pass --overwrite"),
        ("transform 0.parquet --model m --output train --overwrite --partition-by k", "is partitioned by []"),
        ("transform events --model m --output 0.parquet --overwrite", "is no Delta table"),
        ("transform events/day=1 --model m --output new", "partition columns [], and not 'day'"),
        ("transform events --model m --output new --read-option versionAsOf=7", "deltalake cannot read"),
        ("transform 0.parquet --model m --output new --read-option versionAsOf=0", "is no Delta table"),
        ("transform 0.parquet --model m --output new%20", "holds a %"),
    ],
)
def test_refusals_change_nothing(cli, line, message):
    write("0.parquet", day(0))
    write_deltalake("events", pa.table(day(0)))
    cli(f"fit 0.parquet --model m {STRICT} --output train --output-format delta")
    before = tree()
    assert message in cli.fails(f"{line} --output-format delta")
    assert tree() == before


@pytest.mark.parametrize("step", ["_commit", "_schema_for"])
def test_a_job_that_fails_around_its_commit_can_run_again(cli, monkeypatch, step):
    write("0.parquet", day(1))
    line = f"fit 0.parquet --model m {STRICT} --output train --output-format delta"
    for owner, name in ((delta_output.DeltaOutput, step), (delta_output.lineage, "write_for_batch")):
        before_first_call(monkeypatch, owner, name, lambda: 1 / 0)
        cli.fails(line)
    cli(line)
    assert len(rows_of("train")) == 2
    assert "Model: " in cli("inspect train")


def test_a_new_fit_replaces_all_rows_and_a_retry_writes_those_that_are_missing(cli):
    write("days/0.parquet", day(0))
    cli(fit := f"fit days --model m {STRICT} --output train --output-format delta --overwrite")
    write("days/1.parquet", day(1))
    cli("update days/1.parquet --model m --batch-id 1 --output train --output-format delta")
    cli(fit)
    assert (len(rows_of("train")), len(json.loads(cli("inspect train --json"))["lineage"])) == (3, 1)
    write("2.parquet", day(2))
    cli(line := "update 2.parquet --model m --batch-id 2")
    cli(f"{line} --output train --output-format delta")
    assert len(rows_of("train")) == 7


@pytest.mark.parametrize("loss", ["restored", "restored to before a correction", "deleted"])
def test_a_retry_writes_the_rows_that_a_table_has_lost(cli, loss):
    for number in range(2):
        write(f"{number}.parquet", day(number))
    cli(f"fit 0.parquet --model m {STRICT} --output train --output-format delta")
    cli(line := "update 1.parquet --model m --batch-id 1 --output train --output-format delta")
    write("1.parquet", day(1, label=1))
    cli(f"{line} --replace")
    assert "is unchanged" in cli(line)
    if loss == "deleted":
        DeltaTable("train").delete("t = 1")
    else:
        DeltaTable("train").restore(int("correction" in loss))
    assert "and wrote 'train'" in cli(line)
    assert rows_of("train")["y"].to_pylist() == [0, 1, 1]
    assert "is unchanged" in cli(line)


def test_a_partition_that_has_not_landed_is_no_empty_batch(cli):
    write_deltalake("events", pa.table(day(0)), partition_by=["t"])
    cli(f"fit events --model m {STRICT}")
    line = "update events/t={0} --model m --batch-id {0} --output train --output-format delta"
    assert "pass --allow-empty" in cli.fails(line.format(1))
    write_deltalake("events", pa.table(day(1)), mode="append")
    cli(line.format(1))
    cli(f"{line.format(2)} --allow-empty")
    assert "is unchanged" in cli(line.format(2))
    assert (len(rows_of("train")), distenc.load("m").batches_) == (2, ["1", "2"])


def test_without_the_package(cli, monkeypatch):
    write_deltalake("events", pa.table(day(0)))
    monkeypatch.setitem(sys.modules, "deltalake", None)
    assert "Install distenc[delta]" in cli.fails(f"fit events --model m {STRICT}")


@pytest.mark.parametrize("output", ["out", "out.parquet", "out.csv"])
def test_lineage(each_cli, output):
    write("0.parquet", day(0))
    write("in/day=1/part.parquet", day(1))
    distenc.CatBoostEncoder(["k"], "y", order_by="t", prior=1).fit(read("0.parquet")).save("m")
    each_cli(f"update in --model m --batch-id first --output {output}")
    (lineage,) = json.loads(each_cli(f"inspect {output} --json"))["lineage"]
    assert (lineage["version"], lineage["batch_id"], lineage["settings"]["prior"]) == (2, "first", 1)
    assert [file["name"] for file in lineage["input"]["files"]] == ["day=1/part.parquet"]
    assert "/m, version 2\n" in each_cli(f"inspect {output}")
    distenc.Files("in").write(output, overwrite=True)
    assert "no output with a lineage" in each_cli.fails(f"inspect {output}")
