"""Which files of a folder hold its rows, in which sequence, and the columns that its folder names hold."""

from __future__ import annotations

import re
from collections.abc import Collection, Sequence
from contextlib import suppress
from urllib.parse import unquote

import pyarrow as pa

from distenc.datafiles import table_formats
from distenc.errors import InvalidValueError
from distenc.storage.places import Place

#: The file that lists what distenc has written to an output folder.
LISTING = "_DISTENC"
#: The file that marks an output folder as complete.
SUCCESS = "_SUCCESS"
#: What stands for null in a folder named NAME=VALUE.
NULL_FOLDER = "__HIVE_DEFAULT_PARTITION__"

_CSV = re.compile(r".*\.(csv|tsv|txt)(\.(gz|bz2|xz|zip|zst|lz4))?", re.IGNORECASE | re.DOTALL)


def format_of(name: str) -> str:
    """The format that a file's name suggests."""
    return "csv" if _CSV.fullmatch(name) else "parquet"


def in_sequence(names: list[str]) -> list[str]:
    """File names in their natural order, in which part-2 comes before part-10."""
    return sorted(names, key=lambda name: re.sub(r"\d+", lambda digits: digits[0].zfill(20), name))


def data_files(folder: Place, names: list[str]) -> list[Place]:
    """The files that hold a folder's rows, in their sequence, given the names of all its files."""
    return [folder / name for name in in_sequence(names) if not table_formats.is_hidden(name)]


def input_files(place: Place, names: list[str], shown: str) -> list[Place]:
    """The data files of an input, given the `names` of all files in it. It raises unless the input is complete."""
    if not place.exists():
        hint = " Wildcards are not expanded." if "*" in shown else ""
        raise InvalidValueError(f"There is no file or folder {shown!r}.{hint}")
    if LISTING in names and SUCCESS not in names:
        raise InvalidValueError(f"{shown!r} is the output of a job that has not finished. Run that job again.")
    files = [place] if place.is_file() else data_files(place, names)
    if not files:
        raise InvalidValueError(f"{shown!r} holds no data files. Even a day without rows needs one, for its columns.")
    return files


def folder_texts(root: Place, files: Sequence[Place], needed: Collection[str]) -> pa.Table:
    """The values in folders named NAME=VALUE, with a row for each file. The root's own path gives only needed ones."""
    above = {name: value for name, value in pairs(root.path).items() if name in needed}
    by_file = [above | pairs(file.path.removeprefix(root.path).rpartition("/")[0]) for file in files]
    names = dict.fromkeys(name for values in by_file for name in values)
    return pa.table({name: pa.array([values.get(name) for values in by_file], pa.string()) for name in names})


def with_plain_types(texts: pa.Table) -> pa.Table:
    """Each column as integers or as dates, if those are written exactly as its text is. So 007 stays text."""

    def typed(column: pa.ChunkedArray) -> pa.ChunkedArray:
        for type_ in (pa.int64(), pa.date32()):
            with suppress(pa.ArrowInvalid):
                if column.null_count < len(column) and column.cast(type_).cast(column.type).equals(column):
                    return column.cast(type_)
        return column

    return pa.table(list(map(typed, texts.columns)), names=texts.column_names)


def unfit_for_folder(column: str, value: str | bytes) -> InvalidValueError:
    """The error for a value by which an output cannot be partitioned."""
    return InvalidValueError(
        f"Column {column!r} holds {value!r}, which as a folder's name would be read back as null. Replace that "
        "value, or take the column out of partition_by."
    )


def pairs(path: str) -> dict[str, str | None]:
    """The values in those of a path's folders that are named NAME=VALUE."""
    halves = (map(unquote, part.split("=", 1)) for part in path.split("/") if "=" in part)
    return {name: None if value == NULL_FOLDER else value for name, value in halves}
