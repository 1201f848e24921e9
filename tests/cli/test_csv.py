"""CSV, as people save it."""

import bz2
import datetime as dt
import gzip
import zipfile
from pathlib import Path

import pytest

import distenc
from distenc.cli import csv_reader
from tests.support.commands import STRICT, read, write

CLEAN = "k,y,t,n\n007,0.5,2024-01-09,1\nNA,,2024-01-10,2\n007,2,2024-01-13,3\né,1,2024-02-01,4\n,1,2024-02-02,5\n"
EXPECTED = {
    "k": ["007", "NA", "007", "é", None],
    "y": [0.5, None, 2, 1, 1],
    "t": [dt.date(2024, *day) for day in [(1, 9), (1, 10), (1, 13), (2, 1), (2, 2)]],
    "n": [1, 2, 3, 4, 5],
    "k_te": [1, 1, 0.75, 1, 1],
}
FIT = f"fit in.csv --model m {STRICT} --output out"


def dated(spelling):
    text = CLEAN
    for date in EXPECTED["t"]:
        text = text.replace(str(date), spelling.format(date))
    return text


def save(content, name="in.csv"):
    Path(name).write_bytes(content.encode() if isinstance(content, str) else content)


def test_every_engine_reads_the_same(each_cli):
    save(CLEAN)
    each_cli(FIT)
    assert read("out").to_pydict() == EXPECTED


SAVED = {
    "semicolons": (CLEAN.replace(",", ";"), ""),
    "tabs": (CLEAN.replace(",", "\t"), ""),
    "colons": (CLEAN.replace(",", ":"), "--delimiter :"),
    "spaces": (CLEAN.replace(",", ", "), ""),
    "spaces and quotes": ("".join('"' + line.replace(",", '", "') + '"\n' for line in CLEAN.splitlines()), ""),
    "spaces only below the header": (CLEAN.replace(",", ", ").replace("k, y, t, n", "k,y,t,n"), ""),
    "BOM and CRLF": ("\ufeff" + CLEAN.replace("\n", "\r\n"), ""),
    "CR": (CLEAN.replace("\n", "\r"), ""),
    "blank rows": ("\n" + CLEAN.replace("\n", "\n\n,,,\n  \n"), ""),
    "title": ('Sales by k, y and "t\n\n' + CLEAN, ""),
    "capitals": (CLEAN.replace("k,y,t", "K,Y,T"), ""),
    "no header": (CLEAN.partition("\n")[2], "--header k,y,t,n"),
    "a header after all": (CLEAN, "--header k,y,t,n"),
    "NA target": (CLEAN.replace("NA,,", "NA,NA,"), ""),
    "own nulls": (CLEAN.replace("NA,,", "NA,-,").replace("\n,", "\n-,"), "--null-values -"),
    "decimal commas": (CLEAN.replace(",", ";").replace(".", ","), "--decimal ,"),
    "cp1252": (CLEAN.encode("cp1252"), "--encoding cp1252"),
    "utf-16": (CLEAN.encode("utf-16"), "--encoding utf-16"),
    "day first": (dated("{0.day}/{0.month}/{0.year}"), ""),
    "month first": (dated("{:%m/%d/%Y}"), ""),
    "month names": (dated('"{:%b %d, %Y}"'), ""),
    "short years": (dated("{:%d.%m.%y}"), "--date-format %d.%m.%y"),
    "digits": (dated("{:%d%m%Y}"), "--date-format %d%m%Y"),
}


@pytest.mark.parametrize("way", SAVED)
def test_another_way_to_save_gives_the_clean_result(cli, way):
    content, flags = SAVED[way]
    save(content)
    cli(f"{FIT} {flags}")
    assert read("out").to_pydict() == EXPECTED
    assert "Warning" not in cli.warned


def test_a_key_that_starts_with_a_space_gets_a_warning(cli):
    save("n,y,k\n1,1, a\n2,0, b\n")
    cli("fit in.csv --model m --columns k --target y")
    assert "'k' such as ' a' start with a space" in cli.warned


