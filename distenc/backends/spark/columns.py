"""A Spark frame's columns as expressions, each read for its role: key, label, order or fold.

Categories are compared in their physical form: a long, double, string, binary or decimal. That does not depend on the
session's time zone, on ANSI mode or on a collation.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import pyarrow as pa
from pyspark.sql import Column, DataFrame
from pyspark.sql import functions as F
from pyspark.sql import types as T

from distenc.backends.spark.expressions import SPARK, column, physical_type_name, with_null_flags
from distenc.errors import InvalidTypeError
from distenc.spec.blueprint import Blueprint
from distenc.spec.durations import DAY
from distenc.spec.keys import Binned, Derived, Member
from distenc.spec.recipe import Recipe
from distenc.spec.targets import Target, class_value
from distenc.spec.timing import Timing
from distenc.spec.visibility import OtherFolds, Visibility
from distenc.stats.category_types import BYTES, NAIVE, TEXT, ZONED, kind_of
from distenc.values.own_rows import OwnRow

#: By the name of a Spark type.
_CATEGORY_TYPES = {
    **dict.fromkeys(["byte", "short", "integer", "long"], pa.int64()),
    **dict.fromkeys(["string", "char", "varchar"], TEXT),
    "binary": BYTES,
    "boolean": pa.bool_(),
    "float": pa.float32(),
    "double": pa.float64(),
    "date": pa.date32(),
    "timestamp": ZONED,
    "timestamp_ntz": NAIVE,
    "void": pa.null(),
}


@dataclass(frozen=True)
class PhysicalColumn:
    """An expression that gives categories in their physical form, and the category type that it stands for."""

    value: Column
    type: pa.DataType


class Columns:
    """Makes the expressions that read one frame's columns."""

    def __init__(self, frame: DataFrame, find: Callable[[str], Column] = column) -> None:
        """`find` gives the frame's column of a name, in the place where the expressions will be used."""
        self._find = find
        self._spark_types = {field.name: field.dataType for field in frame.schema}
        self._made: dict[Member | Derived, PhysicalColumn] = {}

    def type_of(self, name: str) -> pa.DataType:
        """A column's category type."""
        type_ = self._spark_types[name]
        if isinstance(type_, T.DecimalType):
            return pa.decimal128(38, max(type_.scale, 0))
        if type_.typeName() not in _CATEGORY_TYPES:
            raise InvalidTypeError(
                f"Column {name!r} holds values of type {type_.simpleString()}, which distenc cannot read. "
                "Cast it to text or numbers."
            )
        return _CATEGORY_TYPES[type_.typeName()]

    def physical(self, member: Member | Derived) -> PhysicalColumn:
        """A column, the bins of one or, after `add_folds`, the fold."""
        if member not in self._made:
            if isinstance(member, Binned):
                self._made[member] = PhysicalColumn(self._bins(member), pa.int64())
            elif isinstance(member, str):
                self._made[member] = PhysicalColumn(self._physical_value(member), self.type_of(member))
        return self._made[member]

    def key(self, members: Sequence[Member | Derived]) -> list[PhysicalColumn]:
        return list(map(self.physical, members))

    def values(self, members: Sequence[Member | Derived]) -> list[Column]:
        """The expressions of a key's members."""
        return [member.value for member in self.key(members)]

    def types(self, members: Sequence[Member | Derived]) -> list[pa.DataType]:
        """The category types of a key's members."""
        return [member.type for member in self.key(members)]

    def add_folds(self, visibility: Visibility) -> None:
        """Offer each row's fold as a member, if there are folds."""
        if not isinstance(visibility, OtherFolds):
            return
        if visibility.seed is None:
            self._made[Derived.FOLD] = self.physical(visibility.columns[0])
        else:
            folds = F.pmod(self.hash(visibility.columns, visibility.seed), F.lit(visibility.folds))
            self._made[Derived.FOLD] = PhysicalColumn(folds, pa.int64())

    def fill_nulls(self, members: Sequence[Member], fillers: Sequence[Column]) -> None:
        """From now on, each of these members gives the value of its filler where it would give null."""
        for member, physical, filler in zip(members, self.key(members), fillers, strict=True):
            self._made[member] = PhysicalColumn(F.coalesce(physical.value, filler), physical.type)

    def order(self, visibility: Visibility) -> list[PhysicalColumn]:
        """What `rows.order.order_values` gives: the values by which rows are sorted."""
        if visibility.seed is None:
            return self.key(visibility.columns)
        return [PhysicalColumn(self.hash(visibility.columns, visibility.seed), pa.int64())]

    def order_by_period(self, visibility: Visibility) -> list[Column]:
        """What `rows.order.by_period` gives: the values that decide which rows tie."""
        if visibility.timing.refreshes:
            return [self.period_starts(visibility.timing, visibility.columns[0])]
        return [physical.value for physical in self.order(visibility)]

    def labels(self, recipe: Recipe) -> dict[str, Column]:
        """By the names under which they travel: each channel's label, and any "row_weight", "time" and "arrival"."""
        timing = recipe.timing
        columns = {
            name: _label(self.physical(target.name), target, counted_class) if recipe.targets else F.lit(1.0)
            for name, (target, counted_class, _) in zip(recipe.layout.label_names, recipe.layout.channels, strict=True)
        }
        if recipe.weight is not None:
            columns["row_weight"] = self._number(recipe.weight)
        if timing:
            columns["time"] = self.ticks(recipe.visibility.columns[0])
        if timing.label_time is not None:
            columns["arrival"] = self.period_starts(timing, timing.label_time)
        elif timing.delays:
            are_floats = pa.types.is_floating(self.type_of(recipe.visibility.columns[0]))
            known = timing.delayed(columns["time"], are_floats=are_floats, operations=SPARK)
            are_floats |= isinstance(timing.label_delay, float)
            columns["arrival"] = timing.period_starts_of(known, are_floats, _round_down)
        return columns

    def ticks(self, name: str) -> Column:
        """A column of times, as `spec.timing` counts them."""
        times = self.physical(name)
        return times.value * DAY if times.type == pa.date32() else times.value

    def own(self, blueprint: Blueprint) -> OwnRow:
        """What a blueprint's outputs read of the rows themselves."""
        return OwnRow.of(blueprint, self._number, lambda name: (self.ticks(name), self.type_of(name)))

    def period_starts(self, timing: Timing, name: str) -> Column:
        """A column of times as `ticks`, and with a refresh as the starts of their periods."""
        are_floats = pa.types.is_floating(self.type_of(name))
        starts: Column = timing.period_starts_of(self.ticks(name), are_floats, _round_down)
        return starts

    def hash(self, members: Sequence[Member | Derived], seed: int = 0) -> Column:
        """What `stats.hashing` gives: over each null flag and value. A number is a long if one holds it."""
        arguments = [F.lit(seed).cast("long")]
        for member in self.key(members):
            value = member.value
            arguments.append(value.isNull())
            if member.type in (pa.bool_(), pa.date32()):
                arguments.append(value.cast("int"))
            elif kind_of(member.type) in ("floats", "decimals"):
                is_long = _is_long(member)
                arguments += [F.when(is_long, value.cast("long")), F.when(~is_long, value.cast("double"))]
            else:
                arguments.append(value)
        return F.xxhash64(*arguments)

    def digest(self, names: Sequence[str]) -> Column:
        """A hash of the columns that a fit reads. It has 24 bits, so that many add up exactly in a double."""
        return F.shiftright(F.xxhash64(*with_null_flags(self.values(names))), 40).cast("double")

    def _number(self, name: str) -> Column:
        return self.physical(name).value.cast("double")

    def _bins(self, binned: Binned) -> Column:
        value = self._number(binned.name)
        bins = F.when(value.isNull(), None)
        for number, edge in enumerate(binned.edges):
            bins = bins.when(value < edge, number)
        return bins.otherwise(len(binned.edges)).cast("long")

    def _physical_value(self, name: str) -> Column:
        """A column in its physical form, with null for NaN."""
        value = self._find(name)
        type_ = self.type_of(name)
        if type_ == TEXT:
            is_collated = getattr(self._spark_types[name], "collation", "UTF8_BINARY") != "UTF8_BINARY"
            return F.collate(value, "UTF8_BINARY") if is_collated else value
        if pa.types.is_floating(type_):
            return F.when(~F.isnan(value), value.cast("double") + 0.0)  # adding 0.0 turns -0.0 into it
        if type_ == pa.date32():
            return F.unix_date(value).cast("long")
        if type_ == ZONED:
            return F.unix_micros(value)
        if type_ == NAIVE:
            # By its fields: every function that subtracts timestamps goes through the session's zone.
            minutes = (F.unix_date(value.cast("date")).cast("long") * 24 + F.hour(value)) * 60 + F.minute(value)
            return minutes * 60_000_000 + (F.date_part(F.lit("SECONDS"), value) * 1_000_000).cast("long")
        return value.cast(physical_type_name(type_))


