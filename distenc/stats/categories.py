"""What counts as the same category: the types that keys have, and how two types are matched.

Every key column is brought to a *category type*, one Arrow type for each kind of value. Where
fitted and scored types still differ (7 against 7.0), the fitted categories are converted to the
scored column's type, so an engine only ever compares like with like.
"""

from __future__ import annotations

import re
from collections.abc import Sequence
from decimal import Decimal
from functools import cache
from itertools import combinations
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from distenc import errors
from distenc.errors import InexactKeyError, InvalidTypeError
from distenc.spec.keys import Member

#: A key's columns, its *members*.
Key = tuple[Member, ...]

TEXT, BYTES = pa.large_string(), pa.large_binary()
ZONED, NAIVE = pa.timestamp("us", "UTC"), pa.timestamp("us")
_FLOAT_BITS = {pa.float64(): 53, pa.float32(): 24}
_KINDS = {
    TEXT: "text",
    BYTES: "bytes",
    ZONED: "zoned timestamps",
    NAIVE: "naive timestamps",
    pa.date32(): "dates",
    pa.bool_(): "booleans",
    pa.int64(): "integers",
    pa.uint64(): "integers",
    pa.float32(): "floats",
    pa.float64(): "floats",
    pa.null(): "nulls",
}
_CATEGORY_TYPES = {
    **{str(type_): type_ for type_ in _KINDS},
    **dict.fromkeys(["int8", "int16", "int32", "uint8", "uint16", "uint32"], pa.int64()),
    **dict.fromkeys(["string", "string_view"], TEXT),
    **dict.fromkeys(["binary", "binary_view"], BYTES),
    "halffloat": pa.float32(),
    "date64[ms]": pa.date32(),
}


@cache
def category_type(type_: pa.DataType) -> pa.DataType | None:
    """The type that stands for all types of this kind, or None if they cannot be keys."""
    if pa.types.is_dictionary(type_):
        return category_type(type_.value_type)
    if pa.types.is_timestamp(type_):
        return ZONED if type_.tz else NAIVE
    if pa.types.is_decimal(type_):
        return pa.decimal128(38, max(type_.scale, 0)) if type_.precision <= 38 else None
    return BYTES if pa.types.is_fixed_size_binary(type_) else _CATEGORY_TYPES.get(str(type_))


def named(name: str) -> pa.DataType:
    """The category type that prints as `name`."""
    scale = re.fullmatch(r"decimal128\(38, (\d+)\)", name)
    return pa.decimal128(38, int(scale[1])) if scale else _CATEGORY_TYPES[name]


def kind(type_: pa.DataType) -> str:
    """A type in the words of an error message."""
    category = category_type(type_)
    return (
        f"values of type {type_.value_type if pa.types.is_dictionary(type_) else type_}"
        if category is None
        else _KINDS.get(category, "decimals")
    )


def key_type(name: Member, type_: pa.DataType) -> pa.DataType:
    """The category type of a column that must have one."""
    category = category_type(type_)
    if category is None:
        raise InvalidTypeError(
            f"Column {name!r} holds {kind(type_)}, which distenc cannot compare. Cast it to text, integers, "
            "floats, booleans, dates, timestamps, bytes or decimals of up to 38 digits."
        )
    return category


