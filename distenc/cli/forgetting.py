"""`forget`: taking some values of a column out of everything that a model's folder keeps."""

from __future__ import annotations

import csv
import io
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import suppress

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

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
    _check_column(folder, column)
    eraser = _Eraser(column, texts)
    version = upkeep.rewrite(folder, eraser.without_values)
    if unknown := [text for text, was_held in zip(texts, eraser.was_held, strict=True) if not was_held]:
        errors.warn(
            f"The folder did not hold {len(unknown):,} of the {len(texts):,} values, such as {unknown[0]!r}. Unless "
            "they were forgotten or pruned before, check their spelling and letter case."
        )
    return f"Forgot {len(texts) - len(unknown):,} of the values of {column!r} everywhere, and saved version {version}."


def _check_column(folder: ModelFolder, column: str) -> None:
    """Refuse a column that no version has in a key. Only an earlier fit in the folder may have had it."""
    recipe = folder.recipe(folder.choose())
    if not any(column in folder.recipe(version).members for version in folder.versions()):
        dropping.check_can_forget(recipe, column)


class _Eraser:
    """Takes some values of a column out of one model after another, and notes which of them it meets."""

    def __init__(self, column: str, texts: Sequence[str]) -> None:
        self._column = column
        self._values_by_type = {TEXT: pa.array(texts, TEXT)}
        #: For each text, whether some model has held it.
        self.was_held = np.zeros(len(texts), bool)

    def without_values(self, model: Model) -> Model:
        """The model without the values, in whichever type it has them. Text may have spaces around it there."""
        unwanted = defaultdict(list)
        for categories in self._categories(model):
            values = self._values_as(categories.type)
            plain = pc.utf8_trim_whitespace(categories) if categories.type == TEXT else categories
            self.was_held |= dropping.is_among(self._column, values, plain)
            is_unwanted = dropping.is_among(self._column, plain, values.drop_null())
            unwanted[categories.type].append(categories.filter(pa.array(is_unwanted)))
        for parts in unwanted.values():
            model = dropping.forgotten(model, {self._column: pa.concat_arrays(parts)}, Budget.current().rewriter)
        return model

    def _categories(self, model: Model) -> Iterator[pa.Array]:
        """All values that a model has of the column, a part at a time, and without null."""
        for table, position in model.tables_with(self._column):
            yield from (part.categories[position].drop_null() for part in table.parts())
        order_range = model.overall.order_range
        for name, ends in zip(order_range.names[1:], order_range.ends[1:], strict=True):
            if name == self._column and ends.type != pa.null():
                yield ends.drop_null()

    def _values_as(self, type_: pa.DataType) -> pa.Array:
        """Each text as a value of a type, or as null if it is none."""
        if type_ not in self._values_by_type:
            texts = self._values_by_type[TEXT].to_pylist()
            self._values_by_type[type_] = pa.array([_parsed(text, type_) for text in texts], type_)
        return self._values_by_type[type_]


def _parsed(text: str, type_: pa.DataType) -> object:
    with suppress(pa.ArrowException):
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
