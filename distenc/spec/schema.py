"""Checks of a frame's column names and types, made before any row is read."""

from __future__ import annotations

import difflib
from collections import Counter
from collections.abc import Callable, Hashable, Sequence

import pyarrow as pa

from distenc import checks
from distenc.errors import InvalidTypeError, InvalidValueError, MissingColumnError
from distenc.spec.keys import Binned, Member
from distenc.spec.targets import Target
from distenc.spec.timing import scale_of
from distenc.spec.visibility import Visibility
from distenc.stats.category_types import kind_of, required_category_type
from distenc.stats.foreign_types import order_type

#: Gives a column's type, or the null type if only its values can tell.
TypeOf = Callable[[str], pa.DataType]

_CASE_NOTE = " (this engine ignores letter case)"
_NUMBERS = ("integers", "floats", "decimals", "nulls")


def check_present(
    present: Sequence[Hashable], needed: Sequence[str], *, ignore_case: bool, holder: str = "frame"
) -> None:
    """Refuse a frame that lacks a needed column, or has it twice. `holder` is what the error calls the frame."""
    exact = Counter(present)
    counts = Counter(str(name).lower() for name in present) if ignore_case else exact
    for name in needed:
        count = counts[name.lower() if ignore_case else name]
        if count > 1:
            note = _CASE_NOTE if ignore_case else ""
            raise InvalidValueError(f"The frame has {count} columns named {name!r}{note}. Rename or drop the others.")
        if not exact[name]:
            raise MissingColumnError(f"The {holder} has no column {name!r}. {_hint(present, name, holder)}")


def check_free(present: Sequence[Hashable], outputs: Sequence[str], *, ignore_case: bool) -> None:
    """Refuse an output whose name a column or another output has."""
    taken = {str(name).lower() for name in present} if ignore_case else set(present)
    for output in outputs:
        name = output.lower() if ignore_case else output
        if name in taken:
            note = _CASE_NOTE if ignore_case else ""
            raise InvalidValueError(
                f"The output {output!r} clashes with another column{note}. Drop or rename that one, or set a prefix."
            )
        taken.add(name)


def check_target(target: Target, type_: pa.DataType) -> None:
    """Refuse a type that cannot hold a target's labels."""
    kind = kind_of(type_)
    if kind not in (*_NUMBERS, "booleans", "text") or (kind == "decimals" and target.is_multiclass):
        allowed = "text or integers" if target.is_multiclass else "numbers, booleans or text with two classes"
        raise InvalidTypeError(f"The target {target.name!r} holds {kind}. Cast it to {allowed}.")


def check_numbers(role: str, name: str, type_: pa.DataType) -> None:
    """Refuse a type that holds no numbers. `role` is what the column is for."""
    if kind_of(type_) not in _NUMBERS:
        raise InvalidTypeError(f"The {role} column {name!r} holds {kind_of(type_)}. Cast it to numbers.")


def check_values(name: str, type_: pa.DataType) -> None:
    """Refuse a type that cannot hold the values of a history."""
    if kind_of(type_) != "booleans":
        check_numbers("value", name, type_)


def check_time(name: str, type_: pa.DataType, fitted: pa.DataType) -> None:
    """Refuse a column whose times cannot be compared with those of a fit. A null type passes, on either side."""
    if pa.null() not in (type_, fitted) and scale_of(order_type(type_)) != scale_of(fitted):
        raise InvalidTypeError(
            f"The time column {name!r} holds {kind_of(type_)}, but the encoder was fitted on {kind_of(fitted)}. "
            "Read or cast it as those."
        )


def member_type(member: Member, type_of: TypeOf) -> pa.DataType:
    """The category type of a key's member, or the null type if only its values can tell."""
    if not isinstance(member, Binned):
        return required_category_type(member, type_of(member))
    check_numbers("binned", member.name, type_of(member.name))
    return pa.int64()


def check_visibility(visibility: Visibility, type_of: TypeOf) -> None:
    """Refuse columns that cannot give the order, the folds or the labels' times."""
    if visibility.timing:
        types = [order_type(type_of(name)) for name in visibility.columns + visibility.timing.columns]
        visibility.timing.check_types(visibility.columns[0], types)
    for name in visibility.columns:
        kind = kind_of(required_category_type(name, type_of(name)))
        if visibility.has_clock and kind in ("booleans", "bytes"):
            raise InvalidTypeError(
                f"The order column {name!r} holds {kind}. Cast it to numbers, dates, timestamps or text."
            )


def _hint(present: Sequence[Hashable], name: str, holder: str) -> str:
    """What to try in place of a name that is not among the columns."""
    spellings = {str(column).lower(): column for column in present}
    nearest = [spellings[spelling] for spelling in difflib.get_close_matches(name.lower(), spellings, n=1)]
    if not nearest:
        note = ", and an index does not count" if holder == "frame" else ""
        return f"It has {list(present[:20])!r}{note}."
    if isinstance(nearest[0], str):
        return f"Did you mean {nearest[0]!r}?"
    return f"It has {nearest[0]!r}, but column names must be text. {checks.RENAME_ADVICE}"
