"""`forget`: the values that its flags name."""

from __future__ import annotations

import csv
import io
from collections.abc import Sequence

import pyarrow as pa

from distenc.cli.csv_layout import SEPARATORS, TOP_LINES
from distenc.errors import InvalidValueError
from distenc.stats.category_types import TEXT
from distenc.storage.model_folders import ModelFolder
from distenc.storage.places import Place
from distenc.store import going_back


def forget(path: str, column: str, texts: Sequence[str], values_file: str | None) -> str:
    """Run the command, and return its closing line."""
    texts = list(dict.fromkeys(filter(None, [*texts, *(_read_values(values_file, column) if values_file else ())])))
    if not texts:
        raise InvalidValueError("There is no value to forget. List some in --values, or in --values-file.")
    version, count = going_back.forget(ModelFolder.of(path), {column: pa.array(texts, TEXT)})
    return f"Forgot {count:,} of the values of {column!r} everywhere, and saved version {version}."


def _read_values(path: str, column: str) -> list[str]:
    """The values in a file: those of a CSV column that has this name, or else one on each line."""
    try:
        text = Place.of(path).read().decode("utf-8-sig")
    except (OSError, UnicodeError) as error:
        raise InvalidValueError(f"--values-file {path!r} cannot be read as UTF-8 text: {error}") from error
    for separator in SEPARATORS:
        rows = list(csv.reader(io.StringIO(text, newline=""), delimiter=separator, skipinitialspace=True))
        for number, row in enumerate(rows[:TOP_LINES]):
            names = [name.strip().casefold() for name in row]
            if len(names) > 1 and column.casefold() in names:
                position = names.index(column.casefold())
                return [row[position].strip() for row in rows[number + 1 :] if position < len(row)]
    lines = [_unquoted(line.strip()) for line in text.splitlines() if line.strip()]
    return lines[1:] if lines and lines[0].casefold() == column.casefold() else lines


def _unquoted(line: str) -> str:
    return next(csv.reader([line]))[0] if line.startswith('"') else line
