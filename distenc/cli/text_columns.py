"""The types of columns that arrive as text, in CSV files and folder names. They are the same on every engine.

A column's part in the job allows some parsers. Each value rules out those that cannot read it, and the first that is
left is taken.
"""

from __future__ import annotations

import bisect
from collections import Counter
from collections.abc import Callable, Iterable, Iterator

import pyarrow as pa
import pyarrow.compute as pc

from distenc import errors
from distenc.cli import parsers
from distenc.cli.needs import Needs
from distenc.cli.parsers import Parser, Parsers
from distenc.cli.settings import Settings
from distenc.datafiles import conversions
from distenc.errors import InvalidValueError
from distenc.spec.targets import MOST_CLASSES, Target, class_value
from distenc.stats.category_types import NAIVE, TEXT, ZONED, category_type, kind_of

#: Null in any column that is not text, unless --null-values is given. `_nulls_among_classes` has the rule for classes.
_USUAL_NULLS = ["NA", "N/A", "n/a", "na", "#N/A", "<NA>", "NaN", "nan", "NULL", "null", "None", "\\N"]
#: A date of digits alone, as in 09012024.
_YEAR_LAST = r"^[0-3]?\d[0-3]\d(19|20)\d\d$"


def typed(read: Callable[[], Iterable[pa.Table]], needs: Needs, settings: Settings) -> Iterator[pa.Table]:
    """Tables of text, in their columns' types. They are read twice, and there must be at least one."""
    columns: dict[str, _TextColumn] = {}
    rows_by_file: Counter[str | None] = Counter()
    for table in read():
        file = table.schema.metadata[b"file"].decode() if table.schema.metadata else None
        columns = columns or {name: _TextColumn(name, needs, settings) for name in table.column_names}
        for name, column in columns.items():
            column.see(table[name].combine_chunks(), file, rows_by_file[file])
        rows_by_file[file] += len(table)
    for label_time in needs.label_times:
        if label_time in needs.order and label_time in columns and not columns[label_time].has_values:
            order = needs.order[0]  # no label is known yet, so the column takes the type of the order
            columns[label_time] = columns.get(order) or _TextColumn(order, needs, settings)
    for table in read():
        yield pa.table({name: column.parse(table[name].combine_chunks()) for name, column in columns.items()})


class _TextColumn:
    """One column of text: first it sees all values, and then it parses them."""

    def __init__(self, name: str, needs: Needs, settings: Settings) -> None:
        self._name = name
        self._needs = needs
        self._settings = settings
        self._parsers, self._expected = _allowed_parsers(name, needs, settings)
        self._target = needs.target(name)
        #: If this is a target that may hold classes, its values so far. It stops at more than a target can have.
        self._words: set[str] = set()
        #: Whether this is an order column of which every value so far could be a date such as 09012024.
        self._may_be_dates = name in needs.order and name not in settings.key_types
        #: A value that was read, for an error to show.
        self._example: str | None = None
        self.has_values = False

    def see(self, text: pa.Array, file: str | None, rows_before: int) -> None:
        """Rule out the parsers that cannot read these values. They follow some rows of a file, or name folders."""
        if list(self._parsers) == ["text"]:
            return
        if self._target and "classes" in self._parsers and len(self._words) <= 2 * MOST_CLASSES:
            self._words.update(pc.utf8_trim_whitespace(text.unique()).drop_null()[: 3 * MOST_CLASSES].to_pylist())
        by_row = self._with_nulls(text, "numbers")
        values = by_row.drop_null()
        self.has_values |= len(values) > 0
        if self._may_be_dates:
            self._may_be_dates = pc.all(pc.match_substring_regex(values, _YEAR_LAST), min_count=0).as_py()
        # Most parsers fail at the first value, which is quick.
        left = {
            kind: parse for kind, parse in self._parsers.items() if _reads(parse, values[:1]) and _reads(parse, values)
        }
        if not left:
            raise self._unreadable(by_row, file, rows_before)
        self._parsers = left
        self._example = values[0].as_py() if len(values) else self._example

    def parse(self, text: pa.Array) -> pa.Array:
        """Values that were seen, in the column's type."""
        is_needed = self._name in (*self._needs.names, *self._settings.key_types, *self._needs.output_types)
        kind = next(iter(self._parsers)) if self.has_values or is_needed else "text"
        if self.has_values:
            self._check_unambiguous(kind, text)
        values = self._with_nulls(text, kind)
        if kind == "text" and self._name in self._needs.recipes.blueprints.key_columns:
            self._warn_of_spaces(values)
        return self._parsers[kind](values)

    def _check_unambiguous(self, kind: str, text: pa.Array) -> None:
        swapped = "%m".join(part.replace("%m", "%d") for part in kind.split("%d"))
        if swapped != kind and swapped in self._parsers:
            raise InvalidValueError(
                f"The dates in column {self._name!r}, such as {text.drop_null()[:1].to_pylist()}, may have the day or "
                f"the month first. Pass --date-format '{kind}' or --date-format '{swapped}'."
            )
        if self._may_be_dates and kind == "integers":
            raise InvalidValueError(
                f"The order column {self._name!r} seems to hold dates with the year last. Pass --date-format, such as "
                f"'%d%m%Y', or --key-types {self._name}=int if they are numbers."
            )

    def _warn_of_spaces(self, values: pa.Array) -> None:
        spaced = values.filter(pc.starts_with(values, " "))
        if len(spaced) and not self._needs.has_spaced_categories(self._name):
            errors.warn(
                f"Values of {self._name!r} such as {spaced[0].as_py()!r} start with a space, which counts as part "
                "of them. If it does not belong there, put a space after each separator in the header."
            )

    def _with_nulls(self, text: pa.Array, kind: str) -> pa.Array:
        """The values with null for each word for it, for a kind of parser. All but text lose their outer spaces."""
        words = self._settings.null_values
        is_text = kind == "text"
        if is_text and not words:
            return pc.if_else(pc.equal(text, ""), None, text)
        if words is None and self._target and kind == "classes":
            words = _nulls_among_classes(self._target, self._words - {""})
        elif words is None:
            classes = self._target.known if self._target else ()
            if self._target and self._target.is_multiclass:
                classes = (*classes, "None")
            words = [word for word in _USUAL_NULLS if word not in classes]
        trimmed = pc.utf8_trim_whitespace(text)
        values = text if is_text else trimmed
        is_word = pc.is_in(trimmed, pa.array([word for word in words if word], pa.string()))
        return pc.if_else(pc.or_(pc.equal(values, ""), is_word), None, values)

    def _unreadable(self, by_row: pa.Array, file: str | None, rows_before: int) -> InvalidValueError:
        """The error that names the first value which no parser reads together with those before it."""
        values = by_row.drop_null().unique()

        def is_unreadable(last: int) -> bool:
            parsers_left = (parse for parse in self._parsers.values() if _reads(parse, values[:1]))
            return not any(_reads(parse, values[: last + 1]) for parse in parsers_left)

        first = bisect.bisect(range(len(values)), False, key=is_unreadable)
        if first == 1 and "floats" in self._parsers and _reads(self._parsers["floats"], values[1:]):
            first = 0  # a word above numbers is the odd one
        row = rows_before + pc.index(by_row, values[first]).as_py() + 1
        where = f"in row {row:,} under the header of {file!r}" if file else "in a folder's name"
        example = values[first - 1].as_py() if first else self._example
        like_example = f"like the {example!r} before it, " if example else ""
        return InvalidValueError(
            f"Column {self._name!r} holds {values[first].as_py()!r} {where}, which cannot be read {like_example}as "
            f"{self._expected}. Correct it, or say how to read it with --null-values, --decimal, --thousands, "
            "--date-format or --key-types."
        )


