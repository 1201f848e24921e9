"""CSV files as tables of text. Arrow parses them, on the driver, so that every engine sees the same values."""

from __future__ import annotations

import codecs
import csv
import gzip
import io
import itertools
import lzma
import zipfile
from collections.abc import Iterator
from contextlib import contextmanager
from functools import reduce
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv
from fsspec.utils import infer_compression

from distenc.cli.csv_layout import TOP_LINES, Layout, layout_of
from distenc.cli.needs import Needs
from distenc.cli.settings import Settings
from distenc.datafiles.sources import Source
from distenc.errors import InvalidValueError
from distenc.storage.places import Place

#: Arrow reads this number of bytes at a time, and a row must fit in it.
_BLOCK_BYTES = 16 << 20


def text_tables(source: Source, needs: Needs, settings: Settings) -> Iterator[pa.Table]:
    """The rows of all files, as text, with the columns of their folder names. Each table's metadata names its file."""
    if settings.read_option:
        raise InvalidValueError("--read-option does not apply to CSV, which has flags of its own. See --help.")
    from_folders = source.folder_texts(needs.folder_columns).to_pydict()
    needed = [name for name in needs.names if name not in from_folders]
    expected: list[str] = []
    for number, file in enumerate(source.files):
        with _explaining_errors(file, settings):
            layout = layout_of(file.url, _top_lines(file, settings.encoding), needed, needs, settings)
            if layout is None:
                continue
            constants = {name: values[number] for name, values in from_folders.items() if name not in layout.names}
            names = needs.to_read([*layout.names, *constants])
            expected = expected or names
            if differing := set(expected) ^ set(names):
                raise InvalidValueError(
                    f"{file.url!r} and the files before it differ in the columns {sorted(differing)}."
                )
            if unknown := settings.key_types.keys() - {*layout.names, *constants, *needs.recipes.inputs}:
                raise InvalidValueError(f"--key-types names {sorted(unknown)}, and the columns are {layout.names}.")
            for table in _tables(file, layout, settings.encoding):
                for name, value in constants.items():
                    table = table.append_column(name, pa.repeat(pa.scalar(value, pa.string()), len(table)))
                yield table.select(expected).replace_schema_metadata({"file": file.url})
    if not expected:
        raise InvalidValueError(f"{settings.input!r} is empty. Even a day without rows needs its header.")


def _open(file: Place) -> Any:
    compression = infer_compression(file.name)
    if compression == "zip":  # fsspec would read the first file in it, and pass over the others
        with file.fs.open(file.path) as raw:
            if len(members := zipfile.ZipFile(raw).namelist()) > 1:
                raise InvalidValueError(f"{file.url!r} holds {len(members)} files. Unpack it to a folder.")
    return file.fs.open(file.path, "rb", compression=compression)


def _top_lines(file: Place, encoding: str) -> list[str]:
    with _open(file) as raw:
        return [line.lstrip("\ufeff") for line in itertools.islice(io.TextIOWrapper(raw, encoding), TOP_LINES)]


