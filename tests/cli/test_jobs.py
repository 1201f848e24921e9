"""What the commands compute and say."""

import json
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import distenc
from distenc.cli import console, main
from tests.support import oracle, samples
from tests.support.commands import STRICT, day, read, tree, values, write
from tests.support.engines import Pandas
from tests.support.oracle import assert_close


@pytest.mark.smoke
def test_fit_update_and_transform(each_cli):
    """The order is a column that only the folder names hold."""
    train = samples.table(0)
    days = [train.filter(np.array(train["day"]) == number) for number in range(3)]
    for folder, rows in zip(["history/day=0", "history/day=1", "new/day=2"], days, strict=True):
        write(f"{folder}/rows.parquet", rows.drop_columns("day"))
    write("test.parquet", test := samples.table(1))
    Path("job.toml").write_text('model = "m"\ncolumns = ["user", "city+shop"]\ntarget = "y"\nprior = "visible"')
    each_cli("fit history --config job.toml --order-by day,t --output first --partition-by day")
    each_cli("update new/day=2 --config job.toml --batch-id 2 --output second --report update.json")
    each_cli("transform test.parquet --config job.toml --output scored")

    encoder = distenc.CatBoostEncoder(["user", ("city", "shop")], "y", order_by=["day", "t"], prior="visible")
    expected = oracle.training_values(encoder, train)
    assert_close(values("first", encoder), expected[:, np.array(train["day"]) < 2])
    assert_close(values("second", encoder), expected[:, days[2]["row"]])
    assert_close(values("scored", encoder), oracle.scoring_values(encoder, train, test))

    rows = train.to_pandas()
    new, known = rows[rows["day"] == 2], rows[rows["y"].notna()]
    report = json.loads(Path("update.json").read_text())
    assert (report["status"], report["version"], report["rows"]) == ("done", 2, len(new))
    assert report["keys"]["user"] == {
        "categories": known["user"].nunique(),
        "unseen_share": (~new["user"].isin(known[known["day"] < 2]["user"])).mean(),
        "missing_share": 0,
    }
    assert report["keys"]["city+shop"]["missing_share"] == new[["city", "shop"]].isna().any(axis=1).mean()


@pytest.mark.parametrize(
    ("flags", "expected"),
    [
        (
            "--shuffle-by row --seed 3 --smoothing 'Sigmoid(3, 2)'",
            lambda: {"order_by": distenc.Shuffled("row", 3), "smoothing": distenc.Sigmoid(3, 2)},
        ),
        ("--smoothing auto --prior 0.25 --min-count 3", lambda: {"smoothing": "auto", "prior": 0.25, "min_count": 3}),
        (
            "--encoder target --folds 3 --fold-by user,t --seed 1",
            lambda: {"folds": 3, "fold_by": ["user", "t"], "seed": 1},
        ),
        ("--order-by day --order-by t,row", lambda: {"order_by": ["day", "t", "row"]}),
        (
            "--encoder target --fold-column day --unseen null --missing null",
            lambda: {"fold_column": "day", "unseen": "null", "missing": "null"},
        ),
    ],
)
def test_flags_are_the_parameters(cli, flags, expected):
    write("in.parquet", train := samples.table(0))
    cli(f"fit in.parquet --model m --columns city --target y --prefix p_ --output out.parquet {flags}")
    class_ = distenc.TargetEncoder if "target" in flags else distenc.CatBoostEncoder
    encoder = class_(["city"], "y", prefix="p_", **expected())
    assert Path("out.parquet").is_file()
    assert_close(values("out.parquet", encoder), oracle.training_values(encoder, train))
    assert repr(distenc.load("m")) == repr(encoder.fit(Pandas().frame(train)))
    cli(f"update in.parquet --model m --batch-id again {flags}")


