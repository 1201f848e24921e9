"""Replacing a batch, going back, and what the folder keeps for that."""

import json
import shutil
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pytest

import distenc
from distenc.stats import statistics
from tests.storage.test_model_folders import SAVED, SAVED_ROWS
from tests.support import oracle, samples
from tests.support.commands import STRICT, day, read, tree, values, write
from tests.support.engines import Pandas
from tests.support.oracle import assert_close


def in_days(rows):
    """Five batches, of nine times each."""
    return [rows.filter(pa.array(rows["t"].to_numpy() // 9 == number)) for number in range(5)]


def counts(model="m", version=None):
    return distenc.load(model, version=version).table("k").iloc[:, 1].tolist()


def run_days(cli, days, flags=""):
    for number in range(days + 1):
        write(f"{number}.parquet", day(0) | {"t": [number]})
    cli(f"fit 0.parquet --model m {STRICT}")
    for number in range(1, days + 1):
        cli(f"update {number}.parquet --model m --batch-id d{number} {flags.format(number)}")


@pytest.mark.smoke
def test_a_replaced_batch_gives_the_model_and_the_values_of_a_replay(each_cli):
    rows = samples.timed_table(0)
    rows = rows.set_column(rows.schema.get_field_index("known"), "known", pc.coalesce(rows["known"], rows["t"]))
    days = in_days(rows)[:4]
    wrong = days[2].set_column(rows.schema.get_field_index("y"), "y", pc.add(days[2]["y"], 9))[1:]
    for name, batch in enumerate([days[0], days[1], wrong, days[3]]):
        write(f"{name}.parquet", batch)
    engine, each_cli.engine = each_cli.engine, None
    each_cli("fit 0.parquet --model m --columns user,city+shop --target y --order-by t --prior 0.5 --label-time known")
    for name in (1, 2, 3):
        each_cli(f"update {name}.parquet --model m --batch-id {name} --output out{name}")
        Path(f"{name}.parquet").unlink()
    write("right.parquet", days[2])
    each_cli.engine = engine
    said = each_cli("update right.parquet --model m --batch-id 2 --replace --output out2 --report report.json")

    assert "Replaced batch '2' in version 5" in said
    assert "out of date: 3\n" in said
    assert json.loads(Path("report.json").read_text())["outdated"] == ["3"]
    encoder, right = distenc.load("m"), pa.concat_tables(days)
    assert encoder.batches_ == ["1", "2", "3"]
    assert_close(Pandas().score(encoder, rows), oracle.scoring_values(encoder, right, rows))
    start = len(days[0]) + len(days[1])
    assert_close(values("out2", encoder), oracle.training_values(encoder, right)[:, start : start + len(days[2])])


@pytest.mark.parametrize(
    ("settings", "nightly"),
    [
        ("--order-by t --half-life 3,1 --refresh 9 --label-delay 11", "--prune-below 0.05 --until {until}"),
        ("--order-by t --half-life 3 --outputs mean,variance", "--prune-below 0.05 --broadcast-rows 0"),
        ("--encoder target --smoothing auto --weight w", "--broadcast-rows 70 --keep-batches 3"),
    ],
)
def test_replacing_equals_a_replay_under_any_settings(cli, monkeypatch, settings, nightly):
    monkeypatch.setattr(statistics, "ROWS_PER_PART", 32)
    rows = samples.table(0, 90)
    days = in_days(rows)
    write("history.parquet", pa.concat_tables([days[0], days[1]]))
    batches = {"a": days[2], "b": days[3], "empty": days[3][:0], "c": days[4], "wrong": days[3][5:]}

    def update(model, name, batch_id, until, flags=""):
        write(f"{name}.parquet", batches[name])
        cli(f"update {name}.parquet --model {model} --batch-id {batch_id} {nightly.format(until=until)} {flags}")

    for model, second in {"replayed": "b", "replaced": "wrong"}.items():
        cli(f"fit history.parquet --model {model} --columns user,city+shop --target y {settings}")
        for number, name in enumerate(["a", second, "empty", "c"]):
            update(model, name, number, 27 + 9 * number, "--allow-empty")
    update("replaced", "b", 1, 36, "--replace")
    assert_close(*(Pandas().score(distenc.load(model), rows) for model in ("replaced", "replayed")))


def test_outdated_outputs_are_listed_until_they_are_renewed(cli):
    run_days(cli, 3, "--output out/{}")
    write("4.parquet", day(0) | {"t": [4]})
    cli("update 4.parquet --model m --batch-id d4")
    write("1.parquet", day(0, label=1) | {"t": [1]})
    assert "out of date: d1, d2, d3\n" in cli("update 1.parquet --model m --batch-id d1 --replace")
    for number, left in {1: ["d2", "d3"], 2: ["d3"], 3: []}.items():
        cli(line := f"update {number}.parquet --model m --batch-id d{number} --replace --output out/{number}")
        assert json.loads(cli("inspect m --json"))["outdated"] == left
    assert read("out")["k_te"].to_pylist() == [1 / 2, 2 / 3, 2 / 4]
    before = tree("m")
    assert "has not changed" in cli(line)
    assert tree("m") == before


def test_old_versions_are_thin_and_still_open(cli):
    run_days(cli, 16, "--keep-batches 6")
    facts = json.loads(cli("inspect m --json"))
    assert facts["versions"] == list(range(4, 18))
    assert facts["replaceable"] == [f"d{number}" for number in range(11, 17)]
    assert len(list(Path("m/tables").iterdir())) == 3
    assert [counts(version=version) for version in facts["versions"]] == [[version] for version in range(4, 18)]
    assert "lacks the statistics of batch 'd10'" in cli.fails("update 10.parquet --model m --batch-id d10 --replace")
    assert "a copy of version 5" in cli("rollback m --before-batch d5")
    assert "neither the statistics" in cli.fails("rollback m --before-batch d1")


def test_a_rollback_reaches_past_the_versions_and_keeps_earlier_batches_replaceable(cli):
    run_days(cli, 5, "--keep-versions 2")
    assert cli("rollback m --before-batch d3").endswith("in order: d3, d4, d5\n")
    write("1.parquet", day(1))
    cli("update 1.parquet --model m --batch-id d1 --replace")
    assert (counts(), distenc.load("m").batches_) == ([4], ["d1", "d2"])
    cli("rollback m --before-batch d2")
    assert counts() == [3]


def test_without_batches_nothing_more_is_kept(cli):
    run_days(cli, 4, "--keep-batches 0")
    assert (Path("m/batches").exists(), len(list(Path("m/tables").iterdir()))) == (False, 5)
    assert "no batch 'd9' to replace" in cli.fails("update 1.parquet --model m --batch-id d9 --replace")


def test_damaged_statistics_are_named_and_can_be_given_up(cli):
    run_days(cli, 2)
    for file in Path("m/batches").glob("000002-*/0/*"):
        file.write_bytes(b"")
    assert "--keep-batches 0" in cli.fails("update 1.parquet --model m --batch-id d1 --replace")
    cli("update 1.parquet --model m --batch-id d3 --keep-batches 0")
    assert counts() == [4]


@pytest.mark.parametrize("format_", [1, 2])
def test_a_folder_of_an_earlier_format_takes_every_command(cli, format_):
    shutil.copytree(SAVED / f"format-{format_}", "m")
    before = sum(counts())
    write("rows.parquet", SAVED_ROWS | {"t": [5, 6, 7, 8]})
    write("fewer.parquet", pa.table(SAVED_ROWS | {"t": [5, 6, 7, 8]})[1:])
    assert "added by release 0.1" in cli.fails("update rows.parquet --model m --batch-id second --replace")
    cli("update rows.parquet --model m --batch-id third --prune-below 0.001 --max-gap 2")
    cli("update fewer.parquet --model m --batch-id third --replace")
    assert sum(counts()) == before + 3
    cli("forget m --column k --values b")
    cli("rollback m --before-batch third")
    assert distenc.load("m").table("k")["k"].tolist() == ["a"]
    assert distenc.load("m", version=1).prior_ == distenc.load(SAVED / f"format-{format_}").prior_


@pytest.mark.costly
def test_ninety_nights_take_no_more_room_than_fourteen_whole_versions(cli):
    random = np.random.default_rng(0)
    write("history.parquet", {"k": np.arange(20_000), "y": random.random(20_000), "t": np.zeros(20_000, int)})
    cli(f"fit history.parquet --model m {STRICT}")
    whole = sum(map(len, tree("m").values()))
    for night in range(1, 91):
        write("night.parquet", {"k": random.integers(20_000, size=500), "y": random.random(500), "t": [night] * 500})
        cli(f"update night.parquet --model m --batch-id {night}")
    assert sum(map(len, tree("m").values())) < 14 * whole


def test_a_stored_nightly_folder_opens_whole_and_goes_on(cli):
    """Its rows were `a` and `b`, with the label 1, at each time from 0 to 4. Then `b` was forgotten."""
    shutil.copytree(SAVED / "nightly-3", "m")
    assert [counts(version=version) for version in range(1, 7)] == [[1], [2], [3], [4], [5], [5]]
    write("2.parquet", day(2) | {"t": [2] * 4})
    cli("update 2.parquet --model m --batch-id 2 --replace")
    assert distenc.load("m").table("k")[["count", "sum"]].values.tolist() == [[8, 4]]
    assert "version 3" in cli(f"inspect {SAVED / 'output-3'}")
