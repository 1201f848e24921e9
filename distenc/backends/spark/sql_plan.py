"""Ordered values from window functions. The executors need nothing but Spark.

    ranked   a row for each row and each carry. A carry has a null order, so it comes first
    valued   for each key, a window over the rows and carries of each category

Every window is partitioned by the route too, and so sorts within the task and moves no row.

Sorting is most of the work, and comparing text most of that. So a category is told by 96 bits of
two different hashes. Among a million, the chance that two agree is below 1e-17.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import pyarrow as pa
from pyspark.sql import Column, DataFrame, Window, WindowSpec
from pyspark.sql import functions as F

from distenc import errors
from distenc.backends.spark import files, history
from distenc.backends.spark.aggregate import Aggregation, label_sum
from distenc.backends.spark.blocks import COMMON, Dealt, block_of_share
from distenc.backends.spark.columns import SPARK, Columns, any_null, flagged, number_or_null, output_type, struct
from distenc.backends.spark.gather import gather
from distenc.backends.spark.literals import literal
from distenc.backends.spark.slots import Slots
from distenc.backends.spark.source import Source
from distenc.files import Place
from distenc.model import Model
from distenc.smoothing import Rule, visible_prior
from distenc.training import OrderedRules, overrides_missing, scanned_keys, training_value

#: A window for each key is faster than one for all, but makes the plan as deep as the keys are many.
MOST_WINDOWS = 24


def scan(source: Source, folder: Place | None) -> tuple[Model, DataFrame]:
    recipe, blocks = source.recipe, Dealt.of(source)
    aggregation = Aggregation(blocks.rows, source.columns, recipe, scanned_keys(recipe), shares=True)
    cells = aggregation.cells("share")
    if folder is not None:
        cells = files.written(cells, folder / "cells")
    found = gather(aggregation, aggregation.cells() if folder is None else aggregation.totals(cells))
    model, counted = source.fitted(found.model(), blocks.span), aggregation.counted(found.table)
    if source.history:
        cells = cells.unionByName(history.cells(aggregation, source.history), allowMissingColumns=True)

    # As one struct, the frame's columns are copied at each sort, not rewritten.
    own = F.struct(*source.passed).alias("row"), aggregation.label.alias("label")
    rows = blocks.shuffle(blocks.rows.select(*own, *source.order, "digest", "share"), _carries(aggregation, cells))
    ranked = _ranked(source, rows, [counted.get(share, (0.0, 0.0)) for share in blocks.shares])
    columns = source.columns_in("row.")
    walk, outputs = _Walk(columns, aggregation.slots, OrderedRules.of(model)), len(recipe.keys)
    if recipe.prior == "visible":
        ranked = walk.with_visible_prior(ranked)
    # The largest keys come first, as the sorts after a key's own are rid of its carries.
    largest_first = sorted(range(outputs), key=lambda at: (at not in found.totals, -len(found.statistics[at])))
    valued = walk.in_turn(ranked, largest_first) if outputs <= MOST_WINDOWS else walk.at_once(ranked)

    fields = zip(source.passed, source.frame.schema, strict=True)
    passed = (F.col("row")[name].alias(name, metadata=field.metadata) for name, field in fields)
    return model, valued.select(*passed, *(F.col(f"output_{at}").cast(output_type(recipe)) for at in range(outputs)))


def _earlier(partition: Sequence[Column | str], order: Column | str) -> WindowSpec:
    return Window.partitionBy(*partition).orderBy(order).rangeBetween(Window.unboundedPreceding, -1)


def _hashes(category: Sequence[Column]) -> dict[str, Column]:
    """Of a category in the slots' layout, within its share."""
    parts = [F.col("share"), *flagged(category)]
    return {"long_hash": F.xxhash64(*parts), "short_hash": F.hash(*parts)}


def _carries(aggregation: Aggregation, cells: DataFrame) -> DataFrame:
    category = list(map(F.col, aggregation.slots.category))
    earlier = _earlier([F.xxhash64(*category), *category], block_of_share())  # a sort is fast on its first column
    before = {name: F.sum(name).over(earlier) for name in ("count", "sum")} | _hashes(category)
    carries = cells.where(F.col("key") < aggregation.audit).select("share", "key", *_named(before))
    return carries.where(F.col("count") > 0)  # which the earliest block never has