def _label(values: PhysicalColumn, target: Target, counted_class: str | None) -> Column:
    """One channel's label as a double, or null, from its target's values."""
    kind = kind_of(values.type)
    if not target.has_classes(kind):
        return values.value.cast("double")
    counted = class_value(counted_class, kind)
    if counted is None or (isinstance(counted, int) and not -(2**63) <= counted < 2**63):  # no row can hold it
        return F.when(values.value.isNotNull(), 0.0)
    return (values.value == F.lit(int(counted) if isinstance(counted, bool) else counted)).cast("double")


def _round_down(times: Column, step: float, are_floats: bool) -> Column:
    """The largest multiple of a step that is not above each time."""
    if are_floats:
        return F.floor(times / float(step)).cast("double") * float(step)
    return times - F.pmod(times, F.lit(step))


def _is_long(numbers: PhysicalColumn) -> Column:
    """For each float or decimal, whether a long holds it exactly."""
    value = numbers.value
    if pa.types.is_floating(numbers.type):
        return (value == F.rint(value)) & (value >= -(2.0**63)) & (value < 2.0**63)
    if numbers.type.scale > 19:  # too few whole digits to leave the range, and comparing to its ends would round
        return value % 1 == 0
    return (value % 1 == 0) & value.between(F.lit(-(2**63)), F.lit(2**63 - 1))