def test_rollback_and_replay(cli):
    for number in range(4):
        write(f"{number}.parquet", day(number, label=number == 2))
    cli(f"fit 0.parquet --model m {STRICT}")
    for number in (1, 2, 3):
        cli(f"update {number}.parquet --model m --batch-id d{number} --output out/{number}")
    assert cli("rollback m --before-batch d2").endswith("in order: d2, d3\n")
    assert "taken out already" in cli("rollback m --before-batch d2")
    assert "no batch 'd9'. Its batches: d1." in cli.fails("rollback m --before-batch d9")
    write("2.parquet", day(2))
    assert "--overwrite" in cli.fails("update 2.parquet --model m --batch-id d2 --output out/2")
    for number in (2, 3):
        replay = f"update {number}.parquet --model m --batch-id d{number} --output out/{number}"
        cli(f"{replay} --overwrite --keep-versions 2")
    assert read("out")["k_te"].unique().to_pylist() == [1 / 2, 1 / 4, 1 / 8]
    facts = json.loads(cli("inspect m --json"))
    assert (facts["versions"], facts["batches"], facts["labelled_rows"]) == ([6, 7], ["d1", "d2", "d3"], 15)
    assert len(list(Path("m/tables").iterdir())) == 2
    assert "Latest row: t=2\nBatches: d1, d2\nReplaceable from: d1\n" in cli("inspect m --model-version 6")
    assert "the model from before batch 'd1'" in cli("rollback m --before-batch d1")
    assert distenc.load("m").table("k")["count"].tolist() == [1]


def test_a_retry_changes_nothing(cli):
    write("0.parquet", day(0))
    write("1.parquet", day(1))
    cli(f"fit 0.parquet --model m {STRICT}")
    cli(line := "update 1.parquet --model m --batch-id 1 --output out --report report.json --overwrite")
    before = tree()
    assert "holds batch '1' already" in cli(line)
    assert tree() == before
    cli("update 1.parquet --model m --batch-id 1 --output other")
    assert (read("other"), tree("m")) == (read("out"), {name: before[name] for name in tree("m")})


def test_a_rollback_knows_what_it_cannot_list(cli):
    write("0.parquet", day(0))
    cli(fit := f"fit 0.parquet --model m {STRICT} --overwrite")
    cli("update 0.parquet --model m --batch-id 1")
    distenc.load("m").partial_fit(Pandas().frame(day(1))).save("m")
    cli("rollback m --before-batch 1")
    assert "without a batch id, are taken out too" in cli.warned
    cli(fit)
    assert "no batch '1'" in cli.fails("rollback m --before-batch 1")


def test_too_many_unseen_rows_publish_nothing(cli):
    write("0.parquet", day(0))
    write("1.parquet", day(2) | {"k": ["a", "a", None, "new"]})
    cli(f"fit 0.parquet --model m {STRICT} --unseen error")
    before = tree()
    for command in ("transform", "update --batch-id 1"):
        error = cli.fails(f"{command} 1.parquet --model m --output out --max-unseen 0.2 --report report.json")
        assert "'k' has an unseen category in 1 of 4 rows" in error
        report = json.loads(Path("report.json").read_text())
        assert (report["status"], report["keys"]["k"]["missing_share"]) == ("failed", 0.25)
        Path("report.json").unlink()
        assert tree() == before
    cli("update 1.parquet --model m --batch-id 1 --max-unseen 0.25")


