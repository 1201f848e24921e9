"""`forget`: taking some values of a column out of everything that a model's folder keeps."""

from __future__ import annotations

import csv
import io
from collections.abc import Sequence
from contextlib import suppress
from functools import cache

import numpy as np
import pyarrow as pa

from distenc import errors
from distenc.cli.csv_layout import SEPARATORS, TOP_LINES
from distenc.errors import InvalidValueError
from distenc.model import dropping
from distenc.model.model import Model
from distenc.stats.category_types import TEXT
from distenc.storage import upkeep
from distenc.storage.budget import Budget
from distenc.storage.model_folders import ModelFolder
from distenc.storage.places import Place


def forget(path: str, column: str, texts: Sequence[str], values_file: str | None) -> str:
    """Run the command, and return its closing line."""
    folder = ModelFolder.of(path)
    texts = list(dict.fromkeys(filter(None, [*texts, *(_read_values(values_file, column) if values_file else ())])))
    if not texts:
        raise InvalidValueError("There is no value to forget. List some in --values, or in --values-file.")
    dropping.check_can_forget(folder.load(folder.choose()).recipe, column)
    rewriter = Budget.current().rewriter
    was_held = np.zeros(len(texts), bool)

    @cache
    def values_as(type_: pa.DataType) -> pa.Array:
        """Each text as a value of a type, or as null if it is none."""
        return pa.array(texts, TEXT) if type_ == TEXT else pa.array([_parsed(text, type_) for text in texts], type_)

    def edit(model: Model) -> Model:
        # An earlier fit in the folder may have had another type, or not have had the column.
        typed = dropping.tables_with(model, column)
        for table, position in typed:
            values = values_as(table.types[position])
            for part in table.parts():
                was_held[:] |= dropping.is_among(column, values, part.categories[position].drop_null())
        types = [table.types[position] for table, position in typed]
        order_range = model.overall.order_range
        types += [ends.type for name, ends in zip(order_range.names, order_range.ends, strict=True) if name == column]
        for type_ in set(types) - {pa.null()}:
            model = dropping.forgotten(model, {column: values_as(type_).drop_null()}, rewriter)
        return model

    version = upkeep.rewrite(folder, edit)
    if unknown := [text for text, is_held in zip(texts, was_held, strict=True) if not is_held]:
        errors.warn(
            f"The folder did not hold {len(unknown):,} of the {len(texts):,} values, such as {unknown[0]!r}. Unless "
            "they were forgotten or pruned before, check their spelling and letter case."
        )
    return f"Forgot {np.count_nonzero(was_held):,} of the values of {column!r} everywhere, and saved version {version}."


def _parsed(text: str, type_: pa.DataType) -> object:
    with suppress(pa.ArrowInvalid):
        return pa.scalar(text.strip()).cast(type_).as_py()
    return None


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
