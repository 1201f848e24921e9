"""CSV in and out. One reader serves every engine, so that all see the same values."""

from __future__ import annotations

import codecs
import csv
import difflib
import gzip
import io
import itertools
import lzma
import re
import zipfile
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import reduce
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv
from fsspec.utils import infer_compression

from distenc import errors
from distenc.cli import parquet
from distenc.cli.inputs import Source
from distenc.cli.needs import Needs
from distenc.cli.settings import Settings
from distenc.errors import InvalidValueError
from distenc.stats import categories as keys
from distenc.storage.places import Place

_SEPARATORS = ",;\t|"
#: The header must be among so many lines.
_TOP_LINES = 100
#: A row must fit in a block.
_BLOCK_BYTES = 16 << 20


@dataclass(frozen=True)
class _Layout:
    """How one file is written."""

    names: list[str]
    delimiter: str
    #: The columns whose values follow a space that is no part of them.
    spaced: list[str]
    lines_above: int
    header_rows: int


def text_tables(source: Source, needs: Needs, settings: Settings) -> Iterator[pa.Table]:
    """The rows of all files, as text, with the columns of their folder names."""
    if settings.read_option:
        raise InvalidValueError("--read-option does not apply to CSV, which has flags of its own. See --help.")
    from_folders, expected = source.folder_columns(needs.names), None
    for at, file in enumerate(source.files):
        with _explaining(file, settings):
            needed = [name for name in needs.names if name not in from_folders]
            if not (layout := _layout(file, needed, needs, settings)):
                continue
            constants = {name: values[at] for name, values in from_folders.items() if name not in layout.names}
            names = needs.read_of([*layout.names, *constants])
            if odd := set(expected := expected or names) ^ set(names):
                raise InvalidValueError(f"{file.url!r} and the files before it differ in the columns {sorted(odd)}.")
            if unknown := settings.key_types.keys() - {*layout.names, *constants, *needs.recipe.inputs}:
                raise InvalidValueError(f"--key-types names {sorted(unknown)}, and the columns are {layout.names}.")
            for table in _rows(file, layout, settings):
                for name, value in constants.items():
                    table = table.append_column(name, pa.repeat(pa.scalar(value, pa.string()), len(table)))
                yield table.select(expected)
    if expected is None:
        raise InvalidValueError(f"{settings.input!r} is empty. Even a day without rows needs its header.")


def write(tables: Iterator[pa.Table], place: Place, name: str, partition_by: Sequence[str]) -> None:
    """Write one file, whose separator and compression follow `name`, or a partitioned folder."""
    tables = map(_writable, tables)
    if partition_by:
        for number, table in enumerate(tables):
            parquet.write_part(table, place, number, partition_by, "csv")
        return
    delimiter = "\t" if ".tsv" in name.lower() else ","
    with place.fs.open(place.path, "wb", compression=infer_compression(name)) as file:
        for number, table in enumerate(tables):
            text = pa.BufferOutputStream()
            pyarrow.csv.write_csv(table, text, pyarrow.csv.WriteOptions(include_header=not number, delimiter=delimiter))
            file.write(text.getvalue().to_pybytes())


def _writable(table: pa.Table) -> pa.Table:
    """The table, if CSV can hold all its columns. Arrow's own error would not name the one that it cannot."""
    for field, column in zip(table.schema, table.columns, strict=True):
        may_fail_by_value = keys.kind(field.type) == "bytes"
        try:
            (column if may_fail_by_value else column[:1]).cast(pa.large_string())
        except (pa.ArrowInvalid, pa.ArrowNotImplementedError) as error:
            raise InvalidValueError(
                f"Column {field.name!r} holds {keys.kind(field.type)}, which CSV has no way to write. Give --output a "
                "name that ends in .parquet, and drop any --output-format csv."
            ) from error
    return table


def _open(file: Place) -> Any:
    if (compression := infer_compression(file.name)) == "zip":
        with file.fs.open(file.path) as raw:
            if len(members := zipfile.ZipFile(raw).namelist()) > 1:
                raise InvalidValueError(f"{file.url!r} holds {len(members)} files. Unpack it to a folder.")
    return file.fs.open(file.path, "rb", compression=compression)


