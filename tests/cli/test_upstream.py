"""Noticing what went wrong upstream: other rows under a held id, a clock that jumps, and late rows."""

import datetime
import json
import os
from pathlib import Path

import numpy as np
import pyarrow as pa
import pytest

import distenc
from distenc.cli import engines
from tests.support import oracle, samples
from tests.support.commands import STRICT, day, read, tree, values, write
from tests.support.engines import Pandas
from tests.support.oracle import assert_close

AS_TEXT = "--key-types user=text"


def report():
    return json.loads(Path("report.json").read_text())


def hourly(first_day, days, *more_times):
    start = datetime.datetime(2025, 3, first_day)
    times = [start + datetime.timedelta(hours=hour) for hour in range(24 * days)] + list(more_times)
    return {"k": ["a"] * len(times), "y": [1] * len(times), "t": times}


@pytest.mark.parametrize(
    ("change", "is_other"),
    [
        ({}, False),
        ({"k": ["b", "a"], "y": [1, 0], "t": [2, 1]}, False),
        ({"y": [1, 0]}, True),
        ({"y": [0, 1.000001]}, True),
        ({"k": ["a", "c"]}, True),
        ({"t": [1, 3]}, True),
    ],
)
def test_a_held_batch_with_other_rows_fails(cli, change, is_other):
    rows = {"k": ["a", "b"], "y": [0, 1], "t": [1, 2]}
    write("0.parquet", day(0))
    write("1.parquet", rows)
    cli(f"fit 0.parquet --model m {STRICT}")
    cli(line := "update 1.parquet --model m --batch-id 1 --report report.json")
    write("1.parquet", rows | change)
    os.utime("1.parquet", (0, 0))
    before = tree("m")
    assert "pass --replace" in cli.fails(line) if is_other else "is unchanged" in cli(line)
    assert (report()["status"], tree("m")) == ("failed" if is_other else "done", before)


def test_an_unchanged_retry_starts_no_engine_and_a_vanished_input_does_not_fail_it(cli, monkeypatch):
    write("0.parquet", day(0))
    cli(f"fit 0.parquet --model m {STRICT}")
    cli(line := "update 0.parquet --model m --batch-id 1")
    monkeypatch.setattr(engines, "started", None)
    assert (cli(line), cli.warned) == ("The model holds batch '1' already, and is unchanged.\n", "")
    Path("0.parquet").unlink()
    cli(line)
    assert "is unknown: There is no file" in cli.warned


def test_a_row_that_is_years_ahead(each_cli):
    write("history.parquet", hourly(1, 7))
    write("bad.parquet", hourly(8, 1, datetime.datetime(2052, 3, 8)))
    write("good.parquet", hourly(8, 5))
    each_cli(f"fit history.parquet --model m {STRICT}")
    before = tree()
    line = "update bad.parquet --model m --batch-id 8"
    error = each_cli.fails(f"{line} --max-gap 3d --output out")
    assert "no row between 2025-03-08 23:00:00 and 2052-03-08 00:00:00, and 1 row moves the clock" in error
    assert tree() == before
    each_cli(f"{line} --report report.json")
    assert "1 row moves the clock" in each_cli.warned
    assert "--replace" in report()["warnings"][0]
    each_cli("update good.parquet --model m --batch-id 8 --replace --max-gap 1h")
    assert "Latest row: t=2025-03-12 23:00:00" in each_cli("inspect m")


@pytest.mark.parametrize(
    ("settings", "batch", "moving"),
    [
        ("", hourly(8, 20), None),
        ("", hourly(28, 1), None),
        ("", hourly(8, 1, datetime.datetime(2025, 3, 12)), None),
        ("", hourly(8, 1, datetime.datetime(2031, 1, 1), datetime.datetime(2099, 1, 1)), "2 rows move"),
        ("--refresh 1d", hourly(8, 0, datetime.datetime(2031, 1, 1)), "1 row moves"),
    ],
)
def test_only_few_rows_beyond_a_long_gap_get_a_warning(cli, settings, batch, moving):
    write("history.parquet", hourly(1, 7))
    write("batch.parquet", batch)
    cli(f"fit history.parquet --model m {STRICT} {settings}")
    cli("update batch.parquet --model m --batch-id 8")
    assert moving in cli.warned if moving else not cli.warned


