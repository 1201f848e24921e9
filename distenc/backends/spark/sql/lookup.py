"""Values from lookups, as Spark expressions. The executors need no Python, and the frame may be streaming."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple, cast

import numpy as np
import pyarrow as pa
from pyspark.sql import Column, DataFrame, SparkSession
from pyspark.sql import functions as F

from distenc import errors
from distenc.backends.spark import heap, transfer
from distenc.backends.spark.columns import Columns
from distenc.backends.spark.expressions import SPARK, number_or_null, output_type
from distenc.backends.spark.literals import literal, struct_of, structs_of
from distenc.backends.spark.sql.join import JoinedLookup
from distenc.spec.recipe import Recipe
from distenc.stats.category_types import BYTES, TEXT
from distenc.stats.hashing import hash_columns
from distenc.values.lookup import Fallback, Lookup, Refusal
from distenc.values.outputs import finish

#: Each join is a job, and copies the row. With more keys, only the largest are joined, and the rest are constants.
MOST_BROADCASTS = 16
#: Spark's table of longs is faster than its general one, but is one array that grows by doubling. So text is joined on
#: its hash only while the broadcasts have at most this footprint, which leaves room in a default driver.
MOST_HASHED = 1_000_000
#: Among many keys, one with at most this number of categories is always a constant.
_FEW_CATEGORIES = 5000
_CATEGORIES_PER_BUCKET = 4


class _Match(NamedTuple):
    """What a search in one lookup gives each row."""

    #: The frame, with any columns that the search has added.
    frame: DataFrame
    added_names: list[str]
    #: Whether the row's category is in the lookup. None if `terms` are right for an unseen one too.
    is_found: Column | None
    terms: list[Column]


class _SentLookup(NamedTuple):
    """A lookup as a frame that is to be broadcast, and the names of its columns."""

    table: DataFrame
    members: list[str]
    terms: list[str]
    #: The column that is never null: each category's hash for a join on that, and else true.
    found: str
    #: For each member, whether some category is null in it.
    has_null: list[bool]

    @classmethod
    def of(
        cls, session: SparkSession, lookup: Lookup, types: Sequence[pa.DataType], name: str, on_hash: bool
    ) -> _SentLookup:
        """Send the categories that columns of these types can hold. All columns' names start with `name`."""
        categories, values = lookup.matched(types)
        members = {f"{name}_member_{position}": member for position, member in enumerate(categories)}
        terms = {f"{name}_term_{position}": pa.array(term, from_pandas=True) for position, term in enumerate(values.T)}
        found = f"{name}_found"
        sent = members | terms
        if on_hash:
            sent[found] = pa.array(hash_columns(categories))
        table = transfer.send(session, list(sent), list(sent.values()))
        if not on_hash:
            table = table.withColumn(found, F.lit(True))
        has_null = [member.null_count > 0 for member in categories]
        return cls(F.broadcast(table), list(members), list(terms), found, has_null)


def look_up(
    frame: DataFrame, columns: Columns, recipe: Recipe, lookups: Sequence[Lookup | JoinedLookup], model_token: str
) -> DataFrame:
    """The frame with the outputs that a lookup for each key gives it. Their broadcasts count as one model's."""
    in_memory = {position: lookup for position, lookup in enumerate(lookups) if isinstance(lookup, Lookup)}
    broadcast = _positions_to_broadcast(in_memory)
    on_hash = sum(in_memory[position].footprint for position in broadcast) <= MOST_HASHED
    terms = []
    added_names = []
    for position, lookup in enumerate(lookups):
        name = f"__distenc_{position}"
        if isinstance(lookup, JoinedLookup):
            match = _joined(frame, columns, lookup, name)
            lookup = lookup.empty
        elif position in broadcast:
            match = _broadcast(frame, columns, lookup, name, on_hash)
        else:
            match = _constant(frame, columns, lookup)
        frame = match.frame
        added_names += match.added_names
        terms += [_with_fallbacks(columns, lookup, match, term) for term in range(len(match.terms))]
    named = zip(recipe.outputs, finish(recipe.layout, terms, SPARK, columns.own(recipe.blueprint)), strict=True)
    outputs = (value.cast(output_type(recipe)).alias(name) for name, value in named)
    footprint = sum(lookup.footprint for lookup in in_memory.values())
    return heap.with_reservation(frame.select("*", *outputs).drop(*added_names), footprint, model_token)


def _positions_to_broadcast(lookups: dict[int, Lookup]) -> list[int]:
    if len(lookups) <= MOST_BROADCASTS:
        return list(lookups)
    largest = sorted(lookups, key=lambda position: -len(lookups[position]))[:MOST_BROADCASTS]
    return [position for position in largest if len(lookups[position]) > _FEW_CATEGORIES]


