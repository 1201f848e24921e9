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
from functools import cached_property

import pyarrow as pa
from pyspark.sql import Column, DataFrame, Window, WindowSpec
from pyspark.sql import functions as F

from distenc import errors
from distenc.backends.spark import files
from distenc.backends.spark.columns import SPARK, Columns, aliased, any_null, flagged, output_type, struct
from distenc.backends.spark.literals import literal
from distenc.backends.spark.shards import COMMON, LABELS, Dealt, block_of_share
from distenc.backends.spark.source import Source
from distenc.backends.spark.sql import history, sums
from distenc.backends.spark.sql import late_labels as arrivals
from distenc.backends.spark.sql.aggregation import Aggregation
from distenc.backends.spark.sql.gather import gather
from distenc.model.model import Model
from distenc.model.outputs import Rule, baseline_of, finish, visible_parts
from distenc.model.training import OrderedRules, overrides_missing, scanned_keys, training_values
from distenc.spec.layout import Term
from distenc.stats.formulas import Sums
from distenc.storage.places import Place

#: A window for each key is faster than one for all, but makes the plan as deep as the keys are many.
MOST_WINDOWS = 24


def scan(source: Source, folder: Place | None) -> tuple[Model, DataFrame]:
    recipe, blocks = source.recipe, Dealt.of(source)
    aggregation = Aggregation(blocks.rows, source.columns, recipe, scanned_keys(recipe), shares=True)
    # As one struct, the frame's columns are copied at each sort, not rewritten.
    rows = blocks.rows.select(
        F.struct(*source.passed).alias("row"), *aliased(aggregation.labels), *source.order, "digest", "share"
    )
    columns = source.columns_in("row.")
    if recipe.timing.delays:
        routed = arrivals.Routed.of(aggregation, source, blocks)
        rows, aggregation = _with_late_labels(rows, routed, columns), aggregation.over(routed.apart())
    cells = aggregation.cells("share")
    if folder is not None:
        cells = files.written(cells, folder / "cells")
    found = gather(aggregation, aggregation.cells() if folder is None else aggregation.totals(cells))
    model, counted = arrivals.fitted(source, found.model(), blocks.span), aggregation.counted(found.table)
    if source.history:
        cells = cells.unionByName(history.cells(aggregation, source.history), allowMissingColumns=True)

    rows = blocks.shuffle(rows, _carries(aggregation, cells))
    ranked = _ranked(source, rows, [counted.get(share, (0.0, 0.0)) for share in blocks.shares])
    walk, count = _Walk(columns, aggregation, OrderedRules.of(model)), len(recipe.keys)
    if visible_parts(recipe):
        ranked = walk.with_baseline(ranked)
    # The largest keys come first, as the sorts after a key's own are rid of its carries.
    largest_first = sorted(range(count), key=lambda at: (at not in found.totals, -len(found.statistics[at])))
    valued = walk.in_turn(ranked, largest_first) if count <= MOST_WINDOWS else walk.at_once(ranked)
    if recipe.timing.delays:
        valued = valued.where(F.col("row").isNotNull())

    fields = zip(source.passed, source.frame.schema, strict=True)
    passed = (F.col("row")[name].alias(name, metadata=field.metadata) for name, field in fields)
    outputs = finish(recipe.layout, [F.col(f"term_{at}") for at in range(recipe.layout.places[-1].stop)], SPARK)
    return model, valued.select(*passed, *(output.cast(output_type(recipe)) for output in outputs))


def _with_late_labels(rows: DataFrame, routed: arrivals.Routed, columns: Columns) -> DataFrame:
    """Each label that travels is ranked among the rows by its arrival. It has `members` in place of a `row`."""
    recipe = routed.recipe
    members, labels = [f"member_{at}" for at in range(len(recipe.key_members))], recipe.layout.label_names
    columns.or_else(recipe.key_members, [F.col("members")[name] for name in members])
    place = {"members": F.struct(*members), "order_0": F.col("arrival"), "share": F.col("label_share") - LABELS}
    late = routed.rows.where("travels").select(*labels, *["row_weight"] * (recipe.weight is not None), *aliased(place))
    return rows.drop(*labels).withColumn("order_0", F.col("time")).unionByName(late, allowMissingColumns=True)


def _earlier(partition: Sequence[Column | str], order: Column | str) -> WindowSpec:
    return Window.partitionBy(*partition).orderBy(order).rangeBetween(Window.unboundedPreceding, -1)


def _hashes(category: Sequence[Column]) -> dict[str, Column]:
    """Of a category in the slots' layout, within its share."""
    parts = [F.col("share"), *flagged(category)]
    return {"long_hash": F.xxhash64(*parts), "short_hash": F.hash(*parts)}


def _carries(aggregation: Aggregation, cells: DataFrame) -> DataFrame:
    category = list(map(F.col, aggregation.slots.category))
    earlier = _earlier([F.xxhash64(*category), *category], block_of_share())  # a sort is fast on its first column
    shape = aggregation.slots.shape
    before = sums.named(sums.together(sums.read(shape), earlier)) | _hashes(category)
    carries = cells.where(F.col("key") < aggregation.audit).select("share", "key", *aliased(before))
    carries = carries.where(sums.most(shape) > 0)  # which the earliest block never has
    return carries.where(F.col("share").bitwiseAND(COMMON) != LABELS)


