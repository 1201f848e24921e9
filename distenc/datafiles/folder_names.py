"""Folders named NAME=VALUE, each of which gives the files in it a column."""

from __future__ import annotations

import re
from collections.abc import Sequence
from contextlib import suppress
from decimal import Decimal
from itertools import takewhile
from urllib.parse import unquote

import pyarrow as pa

from distenc.errors import InvalidValueError
from distenc.storage.places import Place

#: What stands for null as a folder's value. An empty value does too.
NULL_FOLDER = "__HIVE_DEFAULT_PARTITION__"
#: The characters that Spark writes as codes. It would garble the code of any character outside ASCII.
_SPECIAL = re.compile(r"""[\x00-\x1f\x7f"#%'*/:=?\\{\[\]^]""")
#: A date, or a time without a zone or in UTC.
_MOMENT = re.compile(r"(?P<date>\d{4}-\d\d-\d\d)([ T](?P<time>\d\d:\d\d:\d\d)(\.0+)?(Z|\+00:?00)?)?")


def name_of(column: str, value: str | None) -> str:
    """The name of the folder for one value of a column."""
    if value in ("", NULL_FOLDER):
        raise unfit_for_folder(column, value)
    return f"{_escaped(column)}={NULL_FOLDER if value is None else _escaped(value)}"


def unfit_for_folder(column: str, value: str) -> InvalidValueError:
    """The error for a value by which an output cannot be partitioned."""
    return InvalidValueError(
        f"Column {column!r} holds {value!r}, which as a folder's name would be read back as null. Replace that "
        "value, or take the column out of partition_by."
    )


def values_in(path: str) -> dict[str, str | None]:
    """By column, the values that the folders of a path hold."""
    halves = (map(unquote, folder.split("=", 1)) for folder in path.split("/") if "=" in folder)
    return {column: None if value in ("", NULL_FOLDER) else value for column, value in halves}


def values_around(output: Place) -> dict[str, str | None]:
    """The values that an output's rows get from its path, when a table of which it is a partition is read."""
    folders = output.path.split("/")[: None if "=" in output.name else -1]
    return values_in("/".join(takewhile(lambda folder: "=" in folder, reversed(folders))))


def spells(folder_value: str | None, value: str | None) -> bool:
    """Whether a folder's value is a way to write a column's value, as 03 is for 3, and 20250301 for 2025-03-01."""
    if folder_value is None or value is None:
        return folder_value == value
    return folder_value == value or _meaning(folder_value) == _meaning(value)


def _meaning(text: str) -> object:
    """A value apart from its spelling: a number, the digits of a date or a time, true or false, or else its text."""
    if moment := _MOMENT.fullmatch(text):
        text = moment["date"].replace("-", "") + (moment["time"] or "").replace("00:00:00", "").replace(":", "")
    if re.fullmatch(r"-?\d+(\.\d+)?", text):
        return Decimal(text)
    return text.lower() if text.lower() in ("true", "false") else text


def texts_by_file(root: Place, files: Sequence[Place]) -> pa.Table:
    """The values of the folders within a root, with a row for each file."""
    by_file = [values_in(file.path.removeprefix(root.path).rpartition("/")[0]) for file in files]
    columns = dict.fromkeys(column for values in by_file for column in values)
    return pa.table({column: pa.array([values.get(column) for values in by_file], pa.string()) for column in columns})


def with_plain_types(texts: pa.Table) -> pa.Table:
    """Each column as integers or as dates, if those are written exactly as its text is. So 007 stays text."""

    def typed(column: pa.ChunkedArray) -> pa.ChunkedArray:
        for type_ in (pa.int64(), pa.date32()):
            with suppress(pa.ArrowInvalid):
                if column.null_count < len(column) and column.cast(type_).cast(column.type).equals(column):
                    return column.cast(type_)
        return column

    return pa.table(list(map(typed, texts.columns)), names=texts.column_names)


def _escaped(text: str) -> str:
    return _SPECIAL.sub(lambda special: f"%{ord(special[0]):02X}", text)