def _layout(file: Place, needed: list[str], needs: Needs, settings: Settings) -> _Layout | None:
    """The header is the first line that names the needed columns, in any letter case. None for an empty file."""
    with _open(file) as raw:
        lines = [
            line.lstrip("\ufeff") for line in itertools.islice(io.TextIOWrapper(raw, settings.encoding), _TOP_LINES)
        ]
    seen: list[str] = []
    for at, line in enumerate(lines):
        if not line.strip():
            continue
        if settings.header and not settings.delimiter and sum(mark in line for mark in _SEPARATORS) > 1:
            raise InvalidValueError(f"The separator of {line.strip()[:60]!r} is ambiguous. Pass --delimiter.")
        delimiter, spaced = _dialect(line, settings.delimiter)
        fields = [field.strip() for field in next(csv.reader([line], delimiter=delimiter, skipinitialspace=spaced))]
        names = _respelt(settings.header or fields, needed)
        if set(needed) <= set(names):
            twice, uses = Counter(names).most_common(1)[0]
            if uses > 1:
                raise InvalidValueError(f"{file.url!r} has {uses} columns named {twice!r}. Rename the others.")
            header_rows = int(set(needed) <= set(_respelt(fields, needed)))
            spaced_names = names if spaced else []
            if not spaced and _is_mostly_spaced(delimiter, lines[at + header_rows :]):
                spaced_names = [name for name in names if not needs.has_spaced_categories(name)]
            return _Layout(names, delimiter, spaced_names, at, header_rows)
        seen = max(seen, names, key=lambda names: (len(set(needed) & set(names)), len(names)))
    if not seen:
        return None
    lacking = next(name for name in needed if name not in seen)
    nearest = difflib.get_close_matches(lacking, seen, n=1)
    raise InvalidValueError(
        f"{file.url!r} has no column {lacking!r}. "
        + (f"Did you mean {nearest[0]!r}?" if nearest else f"Its likeliest header is {str(seen)[:200]}.")
        + " If it has no header, pass --header with the names; if it is misread, --delimiter or --encoding."
    )


def _dialect(line: str, delimiter: str | None) -> tuple[str, bool]:
    given = {"tab": "\t", "\\t": "\t"}.get(delimiter or "", delimiter)
    if given and len(given) != 1:
        raise InvalidValueError(f"--delimiter must be one character, or tab, not {given!r}.")
    try:
        dialect = csv.Sniffer().sniff(line[:4096], given or _SEPARATORS)
    except csv.Error:  # a line of one column
        return given or ",", False
    return dialect.delimiter, dialect.skipinitialspace


def _is_mostly_spaced(delimiter: str, lines: Sequence[str]) -> bool:
    """Whether most values in these rows have a space between them and the separator before them."""
    unquoted = re.sub(r'"[^"]*"', "quoted", "".join(lines))
    following = [mark for mark in re.findall(f"{re.escape(delimiter)}(?=(.))", unquoted) if mark != delimiter]
    return 2 * following.count(" ") > len(following)


def _respelt(names: Sequence[str], needed: list[str]) -> list[str]:
    spelling = {name.casefold(): name for name in needed if name not in names}
    return [spelling.get(name.casefold(), name) or f"column_{at + 1}" for at, name in enumerate(names)]


def _rows(file: Place, layout: _Layout, settings: Settings) -> Iterator[pa.Table]:
    def skip_if_blank(row: Any) -> str:
        return "error" if row.text.replace(layout.delimiter, "").strip() else "skip"

    encoding = codecs.lookup(settings.encoding).name.removesuffix("-sig")
    reading = pyarrow.csv.ReadOptions(
        column_names=layout.names, skip_rows=layout.lines_above, encoding=encoding, block_size=_BLOCK_BYTES
    )
    parsing = pyarrow.csv.ParseOptions(
        delimiter=layout.delimiter, newlines_in_values=True, invalid_row_handler=skip_if_blank
    )
    as_text = pyarrow.csv.ConvertOptions(column_types=dict.fromkeys(layout.names, pa.string()))
    with _open(file) as raw, pyarrow.csv.open_csv(raw, reading, parsing, as_text) as batches:
        last = ""
        for number, batch in enumerate(batches):
            columns = batch[0 if number else layout.header_rows :].columns
            named = zip(layout.names, columns, strict=True)
            table = pa.table({name: _unspaced(text) if name in layout.spaced else text for name, text in named})
            last = table.columns[-1][-1].as_py() if len(table) else last
            filled = reduce(pc.or_, (pc.not_equal(column, "") for column in table.columns))
            _warn_of_rows_in_values(file, table, layout.delimiter)
            yield table if table.num_columns == 1 or pc.all(filled).as_py() else table.filter(filled)
    # Arrow lets a quote that is never closed take in the rest of the file.
    if "\n" in last and (last.endswith("\n") or last.count(layout.delimiter) >= len(layout.names) - 1):
        raise InvalidValueError(f"{file.url!r} has a quote that is never closed, before {last[:40]!r}. Mend that line.")


def _warn_of_rows_in_values(file: Place, table: pa.Table, delimiter: str) -> None:
    """Two stray quotes make one value of the rows between them."""
    for column in table.columns:
        values = column.filter(pc.match_substring(column, "\n"))
        as_rows = pc.multiply(pc.count_substring(values, "\n"), table.num_columns - 1)
        for value in values.filter(pc.equal(pc.count_substring(values, delimiter), as_rows))[:1].to_pylist():
            errors.warn(f"In {file.url!r}, the value {value[:40]!r} looks like several rows. Is there a stray quote?")


def _unspaced(values: pa.Array) -> pa.Array:
    """After a space, Arrow takes quotes for part of the value."""
    trimmed = pc.utf8_ltrim(values, " ")
    unquoted = pc.replace_substring(pc.utf8_slice_codeunits(trimmed, 1, -1), '""', '"')
    return pc.if_else(pc.match_substring_regex(values, '^ +".*"$'), unquoted, trimmed)


@contextmanager
def _explaining(file: Place, settings: Settings) -> Iterator[None]:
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
