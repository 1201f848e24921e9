"""The flags for outputs, targets, weights, parents, bins, crosses and times."""

import datetime as dt
import json
from pathlib import Path

import numpy as np
import pyarrow as pa
import pytest

import distenc
from tests.support import oracle, samples
from tests.support.commands import values, write
from tests.support.oracle import assert_close
from tests.support.planted import planted

CONFIG = """
model = "m"
columns = ["user", "city+age", "city"]
target = ["kind", "answer"]
order_by = ["day", "t"]
prior = "visible"
weight = "w"
outputs = ["mean", "Share"]
bins.age = [18, 40.5]
parents."city+age" = "city"
target_type.kind = "multiclass"
classes.kind = ["it's a van", "bus", "car"]
positive.answer = "no"
"""
CROSS = ("city", samples.AGE)
ENCODER = distenc.CatBoostEncoder(
    ["user", CROSS, "city"], ["kind", "answer"], order_by=["day", "t"], prior="visible", weight="w",
    outputs=["mean", "share"], parents={CROSS: "city"}, target_type={"kind": "multiclass"},
    classes={"kind": ["it's a van", "bus", "car"]}, positive={"answer": "no"},
)  # fmt: skip


@pytest.mark.parametrize("suffix", ["parquet", "csv"])
def test_fit_update_and_transform(cli, suffix):
    train = samples.table(0)
    is_new = np.array(train["day"]) == 2
    for name, rows in {"old": train.filter(~is_new), "new": train.filter(is_new)}.items():
        rows.to_pandas().to_csv(f"{name}.csv", index=False) if suffix == "csv" else write(f"{name}.parquet", rows)
    Path("job.toml").write_text(CONFIG)
    cli(f"fit old.{suffix} --config job.toml")
    cli(f"update new.{suffix} --config job.toml --batch-id 2 --output trained --report report.json")
    cli(f"transform new.{suffix} --model m --output scored")
    assert_close(values("trained", ENCODER), oracle.training_values(ENCODER, train)[:, is_new])
    assert_close(values("scored", ENCODER), oracle.scoring_values(ENCODER, train, train)[:, is_new])

    old, new = (train.filter(rows).to_pandas() for rows in (~is_new, is_new))
    report = json.loads(Path("report.json").read_text())["keys"]
    assert report["user"]["unseen_share"] == (~new["user"].isin(old.dropna(subset="kind")["user"])).mean()
    assert report["city+age_bin"]["missing_share"] == new[["city", "age"]].isna().any(axis=1).mean()
    assert json.loads(cli("inspect m --json"))["keys"]["user"]["outputs"] == ENCODER.output_columns[:6]
    assert "differ in weight" in cli.fails(f"transform new.{suffix} --model m --output other --weight t")


@pytest.mark.parametrize(
    ("flags", "given"),
    [
        ("--label-delay 20h --half-life 2d", {"label_delay": "20h", "half_life": "2d"}),
        ("--label-time known", {"label_time": "known"}),
    ],
)
def test_daily_updates_with_late_labels_equal_one_backfill(each_cli, cli, flags, given):
    """In CSV files, of which the second knows no label."""
    train = samples.table(0).select(["city", "y", "day", "row"]).to_pandas()
    train["t"] = [dt.datetime(2024, 1, 1 + day, row % 24) for day, row in zip(train["day"], train["row"], strict=True)]
    train["known"] = (train["t"] + train["row"] % 5 * dt.timedelta(hours=9)).where(train["day"] != 1)
    train["y"] = train["y"].where(train["day"] != 1)
    encoder = distenc.CatBoostEncoder(["city"], "y", order_by="t", prior="visible", **given)
    expected = oracle.training_values(encoder, pa.Table.from_pandas(train))
    for day, rows in train.groupby("day"):
        rows.to_csv(f"{day}.csv", index=False)
        command = f"update --batch-id {day}" if day else "fit --columns city --target y --order-by t --prior visible"
        each_cli(f"{command} {day}.csv --model m --output out{day} {flags}")
        assert_close(values(f"out{day}", encoder), expected[:, rows["row"]])
    known = train["known"] if "label_time" in given else train["t"] + dt.timedelta(hours=20)
    assert json.loads(cli("inspect m --json"))["waiting_labels"] == train["y"][known > train["t"].max()].count()


def test_crosses(each_cli):
    write("in.parquet", pa.Table.from_pandas(planted(0)))
    flags = "--model m --columns a,b,c,d,e,f --target y --crosses 1"
    each_cli(f"fit in.parquet {flags}")
    each_cli(f"update in.parquet {flags} --batch-id again")
    assert distenc.load("m").columns == [*"abcdef", ("a", "b")]


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("--bins age=young", "--bins needs numbers"),
        ("--bins t=1", "'t', which is in no key"),
        ("--parents age=city", "'city', which is not a key"),
        ("--outputs mean,median", "Each of --outputs"),
        ("--bins age=1 --bins age=2", "'age' is given as both"),
        ("--order-by t --label-delay 7d", "Give a number"),
        ("--encoder target --half-life 3", "--half-life does not apply"),
        ("--weight user", "'user'"),
    ],
)
def test_errors(cli, flags, message):
    write("in.parquet", samples.table(0))
    assert message in cli.fails(f"fit in.parquet --model m --columns age --target y {flags}")