@pytest.mark.parametrize(
    "content", ['k,y\n"a,1\nb,0\n"c,0\nd,1\n', 'y;k;n\r\n1;"a;1\r\n\r\n0;b;2\r\n0;c";3\r\n', 'y|k\n1|"a\n0|b"\n']
)
def test_rows_between_two_stray_quotes_are_not_lost(cli, content):
    save(content)
    assert "two stray quotes" in cli.fails("fit in.csv --model m --columns k --target y")


@pytest.mark.parametrize(
    "address",
    [
        "1 Main St\nOslo",
        "1 Main St\nOslo, Norway",
        "Ann, c/o Bo\n1 Main St\nOslo, 0150",
        "Ann,Bo\nOslo",
        "Elm St, 5\nOslo",
    ],
)
def test_a_value_may_have_several_lines(cli, address):
    save(f'k,y\n"{address}",1\n')
    cli("fit in.csv --model m --columns k --target y")
    assert distenc.load("m").table("k")["k"].tolist() == [address]


@pytest.mark.parametrize(
    ("labels", "flags", "shares"),
    [
        ("None Mild Severe None", "--target-type multiclass", {"Mild": 0.25, "None": 0.5, "Severe": 0.25}),
        ("None Mild NA None", "--target-type multiclass --classes None,Mild", {"None": 2 / 3, "Mild": 1 / 3}),
        ("EU NA NA NA", "--target-type multiclass --classes EU,NA", {"EU": 0.25, "NA": 0.75}),
        ("EU NA NA NA", "--target-type multiclass --null-values ''", {"EU": 0.25, "NA": 0.75}),
        ("1 2 NA", "--target-type multiclass", {"1": 0.5, "2": 0.5}),
        ("None Some None None", "", 0.25),
        ("None Mild Severe Mild", "--null-values None", 1 / 3),
        ("1 4 None NA", "", 2.5),
    ],
)
def test_a_class_that_looks_like_a_null_is_kept(cli, labels, flags, shares):
    save("k,y\n" + "".join(f"a,{label}\n" for label in labels.split()))
    cli(f"fit in.csv --model m --columns k --target y {flags}")
    prior = distenc.load("m").prior_
    assert ({name: share for (_, name), share in prior.items()} if isinstance(prior, dict) else prior) == shares


@pytest.mark.parametrize(
    ("labels", "flags", "message"),
    [
        ("None Mild Severe", "", "'None' beside two other classes"),
        ("EU NA APAC", "--target-type multiclass", "'NA' in the target 'y' may be a class"),
        ("EU NA EU", "--positive EU", "'NA' in the target 'y' may be a class"),
    ],
)
def test_a_word_that_may_be_a_class_or_a_null_is_refused(cli, labels, flags, message):
    save("k,y\n" + "".join(f"a,{label}\n" for label in labels.split()))
    assert message in cli.fails(f"fit in.csv --model m --columns k --target y {flags}")


def test_none_is_a_class_among_numbers_too(cli):
    save("k,y\na,None\na,1\na,2\na,2\n")
    cli("fit in.csv --model m --columns k --target y --target-type multiclass")
    assert distenc.load("m").prior_ == {("y", "1"): 0.25, ("y", "2"): 0.5, ("y", "None"): 0.25}


def test_a_later_batch_does_not_drop_the_class_none(cli):
    save("k,y\na,Mild\na,Severe\n")
    cli("fit in.csv --model m --columns k --target y --target-type multiclass")
    save("k,y\na,None\n")
    assert "the class 'None', which is not among" in cli.fails("update in.csv --model m --batch-id 1")


@pytest.mark.parametrize(
    "rows", ["50, ?, no\n40, clerk, yes\n", "50,? ,no\n40,clerk, yes\n", "50, ?,no\n40, clerk, yes\n"]
)
def test_a_word_for_null_is_found_among_spaces(cli, rows):
    save(f"age,job,y\n{rows}")
    cli("fit in.csv --model m --columns job --target y --null-values ? --output out")
    assert read("out", "age")["job"].to_pylist() == ["clerk", None]


