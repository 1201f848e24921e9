"""The flags for a refresh, several half-lives, and counts."""

import json
from pathlib import Path

import pytest

import distenc
from tests.support import oracle, samples
from tests.support.commands import values, write
from tests.support.oracle import assert_close


def test_counts_through_a_schedule_with_an_empty_night(each_cli):
    table = samples.table(0)
    times = table["t"].to_numpy()
    for name, rows in {"first": table.filter(times < 10), "none": table[:0], "last": table.filter(times >= 20)}.items():
        write(f"{name}.parquet", rows)
    Path("job.toml").write_text(
        'model = "m"\nencoder = "count"\ncolumns = ["shop", "city+size"]\norder_by = "t"\nrefresh = 10\n'
        'half_life = ["none", 4]\noutputs = ["count", "share"]'
    )
    each_cli("fit first.parquet --config job.toml")
    each_cli("update none.parquet --config job.toml --batch-id 1 --until 20")
    assert "Clock: 20" in each_cli("inspect m")
    each_cli("transform last.parquet --config job.toml --output served --report report.json")
    encoder = distenc.load("m")
    each_cli("update last.parquet --config job.toml --batch-id 2 --output trained")

    last = table.filter(times >= 20)
    assert_close(values("served", encoder), oracle.scoring_values(encoder, table.filter(times < 10), last, 20))
    trained = oracle.training_values(encoder, table.filter((times < 10) | (times >= 20)))
    assert_close(values("trained", encoder), trained[:, times[(times < 10) | (times >= 20)] >= 20])
    assert json.loads(Path("report.json").read_text())["keys"]["shop"]["missing_share"] > 0


def test_inspect_shows_the_prior_of_each_half_life(cli):
    write("in.parquet", {"k": ["a", "a"], "y": [0, 1], "t": [0, 1]})
    cli("fit in.parquet --model m --columns k --target y --order-by t --half-life None,1 --prior 'Visible(0.5)'")
    facts = json.loads(cli("inspect m --json"))
    assert (facts["settings"]["prior"], facts["settings"]["half_life"]) == ("visible(0.5)", [None, 1])
    assert facts["prior"] == {"y+none": 0.5, "y+1": pytest.approx(2 / 3)}


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("fit in.parquet --model n --columns k", "Missing option '--target'"),
        (
            "fit in.parquet --model n --columns k --encoder count --target y",
            "--target does not apply to --encoder count",
        ),
        ("fit in.parquet --model n --columns k --encoder count --crosses 2", "--crosses does not apply"),
        ("fit in.parquet --model n --columns k --target y --refresh-offset 1", "--refresh-offset needs --refresh"),
        ("fit in.parquet --model n --columns k --target y --prior 'visible(x)'", "--prior must be a number"),
        ("update in.parquet --model m --batch-id 1 --until soon", "--until must be a number"),
        ("update in.parquet --model m --batch-id 1 --refresh 5", "differ in"),
        ("update next.parquet --model m --batch-id 1 --output out", "in a period that the model has closed"),
    ],
)
def test_refusals(cli, line, message):
    write("in.parquet", {"k": ["a"], "y": [0], "t": [0]})
    write("next.parquet", {"k": ["a"], "y": [0], "t": [9]})
    cli("fit in.parquet --model m --columns k --encoder count --order-by t --refresh 10")
    assert message in cli.fails(line)
