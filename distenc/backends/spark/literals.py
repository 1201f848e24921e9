"""Arrays as constants in a plan.

`lit` makes a call to the JVM for each element. Here an array travels as one JSON text, which Spark's
optimizer parses once.
"""

from __future__ import annotations

import base64
import json
from collections.abc import Sequence
from decimal import Decimal

import pyarrow as pa
from pyspark.sql import Column
from pyspark.sql import functions as F

from distenc.backends.spark.columns import plain_type, struct
from distenc.stats import physical as plain


def literal(values: pa.Array) -> Column:
    """Plain values, or lists and structs of them."""
    text = json.dumps(values.to_pylist(), default=_as_text, separators=(",", ":"))
    return F.from_json(F.lit(text), f"array<{_spark_type(values.type)}>", {"mode": "FAILFAST"})


def struct_of(members: Sequence[Column]) -> Column:
    """Compared as a struct, a null equals a null."""
    return struct({f"m{at}": member for at, member in enumerate(members)})


def structs_of(members: Sequence[pa.Array]) -> pa.Array:
    """What `struct_of` gives for these categories."""
    return pa.StructArray.from_arrays(list(map(plain.to_plain, members)), [f"m{at}" for at in range(len(members))])


def _spark_type(type_: pa.DataType) -> str:
    if pa.types.is_list(type_):
        return f"array<{_spark_type(type_.value_type)}>"
    if pa.types.is_struct(type_):
        return f"struct<{','.join(f'{field.name}:{_spark_type(field.type)}' for field in type_)}>"
    return plain_type(type_)


def _as_text(value: bytes | Decimal) -> str:
    return base64.b64encode(value).decode() if isinstance(value, bytes) else format(value, "f")
