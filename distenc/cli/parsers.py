"""From a column of text to each type. A parser raises `ValueError` unless it can read every value."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial

import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from distenc.stats import categories as keys

Parser = Callable[[pa.Array], pa.Array]

_DAYS = (
    *("%Y-%m-%d", "%Y/%m/%d", "%Y.%m.%d", "%d.%m.%Y", "%d/%m/%Y", "%m/%d/%Y", "%d-%m-%Y", "%m-%d-%Y"),
    *("%d %b %Y", "%d-%b-%Y", "%b %d, %Y", "%b %d %Y", "%d %B %Y", "%B %d, %Y"),
)
_TIMES = ("", " %H:%M", " %H:%M:%S", " %H:%M:%S.%f", " %I:%M %p", " %I:%M:%S %p")


def text(values: pa.Array) -> pa.Array:
    return values


def cast(type_: pa.DataType) -> Parser:
    return lambda values: values.cast(type_)


def integers(values: pa.Array) -> pa.Array:
    return pc.utf8_ltrim(_refusing(values, "[xX]"), "+").cast(pa.int64())


def numbers(type_: pa.DataType, decimal: str) -> Parser:
    def parse(values: pa.Array) -> pa.Array:
        if decimal == ",":  # a point would mark thousands, or be another file's decimal mark
            values = pc.replace_substring(_refusing(values, r"\."), ",", ".")
        # So long a whole number is an id, and a float would lose its last digits.
        return (_refusing(values, r"^[-+]?\d{17,}$") if pa.types.is_floating(type_) else values).cast(type_)

    return parse


def unless_a_code(parse: Parser) -> Parser:
    """For a column that nothing says is numbers: 007, +4712 and 12E4 are codes."""
    return lambda values: parse(_refusing(values, r"^(\+|-?0\d|\d+[eE]\d|-?[iInN])"))


def classes(values: pa.Array) -> pa.Array:
    """Two misspelt numbers must not pass for two classes."""
    return _refusing(values, r"^[^\pL]*\d[^\pL]*$")


def times(date_format: str | None, type_: pa.DataType | None = None) -> dict[str, Parser]:
    """A parser for each way to write dates or timestamps, by its format."""
    spellings = [date_format] if date_format else [day + time for day in _DAYS for time in _TIMES]
    types = [pa.date32(), keys.NAIVE, keys.ZONED] if type_ is None else [type_]
    spelt: dict[str, Parser] = {spelling: partial(_spelt, spelling, type_) for spelling in spellings}
    iso: dict[str, Parser] = {f"ISO {own}": partial(_iso, own) for own in types}
    return spelt | iso if date_format else iso | spelt


def _iso(type_: pa.DataType, values: pa.Array) -> pa.Array:
    try:
        return values.cast(type_)
    except pa.ArrowInvalid:
        to_microseconds = pc.replace_substring_regex(values, r"(\.\d{6})\d+", r"\1")
        return pc.replace_substring_regex(to_microseconds, " UTC$", "Z").cast(type_)


def _spelt(spelling: str, type_: pa.DataType | None, values: pa.Array) -> pa.Array:
    """By pandas, because Arrow takes 30 February for a day in March."""
    zoned, timed = "%z" in spelling.lower(), any(code in spelling for code in ("%H", "%I", "%X", "%c"))
    own = keys.ZONED if zoned else keys.NAIVE if timed else pa.date32()
    if type_ not in (None, own) and (own, type_) != (pa.date32(), keys.NAIVE):
        raise ValueError(spelling)
    distinct = values.dictionary_encode()
    parsed = pd.to_datetime(distinct.dictionary.to_pandas(), format=spelling, utc=zoned)
    return pa.array(parsed).cast(type_ or own, safe=False).take(distinct.indices)


def _refusing(values: pa.Array, pattern: str) -> pa.Array:
    if pc.any(pc.match_substring_regex(values, pattern)).as_py():
        raise ValueError(pattern)
    return values
