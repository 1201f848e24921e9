"""Matching categories of two types, such as the fitted 7 against a scored 7.0.

The fitted categories are converted to the scored column's type, so that an engine only ever compares like with like.
Wherever a function takes a `name`, that is the column's, for errors.
"""

from __future__ import annotations

from collections.abc import Sequence
from decimal import Decimal
from itertools import combinations

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from distenc import errors
from distenc.errors import InexactKeyError, InvalidTypeError
from distenc.stats.arrow_columns import decoded, is_missing, untyped_if_null
from distenc.stats.category_types import FLOAT_BITS, kind_of

#: Some rows of an array: their positions, or a slice.
Selection = slice | NDArray[np.int64]


def comparable(first: pa.DataType, second: pa.DataType) -> bool:
    """Whether values of these two types can be the same category."""
    kinds = {kind_of(first), kind_of(second)}
    return len(kinds) == 1 or "nulls" in kinds or kinds == {"integers", "floats"}


def convert(name: object, categories: pa.Array, type_: pa.DataType, text_advice: str = "") -> pa.Array:
    """Fitted categories in a scored column's type. Those that it cannot hold become null.

    If the column holds text and the categories do not, `text_advice` is added to the error.
    """
    if categories.type == type_:
        return categories
    if type_ == pa.null() or categories.null_count == len(categories):
        return pa.nulls(len(categories), type_)
    if not comparable(categories.type, type_):
        raise _other_kind(name, categories, kind_of(type_), text_advice)
    if pa.types.is_decimal(type_):
        is_held = _decimals_held_by(categories, type_)
    else:
        is_held = _numbers_held_by(name, categories, type_)
    return pc.if_else(is_held, categories, None).cast(type_)


def convert_key(
    names: Sequence[object], categories: Sequence[pa.Array], types: Sequence[pa.DataType]
) -> tuple[list[pa.Array], Selection]:
    """A key's categories in other types, without any that the types cannot hold, and the rows that were kept."""
    converted = [convert(*member) for member in zip(names, categories, types, strict=True)]
    lost_by_member = [
        is_missing(new) != is_missing(old)
        for new, old in zip(converted, categories, strict=True)
        if new.null_count > old.null_count
    ]
    if not lost_by_member:
        return converted, slice(None)
    kept = np.flatnonzero(~np.any(lost_by_member, axis=0))
    return [member.take(kept) for member in converted], kept


def concatenate(name: object, parts: Sequence[pa.Array], type_: pa.DataType | None = None) -> pa.Array:
    """The categories of several partitions end to end, in the given type, or else in the first that holds them all."""
    parts = [untyped_if_null(part) for part in parts]
    present = list(dict.fromkeys(part.type for part in parts if part.type != pa.null())) or [pa.null()]
    candidates = present if type_ is None else [type_]
    if _all_comparable(present):
        for candidate in candidates:
            converted = [convert(name, part, candidate) for part in parts]
            if all(new.null_count == old.null_count for new, old in zip(converted, parts, strict=True)):
                return converted[0] if len(converted) == 1 else pa.concat_arrays(converted)
    raise _mixed_partitions(name, [*present, *candidates])


def widest(name: object, types: Sequence[pa.DataType]) -> pa.DataType:
    """Of the types that a column has in its partitions, the likeliest to hold the values of all."""
    if not _all_comparable(types):
        raise _mixed_partitions(name, types)
    ranks = {pa.null(): -1, pa.uint64(): 1, pa.float32(): 2, pa.float64(): 3}
    return max(types, key=lambda type_: type_.scale if pa.types.is_decimal(type_) else ranks.get(type_, 0))


def float_bits(fitted: pa.DataType, scored: pa.DataType) -> int | None:
    """The power of two from which scored floats are refused against fitted integers. None for other types."""
    return FLOAT_BITS.get(scored) if pa.types.is_integer(fitted) else None


