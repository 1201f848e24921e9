"""Reading a column in another type than that of its files: one that the user declares, or that a model has."""

from __future__ import annotations

from collections.abc import Collection, Mapping

import pyarrow as pa
import pyarrow.compute as pc

from distenc.errors import InvalidTypeError, InvalidValueError
from distenc.model.sets import ModelSet
from distenc.stats import matching
from distenc.stats.arrow_columns import decoded
from distenc.stats.category_types import FLOAT_BITS, NAIVE, TEXT, kind_of

#: The types that a user can declare. A column of zoned timestamps that is declared "timestamp" stays so.
DECLARABLE = {
    "text": TEXT,
    "int": pa.int64(),
    "float": pa.float64(),
    "bool": pa.bool_(),
    "date": pa.date32(),
    "timestamp": NAIVE,
}
#: For dates and times of digits alone, such as 202401, 20240130 and 2024013008: a pattern, and ISO's form of it.
DIGITS_AS_ISO = {
    r"^((?:19|20)\d\d)(\d\d)$": r"\1-\2-01",
    r"^(\d{4})(\d\d)(\d\d)$": r"\1-\2-\3",
    r"^(\d{4})(\d\d)(\d\d)(\d\d)$": r"\1-\2-\3 \4:00",
    r"^(\d{4})(\d\d)(\d\d)(\d\d)(\d\d)$": r"\1-\2-\3 \4:\5",
    r"^(\d{4})(\d\d)(\d\d)(\d\d)(\d\d)(\d\d)$": r"\1-\2-\3 \4:\5:\6",
}


def type_named(name: str, declared: str) -> pa.DataType:
    """The type that a user's word for that of a column stands for."""
    if declared not in DECLARABLE:
        raise InvalidValueError(f"Column {name!r} is declared {declared!r}. The types are {', '.join(DECLARABLE)}.")
    return DECLARABLE[declared]


def as_declared(schema: pa.Schema, declared: Mapping[str, str]) -> dict[str, pa.DataType]:
    """The new types of the columns that hold another kind of value than the user has declared."""
    types = {name: type_named(name, word) for name, word in declared.items()}

    def is_so_already(field: pa.Field) -> bool:
        is_timestamp = declared[field.name] == "timestamp" and pa.types.is_timestamp(field.type)
        return is_timestamp or kind_of(field.type) == kind_of(types[field.name])

    return {field.name: types[field.name] for field in schema if field.name in types and not is_so_already(field)}


def as_fitted(schema: pa.Schema, from_folders: Collection[str], model: ModelSet) -> dict[str, pa.DataType]:
    """The new types of the columns whose own are only a guess, and do not match those that a model has.

    A folder's name has no type. Nor has pandas one for dates, so it writes them as timestamps.
    """
    types = {}
    for field in schema:
        fitted = model.type_of(field.name)
        if fitted is None or matching.comparable(fitted, field.type):
            continue
        if field.name in from_folders or {kind_of(fitted), kind_of(field.type)} == {"dates", "naive timestamps"}:
            types[field.name] = fitted
    return types


def converted(types: Mapping[str, pa.DataType], table: pa.Table) -> pa.Table:
    """A table with those of its columns that `types` names in these types. It raises rather than lose anything."""
    for position, name in enumerate(table.column_names):
        if name in types:
            values = decoded(table[name])
            try:
                table = table.set_column(position, name, _cast(values, types[name]))
            except (pa.ArrowInvalid, pa.ArrowNotImplementedError) as error:
                raise InvalidTypeError(f"{unconvertible(name, values.type, types[name])} ({error})") from error
    return table


def unconvertible(name: str, stored: pa.DataType, wanted: pa.DataType) -> str:
    """The message for a column of which some value has no place in another type."""
    return (
        f"Column {name!r} holds {kind_of(stored)}, and not all of them can be read as {kind_of(wanted)}, as is "
        "declared or as the model has there. Correct those values, or fit with the type that they have."
    )


def digits_as_iso(texts: pa.ChunkedArray | pa.Array) -> pa.ChunkedArray | pa.Array:
    """Text in which each date or time of digits alone has ISO's separators."""
    for pattern, iso in DIGITS_AS_ISO.items():
        texts = pc.replace_substring_regex(texts, pattern, iso)
    return texts


def _cast(values: pa.ChunkedArray, type_: pa.DataType) -> pa.ChunkedArray:
    if pa.types.is_floating(values.type):
        values = pc.if_else(pc.is_nan(values), None, values)
        if type_ == TEXT or pa.types.is_temporal(type_):
            values = _floats_as_text(values)
    if pa.types.is_temporal(type_) and not pa.types.is_temporal(values.type):  # Arrow would count numbers from 1970
        distinct = values.unique()
        return digits_as_iso(distinct.cast(TEXT)).cast(type_).take(pc.index_in(values, distinct))
    cast = values.cast(type_)
    if type_ in (pa.date32(), pa.bool_()) and kind_of(values.type) != "text":  # Arrow would round to these
        lost = values.filter(pc.not_equal(cast.cast(values.type), values))
        if len(lost):
            raise pa.ArrowInvalid(f"it holds {lost[0]}")
    return cast


def _floats_as_text(floats: pa.ChunkedArray) -> pa.ChunkedArray:
    """Floats as text, with whole ones in all their digits. pandas makes floats of integers beside a null."""
    is_whole = pc.equal(floats, pc.floor(floats))
    whole = pc.if_else(is_whole, floats, None)
    if pc.any(pc.greater_equal(pc.abs(whole), 2.0 ** FLOAT_BITS[floats.type])).as_py():
        raise pa.ArrowInvalid("floats so large have lost their last digits")
    return pc.if_else(is_whole, whole.cast(pa.int64()).cast(TEXT), floats.cast(TEXT))
