"""The types of a Delta table, which are those of Spark, and fewer than Arrow's."""

from __future__ import annotations

import pyarrow as pa

from distenc.datafiles.nested_types import with_leaves
from distenc.errors import InvalidTypeError
from distenc.stats.category_types import NAIVE, ZONED, kind_of

#: What Delta has in place of some types that it lacks.
_NEAREST_TYPES = {
    "null": pa.string(),
    "halffloat": pa.float32(),
    "uint8": pa.int16(),
    "uint16": pa.int32(),
    "uint32": pa.int64(),
    "uint64": pa.decimal128(20),
}
#: Delta's one type for each of some kinds of value. A UUID counts as text.
_TYPE_OF_KIND = {
    "text": pa.large_string(),
    "bytes": pa.large_binary(),
    "dates": pa.date32(),
    "zoned timestamps": ZONED,
    "naive timestamps": NAIVE,
}
_REMEDY = "Store it as numbers or text, or write Parquet in place of Delta"


def nearest(field: pa.Field, holder: str = "Delta", remedy: str = _REMEDY) -> pa.DataType:
    """The type in which a table holds a column. If there is none, the error names the `holder` and the `remedy`."""

    def nearest_leaf(type_: pa.DataType) -> pa.DataType:
        if pa.types.is_dictionary(type_):
            return nearest_leaf(type_.value_type)
        if isinstance(type_, pa.BaseExtensionType) and (field.type.num_fields or kind_of(type_) != "text"):
            return with_leaves(type_.storage_type, nearest_leaf)
        kind = kind_of(type_)
        if kind == "decimals":
            return pa.decimal128(type_.precision, type_.scale)
        if kind not in ("nulls", "booleans", "integers", "floats", *_TYPE_OF_KIND):
            raise InvalidTypeError(f"Column {field.name!r} holds {kind}, for which {holder} has no type. {remedy}.")
        return _TYPE_OF_KIND.get(kind, _NEAREST_TYPES.get(str(type_), type_))

    return with_leaves(field.type, nearest_leaf)


def holds(table_type: pa.DataType, type_: pa.DataType) -> bool:
    """Whether a table's column can take values of a type. The cast still checks that each number fits."""
    if type_ == pa.null():
        return True
    if pa.types.is_struct(type_) and pa.types.is_struct(table_type):
        held = {field.name: field.type for field in table_type}
        return all(field.name in held and holds(held[field.name], field.type) for field in type_)
    if type_.num_fields or table_type.num_fields:  # a list or a map has one field, for its entries
        are_alike = type_.num_fields == table_type.num_fields == 1
        return are_alike and holds(table_type.field(0).type, type_.field(0).type)
    if pa.types.is_floating(type_) and pa.types.is_floating(table_type):
        return bool(type_.bit_width <= table_type.bit_width)
    kinds = {kind_of(table_type), kind_of(type_)}
    return len(kinds) == 1 or kinds == {"integers", "floats"}