def test_an_error_in_a_task_is_one_line_and_leaves_nothing(each_cli):
    write("new.parquet", {"k": ["b"]})
    distenc.MeanEncoder(["k"], "y", unseen="error").fit(Pandas().frame(day(0))).save("m")
    error = each_cli.fails("transform new.parquet --model m --output out")
    assert error.startswith("Error: Key 'k' holds a category that had no labelled row")
    assert sorted(path.name for path in Path().iterdir()) == ["m", "new.parquet"]


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("fit in.parquet --model n --columns k", "Missing option '--target'"),
        ("fit in.parquet --model n --columns K --target y", "no column 'K'. Did you mean 'k'?"),
        (f"fit in.parquet --model n {STRICT} --smothing 2", "--smoothing"),
        (f"fit in.parquet --model n {STRICT} --smoothing lots", "smoothing must be a number"),
        (f"fit in.parquet --model n {STRICT} --folds 3", "--folds does not apply to --encoder catboost"),
        (f"fit in.parquet --model n {STRICT} --shuffle-by t", "Give only one"),
        (f"fit in.parquet --model n {STRICT} --where 't > 1'", "--where needs --engine spark"),
        (f"fit in.parquet --model n {STRICT} --engine dask --master local", "--master needs --engine spark"),
        (f"fit in.parquet --model n {STRICT} --format orc", "needs --engine spark"),
        (f"fit in.parquet --model n {STRICT} --output out --partition-by day", "no column 'day'"),
        (f"fit in.parquet --model '' {STRICT}", "--model is empty"),
        (f"fit in.parquet --model n {STRICT} --engine spark --where 't > 1' --where ''", "--where is empty"),
        (f"fit none.parquet --model n {STRICT}", "no file or folder 'none.parquet'"),
        (f"fit in.parquet --model m {STRICT}", "Pass --overwrite"),
        (f"fit in.parquet --model m/tables {STRICT} --overwrite", "and no model"),
        (f"fit in.parquet --model n {STRICT} --output in.parquet --overwrite", "overlap"),
        (f"fit in.parquet --model n {STRICT} --output n/out", "overlap"),
        (f"fit in.parquet --model n {STRICT} --report in.parquet", "overlap"),
        ("update in.parquet --model m --batch-id 1 --report m/manifest-000001.json", "is no report"),
        ("update in.parquet --model m --batch-id 1 --report m/tables", "is no report"),
        ("update in.parquet --model m --batch-id 1 --max-unseen nan", "not NaN"),
        ("update in.parquet --model m --batch-id 1 --encoding klingon", "--encoding 'klingon' is unknown"),
        ("update in.parquet --model n --batch-id 1", "no saved model in 'n'"),
        ("update in.parquet --model m --batch-id ''", "batch id is empty"),
        ("update in.parquet --model m --batch-id 1 --output out", "not later than t=0"),
        ("update in.parquet --model m --batch-id 1 --smoothing 5", "differ in smoothing (1.0 and 5.0)"),
        ("update in.parquet --model m --batch-id 1 --encoder target", "differ in --encoder"),
        ("update in.parquet --model m --batch-id 1 --keep-versions 1", "x>=2"),
        ("transform in.parquet --model m --output out --model-version 2", "no version 2"),
        ("inspect in.parquet", "no saved model"),
    ],
)
def test_refusals_change_nothing(cli, line, message):
    write("in.parquet", day(0))
    cli(f"fit in.parquet --model m {STRICT}")
    before = tree()
    assert message in cli.fails(line)
    assert tree() == before


@pytest.mark.parametrize(
    ("config", "message"),
    [
        ("smothing = 2", "unknown setting 'smothing'. Did you mean 'smoothing'?"),
        ("min-count = 2.5", "'2.5' is not a valid integer"),
        ("prior = [1, 2]", "must be a single value"),
        ("prior = mean", "cannot be read as TOML"),
    ],
)
def test_a_wrong_config(cli, config, message):
    Path("job.toml").write_text(config)
    assert message in cli.fails("fit in --model m --columns k --target y --config job.toml")


def test_a_config_holds_any_name_and_flags_take_precedence(cli):
    Path("in.csv").write_text('c++,"a,b",y\n007,x,1\n')
    Path("job.toml").write_text(
        'input = "in.csv"\nmodel = "m"\ncolumns = [["c++"], "a,b"]\ntarget = "y"\nprior = 3\nmin-count = 5\n'
        'max_unseen = 0.1\noverwrite = true\nbatch_id = 2025-03-01\n[key_types]\n"c++" = "int"'
    )
    cli("fit --config job.toml --prior 4")
    cli("update --config job.toml --prior 4")
    encoder = distenc.load("m")
    assert repr(encoder) == repr(distenc.CatBoostEncoder(["c++", "a,b"], "y", prior=4.0, min_count=5))
    assert (encoder.table("c++")["c++"].tolist(), encoder.batches_) == ([7], ["2025-03-01"])


def test_a_repeated_list_adds_to_itself_and_replaces_that_of_the_config(cli):
    Path("in.csv").write_text("a,b,c,y\n1,2,3,1\n-,?,3,0\n")
    Path("job.toml").write_text('columns = ["c"]\ntarget = "y"')
    lists = "--columns a --columns b --key-types a=int --key-types b=int --null-values - --null-values ?"
    cli(f"fit in.csv --config job.toml --model m {lists}")
    encoder = distenc.load("m")
    assert [encoder.table(key)[key].dropna().tolist() for key in encoder.columns] == [[1], [2]]


