"""Values by broadcast join. The executors need no Python, and the frame may be streaming."""

from __future__ import annotations

import math
from collections.abc import Sequence

import pyarrow as pa
from pyspark.sql import Column, DataFrame
from pyspark.sql import functions as F

from distenc import errors
from distenc.backends.spark import transfer
from distenc.backends.spark.columns import Columns, output_type
from distenc.lookup import Lookup, Refusal
from distenc.recipe import Recipe


def look_up(frame: DataFrame, columns: Columns, recipe: Recipe, lookups: Sequence[Lookup]) -> DataFrame:
    joined, outputs, helpers = frame, [], []
    for number, (lookup, output) in enumerate(zip(lookups, recipe.outputs, strict=True)):
        members = columns.key(lookup.key)
        categories, values = lookup.matched([member.type for member in members])
        *slots, value, found = names = [f"__distenc_{number}_{position}" for position in range(len(members) + 2)]
        table = transfer.send(frame, [*slots, value], [*categories, pa.array(values, from_pandas=True)])
        # A null-safe comparison is slower, so it is kept for members that have a null to match.
        matches = [
            member.plain.eqNullSafe(F.col(slot)) if known.null_count else member.plain == F.col(slot)
            for member, slot, known in zip(members, slots, categories, strict=True)
        ]
        joined = joined.join(F.broadcast(table.withColumn(found, F.lit(True))), matches, "left")
        looked_up = F.when(F.col(found), F.col(value)).otherwise(_fallback(lookup.unseen))
        outputs.append(_overridden(columns, lookup, looked_up).cast(output_type(recipe)).alias(output))
        helpers += names
    return joined.select("*", *outputs).drop(*helpers)


def _overridden(columns: Columns, lookup: Lookup, value: Column) -> Column:
    members = columns.key(lookup.key)
    for member, fallback in zip(members, lookup.missing, strict=False):
        value = F.when(member.plain.isNull(), _fallback(fallback)).otherwise(value)
    for name, bits in lookup.float_bits([member.type for member in members]):
        refusal = _fallback(Refusal(errors.inexact_floats(name, bits)))
        value = F.when(F.abs(columns.member(name).plain) >= 2.0**bits, refusal).otherwise(value)
    return value


def _fallback(fallback: float | Refusal) -> Column:
    if isinstance(fallback, Refusal):
        return F.raise_error(F.lit(fallback.message)).cast("double")
    return F.lit(None if math.isnan(fallback) else fallback).cast("double")
