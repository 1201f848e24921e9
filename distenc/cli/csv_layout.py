"""How one CSV file is written: where its header is, and what separates its values."""

from __future__ import annotations

import csv
import difflib
import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

from distenc.cli.needs import Needs
from distenc.cli.settings import Settings
from distenc.errors import InvalidValueError

#: The header must be among this number of lines.
TOP_LINES = 100
SEPARATORS = ",;\t|"


@dataclass(frozen=True)
class Layout:
    """What a reader must know of one file."""

    names: list[str]
    delimiter: str
    #: The columns whose values follow a space that is no part of them.
    spaced: list[str]
    #: The lines before the header, such as a title.
    lines_above: int
    #: 1, or 0 if the names come from --header and the file has none.
    header_rows: int


def layout_of(url: str, lines: Sequence[str], needed: list[str], needs: Needs, settings: Settings) -> Layout | None:
    """The layout of a file, from its first lines, or None if it is empty.

    The header is the first line that names the needed columns, in any letter case.
    """
    likeliest: list[str] = []
    for number, line in enumerate(lines):
        if not line.strip():
            continue
        delimiter, has_spaces = _dialect(line, settings)
        fields = [field.strip() for field in next(csv.reader([line], delimiter=delimiter, skipinitialspace=has_spaces))]
        names = _respelt(settings.header or fields, needed)
        if not set(needed) <= set(names):
            likeliest = max(likeliest, names, key=lambda names: (len(set(needed) & set(names)), len(names)))
            continue
        commonest, uses = Counter(names).most_common(1)[0]
        if uses > 1:
            raise InvalidValueError(f"{url!r} has {uses} columns named {commonest!r}. Rename the others.")
        header_rows = int(set(needed) <= set(_respelt(fields, needed)))
        spaced = names if has_spaces else []
        if not has_spaces and _is_mostly_spaced(delimiter, lines[number + header_rows :]):
            spaced = [name for name in names if not needs.has_spaced_categories(name)]
        return Layout(names, delimiter, spaced, number, header_rows)
    if likeliest:
        raise _no_header(url, needed, likeliest)
    return None


def _dialect(line: str, settings: Settings) -> tuple[str, bool]:
    """A line's separator, and whether a space follows it."""
    chosen = "\t" if settings.delimiter in ("tab", "\\t") else settings.delimiter
    if chosen and len(chosen) != 1:
        raise InvalidValueError(f"--delimiter must be one character, or tab, not {chosen!r}.")
    if settings.header and not chosen and sum(mark in line for mark in SEPARATORS) > 1:
        raise InvalidValueError(f"The separator of {line.strip()[:60]!r} is ambiguous. Pass --delimiter.")
    try:
        dialect = csv.Sniffer().sniff(line[:4096], chosen or SEPARATORS)
    except csv.Error:  # a line of one column
        return chosen or ",", False
    return dialect.delimiter, dialect.skipinitialspace


def _is_mostly_spaced(delimiter: str, lines: Sequence[str]) -> bool:
    """Whether most values in these rows have a space between them and the separator before them."""
    unquoted = re.sub(r'"[^"]*"', "quoted", "".join(lines))
    following = [mark for mark in re.findall(f"{re.escape(delimiter)}(?=(.))", unquoted) if mark != delimiter]
    return 2 * following.count(" ") > len(following)


def _respelt(names: Sequence[str], needed: list[str]) -> list[str]:
    """A header's names, in the letter case of the needed ones. A column without a name gets one from its number."""
    spelling = {name.casefold(): name for name in needed if name not in names}
    return [spelling.get(name.casefold(), name) or f"column_{number}" for number, name in enumerate(names, 1)]


def _no_header(url: str, needed: list[str], likeliest: list[str]) -> InvalidValueError:
    lacking = next(name for name in needed if name not in likeliest)
    nearest = difflib.get_close_matches(lacking, likeliest, n=1)
    hint = f"Did you mean {nearest[0]!r}?" if nearest else f"Its likeliest header is {str(likeliest)[:200]}."
    return InvalidValueError(
        f"{url!r} has no column {lacking!r}. {hint} If it has no header, pass --header with the names; if it is "
        "misread, --delimiter or --encoding."
    )