def test_spaces_stay_in_quotes_and_where_the_model_has_them(cli):
    save('y,k\n1," a"\n0," b"\n')
    cli("fit in.csv --model m --columns k --target y --smoothing 0 --min-count 1")
    save("y,k\n1, a\n0, b\n")
    cli("transform in.csv --model m --output out")
    assert read("out", "k").select(["k", "k_te"]).to_pydict() == {"k": [" a", " b"], "k_te": [1, 0]}


def test_a_class_may_be_a_word_for_null(cli):
    save("k,y\na,None\na,severe\nb,None\n")
    cli("fit in.csv --model m --columns k --target y --null-values ''")
    cli("update in.csv --model m --batch-id 1")
    assert distenc.load("m").table("k")[["count", "sum"]].values.tolist() == [[4, 2], [2, 0]]


def test_a_row_of_data_may_not_tell_the_separator(cli):
    save("a;1,5\nb;2,5\n")
    line = "fit in.csv --model m --columns k --target y --header k,y"
    assert "Pass --delimiter" in cli.fails(line)
    cli(f"{line} --delimiter ';' --decimal ,")
    assert distenc.load("m").prior_ == 2


def test_a_null_in_the_only_column_is_a_row(cli):
    save(CLEAN)
    cli(FIT)
    save('k\n007\n""\n\nNA\n')
    cli("transform in.csv --model m --output scored")
    assert read("scored", "k")["k"].to_pylist() == ["007", "NA", None]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (SAVED["no header"][0], "pass --header"),
        (SAVED["colons"][0], "--delimiter"),
        (SAVED["decimal commas"][0], "'y' holds '0,5'"),
        ("k;y;t\na;0,5;1\na;1,5;2\n", "'y' holds '0,5'"),
        (SAVED["cp1252"][0], "Pass --encoding"),
        (CLEAN.encode() + b"a,1,2024-03-01,6\n" * 2000 + b"\xe9,1,2024-03-01,6\n", "Pass --encoding"),
        (SAVED["utf-16"][0], "Pass --encoding"),
        (gzip.compress(CLEAN.encode()), "needs its extension"),
        (SAVED["digits"][0], "dates with the year last"),
        (SAVED["short years"][0], "'t' holds '09.01.24'"),
        (dated("{:%d/%m/%Y}").replace("13/", "11/"), "--date-format '%d/%m/%Y' or --date-format '%m/%d/%Y'"),
        (CLEAN.replace("02-02", "02-30"), "'t' holds '2024-02-30'"),
        (CLEAN.replace("0.5", "oops"), "'y' holds 'oops'"),
        (CLEAN + "a,1", "Expected 4 columns, got 2: a,1"),
        (CLEAN.replace(",2\n", ',"2\n'), "quote that is never closed"),
        (CLEAN.replace("t,n", "t,k"), "2 columns named 'k'"),
        ("", "needs its header"),
    ],
    ids=lambda value: value[:20] if isinstance(value, str) else "bytes",
)
def test_what_cannot_be_known_is_refused(cli, content, message):
    save(content)
    assert message in cli.fails(FIT)


@pytest.mark.parametrize("engine", ["pandas", "dask"])
def test_a_folder_of_compressed_files_in_small_blocks(cli, monkeypatch, engine):
    """The first block's labels are whole numbers, and its dates could have the month first."""
    monkeypatch.setattr(csv_reader, "_BLOCK_BYTES", 32)
    header, *rows = dated("{:%d/%m/%Y}").splitlines(keepends=True)
    Path("in").mkdir()
    save(gzip.compress("".join([header, *rows[3:]]).encode()), "in/1.csv.gz")
    save(bz2.compress((header + rows[0]).encode()), "in/2.csv.bz2")
    save("", "in/3.csv")
    with zipfile.ZipFile("in/4.csv.zip", "w") as archive:
        archive.writestr("4.csv", "".join([header, *rows[1:3]]))
    cli(f"fit in --model m {STRICT} --output out --engine {engine}")
    assert read("out").to_pydict() == EXPECTED
    with zipfile.ZipFile("in/4.csv.zip", "a") as archive:
        archive.writestr("5.csv", CLEAN)
    assert "holds 2 files" in cli.fails(f"fit in --model n {STRICT}")


