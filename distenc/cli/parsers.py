"""From a column of text to each type. A parser raises `ValueError` unless it can read every value."""

from __future__ import annotations

import re
from collections.abc import Callable
from functools import partial

import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from distenc.datafiles.conversions import digits_as_iso
from distenc.stats.category_types import NAIVE, TEXT, ZONED, kind_of

Parser = Callable[[pa.Array], pa.Array]
#: Parsers from the best, each by what it reads: a kind of value, or the format of a date.
Parsers = dict[str, Parser]

_DAY_FORMATS = (
    *("%Y-%m-%d", "%Y/%m/%d", "%Y.%m.%d", "%d.%m.%Y", "%d/%m/%Y", "%m/%d/%Y", "%d-%m-%Y", "%m-%d-%Y"),
    *("%d %b %Y", "%d-%b-%Y", "%b %d, %Y", "%b %d %Y", "%d %B %Y", "%B %d, %Y"),
)
_TIME_FORMATS = ("", " %H:%M", " %H:%M:%S", " %H:%M:%S.%f", " %I:%M %p", " %I:%M:%S %p")

#: For each value of --thousands, a pattern for its mark. A space may be a narrow or an unbreakable one.
_THOUSANDS = {",": ",", ".": r"\.", "'": "['\u2019]", "space": "[ \u00a0\u202f]"}


def for_type(type_: pa.DataType, decimal_mark: str, thousands: str | None, date_format: str | None) -> Parsers:
    """The parsers whose values can be matched with those of a category type."""
    parsers = _for_type(type_, decimal_mark, date_format)
    if thousands and kind_of(type_) in ("integers", "floats", "decimals"):
        return {
            kind: partial(_ungrouped, _THOUSANDS[thousands], decimal_mark, parse) for kind, parse in parsers.items()
        }
    return parsers


def _for_type(type_: pa.DataType, decimal_mark: str, date_format: str | None) -> Parsers:
    if type_ == TEXT:
        return {"text": text}
    if pa.types.is_temporal(type_):
        return times(date_format, type_) | times_of_digits(type_)
    cast = partial(pc.cast, target_type=type_)
    if pa.types.is_integer(type_):  # 7.0 is 7 as a key
        floats = partial(_numbers, pa.float64(), decimal_mark)
        return {"integers": _integers if type_ == pa.int64() else cast, "floats": floats}
    if pa.types.is_floating(type_) or pa.types.is_decimal(type_):
        return {"floats": partial(_numbers, type_, decimal_mark)}
    return {kind_of(type_): cast}


def times(date_format: str | None, type_: pa.DataType | None = None) -> Parsers:
    """A parser for each way to write dates or timestamps. With a type, they give only that."""
    formats = [date_format] if date_format else [day + time for day in _DAY_FORMATS for time in _TIME_FORMATS]
    types = [pa.date32(), NAIVE, ZONED] if type_ is None else [type_]
    formatted: Parsers = {format_: partial(_formatted, format_, type_) for format_ in formats}
    iso: Parsers = {f"ISO {iso_type}": partial(_iso, iso_type) for iso_type in types}
    return formatted | iso if date_format else iso | formatted


def times_of_digits(type_: pa.DataType | None = None) -> Parsers:
    """The parsers of dates and times such as 20240130 and 2024013008. With a type, they give only that."""
    types = [pa.date32(), NAIVE] if type_ is None else [type_]
    return {f"digits {digits_type}": partial(_of_digits, digits_type) for digits_type in types}


def text(values: pa.Array) -> pa.Array:
    return values


def classes(values: pa.Array) -> pa.Array:
    """Text that has no number without a letter. Two misspelt numbers must not pass for two classes."""
    return _refusing(values, r"^[^\pL]*\d[^\pL]*$")


def unless_a_code(parse: Parser) -> Parser:
    """A parser of numbers for a column that need not hold any, in which 007, +4712 and 12E4 are codes."""
    return lambda values: parse(_refusing(values, r"^(\+|-?0\d|\d+[eE]\d|-?[iInN])"))


def _ungrouped(mark: str, decimal_mark: str, parse: Parser, values: pa.Array) -> pa.Array:
    """Parse numbers without their marks for thousands. A mark in another place stays, so 1,5 never becomes 15.

    Inner groups may have two digits, as they do in India.
    """
    grouped = rf"^[-+]?[1-9]\d{{0,2}}({mark}\d{{2,3}})*{mark}\d{{3}}({re.escape(decimal_mark)}\d*)?$"
    is_grouped = pc.match_substring_regex(values, grouped)
    return parse(pc.if_else(is_grouped, pc.replace_substring_regex(values, mark, ""), values))


def _integers(values: pa.Array) -> pa.Array:
    """Arrow would read 0x10 as 16, and refuse a plus."""
    return pc.utf8_ltrim(_refusing(values, "[xX]"), "+").cast(pa.int64())


def _numbers(type_: pa.DataType, decimal_mark: str, values: pa.Array) -> pa.Array:
    if decimal_mark == ",":  # a point would mark thousands, or be another file's decimal mark
        values = pc.replace_substring(_refusing(values, r"\."), ",", ".")
    if pa.types.is_floating(type_):  # so long a whole number is an id, and a float would lose its last digits
        _refusing(values, r"^[-+]?\d{17,}$")
    return values.cast(type_)


def _iso(type_: pa.DataType, values: pa.Array) -> pa.Array:
    try:
        return values.cast(type_)
    except pa.ArrowInvalid:
        to_microseconds = pc.replace_substring_regex(values, r"(\.\d{6})\d+", r"\1")
        return pc.replace_substring_regex(to_microseconds, " UTC$", "Z").cast(type_)


def _of_digits(type_: pa.DataType, values: pa.Array) -> pa.Array:
    return digits_as_iso(_refusing(values, r"\D")).cast(type_)


def _formatted(format_: str, wanted: pa.DataType | None, values: pa.Array) -> pa.Array:
    """Dates or timestamps in one format. pandas reads them, because Arrow takes 30 February for a day in March."""
    has_zone = "%z" in format_.lower()
    has_time = any(code in format_ for code in ("%H", "%I", "%X", "%c"))
    written = ZONED if has_zone else NAIVE if has_time else pa.date32()
    if wanted not in (None, written) and (written, wanted) != (pa.date32(), NAIVE):
        raise ValueError(format_)
    distinct = values.dictionary_encode()
    parsed = pd.to_datetime(distinct.dictionary.to_pandas(), format=format_, utc=has_zone)
    return pa.array(parsed).cast(wanted or written, safe=False).take(distinct.indices)


def _refusing(values: pa.Array, pattern: str) -> pa.Array:
    """Some values, of which none may match."""
    if pc.any(pc.match_substring_regex(values, pattern)).as_py():
        raise ValueError(pattern)
    return values
