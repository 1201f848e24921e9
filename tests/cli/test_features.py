"""The flags for outputs, targets, weights, parents, bins and crosses."""

import json
from pathlib import Path

import numpy as np
import pyarrow as pa
import pytest

import distenc
from tests import oracle, samples
from tests.cli.commands import write
from tests.cli.test_jobs import values
from tests.oracle import assert_close
from tests.test_crosses import planted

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
        ("--outputs mean,median", "Each of outputs"),
        ("--weight user", "'user'"),
    ],
)
def test_errors(cli, flags, message):
    write("in.parquet", samples.table(0))
    assert message in cli.fails(f"fit in.parquet --model m --columns age --target y {flags}")
