"""The types of columns that arrive as text, in CSV files and folder names. They are the same on every engine.

A column's part in the job allows some types. Each value rules out those that cannot read it, and the
first that is left is taken.
"""

from __future__ import annotations

import bisect
from collections.abc import Callable, Iterable, Iterator
from itertools import pairwise

import pyarrow as pa
import pyarrow.compute as pc

from distenc import errors
from distenc.cli import parsers
from distenc.cli.needs import Needs
from distenc.cli.parsers import Parser
from distenc.cli.settings import Settings
from distenc.errors import InvalidValueError
from distenc.model.warning_signs import YEAR_LAST, first_unsortable
from distenc.stats import categories as keys

#: Null in the target and in any column that is not text, unless --null-values is given.
_USUAL_NULLS = ["NA", "N/A", "n/a", "na", "#N/A", "<NA>", "NaN", "nan", "NULL", "null", "None", "\\N"]
_TYPES = {"text": keys.TEXT, "int": pa.int64(), "float": pa.float64(), "bool": pa.bool_(), "date": pa.date32()}


def typed(read: Callable[[], Iterable[pa.Table]], needs: Needs, settings: Settings) -> Iterator[pa.Table]:
    """Tables of text, in their columns' types. They are read twice, and there must be at least one."""
    columns: dict[str, _Column] = {}
    for table in read():
        columns = columns or {name: _Column(name, needs, settings) for name in table.column_names}
        for name, column in columns.items():
            column.see(table[name].combine_chunks())
    for order, name in pairwise(needs.order) if needs.recipe.timing.label_time else ():
        if name in columns and not columns[name].has_values:  # no label is known yet
            columns[name] = columns.get(order) or _Column(order, needs, settings)
    for table in read():
        yield pa.table({name: column.parse(table[name].combine_chunks()) for name, column in columns.items()})


def check_text_order(name: str, values: Iterable[str]) -> None:
    """A stored order column of text must hold ISO dates or times, all written alike."""
    if example := first_unsortable([value for value in values if value]):
        raise InvalidValueError(
            f"The order column {name!r} holds text, such as {example!r}, and dates must not be sorted as text. "
            f"Store it as dates or timestamps or, if its text order is right, pass --key-types {name}=text."
        )


class _Column:
    """One column of text: first it sees all values, and then it parses them."""

    def __init__(self, name: str, needs: Needs, settings: Settings) -> None:
        self._name, self._settings, self.has_values = name, settings, False
        self._needs = needs
        self._is_needed = name in needs.names or name in settings.key_types
        self._candidates, self._expected = _candidates(name, needs, settings)
        self._classes = target.known if (target := needs.target(name)) else ()
        self._is_key = name in needs.recipe.members
        self._may_be_dates = name in needs.order and name not in settings.key_types

    def see(self, text: pa.Array) -> None:
        if list(self._candidates) == ["text"]:
            return
        values = self._values(text, "").drop_null()
        self.has_values |= len(values) > 0
        self._may_be_dates = self._may_be_dates and _all(pc.match_substring_regex(values, YEAR_LAST))
        left = {kind: parse for kind, parse in self._candidates.items() if _reads(parse, values[:1], values)}
        self._candidates = left or self._refuse(values)

    def parse(self, text: pa.Array) -> pa.Array:
        kinds = list(self._candidates) if self.has_values or self._is_needed else ["text"]
        swapped = kinds[0].replace("%d", "\0").replace("%m", "%d").replace("\0", "%m")
        if self.has_values and swapped != kinds[0] and swapped in kinds:
            raise InvalidValueError(
                f"The dates in column {self._name!r}, such as {text.drop_null()[:1].to_pylist()}, may have the day or "
                f"the month first. Pass --date-format '{kinds[0]}' or --date-format '{swapped}'."
            )
        if self.has_values and self._may_be_dates and kinds[0] == "integers":
            raise InvalidValueError(
                f"The order column {self._name!r} seems to hold dates with the year last. Pass --date-format, such as "
                f"'%d%m%Y', or --key-types {self._name}=int if they are numbers."
            )
        values = self._values(text, kinds[0])
        self._warn(text, values, kinds[0])
        return self._candidates[kinds[0]](values)

    def _warn(self, text: pa.Array, values: pa.Array, kind: str) -> None:
        if kind == "text" and self._is_key:
            spaced = values.filter(pc.starts_with(values, " "))
            if len(spaced) and not self._needs.has_spaced_categories(self._name):
                errors.warn(
                    f"Values of {self._name!r} such as {spaced[0].as_py()!r} start with a space, which counts as part "
                    "of them. If it does not belong there, put a space after each separator in the header."
                )
        if kind == "classes" and self._settings.null_values is None and len(self._classes) < 2:
            for word in filter(str.strip, text.filter(values.is_null()).drop_null().unique().to_pylist()):
                errors.warn(f"{word!r} in {self._name!r} is read as no label. If it is a class, pass --null-values ''.")

    def _values(self, text: pa.Array, kind: str) -> pa.Array:
        """The values with null for each word for it. Outside text, they lose their outer spaces."""
        nulls = self._settings.null_values
        if kind == "text" and not nulls:
            return pc.if_else(pc.equal(text, ""), None, text)
        trimmed = pc.utf8_trim_whitespace(text)
        if nulls is None:
            nulls = [word for word in _USUAL_NULLS if word not in self._classes]
        values = text if kind == "text" else trimmed
        is_word = pc.is_in(trimmed, pa.array([word for word in nulls if word], pa.string()))
        return pc.if_else(pc.or_(pc.equal(values, ""), is_word), None, values)

    def _refuse(self, values: pa.Array) -> dict[str, Parser]:
        values = values.unique()
        some = [values[at : at + 1] for at in range(min(len(values), 20))]
        likeliest = max(self._candidates.values(), key=lambda parse: sum(_reads(parse, one) for one in some))
        first = bisect.bisect(range(len(values)), False, key=lambda at: not _reads(likeliest, values[: at + 1]))
        raise InvalidValueError(
            f"Column {self._name!r} holds {values[first].as_py()!r}, which cannot be read like the rest, as "
            f"{self._expected}. Correct it, or say how to read it with --null-values, --decimal, --date-format or "
            "--key-types."
        )