def check_exact(name: object, floats: pa.ChunkedArray | pa.Array, bits: int) -> None:
    """Refuse floats so large that several integers round to them."""
    if (np.abs(np.asarray(decoded(floats))) >= 2.0**bits).any():
        raise InexactKeyError(errors.inexact_floats(name, bits))


def witness_rows(categories: pa.Array) -> NDArray[np.int64]:
    """A few rows that `convert` refuses if it refuses any, so that they can stand for a large table."""
    rows = np.flatnonzero(categories.is_valid())
    if not (len(rows) and categories.type in FLOAT_BITS):
        return rows[:1]
    values = categories.drop_null()
    other_width = pa.float32() if values.type == pa.float64() else pa.float64()
    return rows[[np.argmax(np.abs(values)), np.argmax(_differ_by_width(values, other_width))]]


def _decimals_held_by(categories: pa.Array, type_: pa.DataType) -> pa.Array:
    """For each decimal, whether a decimal type of another scale holds it exactly."""
    wide = categories.cast(pa.decimal256(76, 38))
    whole_digits = 38 - type_.scale
    rounded = wide.cast(pa.decimal256(76, type_.scale), safe=False).cast(wide.type)
    largest = pa.scalar(Decimal(f"0{'9' * whole_digits}.{'9' * 38}"), wide.type)
    return pc.and_(pc.equal(rounded, wide), pc.less_equal(pc.abs(wide), largest))


def _numbers_held_by(name: object, categories: pa.Array, type_: pa.DataType) -> pa.Array:
    """For each integer or float, whether another such type holds it exactly."""
    values = categories.fill_null(0).to_numpy()
    if pa.types.is_integer(categories.type):
        if type_ in FLOAT_BITS:
            return pa.array(np.abs(values.astype(np.float64)) < 2.0 ** FLOAT_BITS[type_])
        return pa.array(values.view(np.int64) >= 0)  # signed and unsigned integers agree below 2**63
    if pa.types.is_integer(type_):
        check_exact(name, categories, FLOAT_BITS[categories.type])
        return pa.array((values == np.floor(values)) & ((values >= 0) | (type_ == pa.int64())))
    if _differ_by_width(categories, type_).any():
        fitted = np.dtype(categories.type.to_pandas_dtype()).name
        raise InexactKeyError(
            f"Column {name!r} holds floats of another width than the {fitted} that the encoder was fitted on, "
            f"and some categories differ between the two. Read or cast it as {fitted}."
        )
    return categories.is_valid()


def _differ_by_width(floats: pa.Array, other_width: pa.DataType) -> NDArray[np.bool_]:
    """For each float, whether its digits mean another number in the other width, as those of 0.1 do and 0.5 do not."""
    rewritten = floats.cast(pa.string()).cast(other_width).cast(pa.float64())
    return np.asarray(pc.not_equal(rewritten, floats.cast(pa.float64())).fill_null(False))


def _all_comparable(types: Sequence[pa.DataType]) -> bool:
    return all(comparable(*pair) for pair in combinations(set(types), 2))


def _other_kind(name: object, categories: pa.Array, scored_kind: str, text_advice: str) -> InvalidTypeError:
    fitted_kind = kind_of(categories.type)
    remedy = f"Read or cast it as {fitted_kind}."
    if (scored_kind, fitted_kind) == ("text", "booleans"):
        remedy = "Read it as booleans. In pandas and Dask, write .str.lower() == 'true': a cast makes all true."
    if scored_kind == "text":
        remedy += text_advice
    return InvalidTypeError(
        f"Column {name!r} holds {scored_kind}, but the encoder was fitted on {fitted_kind} "
        f"(such as {categories.drop_null()[0].as_py()!r}). {remedy}"
    )


def _mixed_partitions(name: object, types: Sequence[pa.DataType]) -> InvalidTypeError:
    held = " and ".join(f"{kind_of(type_)} ({type_})" for type_ in dict.fromkeys(types) if type_ != pa.null())
    return InvalidTypeError(f"The partitions of column {name!r} hold {held}. Cast it to one type.")