def _ranked(source: Source, rows: DataFrame, counted: list[tuple[float, float]]) -> DataFrame:
    """With the count and the sum that a row or a carry adds, and its rank, as a range frame needs a single number."""
    share = Window.partitionBy("share", "route").orderBy(*source.order)
    whole = share.rowsBetween(Window.unboundedPreceding, Window.unboundedFollowing)
    met = F.array(F.count("digest").over(whole).cast("double"), F.coalesce(F.sum("digest").over(whole), F.lit(0.0)))
    changed = (F.col("share").bitwiseAND(COMMON) != COMMON) & (met != literal(pa.array(counted))[F.col("task")])
    added = {
        "count": F.when(F.col("label").isNotNull(), 1.0).otherwise(F.col("count")),
        "sum": F.coalesce("label", "sum"),
        "rank": F.when(changed, F.raise_error(F.lit(errors.CHANGED_BLOCK))).otherwise(F.dense_rank().over(share)),
    }
    return rows.select("row", "share", "route", "key", "long_hash", "short_hash", *_named(added))


@dataclass(frozen=True)
class _Walk:
    """The windows over ranked rows. A carry has the number of its `key`, and a row has none."""

    columns: Columns
    slots: Slots
    rules: OrderedRules

    def with_visible_prior(self, ranked: DataFrame) -> DataFrame:
        counts = F.col("key").isNull() | (F.col("key") == len(self.rules.rules))
        seen = self._seen(["share", "route"], *(F.when(counts, F.col(name)) for name in ("count", "sum")))
        return ranked.withColumn("prior", visible_prior(seen[0], seen[1], SPARK))

    def in_turn(self, rows: DataFrame, numbers: Sequence[int]) -> DataFrame:
        """Sort the rows by each key."""
        is_row, described = F.col("key").isNull(), self._described()
        for number in numbers:
            own = described[number]
            hashes = {name: F.when(is_row, own[name]).otherwise(F.col(name)) for name in ("long_hash", "short_hash")}
            rows = self._with_value(
                rows.withColumns(hashes), f"output_{number}", self.rules.rules[number], own["missing"]
            )
            rows = rows.where(is_row | (F.col("key") != number))
        return rows.where(is_row)

    def at_once(self, rows: DataFrame) -> DataFrame:
        """Stack a narrow row for each key under each row, sort those, and put each row's together again."""
        is_row, rules = F.col("key").isNull(), self.rules.rules
        entries = [struct({"key": F.lit(at)} | own) for at, own in enumerate(self._described())]
        itself = F.struct("key", "long_hash", "short_hash", F.lit(False).alias("missing"))
        beside = [name for name in rows.columns if name not in ("key", "long_hash", "short_hash", "share")]
        stack = {
            "id": F.when(is_row, F.monotonically_increasing_id()),
            "all": F.when(is_row, F.array(itself, *entries)).otherwise(F.array(itself)),
        }
        stacked = rows.select(*beside, *_named(stack)).select(*beside, "id", F.inline_outer("all"))
        rule = rules[0]
        if self.rules.recipe.smoothing == "auto":
            smoothings = literal(pa.array([*(rule.smoothing for rule in rules), None], pa.float64()))
            rule = Rule(smoothings[F.col("key")])
        valued = self._with_value(
            stacked.withColumn("row", F.when(is_row, F.col("row"))), "value", rule, F.col("missing")
        )
        values = F.sort_array(F.collect_list(F.struct("key", "value")))["value"]  # the row's own comes first
        regrouped = valued.where(F.col("id").isNotNull()).groupBy("id", "route")
        rows = regrouped.agg(F.first("row", ignorenulls=True).alias("row"), values.alias("values"))
        return rows.selectExpr("row", *(f"`values`[{at + 1}] AS output_{at}" for at in range(len(rules))))

    def _described(self) -> list[dict[str, Column]]:
        """For each key, the hashes of a row's category, and whether it counts as missing."""
        recipe = self.rules.recipe
        keys = list(map(self.columns.key, recipe.keys))
        missing = (any_null([m.plain for m in key]) if overrides_missing(recipe) else F.lit(False) for key in keys)
        return [
            _hashes(list(entry.values())) | {"missing": flag}
            for entry, flag in zip(self.slots.entries(keys), missing, strict=True)
        ]

    def _with_value(self, rows: DataFrame, name: str, rule: Rule, missing: Column) -> DataFrame:
        recipe, names = self.rules.recipe, ("seen_count", "seen_sum")
        seen = self._seen(["long_hash", "short_hash", "route"], F.col("count"), F.col("sum"))
        prior = F.col("prior") if recipe.prior == "visible" else number_or_null(self.rules.prior)
        value = training_value(recipe, rule, list(map(F.col, names)), prior, missing, SPARK)
        return rows.withColumns(dict(zip(names, seen, strict=True))).withColumn(name, value).drop(*names)

    def _seen(self, partition: Sequence[str], count: Column, total: Column) -> tuple[Column, Column]:
        """They are null for nothing."""
        earlier, target = _earlier(partition, "rank"), self.columns.member(self.rules.recipe.target)
        return F.sum(count).over(earlier), label_sum(total, target, earlier)


def _named(columns: dict[str, Column]) -> list[Column]:
    return [column.alias(name) for name, column in columns.items()]
