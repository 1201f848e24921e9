"""A Spark frame's columns, read for their role: key, label, order or fold.

Categories are compared in their *plain* form, a long, double, string, binary or decimal. It does
not depend on the session's time zone, on ANSI mode or on a collation.
"""

from __future__ import annotations

import math
import operator
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import reduce

import pyarrow as pa
from pyspark.sql import Column, DataFrame
from pyspark.sql import functions as F
from pyspark.sql import types as T

from distenc.errors import InvalidTypeError
from distenc.model.training import FOLD
from distenc.spec.keys import Binned
from distenc.spec.recipe import Recipe
from distenc.spec.schemes import Folded
from distenc.spec.targets import Target, class_value
from distenc.spec.timing import DAY, Timing
from distenc.stats import categories as keys
from distenc.stats.categories import Key
from distenc.stats.formulas import Operations

_CATEGORY_TYPES = {
    **dict.fromkeys(["byte", "short", "integer", "long"], pa.int64()),
    **dict.fromkeys(["string", "char", "varchar"], keys.TEXT),
    "binary": keys.BYTES,
    "boolean": pa.bool_(),
    "float": pa.float32(),
    "double": pa.float64(),
    "date": pa.date32(),
    "timestamp": keys.ZONED,
    "timestamp_ntz": keys.NAIVE,
    "void": pa.null(),
}


@dataclass(frozen=True)
class Member:
    """A column in its plain form, and the category type that this stands for."""

    plain: Column
    type: pa.DataType


def column(name: str) -> Column:
    """The column of exactly this name. This is the one place where a user's name is quoted."""
    return F.col("`" + name.replace("`", "``") + "`")


class Columns:
    def __init__(self, frame: DataFrame, find: Callable[[str], Column] = column) -> None:
        """`find` gives the frame's column of a name, where the expressions will be used."""
        self._find = find
        self._types = {field.name: field.dataType for field in frame.schema}
        self._members: dict[str | Binned, Member] = {}

    def type_of(self, name: str) -> pa.DataType:
        type_ = self._types[name]
        if isinstance(type_, T.DecimalType):
            return pa.decimal128(38, max(type_.scale, 0))
        if type_.typeName() not in _CATEGORY_TYPES:
            raise InvalidTypeError(
                f"Column {name!r} holds values of type {type_.simpleString()}, which distenc cannot read. "
                "Cast it to text or numbers."
            )
        return _CATEGORY_TYPES[type_.typeName()]

    def member(self, name: str | Binned) -> Member:
        if name not in self._members and isinstance(name, Binned):
            value = self.number(name.name)
            before = F.when(value.isNull(), None)
            for number, edge in enumerate(name.edges):
                before = before.when(value < edge, number)
            self._members[name] = Member(before.otherwise(len(name.edges)).cast("long"), pa.int64())
        elif name not in self._members and isinstance(name, str):
            self._members[name] = Member(self._plain(name), self.type_of(name))
        return self._members[name]

    def key(self, key: Sequence[str | Binned]) -> list[Member]:
        return [self.member(name) for name in key]

    def add_folds(self, recipe: Recipe) -> None:
        """Offer `FOLD` as a column, if the scheme has folds."""
        scheme = recipe.scheme
        if isinstance(scheme, Folded) and scheme.seed is None:
            self._members[FOLD] = self.member(scheme.columns[0])
        elif isinstance(scheme, Folded) and scheme.seed is not None:
            folds = F.pmod(self.hash(scheme.columns, scheme.seed), F.lit(scheme.folds))
            self._members[FOLD] = Member(folds, pa.int64())

    def order(self, recipe: Recipe) -> list[Member]:
        scheme = recipe.scheme
        if scheme.seed is None:
            return self.key(scheme.columns)
        return [Member(self.hash(scheme.columns, scheme.seed), pa.int64())]

    def number(self, name: str) -> Column:
        return self.member(name).plain.cast("double")

    def labels(self, recipe: Recipe) -> dict[str, Column]:
        """Each channel's label as a double or null, and any weight and times, by the names under which they travel."""
        values = (_label(self.where_known(recipe.timing, t.name), t, counted) for t, counted in recipe.layout.channels)
        labels = dict(zip(recipe.layout.label_names, values, strict=True))
        if recipe.weight is not None:
            labels["row_weight"] = self.number(recipe.weight)
        if timing := recipe.timing:
            labels["time"] = time = self.ticks(recipe.scheme.columns[0])
        if timing.delays:
            name, floats = timing.label_time, pa.types.is_floating(self.type_of(recipe.scheme.columns[0]))
            labels["arrival"] = (
                timing.arrivals(time, floats=floats, operations=SPARK) if name is None else self.ticks(name)
            )
        return labels

    def where_known(self, timing: Timing, name: str) -> Member:
        """A target. Where `label_time` is null, it may hold anything, and is read as null."""
        member = self.member(name)
        if timing.label_time is None:
            return member
        return Member(F.when(self.member(timing.label_time).plain.isNotNull(), member.plain), member.type)

    def ticks(self, name: str) -> Column:
        member = self.member(name)
        return member.plain * DAY if member.type == pa.date32() else member.plain

    def or_else(self, names: Sequence[str | Binned], others: Sequence[Column]) -> None:
        """Where these members are null, take the others."""
        for name, member, other in zip(names, self.key(names), others, strict=True):
            self._members[name] = Member(F.coalesce(member.plain, other), member.type)

    def _plain(self, name: str) -> Column:
        value, type_ = self._find(name), self.type_of(name)
        if type_ == keys.TEXT:
            collated = getattr(self._types[name], "collation", "UTF8_BINARY") != "UTF8_BINARY"
            return F.collate(value, "UTF8_BINARY") if collated else value
        if pa.types.is_floating(type_):
            return F.when(~F.isnan(value), value.cast("double") + 0.0)  # adding 0.0 turns -0.0 into it
        if type_ == pa.date32():
            return F.unix_date(value).cast("long")
        if type_ == keys.ZONED:
            return F.unix_micros(value)
        if type_ == keys.NAIVE:
            # By its fields: every function that subtracts timestamps goes through the session's zone.
            minutes = (F.unix_date(value.cast("date")).cast("long") * 24 + F.hour(value)) * 60 + F.minute(value)
            return minutes * 60_000_000 + (F.date_part(F.lit("SECONDS"), value) * 1_000_000).cast("long")
        return value.cast(plain_type(type_))

    def hash(self, names: Key, seed: int) -> Column:
        """Over each column's null flag and value. A number is a long if one holds it, and else a double."""
        arguments = [F.lit(seed).cast("long")]
        for member in self.key(names):
            value = member.plain
            arguments.append(value.isNull())
            if member.type in (pa.bool_(), pa.date32()):
                arguments.append(value.cast("int"))
            elif keys.kind(member.type) in ("floats", "decimals"):
                whole = _is_long(member)
                arguments += [F.when(whole, value.cast("long")), F.when(~whole, value.cast("double"))]
            else:
                arguments.append(value)
        return F.xxhash64(*arguments)


