"""Refusing an order column of text that would not sort by time, as ``9/1/2024`` and ``"10"`` do not.

Text sorts by time if all of it is ISO dates or times that are written alike. An engine reads the whole column for
*examples*: one value of each *form*, which is a value's zone and its characters apart from the digits. Of the values
that are not ISO, the examples are the lowest and the highest.
"""

from __future__ import annotations

import re
from collections.abc import Sequence

import pyarrow as pa
import pyarrow.compute as pc

from distenc.errors import InvalidTypeError
from distenc.spec.visibility import Earlier, Visibility

#: A column that is written alike has fewer forms, so no more examples are needed.
_MOST_EXAMPLES = 20

# These patterns mean the same to Python, Arrow and Spark.
_MONTH = "(?:0[1-9]|1[0-2])"
_DAY = "(?:0[1-9]|[12][0-9]|3[01])"
_TIME = "[0-9]{2}:[0-9]{2}(?::[0-9]{2}(?:[.][0-9]+)?)?"
_ZONE = "Z| UTC|[-+][0-9]{2}(?::?[0-9]{2})?"
_YEAR = "(?:19|20)[0-9]{2}"
_WITH_SEPARATORS = f"[0-9]{{4}}[-/.]{_MONTH}(?:[-/.]{_DAY}(?:[ T](?:[0-9]{{2}}|{_TIME}(?:{_ZONE})?))?)?"
_WITHOUT_SEPARATORS = f"{_YEAR}(?:{_MONTH}{_DAY}(?:T[0-9]{{6}}Z?)?)?"
#: The largest unit first, and every field in full.
ISO = f"^(?:{_WITH_SEPARATORS}|{_WITHOUT_SEPARATORS}|{_YEAR}-W[0-5][0-9]|{_TIME})$"
#: Its group is the zone of an ISO time.
ZONE = f":[0-9.]+({_ZONE})$"

_MONTH_NAME = (
    "jan(uary)?|feb(ruary)?|mar(ch)?|apr(il)?|may|june?|july?|aug(ust)?|sep(t|tember)?|oct(ober)?|(nov|dec)(ember)?"
)
_ANY_DATE_OR_TIME = re.compile(
    rf"(\d{{1,4}}([-/.])\d{{1,2}}\2\d{{2,4}}|\d{{4}}-\d\d?-\d\d?)([ T].*)?|\d\d?:\d\d.*|{_MONTH_NAME}", re.IGNORECASE
)


def columns_to_check(visibility: Visibility) -> list[str]:
    """The order columns that may hold text, and were not declared to. Late and fading labels refuse all text."""
    if not (isinstance(visibility, Earlier) and visibility.has_clock) or visibility.timing:
        return []
    return [name for name in visibility.columns if name not in visibility.declared_text]


def examples_in(texts: pa.ChunkedArray) -> list[str]:
    """The examples of a column of text without nulls. Those that are not ISO make any others needless."""
    if not len(texts):
        return []
    ends = [end.as_py() for end in pc.min_max(texts).values()]
    if not any(re.fullmatch(ISO, end) for end in ends):  # which spares a column of ids the pattern
        return ends
    others = texts.filter(pc.invert(pc.match_substring_regex(texts, ISO)))
    if len(others):
        return examples_in(others)
    examples: list[str] = []
    while len(texts) and len(examples) < _MOST_EXAMPLES:
        examples.append(texts[0].as_py())
        texts = texts.filter(pc.invert(pc.match_substring_regex(texts, f"^{_form(examples[-1])}$")))
    return examples


def check(name: str, examples: Sequence[str], *, is_first: bool, text_advice: str) -> None:
    """Refuse an order column with these examples, unless it sorts by time.

    A column after the first breaks ties, which any id may do. It is refused only for dates or times that sort wrongly.
    """
    others = sorted(text for text in examples if not re.fullmatch(ISO, text))
    if others and not (is_first or all(map(_ANY_DATE_OR_TIME.fullmatch, [others[0], others[-1]]))):
        return
    if others:
        held = f"text such as {others[-1]!r}, which is no ISO date or time"
    elif unlike := _unlike_pair(examples):
        held = f"text that is not written alike, such as {unlike[0]!r} and {unlike[1]!r}"
    else:
        return
    raise InvalidTypeError(
        f"The order column {name!r} holds {held}. Text sorts by its characters, so rows could see later labels. Cast "
        f"it to numbers, dates or timestamps or, if its text order is right, name it as distenc.AsText({name!r})."
        f"{text_advice}"
    )


def _form(text: str) -> str:
    """The pattern of the values that have the form of this ISO one."""
    zone = match[1] if (match := re.search(ZONE, text)) else ""
    return re.sub("[0-9]", "[0-9]", text.removesuffix(zone).replace(".", "[.]")) + zone.replace("+", "[+]")


def _unlike_pair(examples: Sequence[str]) -> tuple[str, str] | None:
    """Two ISO values that are not written alike, if there are any. Without a zone, one may only end sooner."""
    longest = max(examples, key=len, default="")
    has_zone = re.search(ZONE, longest) is not None
    for text in examples:
        if not re.fullmatch(_form(text), longest if has_zone else longest[: len(text)]):
            return text, longest
    return None
