"""Arrays as constants in a plan.

`lit` makes a call to the JVM for each element. Here an array travels as one JSON text, which Spark's
optimizer parses once.
"""

from __future__ import annotations

import base64
import json
from collections.abc import Sequence
from decimal import Decimal

import numpy as np
import pyarrow as pa
from pyspark.sql import Column, DataFrame
from pyspark.sql import functions as F

from distenc.backends.spark.expressions import physical_type_name, struct
from distenc.stats.physical import to_physical


def literal(values: pa.Array) -> Column:
    """A constant array of physical values, or of lists and structs of them."""
    text = json.dumps(values.to_pylist(), default=_as_text, separators=(",", ":"))
    return F.from_json(F.lit(text), f"array<{_spark_type(values.type)}>", {"mode": "FAILFAST"})


def struct_of(members: Sequence[Column]) -> Column:
    """One value for several columns, with the fields m0, m1 and so on. Within it, a null equals a null."""
    return struct({f"m{position}": member for position, member in enumerate(members)})


def structs_of(members: Sequence[pa.Array]) -> pa.Array:
    """What `struct_of` gives for these categories."""
    names = [f"m{position}" for position in range(len(members))]
    return pa.StructArray.from_arrays(list(map(to_physical, members)), names)


def _spark_type(type_: pa.DataType) -> str:
    if pa.types.is_list(type_):
        return f"array<{_spark_type(type_.value_type)}>"
    if pa.types.is_struct(type_):
        return f"struct<{','.join(f'{field.name}:{_spark_type(field.type)}' for field in type_)}>"
    return physical_type_name(type_)


def _as_text(value: bytes | Decimal) -> str:
    return base64.b64encode(value).decode() if isinstance(value, bytes) else format(value, "f")


def with_rank(rows: DataFrame, name: str, value: Column, cuts: pa.Array) -> DataFrame:
    """Add a column with the number of the sorted `cuts` that each row's value has reached."""
    rank = F.col(name)
    rows = rows.withColumn(name, F.lit(0))
    steps = len(cuts).bit_length()
    for step in reversed(range(steps)):  # a binary search, each step of which has only the cuts that it may meet
        candidates = cuts.take(np.minimum(np.arange(1 << step, 1 << steps, 2 << step), len(cuts)) - 1)
        rows = rows.withColumn(name, rank * 2 + (value >= literal(candidates)[rank]).cast("int"))
    return rows.withColumn(name, F.least(rank, F.lit(len(cuts))))
