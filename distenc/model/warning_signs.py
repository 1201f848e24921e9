"""Warnings of settings that follow the rules, but make a feature useless or misleading without any other sign."""

from __future__ import annotations

import re
from collections.abc import Sequence
from itertools import pairwise

from distenc import errors
from distenc.model.overall import Fitting
from distenc.spec import order_ranges as spans
from distenc.spec.recipe import Recipe, label
from distenc.spec.schemes import Folded, Ordered
from distenc.stats.statistics import Statistics

#: How many values of an order column of text are looked at.
SAMPLED_TEXTS = 1000
#: Up to so many hashed folds are an ordinary choice, however few the rows are.
_USUAL_FOLDS = 20

_NUMBER = re.compile(r"[-+]?(\d+\.?\d*|\.\d+)([eE][-+]?\d+)?")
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


def check_keys(recipe: Recipe) -> None:
    """Warn of a key whose training rows can see no label, because each category lies in one fold or at one time."""
    scheme = recipe.scheme
    for key in recipe.keys:
        if scheme.columns and set(scheme.columns) <= set(key):
            reason = "share a fold" if isinstance(scheme, Folded) else "tie"
            errors.warn(
                f"The key {label(key)!r} also decides the {scheme.role}, so all rows of a category {reason} and none "
                f"sees a label of it. Its training values tell nothing. Drop the key, or take the {scheme.role} from "
                "another column, such as a row id."
            )


def check_folds(scheme: Folded, folds: Statistics) -> None:
    """Warn of too few folds, and of too many. `folds` has the labels of each."""
    used = (folds.counts > 0).sum(axis=0)
    if (used == 1).any():
        errors.warn("All labelled rows fall in one fold, so they see no label. Make the folds from more values.")
    elif scheme.seed is None or scheme.folds > _USUAL_FOLDS:
        rows = folds.counts.sum(axis=0).max()
        if used.max() > rows / 2:
            errors.warn(
                f"There are {used.max():,} folds for {rows:,.0f} labelled rows. With a fold for every row, a value "
                "falls where the row's own label is high, and a tree learns the label from that. Take a few folds: "
                "an id belongs in fold_by, not in fold_column."
            )


def check_span(fitting: Fitting) -> None:
    """Warn if all rows of a frame that gets ordered training values tie."""
    span = fitting.span
    if span and fitting.moments.counts.max() > 1 and all(ends[0] == ends[1] for ends in span):
        errors.warn(
            f"All rows tie at {spans.shown(fitting.recipe.scheme, span, 0)}, so none sees a label. Order by a finer "
            "time, unless these rows are only the start of a schedule."
        )


def check_dropped_labels(recipe: Recipe, count: int) -> None:
    """Warn of labels that are left out because their `label_time` is null."""
    if count:
        labels = "1 label is" if count == 1 else f"{count:,} labels are"
        errors.warn(
            f"{labels} left out, because the label_time column {recipe.timing.label_time!r} is null there. If only "
            "one outcome has a time, the model learns only that one. Give every known label its time, and set the "
            "target to null where it is not known yet."
        )


def text_order_columns(recipe: Recipe) -> tuple[str, ...]:
    """The order columns that may hold text. Late and fading labels refuse it."""
    return recipe.scheme.required if isinstance(recipe.scheme, Ordered) and not recipe.timing else ()


def check_text_order(name: str, texts: Sequence[str], advice: str) -> None:
    """Warn if most of these values of an order column are numbers or dates that sort wrongly as text."""
    ordered = sorted({text for text in texts if text})
    numbers = [text for text in ordered if _NUMBER.fullmatch(text)]
    dates = [text for text in ordered if _DATE_OR_TIME.match(text)]
    if all(re.match(YEAR_LAST, text) for text in numbers):
        dates += numbers
    if 2 * len(dates) > len(ordered) and (example := first_unsortable(dates)):
        errors.warn(
            f"The order column {name!r} holds dates or times as text, such as {example!r}, which sort by their "
            "characters. Rows may then see later labels. Cast it to dates or timestamps."
        )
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
