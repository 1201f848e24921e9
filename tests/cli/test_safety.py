"""Crashes, rival runs and other people's files."""

import itertools
import os
import subprocess
import sys
from pathlib import Path

import pytest

import distenc
from distenc.datafiles import outputs
from distenc.storage import upkeep
from distenc.storage.model_folders import Draft, ModelFolder
from tests.support.commands import STRICT, before_first_call, day, files_with, read, tree, write


@pytest.fixture
def fitted(cli):
    for number in range(3):
        write(f"{number}.parquet", day(number))
    write("history.parquet", day(0))
    cli(f"fit history.parquet --model m {STRICT}")
    return cli


@pytest.mark.costly
@pytest.mark.parametrize("crash", ["kill", "full disk"])
def test_a_crash_at_each_step(tmp_path, crash):
    environment = os.environ | {"PYTHONPATH": str(Path(__file__).parents[2])}
    command = [sys.executable, "-m", "tests.support.crashes", crash]
    result = subprocess.run(command, cwd=tmp_path, env=environment, capture_output=True, text=True)
    assert result.returncode == 0, result.stderr[-3000:]


@pytest.mark.parametrize(("owner", "name"), [(outputs.Output, "write_draft"), (ModelFolder, "save")])
def test_of_two_updates_one_wins(fitted, monkeypatch, owner, name):
    before_first_call(monkeypatch, owner, name, lambda: fitted("update 1.parquet --model m --batch-id 1 --output 1"))
    line = "update 2.parquet --model m --batch-id 2 --output 2"
    assert "Another writer saved version 2" in fitted.fails(line)
    assert (distenc.load("m").batches_, Path("2").exists()) == (["1"], False)
    fitted(line)
    assert read("2")["k_te"].to_pylist() == [0.25] * 4


RIVALS = {
    "update": "update 2.parquet --model m --batch-id 2",
    "replace": "update 0.parquet --model m --batch-id 1 --replace",
    "forget": "forget m --column k --values gone",
}


@pytest.mark.parametrize("method", ["write_tables", "publish"])
@pytest.mark.parametrize(("loser", "winner"), itertools.permutations(RIVALS, 2))
def test_of_two_writers_one_wins_and_the_other_can_run_again(fitted, monkeypatch, loser, winner, method):
    write("1.parquet", day(1) | {"k": ["a", "gone"]})
    fitted("update 1.parquet --model m --batch-id 1")
    before_first_call(monkeypatch, Draft, method, lambda: fitted(RIVALS[winner]))
    assert "Another writer saved version 3" in fitted.fails(RIVALS[loser])
    fitted(RIVALS[loser])
    counts = [distenc.load("m", version=version).table("k")["count"][0] for version in range(1, 5)]
    assert counts[-1] == (6 if "update" in (loser, winner) else 2)
    assert bool(files_with("m", "gone")) == ("forget" not in (loser, winner))


def test_the_next_writer_finishes_a_forget_that_died(fitted, monkeypatch):
    write("1.parquet", day(1) | {"k": ["a", "gone"]})
    fitted("update 1.parquet --model m --batch-id 1")
    before_first_call(monkeypatch, upkeep, "tidy", lambda: 1 / 0)
    fitted.fails(RIVALS["forget"])
    assert files_with("m", "gone")
    fitted(RIVALS["update"])
    assert not files_with("m", "gone")
    assert distenc.load("m", version=2).table("k")["k"].tolist() == ["a"]


def test_a_run_whose_draft_was_swept_publishes_nothing(fitted, monkeypatch):
    rival = "transform 1.parquet --model m --output out"
    before_first_call(monkeypatch, outputs.Output, "publish", lambda: fitted(rival))
    assert "Another run published 'out' first" in fitted.fails("transform 2.parquet --model m --output out --overwrite")
    assert len(read("out")) == 2


def test_scoring_finishes_while_an_update_lands(fitted, monkeypatch):
    """With a large key, the scoring job reads the model's files only when it writes."""
    fitted("update 0.parquet --model m --batch-id 0")
    update = "update 1.parquet --model m --batch-id 1 --keep-versions 2"
    before_first_call(monkeypatch, outputs.Output, "write_draft", lambda: fitted(update))
    fitted("transform 0.parquet --model m --output out --engine dask --broadcast-rows 0")
    assert (read("out")["k_te"].to_pylist(), ModelFolder.of("m").versions()) == ([1 / 3], [2, 3])


@pytest.mark.parametrize("output", ["out", "out.parquet", "out.csv"])
def test_an_output_is_replaced_only_when_told(fitted, output):
    fitted(f"transform 0.parquet --model m --output {output}")
    before = tree()
    assert "exists already. Pass --overwrite" in fitted.fails(f"transform 0.parquet --model m --output {output}")
    write("bad.parquet", {"k": [1]})
    fitted.fails(f"transform bad.parquet --model m --output {output} --overwrite --engine dask")
    Path("bad.parquet").unlink()
    assert tree() == before
    fitted(f"transform 1.parquet --model m --output {output} --overwrite --engine dask")
    fitted(f"fit {output} --model n --columns k --target y")
    assert distenc.load("n").table("k")["count"].tolist() == [2]
    assert [file.name for file in Path().glob(".*")] == ([".out.csv.lineage"] if "csv" in output else [])


def test_a_folder_with_other_files_is_never_emptied(fitted):
    fitted("transform 0.parquet --model m --output ours")
    write("theirs/part-000000.parquet", day(0))
    Path("ours/notes.txt").write_text("kept")
    before = tree()
    for output in ("ours", "theirs"):
        assert "never replaced" in fitted.fails(f"transform 1.parquet --model m --output {output} --overwrite")
    assert tree() == before


def test_a_damaged_model(fitted):
    next(Path("m/tables").glob("*/0/*")).write_bytes(b"")
    for line in ("inspect m", "update 1.parquet --model m --batch-id 1", "transform 1.parquet --model m --output out"):
        assert "Version 1 of the model in 'm' is damaged" in fitted.fails(line)
    fitted(f"fit 1.parquet --model m {STRICT} --overwrite")
    assert distenc.load("m").table("k")["count"].tolist() == [2]
