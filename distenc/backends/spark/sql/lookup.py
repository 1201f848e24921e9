"""Values from lookups. The executors need no Python, and the frame may be streaming."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np
import pyarrow as pa
from pyspark.sql import Column, DataFrame
from pyspark.sql import functions as F

from distenc import errors
from distenc.backends.spark import transfer
from distenc.backends.spark.columns import SPARK, Columns, number_or_null, output_type
from distenc.backends.spark.literals import literal, struct_of, structs_of
from distenc.backends.spark.sql.join import Joined
from distenc.model.lookup import Fallback, Lookup, Refusal
from distenc.model.outputs import finish
from distenc.spec.recipe import Recipe
from distenc.stats import categories as keys
from distenc.stats.hashing import hash_columns
from distenc.storage import parquet_tables as stored

#: Each join is a job, and copies the row. With more keys, only the largest are joined, and the rest are constants.
MOST_BROADCASTS = 16
#: Spark's table of longs is faster than its general one, but is one array that grows by doubling. So text is joined on
#: its hash only while the broadcasts have at most this weight, which leaves room in a default driver.
MOST_HASHED = 1_000_000
_SMALL = 5000
_CATEGORIES_PER_BUCKET = 4


def look_up(frame: DataFrame, columns: Columns, recipe: Recipe, lookups: Sequence[Lookup | Joined]) -> DataFrame:
    tables = {at: lookup for at, lookup in enumerate(lookups) if isinstance(lookup, Lookup)}
    sizes = {at: len(table.values) for at, table in tables.items()}
    broadcast = sorted(sizes, key=lambda at: -sizes[at])
    if len(broadcast) > MOST_BROADCASTS:
        broadcast = [at for at in broadcast[:MOST_BROADCASTS] if sizes[at] > _SMALL]
    on_hash = sum(stored.weight(tables[at]) for at in broadcast) <= MOST_HASHED
    terms, helpers = list[Column](), []
    for number, given in enumerate(lookups):
        lookup, name = given.empty if isinstance(given, Joined) else given, f"__distenc_{number}"
        found: Column | None
        if isinstance(given, Joined):
            frame = given.attach(frame, [member.plain for member in columns.key(lookup.key)], name)
            found, values = F.col(name).isNotNull(), [F.col(name)[f"m{at}"] for at in range(len(lookup.padding))]
            helpers.append(name)
        elif number in broadcast:
            frame, added = _broadcast(frame, columns, lookup, name, on_hash)
            found, values = F.col(added[-1]).isNotNull(), list(map(F.col, added[len(lookup.key) : -1]))
            helpers += added
        else:
            found, values = _constant(columns, lookup)
        for at, value in enumerate(values):
            known = value if found is None else F.when(found, value).otherwise(_fallback(lookup.unseen, at))
            terms.append(_overridden(columns, lookup, known, at))
    outputs = zip(finish(recipe.layout, terms, SPARK), recipe.outputs, strict=True)
    return frame.select("*", *(value.cast(output_type(recipe)).alias(name) for value, name in outputs)).drop(*helpers)


def _broadcast(
    frame: DataFrame, columns: Columns, lookup: Lookup, name: str, on_hash: bool
) -> tuple[DataFrame, list[str]]:
    """The joined frame, and its new columns: the members, the terms, and one that is null without a match."""
    members = columns.key(lookup.key)
    categories, values = lookup.matched([member.type for member in members])
    sent = [*categories, *(pa.array(column, from_pandas=True) for column in values.T)]
    *slots, found = added = [f"{name}_{position}" for position in range(len(sent) + 1)]
    # A null-safe comparison is slower, so it is kept for members that have a null to match.
    matches = [
        member.plain.eqNullSafe(F.col(slot)) if known.null_count else member.plain == F.col(slot)
        for member, slot, known in zip(members, slots, categories, strict=False)
    ]
    if on_hash and any(member.type in (keys.TEXT, keys.BYTES) for member in members):
        table = transfer.send(frame, added, [*sent, pa.array(hash_columns(categories, 0))])
        # `coalesce` keeps the members out of the join's keys.
        matches = [columns.hash(lookup.key, 0) == F.col(found), *(F.coalesce(m, F.lit(False)) for m in matches)]
    else:
        table = transfer.send(frame, slots, sent).withColumn(found, F.lit(True))
    return frame.join(F.broadcast(table), matches, "left"), added


def _constant(columns: Columns, lookup: Lookup) -> tuple[Column | None, list[Column]]:
    """A hash table of nested arrays. Before Spark 4.2, a constant map is searched from end to end.

    It gives an unseen category's terms too. Only if that is refused does it also tell whether a row's is found.
    """
    members = columns.key(lookup.key)
    categories, values = lookup.matched([member.type for member in members])
    size = len(values) // _CATEGORIES_PER_BUCKET + 1
    buckets = hash_columns(categories, 0) % size
    sequence, edges = np.argsort(buckets), np.cumsum([0, *np.bincount(buckets, minlength=size)], dtype=np.int32)
    known = pa.ListArray.from_arrays(edges, structs_of(categories).take(sequence))
    # `array_position` counts from 1, and gives 0 for a category that is not there.
    padded, starts = (
        np.insert(values[sequence], edges[:-1], lookup.padding, 0),
        edges + np.arange(size + 1, dtype=np.int32),
    )
    given = (pa.ListArray.from_arrays(starts, pa.array(column, from_pandas=True)) for column in padded.T)
    bucket = F.pmod(columns.hash(lookup.key, 0), F.lit(size))
    wanted = struct_of([member.plain for member in members])  # Spark 3.5's own wrapper takes no column for it
    position = F.call_function("array_position", literal(known)[bucket], wanted)
    found = position > 0 if isinstance(lookup.unseen, Refusal) else None
    return found, [literal(term)[bucket][position] for term in given]


def _overridden(columns: Columns, lookup: Lookup, value: Column, term: int) -> Column:
    members = columns.key(lookup.key)
    for member, fallback in zip(members, lookup.missing, strict=False):
        value = F.when(member.plain.isNull(), _fallback(fallback, term)).otherwise(value)
    for name, bits in lookup.float_bits([member.type for member in members]):
        refusal = _fallback(Refusal(errors.inexact_floats(name, bits)), term)
        value = F.when(F.abs(columns.member(name).plain) >= 2.0**bits, refusal).otherwise(value)
    return value


def _fallback(fallback: Fallback, term: int) -> Column:
    if isinstance(fallback, Refusal):
        return F.raise_error(F.lit(fallback.message)).cast("double")
    return number_or_null(fallback[term])
