"""On the command line, a remedy is a flag."""

import ast
import re
from pathlib import Path

import pandas as pd
import pyarrow as pa
import pytest

import distenc
from distenc.cli.commands import distenc as group
from distenc.cli.wording import _PHRASES, with_flags
from tests.support.commands import STRICT, day, read, tree, write

#: Modules whose messages no command can show.
NOT_REACHED = {
    "base", "cli", "compat", "dask_guards", "export", "reading", "sklearn", "params", "pipelines", "stages", "saving",
}  # fmt: skip


def messages(module):
    """The text of each error and warning in a module, with ? for what is filled in."""
    for node in ast.walk(ast.parse(module.read_text(encoding="utf-8"))):
        if isinstance(node, ast.JoinedStr):
            yield "".join(part.value if isinstance(part, ast.Constant) else "?" for part in node.values)
        elif isinstance(node, ast.Call):
            yield from (given.value for given in node.args if isinstance(getattr(given, "value", None), str))


def test_no_message_keeps_a_python_spelling_or_names_a_flag_that_does_not_exist():
    package = Path(distenc.__file__).parent
    modules = [
        path
        for path in package.rglob("*.py")
        if NOT_REACHED.isdisjoint(path.relative_to(package).with_suffix("").parts)
    ]
    flags = {name for command in group.commands.values() for parameter in command.params for name in parameter.opts}
    reworded = [with_flags(text) for module in modules for text in messages(module) if text.count(" ") > 5]
    assert len(reworded) > 100
    for text in reworded:
        assert set(re.findall(r"--[a-z-]+", text)) <= flags, text
        assert not re.search(r"\w='|distenc\.(?!sklearn)\w|\b(label|half|fold|order|work|broadcast|target)_\w", text), (
            text
        )


@pytest.mark.parametrize(
    ("rows", "flags", "message", "remedy"),
    [
        ({"y": list("abcd")}, "", "Pass --target-type multiclass", "--target-type multiclass"),
        ({"y": list("aaaa")}, "", "pass that one as --positive", "--positive a"),
        ({"y": list("aaaa")}, "--target-type multiclass", "in --classes", "--classes a,b"),
        ({"k_te": [1] * 4}, "--output out", "pass --prefix", "--prefix new_"),
        ({"k": [None] * 4}, "--missing error", "--missing error", "--missing prior"),
        ({}, "--half-life 2", "--half-life needs --order-by", "--order-by t"),
        ({}, "--smoothing -1", "--smoothing must be", "--smoothing 1"),
    ],
)
def test_a_remedy_is_a_flag_that_works(cli, rows, flags, message, remedy):
    write("in.parquet", day(2) | rows)
    line = f"fit in.parquet --model m --columns k --target y {flags}"
    assert message in cli.fails(line)
    assert "Fitted version 1" in cli(f"{line} {remedy}")


def test_each_reworded_phrase_is_still_in_some_message():
    modules = [path for path in Path(distenc.__file__).parent.rglob("*.py") if path.stem != "wording"]
    nodes = (node for module in modules for node in ast.walk(ast.parse(module.read_text(encoding="utf-8"))))
    texts = "\n".join(node.value for node in nodes if isinstance(node, ast.Constant) and isinstance(node.value, str))
    put_together = {"In suggest_crosses, top"}
    assert {phrase for phrase in _PHRASES if phrase not in texts} == put_together


def test_the_users_own_text_is_not_reworded(cli):
    write("in.parquet", day(0))
    assert "no column 'order_by in columns'" in cli.fails(
        "fit in.parquet --model m --columns 'order_by in columns' --target y"
    )


@pytest.mark.parametrize("values", [[["x"]], [{"a": 1}], [b"\xff"]], ids=["list", "struct", "bytes"])
@pytest.mark.parametrize("output", ["out.csv", "out --output-format csv --partition-by t"])
def test_a_column_that_csv_cannot_hold(cli, values, output):
    write("in.parquet", day(0) | {"tags": values})
    before = tree()
    assert re.search(
        "'tags' holds .* CSV .*\\.parquet", cli.fails(f"fit in.parquet --model m {STRICT} --output {output}")
    )
    assert tree() == before
    cli(f"fit in.parquet --model m {STRICT} --output out.parquet")
    assert read("out.parquet")["tags"].to_pylist() == values


@pytest.mark.parametrize("start", [b"PK\x03\x04", b"\xd0\xcf\x11\xe0"], ids=["xlsx", "xls"])
@pytest.mark.parametrize("given", ["sales.xlsx", "sales.xlsx --format csv", "sales.csv"])
def test_a_workbook(cli, start, given):
    Path(given.split()[0]).write_bytes(start + bytes(100))
    assert re.search("Excel workbook.* Save the sheet as CSV", cli.fails(f"fit {given} --model m {STRICT}"))


@pytest.mark.parametrize(
    ("files", "message"),
    [
        ([{"at": pa.array([1], pa.time32("ms"))}], "Column 'at' holds time32"),
        ([{"at": pa.array([1], pa.int32())}, {"at": [1]}], "'at' is int32 and int64"),
    ],
)
def test_parquet_that_spark_cannot_read(cli, spark, files, message):
    for number, columns in enumerate(files):
        write(f"in/{number}.parquet", day(0) | columns)
    error = cli.fails(f"fit in --model m {STRICT} --engine spark --spark-plan sql")
    assert message in error
    assert "Pass --engine dask" in error
    assert "Fitted version 1" in cli(f"fit in --model m {STRICT} --engine dask")


def test_nanoseconds_on_spark(cli, spark):
    rows = pd.DataFrame(day(0)).assign(at=pd.Series([0], dtype="datetime64[ns]"))
    rows.to_parquet("in.parquet")
    line = f"fit in.parquet --model m {STRICT} --engine spark"
    assert re.search(r"'at' holds timestamp\[ns\].*coerce_timestamps='us'", cli.fails(line))
    rows.to_parquet("in.parquet", coerce_timestamps="us")
    assert "Fitted version 1" in cli(line)