def _nulls_among_classes(target: Target, words: set[str]) -> list[str]:
    """Which of a target's words stand for no label. It raises for one that could as well be a class.

    'None' is a class, as beside 'Mild' and 'Severe'. A word such as 'NA' is null only where no class is left for it.
    """
    classes = {*target.known, *([target.positive] if target.positive else [])}
    suspects = sorted(words.intersection(_USUAL_NULLS) - classes - {"None"})
    classes |= words.difference(suspects)
    has_room = not target.known if target.is_multiclass else len(classes) < 2
    if suspects and has_room and words.difference(suspects):
        raise InvalidValueError(
            f"{suspects[0]!r} in the target {target.name!r} may be a class, or stand for no label. "
            f"Pass --null-values '' if it is a class, and else --null-values '{suspects[0]}'."
        )
    if "None" in words and not target.is_multiclass and len(classes) > 2:
        raise InvalidValueError(
            f"The target {target.name!r} holds 'None' beside two other classes. If it is a class too, fit with "
            "--target-type multiclass. If it stands for no label, pass --null-values None."
        )
    return suspects


def _reads(parse: Parser, values: pa.Array) -> bool:
    try:
        parse(values)
    except ValueError:
        return False
    return True


def _allowed_parsers(name: str, needs: Needs, settings: Settings) -> tuple[Parsers, str]:
    """The parsers that a column's part in the job allows, best first, and what an error says that it should hold."""

    def of_type(type_: pa.DataType) -> Parsers:
        return parsers.for_type(type_, settings.decimal, settings.thousands, settings.date_format)

    numbers = of_type(pa.int64())
    numbers_but_no_codes = {kind: parsers.unless_a_code(parse) for kind, parse in numbers.items()}
    times = parsers.times(settings.date_format)
    if declared := settings.key_types.get(name):
        type_ = conversions.type_named(name, declared)
        return (of_type(NAIVE) | of_type(ZONED), "timestamps") if type_ == NAIVE else (of_type(type_), kind_of(type_))
    if name in needs.numbers:
        return numbers, "the numbers that bins and weights need"
    if fitted := needs.fitted_type(name):
        return of_type(fitted), f"{kind_of(fitted)}, which the model has there"
    if name in needs.order:
        chosen = {kind: parse for kind, parse in times.items() if kind == settings.date_format}  # it may be all digits
        if any(recipe.timing.has_units for recipe in needs.recipes):
            chosen |= parsers.times_of_digits()
        return chosen | numbers | times, "the numbers or dates that an order needs"
    if name in needs.values:
        return numbers | of_type(pa.bool_()), "the numbers that a history needs"
    if (target := needs.target(name)) and needs.is_fitting:
        has_words = any(class_value(name, "integers") is None for name in target.known)
        if target.positive or has_words or (target.known and not target.is_multiclass):
            return {"classes": parsers.text}, "classes"
        if target.is_multiclass:  # 1.0 is the class 1, but 01 is a class of its own
            return numbers_but_no_codes | {"classes": parsers.text}, "classes"
        return numbers | of_type(pa.bool_()) | {"classes": parsers.classes}, "a target's numbers"
    if name in needs.recipes.blueprints.key_columns or (name not in needs.names and needs.output_format == "csv"):
        return of_type(TEXT), "text"
    iso_times = {kind: parse for kind, parse in times.items() if kind.startswith("ISO")}
    guesses = numbers_but_no_codes | iso_times | of_type(TEXT)
    if name in needs.output_types and kind_of(needs.output_types[name]) in ("text", "naive timestamps"):
        guesses = of_type(category_type(needs.output_types[name])) | guesses
    if name in needs.output_types and kind_of(needs.output_types[name]) == "floats":
        guesses = {"floats": guesses["floats"]} | guesses
    return guesses, "text"
