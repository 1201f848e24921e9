"""Noticing an order column of text that holds numbers or dates, which sort wrongly as text."""

from __future__ import annotations

import re
from collections.abc import Sequence
from itertools import pairwise

from distenc import errors
from distenc.spec.recipe import Recipe

#: How many values of an order column of text are looked at.
SAMPLED_TEXTS = 1000

_NUMBER = re.compile(r"[-+]?(\d+\.?\d*|\.\d+)([eE][-+]?\d+)?")
#: The label of a range, as Polars' `cut` gives it.
_RANGE = re.compile(rf"[(\[](?P<left_end>-inf|{_NUMBER.pattern}), .*[)\]]")
_MONTH = r"(?<![a-z])(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*"
_DATE_OR_TIME = re.compile(
    rf"\d{{1,4}}([-/.])\d{{1,2}}\1\d|\d{{4}}[-/]\d{{1,2}}$|\d{{1,2}}[-/]\d{{4}}$|\d{{1,2}}:\d\d"
    rf"|[\d ,/-]*{_MONTH}[ ,./-]*\d|\d+[ /-]*{_MONTH}$|(mon|tue|wed|thu|fri|sat|sun)[a-z]*,? .*\d",
    re.IGNORECASE,
)
#: A date of digits alone, as in 09012024.
YEAR_LAST = r"^[0-3]?\d[0-3]\d(19|20)\d\d$"
_TIME = r"\d\d:\d\d(:\d\d(\.\d+)?)?"
#: The largest unit first, and every field in full.
_SORTS_AS_TEXT = re.compile(rf"\d{{4}}([-/.])\d\d(\1\d\d([ T]{_TIME}(?P<zone>Z| UTC|[-+]\d\d(:?\d\d)?)?)?)?|{_TIME}")


def columns_to_check(recipe: Recipe) -> tuple[str, ...]:
    """The order columns that may hold text. Late and fading labels refuse it."""
    return recipe.scheme.columns if recipe.scheme.has_clock and not recipe.timing else ()


def check(name: str, texts: Sequence[str], advice: str) -> None:
    """Warn if most of these values of an order column are numbers, ranges or dates that sort wrongly as text."""
    ordered = sorted({text for text in texts if text})
    numbers = [text for text in ordered if _NUMBER.fullmatch(text)]
    ranges = [match for match in map(_RANGE.fullmatch, ordered) if match]
    dates = [text for text in ordered if _DATE_OR_TIME.match(text)]
    if all(re.match(YEAR_LAST, text) for text in numbers):
        dates += numbers
    if 2 * len(dates) > len(ordered) and (example := first_unsortable(dates)):
        errors.warn(
            f"The order column {name!r} holds dates or times as text, such as {example!r}, which sort by their "
            "characters. Rows may then see later labels. Cast it to dates or timestamps."
        )
    elif 2 * len(ranges) > len(ordered):
        for earlier, later in pairwise(ranges):
            if float(earlier["left_end"]) > float(later["left_end"]):
                errors.warn(
                    f"The order column {name!r} holds ranges as text, so {earlier.string!r} comes before "
                    f"{later.string!r}. Order by the numbers that were cut, or by the ranges' ends."
                )
                break
    elif 2 * len(numbers) > len(ordered):
        for first, second in pairwise(numbers):
            if float(first) > float(second):
                errors.warn(
                    f"The order column {name!r} holds numbers as text, so {first!r} comes before {second!r}. "
                    f"Cast it to numbers.{advice}"
                )
                return


def first_unsortable(texts: Sequence[str]) -> str | None:
    """A value that keeps these from being ISO dates or times that are all written alike, if there is one."""
    shapes = [re.sub(r"\d", "0", text) for text in texts]
    longest = max(shapes, key=len, default="")
    zones = set()
    for text, shape in zip(texts, shapes, strict=True):
        parts = _SORTS_AS_TEXT.fullmatch(text)
        if parts and parts["zone"]:
            zones.add(parts["zone"])
        if not parts or not longest.startswith(shape) or len(zones) > 1:
            return text
    return None