def _tables(file: Place, layout: Layout, encoding: str) -> Iterator[pa.Table]:
    """One file's rows, a block at a time, without those that are blank."""

    def skip_if_blank(row: Any) -> str:
        return "error" if row.text.replace(layout.delimiter, "").strip() else "skip"

    encoding = codecs.lookup(encoding).name.removesuffix("-sig")  # Arrow reads UTF-8 itself, and skips any BOM
    reading = pyarrow.csv.ReadOptions(
        column_names=layout.names, skip_rows=layout.lines_above, encoding=encoding, block_size=_BLOCK_BYTES
    )
    parsing = pyarrow.csv.ParseOptions(
        delimiter=layout.delimiter, newlines_in_values=True, invalid_row_handler=skip_if_blank
    )
    as_text = pyarrow.csv.ConvertOptions(column_types=dict.fromkeys(layout.names, pa.string()))
    last_value = ""
    with _open(file) as raw, pyarrow.csv.open_csv(raw, reading, parsing, as_text) as batches:
        for number, batch in enumerate(batches):
            named = zip(layout.names, batch[0 if number else layout.header_rows :].columns, strict=True)
            table = pa.table({name: _unspaced(text) if name in layout.spaced else text for name, text in named})
            if len(table):
                last_value = table.columns[-1][-1].as_py()
            _check_no_rows_in_values(file, table, layout.delimiter)
            is_filled = reduce(pc.or_, (pc.not_equal(column, "") for column in table.columns))
            yield table if table.num_columns == 1 or pc.all(is_filled).as_py() else table.filter(is_filled)
    # Arrow lets a quote that is never closed take in the rest of the file.
    if "\n" in last_value and (
        last_value.endswith("\n") or last_value.count(layout.delimiter) >= len(layout.names) - 1
    ):
        raise InvalidValueError(
            f"{file.url!r} has a quote that is never closed, before {last_value[:40]!r}. Mend that line."
        )


def _check_no_rows_in_values(file: Place, table: pa.Table, delimiter: str) -> None:
    """Refuse a value whose lines would make rows like the others. Two stray quotes make one."""
    if table.num_columns == 1:  # no separator tells rows from lines
        return
    separator = f"\\x{{{ord(delimiter):x}}}"
    for position, column in enumerate(table.columns):
        values = column.filter(pc.match_substring(column, "\n"))
        if not len(values):
            continue
        fields = [_field_pattern(other, separator) for other in table.columns]
        row_end, row, row_start = (separator.join(some) for some in (fields[position:], fields, fields[: position + 1]))
        suspects = values.filter(pc.match_substring_regex(values, rf"^{row_end}\n(({row}|\r?)\n)*{row_start}$"))
        if len(suspects):
            raise InvalidValueError(
                f"In {file.url!r}, the value {suspects[0].as_py()[:40]!r} looks like several rows between two stray "
                "quotes. Mend those lines. If it is one value, take its line breaks out, or store the table as Parquet."
            )


def _field_pattern(column: pa.Array, separator: str) -> str:
    """The pattern of a field in a column. It has letters, or starts with a space, only if some value there does."""
    excluded = rf"\n{separator}"
    if not pc.any(pc.match_substring_regex(column, r"\pL")).as_py():
        excluded += r"\pL"
    excluded_first = excluded if pc.any(pc.starts_with(column, " ")).as_py() else excluded + " "
    return f"([^{excluded_first}][^{excluded}]*)?"


def _unspaced(values: pa.Array) -> pa.Array:
    """Values without their leading spaces. After a space, Arrow has taken any quotes for part of the value."""
    trimmed = pc.utf8_ltrim(values, " ")
    unquoted = pc.replace_substring(pc.utf8_slice_codeunits(trimmed, 1, -1), '""', '"')
    return pc.if_else(pc.match_substring_regex(values, '^ +".*"$'), unquoted, trimmed)


@contextmanager
def _explaining_errors(file: Place, settings: Settings) -> Iterator[None]:
    """Turn the libraries' errors within the block into ones that name the file and a remedy."""
    try:
        yield
    except (gzip.BadGzipFile, zipfile.BadZipFile, lzma.LZMAError, EOFError) as error:
        raise InvalidValueError(f"{file.url!r} is damaged, or not compressed as its name says ({error}).") from error
    except (UnicodeError, pa.ArrowInvalid, csv.Error) as error:
        if isinstance(error, UnicodeError) or "UTF8" in str(error):
            raise InvalidValueError(
                f"{file.url!r} is not {settings.encoding} text. Pass --encoding, such as cp1252 or utf-16. "
                "A compressed file needs its extension, such as .gz."
            ) from error
        raise InvalidValueError(
            f"{file.url!r} cannot be read as CSV ({error}). Mend or delete that row, or pass --delimiter."
        ) from error