def _ranked(source: Source, rows: DataFrame, counted: list[tuple[float, float]]) -> DataFrame:
    """With the sums that a row or a carry adds, and its rank, as a range frame needs a single number."""
    share = Window.partitionBy("share", "route").orderBy(*source.order)
    whole = share.rowsBetween(Window.unboundedPreceding, Window.unboundedFollowing)
    met = F.array(F.count("digest").over(whole).cast("double"), F.coalesce(F.sum("digest").over(whole), F.lit(0.0)))
    changed = (F.col("share").bitwiseAND(COMMON) != COMMON) & (met != literal(pa.array(counted))[F.col("task")])
    own = sums.named(sums.of_rows(source.recipe, source.recipe.shape[1]))
    added = {name: F.coalesce(column, name) for name, column in own.items()}
    added["rank"] = F.when(changed, F.raise_error(F.lit(errors.CHANGED_BLOCK))).otherwise(F.dense_rank().over(share))
    return rows.select(
        "row",
        *["members"] * source.recipe.timing.delays,
        "share",
        "route",
        "key",
        "long_hash",
        "short_hash",
        *aliased(added),
    )


@dataclass(frozen=True)
class _Walk:
    """The windows over ranked rows. A carry has the number of its `key`, and a row has none."""

    columns: Columns
    aggregation: Aggregation
    rules: OrderedRules

    def with_baseline(self, ranked: DataFrame) -> DataFrame:
        """Add its `visible_parts`."""
        recipe, counts = self.rules.recipe, F.col("key").isNull() | (F.col("key") == len(self.rules.rules))
        added = [[F.when(counts, field) for field in fields] for fields in sums.read(recipe.shape)]
        parts = baseline_of(visible_parts(recipe), list(map(Sums.of, self._seen(["share", "route"], added))), SPARK)
        return ranked.withColumns({f"baseline_{at}": column for at, column in enumerate(parts.values())})

    def in_turn(self, rows: DataFrame, numbers: Sequence[int]) -> DataFrame:
        """Sort the rows by each key."""
        is_row, described = F.col("key").isNull(), self._described()
        for number in numbers:
            own = described[number]
            hashes = {name: F.when(is_row, own[name]).otherwise(F.col(name)) for name in ("long_hash", "short_hash")}
            first = self.rules.recipe.layout.places[number].start
            rows = self._with_terms(rows.withColumns(hashes), first, self.rules.rules[number], own["missing"])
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
        stacked = rows.select(*beside, *aliased(stack)).select(*beside, "id", F.inline_outer("all"))
        # Every stacked row gets the terms of all keys, with the smoothing of its own.
        terms, smoothing = list(dict.fromkeys(term for rule in rules for term in rule.terms)), rules[0].smoothing
        if self.rules.recipe.smoothing == "auto":
            by_channel = zip(*(rule.smoothing for rule in rules), strict=True)
            smoothing = [literal(pa.array([*own, None], pa.float64()))[F.col("key")] for own in by_channel]
        stacked = stacked.withColumn("row", F.when(is_row, F.col("row")))
        valued = self._with_terms(stacked, 0, Rule(terms, smoothing), F.col("missing"))
        values = F.sort_array(F.collect_list(F.struct("key", *(f"term_{at}" for at in range(len(terms))))))
        regrouped = valued.where(F.col("id").isNotNull()).groupBy("id", "route")
        rows = regrouped.agg(F.first("row", ignorenulls=True).alias("row"), values.alias("values"))
        # The row's own entry comes first.
        picked = (f"`values`[{at}].term_{terms.index(term)}" for at, rule in enumerate(rules, 1) for term in rule.terms)
        return rows.selectExpr("row", *(f"{value} AS term_{at}" for at, value in enumerate(picked)))

    def _described(self) -> list[dict[str, Column]]:
        """For each key, the hashes of a row's category, and whether it counts as missing."""
        recipe = self.rules.recipe
        keys = list(map(self.columns.key, recipe.keys))
        missing = (any_null([m.plain for m in key]) if overrides_missing(recipe) else F.lit(False) for key in keys)
        return [
            _hashes(list(entry.values())) | {"missing": flag}
            for entry, flag in zip(self.aggregation.slots.entries(keys), missing, strict=True)
        ]

    def _with_terms(self, rows: DataFrame, first: int, rule: Rule, missing: Column) -> DataFrame:
        recipe = self.rules.recipe
        seen = list(map(Sums.of, sums.read(recipe.shape, "seen_")))
        values = training_values(recipe, rule, seen, self._baseline, missing, SPARK)
        terms = {f"term_{at}": value for at, value in enumerate(values, first)}
        return rows.withColumns(self._seen_of_category).withColumns(terms).drop(*self._seen_of_category)

    @cached_property
    def _baseline(self) -> dict[Term, Column]:
        visible = {part: F.col(f"baseline_{at}") for at, part in enumerate(visible_parts(self.rules.recipe))}
        return {term: SPARK.constant(value) for term, value in self.rules.baseline.items()} | visible

    @cached_property
    def _seen_of_category(self) -> dict[str, Column]:
        return sums.named(self._seen(["long_hash", "short_hash", "route"], sums.read(self.rules.recipe.shape)), "seen_")

    def _seen(self, partition: Sequence[str], added: sums.Fields) -> list[list[Column]]:
        return sums.together(added, _earlier(partition, "rank"), self.aggregation.drifts)
