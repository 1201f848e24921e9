"""Histories, `[[encoders]]` and `tune` on the command line."""

import json
from pathlib import Path

import pandas as pd
import pyarrow as pa
import pyarrow.csv
import pytest
import tomli_w

import distenc
from distenc import internal
from distenc.cli.tuning import as_config
from tests.support import feature_sets, planted, samples
from tests.support.commands import values, write
from tests.support.oracle import assert_close

CONFIG = """
model = "model"

[[encoders]]
encoder = "count"
columns = ["shop", "user"]
order-by = "t"
half_life = ["none", 5]

[[encoders]]
columns = ["user", "city+shop"]
target = "y"
order_by = "t"
label_time = "known"
outputs = ["mean", "count"]

[[encoders]]
encoder = "history"
columns = ["city+shop", "user"]
values = "age"
order_by = "t"
outputs = ["ratio", "since"]

[[encoders]]
columns = "user"
target = "answer"
order_by = "t"
prior = 0.5
prefix = "p_"
"""
TABLE = samples.timed_table(0, 60)
FRAME = planted.drifting_log()
HISTORY = "--encoder history --columns k --values v --order-by t --outputs ratio,since"


@pytest.mark.parametrize("each_cli", ["pandas", "spark"], indirect=True)
def test_one_config_runs_a_feature_sets_schedule(each_cli):
    cli, features, is_early = each_cli, feature_sets.timed(), TABLE["t"].to_numpy() < 20
    Path("job.toml").write_text(CONFIG)
    write("history.parquet", TABLE.filter(pa.array(is_early)))
    write("day.parquet", TABLE.filter(pa.array(~is_early)))
    cli("fit history.parquet --config job.toml")
    cli("update day.parquet --config job.toml --batch-id 1 --output train.parquet --report report.json")
    cli("transform day.parquet --config job.toml --output scored.parquet")
    assert_close(values("train.parquet", features), feature_sets.training_values(features, TABLE)[:, ~is_early])
    assert_close(values("scored.parquet", features), feature_sets.scoring_values(features, TABLE, TABLE)[:, ~is_early])
    assert list(json.loads(Path("report.json").read_text())["keys"]) == ["shop", "user", "city+shop"]
    facts = json.loads(cli("inspect model --json"))
    assert [one["encoder"] for one in facts["settings"]["encoders"]] == ["count", "catboost", "history", "catboost"]
    assert facts["encoders"][2]["keys"]["user"]["outputs"] == ["user_age_ratio", "user_since"]
    assert cli("inspect model").count("Encoder: ") == 4


@pytest.mark.parametrize(
    ("command", "old", "new", "message"),
    [
        ("fit --prefix a_ --overwrite", "", "", "--prefix belongs within each"),
        ("fit --overwrite", 'values = "age"', "", "Missing option '--values'"),
        ("fit --overwrite", "prior =", "output =", "[[encoders]] has the unknown setting 'output'"),
        ("fit --overwrite", "prior = 0.5", "smoothing = [1, 2]", "2 values of smoothing, for 1 keys"),
        ("transform --output out", "prior = 0.5", "prior = 0.4", "differ in prior"),
        ("transform --output out", CONFIG[CONFIG.rindex("[[") :], "", "lists 3 encoders, and the model has 4"),
    ],
    ids=range(6),
)
def test_refusals(cli, command, old, new, message):
    Path("job.toml").write_text(CONFIG)
    write("rows.parquet", TABLE)
    cli("fit rows.parquet --config job.toml --output train")
    Path("job.toml").write_text(CONFIG.replace(old, new))
    assert message in cli.fails(f"{command} rows.parquet --config job.toml")


def test_a_history_of_csv_files(cli):
    Path("rows.csv").write_text("k;t;v\na;2025-03-01 10:00;1,5\na;2025-03-01 10:01;4,5\n")
    Path("new.csv").write_text("k;t;v\na;2025-03-01 11:01;6\na;;\n")
    cli(f"fit rows.csv --model model {HISTORY} --decimal ,")
    cli("transform new.csv --model model --output scored.parquet --decimal ,")
    assert_close(pd.read_parquet("scored.parquet")[["k_v_ratio", "k_since"]], [[2, 3600], [None, None]])
    Path("new.csv").write_text("k,v\na,6\n")
    assert "no column 't'" in cli.fails("transform new.csv --model model --output again.parquet")


def test_forget_takes_no_value_from_the_config_of_a_history(cli):
    Path("job.toml").write_text('encoder = "history"\ncolumns = "k"\nvalues = "v"\norder_by = "t"')
    Path("names.txt").write_text("a")
    write("rows.parquet", {"k": ["a", "v"], "t": [1, 2], "v": [1, 2]})
    cli("fit rows.parquet --model model --config job.toml")
    cli("forget model --column k --values-file names.txt --config job.toml")
    assert distenc.load("model").table("k")["k"].tolist() == ["v"]


@pytest.mark.parametrize("learner", ["", "--learner sklearn.linear_model.Ridge --beside x"])
def test_tune_prints_its_table_and_writes_a_config_for_fit(cli, learner):
    pa.csv.write_csv(pa.table(FRAME), "rows.csv")
    Path("job.toml").write_text(
        'model = "model"\noutput = "train"\ncolumns = ["steady", "moody", "noise"]\ntarget = "y"'
    )
    line = f"tune rows.csv --config job.toml --order-by t --key-types moody=int {learner} --output tuned.toml"
    printed = cli(line)
    assert ["moody", "30"] in [row.split()[:2] for row in printed.splitlines() if row.endswith("yes")]
    assert ("no encoding" in printed) == bool(learner)
    assert "exists" in cli.fails(line)
    cli("fit rows.csv --config tuned.toml")
    assert {"steady_te", "moody_te"} <= set(pd.read_parquet("train")) - {"noise_te"}
    assert distenc.load("model").transform_row({"steady": "7", "moody": 1})


def test_tune_fails_if_nothing_helps_or_the_learner_is_unknown(cli):
    write("rows.parquet", FRAME)
    line = "tune rows.parquet --columns noise --target x --order-by t --output tuned.toml"
    assert "No setting beats no encoding" in cli.fails(line)
    assert "--learner 'nowhere.Tree' cannot be made" in cli.fails(f"{line} --learner nowhere.Tree")
    assert not Path("tuned.toml").exists()


@pytest.mark.parametrize(("seed", "features"), list(enumerate(samples.FEATURES)))
def test_a_written_config_gives_the_same_encoders(cli, seed, features):
    first = samples.timed("refresh-known-half-lives", features, seed)
    second = distenc.TargetEncoder(
        ["a+b", distenc.Binned("age", quantiles=3)], "y", fold_by="row", prefix='"', prior=distenc.Visible(1)
    )
    second.smoothing = dict(zip(second.columns, [distenc.Sigmoid(2, 1), 0.25], strict=True))
    write("rows.parquet", TABLE.append_column("a+b", TABLE["shop"]))
    for encoder in (distenc.FeatureSet([first, second]), samples.SCHEMES["shuffled"]()):
        Path("job.toml").write_text(tomli_w.dumps(as_config(encoder)))
        cli("fit rows.parquet --model model --config job.toml --overwrite")
        assert internal.recipes_of(distenc.load("model")) == internal.recipes_of(encoder)