@pytest.mark.parametrize("flags", ["--positive b=no --positive yes", "--positive yes --positive b=no"])
def test_a_flag_for_one_target_takes_the_place_of_that_for_all(cli, flags):
    write("in.parquet", {"k": [1] * 4, "a": ["yes", "no", "no", "no"], "b": ["yes", "no", "no", "no"]})
    cli(f"fit in.parquet --model m --columns k --target a,b {flags}")
    assert distenc.load("m").prior_ == {"a": 0.25, "b": 0.75}
    assert "both 'yes' and 'no'" in cli.fails(
        f"fit in.parquet --model n --columns k --target a,b {flags} --positive no"
    )


def test_repeated_classes_add_up(cli):
    write("in.parquet", {"k": [1] * 3, "y": ["a", "b", "c"]})
    cli("fit in.parquet --model m --columns k --target y --target-type multiclass --classes a,b --classes c,d")
    assert distenc.load("m").output_columns == [f"k_{name}_te" for name in "abcd"]


def test_progress_and_warnings_are_lines(cli, capsys, monkeypatch):
    write("0.parquet", day(0))
    write("1.parquet", day(1) | {"k": ["a", "A"]})
    cli("fit 0.parquet --model m --columns k --target y --order-by t")
    monkeypatch.setattr(console, "_PATIENCE", 0)
    main(["update", "1.parquet", "--model", "m", "--batch-id", 1, "--output", "out"])
    said = capsys.readouterr().err
    assert "Writing the output: 0 s\n" in said
    assert "Warning: Column 'k' has categories that differ" in said
    write("2.parquet", day(2))
    main(["update", "2.parquet", "--model", "m", "--batch-id", 2, "--quiet"])
    assert capsys.readouterr().err == ""


def test_help_has_examples_and_loads_nothing_heavy():
    script = (
        "import sys; sys.modules.update(dict.fromkeys(['numpy', 'pyarrow', 'fsspec'])); from distenc.cli import main\n"
        "for command in [], ['fit'], ['transform'], ['update'], ['rollback'], ['forget'], ['inspect']:"
        " main([*command, '--help'])"
    )
    assert subprocess.check_output([sys.executable, "-c", script], text=True).count("\n  Example") == 7


@pytest.mark.parametrize("encoder", ["catboost --order-by t", "target --fold-by t"])
def test_the_files_of_a_fit_without_output_are_not_scored(each_cli, encoder):
    for number in range(3):
        write(f"history/{number}.parquet" if number else "new.parquet", day(number))
    each_cli(f"fit history --model m --columns k --target y --encoder {encoder}")
    each_cli("update new.parquet --model m --batch-id 1")
    for path in ("history", "./history/", "history/2.parquet"):
        assert "run fit with --output" in each_cli.fails(f"transform {path} --model m --output out")
    assert not Path("out").exists()
    write("history/2.parquet", {"k": ["a"]})
    each_cli("transform history/2.parquet --model m --output out")
    assert read("out", "k")["k_te"].to_pylist() == [0]


@pytest.mark.parametrize("flags", ["--target y --output train", "--encoder count"])
def test_the_files_of_any_other_fit_are_scored(cli, flags):
    write("in.parquet", day(1))
    cli(f"fit in.parquet --model m --columns k {flags}")
    cli("transform in.parquet --model m --output out")
    assert len(read("out")) == 2


def test_rows_in_the_order_of_their_labels_need_a_shuffle(cli):
    write("in.parquet", {"k": ["a"] * 400, "y": [0] * 300 + [1] * 100, "row": range(400)})
    line = "fit in.parquet --model m --columns k --target y --output out"
    assert "--shuffle-by id" in cli.fails(line)
    cli(f"{line} --shuffle-by row")
    assert len(read("out", "row")) == 400


def test_no_rows_go_to_folders_that_readers_pass_over(cli):
    write("in.parquet", day(1) | {"_day": [1, 2], "day_": [1, 2]})
    line = "fit in.parquet --model m --columns k --target y --output out --partition-by"
    assert "hidden ones" in cli.fails(f"{line} _day")
    cli(f"{line} day_")
    assert len(read("out")) == 2