def canonical(name: Member, column: pa.ChunkedArray) -> pa.ChunkedArray:
    """A column in its category type. Dictionaries, views and 32-bit offsets stay, as the kernels read them."""
    target = key_type(name, column.type)
    if column.type in (target, pa.string(), pa.binary()) or is_view(column.type):
        return column
    if pa.types.is_dictionary(column.type):
        column = _without_excess_values(column)
    if pa.types.is_dictionary(column.type) and column.type.value_type == target:
        return column
    if pa.types.is_dictionary(column.type) and column.num_chunks:
        dictionaries = (decoded(canonical(name, pa.chunked_array([chunk.dictionary]))) for chunk in column.chunks)
        return pa.chunked_array(
            pa.DictionaryArray.from_arrays(chunk.indices, dictionary.combine_chunks(), safe=False)
            for chunk, dictionary in zip(column.chunks, dictionaries, strict=True)
        )
    if pa.types.is_timestamp(column.type) and column.type.unit == "ns":
        nanoseconds = column.cast(pa.int64())  # Arrow's own rounding overflows at the earliest times
        column = pa.chunked_array([pa.array(np.asarray(nanoseconds.fill_null(0)) // 1000, mask=is_missing(column))])
    return column.cast(target)


def _without_excess_values(column: pa.ChunkedArray) -> pa.ChunkedArray:
    """A dictionary column in which no chunk has more values than rows. A slice of one keeps all the values."""
    chunks = []
    for chunk in column.chunks:
        if len(chunk.dictionary) > len(chunk):
            used = chunk.indices.dictionary_encode()
            indices, values = used.indices.cast(chunk.indices.type), chunk.dictionary.take(used.dictionary)
            chunk = pa.DictionaryArray.from_arrays(indices, values, ordered=column.type.ordered, safe=False)
        chunks.append(chunk)
    return pa.chunked_array(chunks, column.type)


def decoded(column: pa.ChunkedArray) -> pa.ChunkedArray:
    """A column's values, also if it is a dictionary, in a layout that all of Arrow's functions take."""
    if is_view(column.type):
        return column.cast(category_type(column.type))
    if not pa.types.is_dictionary(column.type):
        return column
    if column.type.value_type in (pa.string(), pa.binary()):  # 32-bit offsets end at 2 GiB
        column = column.cast(pa.dictionary(column.type.index_type, category_type(column.type)))
    return column.cast(column.type.value_type)


def is_view(type_: pa.DataType) -> bool:
    return str(type_) in ("string_view", "binary_view")


def floats(column: pa.ChunkedArray) -> pa.ChunkedArray:
    """The nearest float64. Arrow's direct cast from a decimal can be a bit off, and Spark's is not."""
    return (column.cast(pa.string()) if pa.types.is_decimal(column.type) else column).cast(pa.float64(), safe=False)


def is_missing(column: pa.ChunkedArray | pa.Array) -> np.typing.NDArray[np.bool_]:
    """Which values are null or NaN."""
    if not pa.types.is_dictionary(column.type):
        return np.asarray(pc.is_null(column, nan_is_null=True), bool)
    missing = [np.empty(0, bool)]
    for chunk in column.chunks if isinstance(column, pa.ChunkedArray) else [column]:
        missing.append(_is_missing_by_index(chunk))
    return np.concatenate(missing)


def _is_missing_by_index(chunk: pa.DictionaryArray) -> np.typing.NDArray[np.bool_]:
    """`is_missing` without decoding, which would take the room of every row's text."""
    values = chunk.dictionary
    if not (values.null_count or pa.types.is_floating(values.type)):
        return np.asarray(chunk.indices.is_null(), bool)
    return np.asarray(pc.is_null(values, nan_is_null=True).take(chunk.indices).fill_null(True), bool)


def float_bits(fitted: pa.DataType, scored: pa.DataType) -> int | None:
    """If floats are scored against integers, the power of two from which they are refused."""
    return _FLOAT_BITS.get(scored) if pa.types.is_integer(fitted) else None


def check_exact(name: Member, floats: pa.ChunkedArray | pa.Array, bits: int) -> None:
    """Refuse floats so large that several integers round to them."""
    if (np.abs(np.asarray(decoded(floats))) >= 2.0**bits).any():
        raise InexactKeyError(errors.inexact_floats(name, bits))


def comparable(first: pa.DataType, second: pa.DataType) -> bool:
    kinds = {kind(first), kind(second)}
    return len(kinds) == 1 or "nulls" in kinds or kinds == {"integers", "floats"}


def convert(name: Member, categories: pa.Array, target: pa.DataType, text_advice: str = "") -> pa.Array:
    """Fitted categories in a scored column's type. Those that it cannot hold become null.

    `text_advice` is the backend's, for the error if the column holds text.
    """
    if categories.type == target:
        return categories
    if categories.null_count == len(categories):
        return pa.nulls(len(categories), target)
    if not comparable(categories.type, target):
        example = categories.drop_null()[0].as_py()
        remedy = f"Read or cast it as {kind(categories.type)}."
        if (kind(target), kind(categories.type)) == ("text", "booleans"):
            remedy = "Read it as booleans. In pandas and Dask, write .str.lower() == 'true': a cast makes all true."
        raise InvalidTypeError(
            f"Column {name!r} holds {kind(target)}, but the encoder was fitted on {kind(categories.type)} "
            f"(such as {example!r}). {remedy}{text_advice if kind(target) == 'text' else ''}"
        )
    if target == pa.null():
        return pa.nulls(len(categories), target)
    fits = _fit_decimals(categories, target) if pa.types.is_decimal(target) else _fit_numbers(name, categories, target)
    return pc.if_else(fits, categories, None).cast(target)


def convert_key(key: Key, categories: Sequence[pa.Array], types: Sequence[pa.DataType]) -> tuple[list[pa.Array], Any]:
    """Those of a key's categories that columns of these types can hold, in those types, and which rows they are."""
    members = [convert(*member) for member in zip(key, categories, types, strict=True)]
    pairs = zip(members, categories, strict=True)
    lost = [is_missing(new) != is_missing(old) for new, old in pairs if new.null_count > old.null_count]
    if not lost:
        return members, slice(None)
    kept = np.flatnonzero(~np.any(lost, axis=0))
    return [member.take(kept) for member in members], kept


def telling(categories: pa.Array) -> np.typing.NDArray[np.int64]:
    """A few rows that `convert` refuses if it refuses any."""
    rows = np.flatnonzero(categories.is_valid())
    if not (len(rows) and categories.type in _FLOAT_BITS):
        return rows[:1]
    values = categories.drop_null()
    other = pa.float32() if values.type == pa.float64() else pa.float64()
    return rows[[np.argmax(np.abs(values)), np.argmax(_differ_by_width(values, other))]]


def _differ_by_width(floats: pa.Array, target: pa.DataType) -> np.typing.NDArray[np.bool_]:
    """0.1 is another number in each width, and would be unseen without a word. 0.5 is the same."""
    rewritten = floats.cast(pa.string()).cast(target).cast(pa.float64())
    return np.asarray(pc.not_equal(rewritten, floats.cast(pa.float64())).fill_null(False))


def _fit_decimals(categories: pa.Array, target: pa.DataType) -> pa.Array:
    wide = categories.cast(pa.decimal256(76, 38))
    whole_digits = 38 - target.scale
    rounded = wide.cast(pa.decimal256(76, target.scale), safe=False).cast(wide.type)
    largest = pa.scalar(Decimal(f"0{'9' * whole_digits}.{'9' * 38}"), wide.type)
    return pc.and_(pc.equal(rounded, wide), pc.less_equal(pc.abs(wide), largest))


def _fit_numbers(name: Member, categories: pa.Array, target: pa.DataType) -> pa.Array:
    values = categories.fill_null(0).to_numpy()
    if pa.types.is_integer(categories.type):
        if target in _FLOAT_BITS:
            return pa.array(np.abs(values.astype(np.float64)) < 2.0 ** _FLOAT_BITS[target])
        return pa.array(values.view(np.int64) >= 0)  # signed and unsigned integers agree below 2**63
    if pa.types.is_integer(target):
        check_exact(name, categories, _FLOAT_BITS[categories.type])
        return pa.array((values == np.floor(values)) & ((values >= 0) | (target == pa.int64())))
    if _differ_by_width(categories, target).any():
        fitted = np.dtype(categories.type.to_pandas_dtype()).name
        raise InexactKeyError(
            f"Column {name!r} holds floats of another width than the {fitted} that the encoder was fitted on, "
            f"and some categories differ between the two. Read or cast it as {fitted}."
        )
    return categories.is_valid()


def untyped_if_null(categories: pa.Array) -> pa.Array:
    """Categories that are all null say nothing of the key's type, so they match any."""
    return pa.nulls(len(categories)) if categories.null_count == len(categories) else categories


def as_categories(column: pa.ChunkedArray | pa.Array) -> pa.Array:
    """A `canonical` column in the form that fitted categories have."""
    values = decoded(column).cast(category_type(column.type))
    values = values.combine_chunks() if isinstance(values, pa.ChunkedArray) else values
    return untyped_if_null(pc.if_else(pc.is_nan(values), None, values) if values.type in _FLOAT_BITS else values)


def concatenate(name: Member, parts: Sequence[pa.Array], target: pa.DataType | None = None) -> pa.Array:
    """Join the categories of several partitions, in a type that holds them all: `target`, if that is given."""
    parts = [untyped_if_null(part) for part in parts]
    types = list(dict.fromkeys(part.type for part in parts if part.type != pa.null())) or [pa.null()]
    for type_ in (types if target is None else [target]) if _all_comparable(types) else []:
        converted = [convert(name, part, type_) for part in parts]
        if all(new.null_count == old.null_count for new, old in zip(converted, parts, strict=True)):
            return pa.concat_arrays(converted)
    raise _mixed_partitions(name, types if target is None else [*types, target])


def widest(name: Member, types: Sequence[pa.DataType]) -> pa.DataType:
    """Of the types that a column has in its partitions, the likeliest to hold the values of all."""
    if not _all_comparable(types):
        raise _mixed_partitions(name, types)
    ranks = {pa.null(): -1, pa.uint64(): 1, pa.float32(): 2, pa.float64(): 3}
    return max(types, key=lambda type_: getattr(type_, "scale", ranks.get(type_, 0)))


def _all_comparable(types: Sequence[pa.DataType]) -> bool:
    return all(comparable(*pair) for pair in combinations(set(types), 2))


def _mixed_partitions(name: Member, types: Sequence[pa.DataType]) -> InvalidTypeError:
    found = " and ".join(f"{kind(type_)} ({type_})" for type_ in dict.fromkeys(types) if type_ != pa.null())
    return InvalidTypeError(f"The partitions of column {name!r} hold {found}. Cast it to one type.")