def _label(member: Member, target: Target, counted: str | None) -> Column:
    if not target.has_classes(keys.kind(member.type)):
        return member.plain.cast("double")
    value = counted and class_value(counted, keys.kind(member.type))
    if value is None or (isinstance(value, int) and not -(2**63) <= value < 2**63):
        return F.when(member.plain.isNotNull(), 0.0)
    return (member.plain == F.lit(int(value) if isinstance(value, bool) else value)).cast("double")


def _is_long(member: Member) -> Column:
    value = member.plain
    if pa.types.is_floating(member.type):
        return (value == F.rint(value)) & (value >= -(2.0**63)) & (value < 2.0**63)
    if member.type.scale > 19:  # too few whole digits to leave the range, and comparing to its ends would round
        return value % 1 == 0
    return (value % 1 == 0) & value.between(F.lit(-(2**63)), F.lit(2**63 - 1))


def plain_type(type_: pa.DataType) -> str:
    """The Spark type of the plain form."""
    if pa.types.is_decimal(type_):
        return f"decimal(38,{type_.scale})"
    if pa.types.is_floating(type_):
        return "double"
    return {keys.TEXT: "string", keys.BYTES: "binary"}.get(keys.category_type(type_), "long")


def struct(fields: dict[str, Column]) -> Column:
    """PySpark takes ten times as long for an `alias`, which adds up over hundreds of keys."""
    return F.named_struct(*(part for name, value in fields.items() for part in (F.lit(name), value)))


def aliased(columns: dict[str, Column]) -> list[Column]:
    return [column.alias(name) for name, column in columns.items()]


def flagged(columns: Sequence[Column]) -> list[Column]:
    """Arguments for a hash. Spark's skip nulls, so a flag before each tells (a, null) from (null, a)."""
    return [part for column in columns for part in (F.isnull(column), column)]


def any_null(columns: Sequence[Column]) -> Column:
    return reduce(operator.or_, (column.isNull() for column in columns))


def number_or_null(number: float) -> Column:
    return F.lit(None if math.isnan(number) else number).cast("double")


SPARK = Operations(lambda test, then, otherwise: F.when(test, then).otherwise(otherwise), F.exp, F.log, number_or_null)


def output_type(recipe: Recipe) -> T.DataType:
    return T.FloatType() if recipe.dtype == "float32" else T.DoubleType()