def test_a_fit_that_one_row_would_wipe_needs_max_gap(cli):
    write("history.parquet", hourly(1, 7, datetime.datetime(2052, 3, 8)))
    line = f"fit history.parquet --model m {STRICT} --half-life 1d"
    assert "If the gap is real, give --max-gap" in cli.fails(f"{line} --max-gap 3d")
    assert "Fitted version 1" in cli(f"{line} --max-gap 10000d")


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("--max-gap 3", "a duration, such as 3d"),
        ("--max-gap 0d", "above 0"),
        ("--max-gap soon", "--max-gap must be"),
        ("--max-gap 3d --until 2052-03-09", "--until moves the clock to 2052-03-09"),
        ("--prune-below nan", "--prune-below"),
    ],
)
def test_refusals(cli, flags, message):
    write("history.parquet", hourly(1, 7))
    write("batch.parquet", hourly(8, 1))
    cli(f"fit history.parquet --model m {STRICT} --refresh 1d")
    assert message in cli.fails(f"update batch.parquet --model m --batch-id 8 {flags}")
    cli("update batch.parquet --model m --batch-id 8 --max-gap 3d --until 2025-03-12")


@pytest.mark.parametrize(
    "settings",
    ["--order-by t,user", "--order-by t --refresh 5 --label-delay 3 --half-life 4", "--order-by t --label-delay 9"],
)
def test_late_rows_count_and_get_null(each_cli, settings):
    rows = samples.table(0)
    times = rows["t"].to_numpy()
    is_history = (times < 20) & (np.arange(len(rows)) % 4 > 0)
    write("history.parquet", history := rows.filter(pa.array(is_history)))
    write("batch.parquet", rows.filter(pa.array(~is_history)))
    engine, each_cli.engine = each_cli.engine, None
    each_cli(f"fit history.parquet --model m --columns shop,city+size --target y --prior 0.5 {settings} {AS_TEXT}")
    each_cli.engine = engine
    line = f"update batch.parquet --model m --batch-id 1 --output out --report report.json {AS_TEXT}"
    assert "--late-rows count" in each_cli.fails(line)
    each_cli(f"{line} --late-rows count")

    encoder = distenc.load("m")
    order = [name for name in ("t", "user") if name in settings]
    latest = (19,) if "refresh" in settings else max(zip(*history.select(order).to_pydict().values(), strict=True))
    is_late = np.array([row <= latest for row in zip(*rows.select(order).to_pydict().values(), strict=True)])
    expected = np.where(is_late, np.nan, oracle.training_values(encoder, rows))[:, ~is_history]
    assert_close(values("out", encoder), expected)
    assert_close(Pandas().score(encoder, rows), oracle.scoring_values(encoder, rows, rows))
    assert report()["late_rows"] == np.count_nonzero(is_late & ~is_history) > 0
    assert f"{report()['late_rows']} rows are behind" in each_cli.warned


def test_a_batch_of_csv_in_which_every_row_is_late(cli):
    Path("history.csv").write_text("k,y,t\na,1,2025-03-01\na,1,2025-03-09\n")
    Path("late.csv").write_text("k,y,t\na,0,2025-03-02\n")
    cli(f"fit history.csv --model m {STRICT} --label-delay 2d --half-life 1h")
    cli("update late.csv --model m --batch-id 1 --output out.parquet --late-rows count")
    assert (read("out.parquet")["k_te"].to_pylist(), distenc.load("m").table("k")["count"].tolist()) == ([None], [2])


def test_a_changed_label_is_noticed_beside_a_far_heavier_category(cli):
    """Under this half-life, a weight at 63 is held as 2**63, and one at 65 as 2."""
    write("0.parquet", day(0))
    write("1.parquet", rows := {"k": ["a", "b"], "y": [1, 0], "t": [63, 65]})
    write("2.parquet", {"k": ["b"], "y": [1], "t": [66]})
    cli(f"fit 0.parquet --model m {STRICT} --half-life 1")
    for number in (1, 2):
        cli(f"update {number}.parquet --model m --batch-id {number} --output out{number}")
    write("1.parquet", rows | {"y": [1, 1]})
    line = "update 1.parquet --model m --batch-id 1"
    assert "pass --replace" in cli.fails(line)
    assert "exists already" in cli.fails(f"{line} --replace --output out2")
    assert "out of date: 2\n" in cli(f"{line} --replace --output out1")


def test_an_until_far_ahead_and_the_pruning_that_follows_reach_the_report(cli):
    write("history.parquet", hourly(1, 7))
    write("batch.parquet", hourly(8, 1))
    cli(f"fit history.parquet --model m {STRICT} --refresh 1d --half-life 1d")
    line = "update batch.parquet --model m --batch-id 8 --prune-below 0.001 --report report.json"
    cli(f"{line} --until 2052-03-09")
    assert [warning.split()[0] for warning in report()["warnings"]] == ["--until", "--prune-below"]
    cli(f"{line} --until 2025-03-09 --replace")
    assert (report()["warnings"], distenc.load("m").table("k")["count"].tolist()) == ([], [8 * 24])