def _joined(frame: DataFrame, columns: Columns, lookup: JoinedLookup, name: str) -> _Match:
    frame = lookup.attach(frame, columns.values(lookup.empty.key), name)
    terms = [F.col(name)[f"m{term}"] for term in range(lookup.empty.values.shape[1])]
    return _Match(frame, [name], F.col(name).isNotNull(), terms)


def _broadcast(frame: DataFrame, columns: Columns, lookup: Lookup, name: str, on_hash: bool) -> _Match:
    """A broadcast join. It adds the members, the terms, and a column that is null without a match."""
    types = columns.types(lookup.key)
    on_hash = on_hash and (TEXT in types or BYTES in types)
    sent = _sent_once(frame.sparkSession, lookup, types, name, on_hash)
    # A null-safe comparison is slower, so it is kept for members that have a null to match.
    matches = [
        value.eqNullSafe(F.col(member_name)) if has_null else value == F.col(member_name)
        for value, member_name, has_null in zip(columns.values(lookup.key), sent.members, sent.has_null, strict=True)
    ]
    if on_hash:
        outside_join_keys = (F.coalesce(match, F.lit(False)) for match in matches)
        matches = [columns.hash(lookup.key) == F.col(sent.found), *outside_join_keys]
    joined = frame.join(sent.table, matches, "left")
    added_names = [*sent.members, *sent.terms, sent.found]
    return _Match(joined, added_names, F.col(sent.found).isNotNull(), list(map(F.col, sent.terms)))


def _sent_once(
    session: SparkSession, lookup: Lookup, types: Sequence[pa.DataType], name: str, on_hash: bool
) -> _SentLookup:
    """A lookup as a frame. The lookup keeps its latest such frame, so that a second `transform` sends nothing."""
    request = (session, tuple(types), name, on_hash)
    latest_request, sent = lookup.prepared.get("spark", (None, None))
    if latest_request != request:
        sent = _SentLookup.of(session, lookup, types, name, on_hash)
        lookup.prepared["spark"] = request, sent
    return cast(_SentLookup, sent)


def _constant(frame: DataFrame, columns: Columns, lookup: Lookup) -> _Match:
    """A hash table of nested arrays within the plan. Before Spark 4.2, a constant map is searched from end to end."""
    categories, values = lookup.matched(columns.types(lookup.key))
    bucket_count = len(values) // _CATEGORIES_PER_BUCKET + 1
    buckets = hash_columns(categories) % bucket_count
    sequence = np.argsort(buckets)
    offsets = np.cumsum([0, *np.bincount(buckets, minlength=bucket_count)], dtype=np.int32)
    categories_by_bucket = pa.ListArray.from_arrays(offsets, structs_of(categories).take(sequence))

    # `array_position` counts from 1, and gives 0 if nothing matches. So each bucket starts with the unseen values.
    padded = np.insert(values[sequence], offsets[:-1], lookup.unseen_values, 0)
    padded_offsets = offsets + np.arange(bucket_count + 1, dtype=np.int32)
    terms_by_bucket = (pa.ListArray.from_arrays(padded_offsets, pa.array(term, from_pandas=True)) for term in padded.T)

    bucket = F.pmod(columns.hash(lookup.key), F.lit(bucket_count))
    category = struct_of(columns.values(lookup.key))
    # Spark 3.5's own wrapper of this function takes no column to search for.
    position = F.call_function("array_position", literal(categories_by_bucket)[bucket], category)
    is_found = position > 0 if isinstance(lookup.unseen, Refusal) else None
    return _Match(frame, [], is_found, [literal(term)[bucket][position] for term in terms_by_bucket])


def _with_fallbacks(columns: Columns, lookup: Lookup, match: _Match, term: int) -> Column:
    """One term of every row, also of those whose category is unseen, missing, or a float that has lost digits."""
    value = match.terms[term]
    if match.is_found is not None:
        value = F.when(match.is_found, value).otherwise(_fallback(lookup.unseen, term))
    members = columns.values(lookup.key)
    for member, fallback in zip(members, lookup.missing, strict=False):
        value = F.when(member.isNull(), _fallback(fallback, term)).otherwise(value)
    for position, bits in lookup.float_limits(columns.types(lookup.key)).items():
        refusal = _fallback(Refusal(errors.inexact_floats(lookup.key[position], bits)), term)
        value = F.when(F.abs(members[position]) >= 2.0**bits, refusal).otherwise(value)
    return value


def _fallback(fallback: Fallback, term: int) -> Column:
    if isinstance(fallback, Refusal):
        return F.raise_error(F.lit(fallback.message)).cast("double")
    return number_or_null(fallback[term])
