"""Running commands, and writing and reading their files."""

import contextlib
import shlex
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from distenc.cli import main
from tests.support.engines import Pandas

#: The settings of `day`'s rows. With them, each day gets half the value of the day before.
STRICT = "--columns k --target y --order-by t --prior 1 --smoothing 1 --min-count 1"


class Commands:
    engine = None

    def __init__(self, capsys):
        self.capsys = capsys

    def __call__(self, line):
        """Returns what it printed, and leaves its standard error in `warned`."""
        self._run(line)
        printed, self.warned = self.capsys.readouterr()
        return printed

    def fails(self, line):
        """Returns its error, which is one line."""
        with pytest.raises(SystemExit) as caught:
            self._run(line)
        errors = self.capsys.readouterr().err.splitlines()
        assert caught.value.code in (1, 2)
        assert errors[-1].startswith("Error: ")
        assert not any("Traceback" in error for error in errors)
        return errors[-1]

    def _run(self, line):
        self.capsys.readouterr()
        is_job = line.startswith(("fit", "transform", "update"))
        main(shlex.split(line) + (["--engine", self.engine] if self.engine and is_job else []))


def write(path, data, **options):
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    pq.write_table(pa.table(data), path, **options)


def read(path, by="t", **options):
    return pq.read_table(path, **options).sort_by(by)


def day(number, label=0):
    """The rows of days 0 to n - 1 are 2**n - 1 in all."""
    return {"k": ["a"] * 2**number, "y": [label] * 2**number, "t": [number] * 2**number}


def tree(folder="."):
    return {str(file): file.read_bytes() for file in Path(folder).rglob("*") if file.is_file()}


def files_with(folder, text):
    """The files that hold a text: as a value in Parquet, also of an unfinished file, or in quotes in any other."""

    def holds(file):
        with contextlib.suppress(pa.ArrowInvalid):
            return any(text in column.to_pylist() for column in pq.read_table(file).columns)
        return f'"{text}"'.encode() in file.read_bytes()

    return [file for file in Path(folder).rglob("*") if file.is_file() and holds(file)]


def values(path, encoder):
    """The outputs in a file or folder, by output and row."""
    return Pandas().values(encoder, read(path, "row").to_pandas())


def before_first_call(monkeypatch, owner, name, action):
    """Make something happen just before a method is first called."""
    original = getattr(owner, name)

    def interrupted(*arguments, **keywords):
        monkeypatch.setattr(owner, name, original)
        action()
        return original(*arguments, **keywords)

    monkeypatch.setattr(owner, name, interrupted)