def test_keys_are_read_as_the_models_types(cli):
    fitted = {"i": [7], "f": [0.5], "b": [True], "d": [dt.date(2024, 1, 13)], "s": ["007"]}
    write("in.parquet", fitted | {"y": [3]})
    cli("fit in.parquet --model m --columns i+f+b+d+s --target y --min-count 1 --unseen null")
    save("i,f,b,d,s\n007,.50,TRUE,13/1/2024,007\n7.0,0.5,true,13/1/2024,7\nNA,0.5,true,13/1/2024,007\n")
    cli("transform in.csv --model m --output out")
    assert read("out", "s")["i__f__b__d__s_te"].to_pylist() == [3, None, None]
    save("i,f,b,d,s\nx,0.5,true,2024-01-13,007\n")
    assert "'i' holds 'x'" in cli.fails("transform in.csv --model m --output more")


def test_other_columns_lose_nothing(cli):
    header, rows = "k,y,t,zip,code,big,land,price", ["a,1,1,007,12E4,12345678901234567890,NA,1.50", "a,1,2,7,1,1,NA,"]
    save("\n".join([header, *rows]))
    cli(f"fit in.csv --model m {STRICT} --output out")
    assert list(read("out").to_pylist()[0].values())[3:-1] == ["007", "12E4", "12345678901234567890", "NA", 1.5]
    cli("transform in.csv --model m --output out.tsv.gz")
    written = gzip.decompress(Path("out.tsv.gz").read_bytes()).decode().replace('"', "").replace("\t", ",")
    assert written.splitlines() == [f"{header},k_te", *(f"{row},1" for row in rows)]


@pytest.mark.parametrize(("labels", "prior"), [("yes no NA yes", 2 / 3), ("TRUE false NULL false", 1 / 3)])
def test_targets_of_words(cli, labels, prior):
    save("k,y\n" + "".join(f"a,{label}\n" for label in labels.split()))
    cli("fit in.csv --model m --columns k --target y")
    assert distenc.load("m").prior_ == prior


def test_days_without_rows_or_labels(each_cli):
    save(CLEAN)
    each_cli.engine, engine = None, each_cli.engine
    each_cli(FIT)
    each_cli.engine = engine
    for number, rows in enumerate(["", "\n007,,2024-03-01"]):
        save("k,y,t" + rows)
        each_cli(f"update in.csv --model m --batch-id {number} --output {number} --max-unseen 0 --allow-empty")
    assert (len(read("0")), read("1")["k_te"].to_pylist()) == (0, [3.5 / 3])


@pytest.mark.parametrize(
    ("values", "flags"),
    [
        (["1,040.25", "12,34,567", "-7"], "--thousands ,"),
        (["1.040,25", "1.234.567", "-7"], "--thousands . --decimal ,"),
        (["1 040,25", "1\u202f234\u00a0567", "-7"], "--thousands space --decimal ,"),
    ],
)
def test_marks_for_thousands(cli, values, flags):
    Path("in.csv").write_text("k;y\n" + "".join(f"1,000;{value}\n" for value in values), encoding="utf-8")
    line = "fit in.csv --model m --columns k --target y"
    assert "--thousands" in cli.fails(line)
    cli(f"{line} {flags}")
    assert distenc.load("m").table("k")[["k", "sum"]].values.tolist() == [["1,000", 1040.25 + 1234567 - 7]]


@pytest.mark.parametrize("value", ["1,5", "0,125", "1,0405"])
def test_a_decimal_comma_is_not_taken_for_thousands(cli, value):
    Path("in.csv").write_text(f"k;y\na;1,000\na;{value}\n")
    assert repr(value) in cli.fails("fit in.csv --model m --columns k --target y --thousands ,")