def _all(flags: pa.Array) -> bool:
    return bool(pc.all(flags, min_count=0).as_py())


def _reads(parse: Parser, *samples: pa.Array) -> bool:
    try:
        for values in samples:
            parse(values)
    except ValueError:
        return False
    return True


def _candidates(name: str, needs: Needs, settings: Settings) -> tuple[dict[str, Parser], str]:
    """The parsers that a column may have, best first, and their name in an error."""
    numbers, times = _parsers_for(pa.int64(), settings), parsers.times(settings.date_format)
    text: dict[str, Parser] = {"text": parsers.text}
    if declared := settings.key_types.get(name):
        if declared == "timestamp":
            return {**_parsers_for(keys.NAIVE, settings), **_parsers_for(keys.ZONED, settings)}, "timestamps"
        if declared not in _TYPES:
            raise InvalidValueError(f"--key-types has {declared!r}. The types are {', '.join(_TYPES)} and timestamp.")
        return _parsers_for(_TYPES[declared], settings), keys.kind(_TYPES[declared])
    if name in needs.numbers:
        return numbers, "the numbers that bins and weights need"
    if fitted := needs.fitted_type(name):
        return _parsers_for(fitted, settings), f"{keys.kind(fitted)}, which the model has there"
    if name in needs.order:
        named = {kind: parse for kind, parse in times.items() if kind == settings.date_format}  # it may be all digits
        return named | numbers | times, "the numbers or dates that an order needs"
    if (target := needs.target(name)) and needs.fitting:
        if target.positive or (target.known and not target.is_multiclass):
            return {"classes": parsers.text}, "classes"
        if target.is_multiclass:  # 1.0 is the class 1, but 01 is its own
            whole = {kind: parsers.unless_a_code(parse) for kind, parse in numbers.items()}
            return whole | {"classes": parsers.text}, "classes"
        return numbers | _parsers_for(pa.bool_(), settings) | {"classes": parsers.classes}, "a target's numbers"
    if name in needs.recipe.members or (name not in needs.names and needs.output_format == "csv"):
        return text, "text"
    guessed = {kind: parsers.unless_a_code(parse) for kind, parse in numbers.items()}
    return guessed | {kind: parse for kind, parse in times.items() if kind.startswith("ISO")} | text, "text"


def _parsers_for(type_: pa.DataType, settings: Settings) -> dict[str, Parser]:
    if type_ == keys.TEXT:
        return {"text": parsers.text}
    if pa.types.is_temporal(type_):
        return parsers.times(settings.date_format, type_)
    if pa.types.is_integer(type_):  # 7.0 is 7 as a key
        whole = parsers.integers if type_ == pa.int64() else parsers.cast(type_)
        return {"integers": whole, "floats": parsers.numbers(pa.float64(), settings.decimal)}
    if pa.types.is_floating(type_) or pa.types.is_decimal(type_):
        return {"floats": parsers.numbers(type_, settings.decimal)}
    return {keys.kind(type_): parsers.cast(type_)}
