"""`distenc forget`."""

from pathlib import Path

import pytest

import distenc
from tests.support.commands import files_with, tree, write

FIT = "--columns user,site,site+user --target y --order-by t --prior 0.5 --min-count 1"


def rows(users, time):
    return {"user": users, "site": ["s"] * len(users), "y": [1] * len(users), "t": [time] * len(users)}


@pytest.mark.parametrize("budget", [2_000_000, 0])
@pytest.mark.parametrize("timing", ["", "--label-delay 1"])
def test_afterwards_no_file_holds_the_value_and_all_else_works(cli, budget, timing):
    for time in range(6):
        write(f"days/{time}.parquet", rows(["ann", "bo", "cy"], time))
    cli(f"fit days --model m {FIT} {timing}")
    for time in range(6, 11):
        write(f"{time}.parquet", rows(["ann", "bo", "cy"], time))
        cli(f"update {time}.parquet --model m --batch-id {time}")
    write("m/tables/000007-0123456789abcdef0123456789abcdef/0/0.parquet", {"left by a dead writer": ["ann"]})
    before = [distenc.load("m", version=version) for version in range(1, 7)]
    with distenc.set_options(broadcast_rows=budget):
        assert "Forgot 2 of the values of 'user'" in cli("forget m --column user --values ann,cy,Bo")
    assert "did not hold 1 of the 3 values, such as 'Bo'" in cli.warned

    assert not files_with("m", "ann")
    assert files_with("m", "bo")
    for version, earlier in enumerate([*before, before[-1]], 1):
        encoder = distenc.load("m", version=version)
        assert encoder.table("user").values.tolist() == earlier.table("user").values.tolist()[1:2]
        assert encoder.batches_ == earlier.batches_
    assert distenc.load("m").table("site").equals(before[-1].table("site"))
    write("8.parquet", rows(["bo", "bo"], 8))
    cli("update 8.parquet --model m --batch-id 8 --replace")
    cli("rollback m --before-batch 7")
    assert not files_with("m", "ann")


@pytest.mark.parametrize(
    "content",
    [
        "7\n8\n",
        '\ufeffUser\r\n"7"\r\n\r\n 8 \r\n',
        "Deletion requests\n\nasked;USER\nmonday;7\n;\ntuesday;8\n",
        "user, asked\n7, monday\n8, tuesday",
    ],
)
def test_a_file_of_values_in_the_models_type(cli, content):
    write("0.parquet", rows([7, 8, 9], 0))
    cli(f"fit 0.parquet --model m {FIT}")
    Path("gone.txt").write_text(content, encoding="utf-8", newline="")
    cli("forget m --column user --values-file gone.txt")
    assert (distenc.load("m").table("user")["user"].tolist(), cli.warned) == ([9], "")


def test_earlier_fits_in_the_folder_forget_too(cli):
    write("0.parquet", rows([" 7", "x"], 0))
    write("1.parquet", rows([7, 9], 0))
    cli(f"fit 0.parquet --model m {FIT}")
    cli("fit 0.parquet --model m --columns site --target y --overwrite")
    cli(f"fit 1.parquet --model m {FIT} --overwrite")
    cli("fit 0.parquet --model m --columns site --target y --overwrite")
    cli("forget m --column user --values 7")
    assert [distenc.load("m", version=version).table("user")["user"].tolist() for version in (1, 3)] == [["x"], [9]]


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("--column user", "no value to forget"),
        ("--column user --values ''", "no value to forget"),
        ("--column usr --values a", "No key has the column 'usr'"),
        ("--column user --values-file none.txt", "cannot be read"),
    ],
)
def test_refusals_change_nothing(cli, flags, message):
    write("0.parquet", rows(["a"], 0))
    cli(f"fit 0.parquet --model m {FIT}")
    before = tree()
    assert message in cli.fails(f"forget m {flags}")
    assert tree() == before


def test_cleaned_rows_make_later_outputs_outdated_through_the_prior(cli):
    for time in range(3):
        write(f"{time}.parquet", rows(["ann", "bo"], time))
    cli("fit 0.parquet --model m --columns user --target y --order-by t --prior 'visible(0)'")
    for time in (1, 2):
        cli(f"update {time}.parquet --model m --batch-id {time} --output out{time}")
    cli("forget m --column user --values ann")
    write("1.parquet", rows(["bo"], 1))
    assert "out of date: 2\n" in cli("update 1.parquet --model m --batch-id 1 --output out1 --replace")
