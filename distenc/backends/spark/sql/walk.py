"""The windows that give each row the sums of its category's earlier labels.

They run over the ranked rows and carries of `windows`. A carry has its key's position in "key", and a row has null
there. Every window is partitioned by "partition_key" too, and so sorts within the task and moves no row.

Sorting is most of the work, and comparing text most of that. So a category is told by 96 bits of two different hashes.
Among a million categories, the chance that two agree is below 1e-17.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import pyarrow as pa
from pyspark.sql import Column, DataFrame, Window, WindowSpec
from pyspark.sql import functions as F

from distenc.backends.spark.columns import Columns
from distenc.backends.spark.expressions import SPARK, aliased, any_null, struct, with_null_flags
from distenc.backends.spark.literals import literal
from distenc.backends.spark.sql import sums
from distenc.backends.spark.sql.aggregation import Aggregation
from distenc.spec.layout import Term
from distenc.stats.formulas import Sums
from distenc.stats.sigmoid import Sigmoid
from distenc.values.outputs import Rule, baseline_of
from distenc.values.training import TrainingRules

#: A window for each key is faster than one for all, but makes the plan as deep as the keys are many.
MOST_WINDOWS = 24

_HASH_NAMES = ("long_hash", "short_hash")


def strictly_earlier(partition: Sequence[Column | str], order: Column | str) -> WindowSpec:
    """The window of the rows whose order, which is an integer, is less than the current row's."""
    return Window.partitionBy(*partition).orderBy(order).rangeBetween(Window.unboundedPreceding, -1)


def category_hashes(category: Sequence[Column]) -> dict[str, Column]:
    """The two hashes of a stacked category within its shard."""
    arguments = [F.col("shard"), *with_null_flags(category)]
    return dict(zip(_HASH_NAMES, (F.xxhash64(*arguments), F.hash(*arguments)), strict=True))


@dataclass(frozen=True)
class Walk:
    """Makes the windows of one job."""

    #: They read the rows' members.
    columns: Columns
    aggregation: Aggregation
    rules: TrainingRules

    def with_terms(self, ranked: DataFrame, footprints: Sequence[int]) -> DataFrame:
        """The rows without the carries, and with the terms of all keys as "term_0" and so on. Takes each key's size."""
        if self.rules.blueprint.visible_terms:
            ranked = self._with_row_baselines(ranked)
        smoothings = self.aggregation.recipe.smoothings
        can_stack = len(smoothings) == 1 or not any(isinstance(smoothing, Sigmoid) for smoothing in smoothings)
        if len(footprints) > MOST_WINDOWS and can_stack:  # only numbers can vary from row to row
            return self._all_keys_at_once(ranked)
        # The largest keys come first, because the sorts after a key's own are rid of its carries.
        return self._key_by_key(ranked, sorted(range(len(footprints)), key=lambda position: -footprints[position]))

    def _with_row_baselines(self, ranked: DataFrame) -> DataFrame:
        """Add each row's `visible_terms`, from the rows themselves and the carry of the key `ALL_ROWS`."""
        recipe = self.aggregation.recipe
        counts = F.col("key").isNull() | (F.col("key") == len(recipe.keys))
        added = [[F.when(counts, field) for field in fields] for fields in sums.read(recipe.shape)]
        seen = self._sums_before(["shard", "partition_key"], added)
        baseline = baseline_of(
            self.rules.blueprint, self.rules.blueprint.visible_terms, list(map(Sums.of, seen)), SPARK
        )
        return ranked.withColumns({f"baseline_{position}": value for position, value in enumerate(baseline.values())})

    def _key_by_key(self, rows: DataFrame, positions: Sequence[int]) -> DataFrame:
        """Sort the rows once for each key."""
        is_row = F.col("key").isNull()
        for position in positions:
            category = self._categories[position]
            rows = rows.withColumns(
                {name: F.when(is_row, category[name]).otherwise(F.col(name)) for name in _HASH_NAMES}
            )
            first_term = self.aggregation.recipe.layout.term_slices[position].start
            rows = self._with_rule_applied(rows, self.rules.by_key[position], first_term, category["is_missing"])
            rows = rows.where(is_row | (F.col("key") != position))
        return rows.where(is_row)

    def _all_keys_at_once(self, rows: DataFrame) -> DataFrame:
        """Stack a narrow row for each key under each row, sort those once, and put each row's together again."""
        rules = self.rules.by_key
        is_row = F.col("key").isNull()
        itself = F.struct("key", *_HASH_NAMES, F.lit(False).alias("is_missing"))
        by_key = [struct({"key": F.lit(position)} | category) for position, category in enumerate(self._categories)]
        unstacked = [name for name in rows.columns if name not in ("key", *_HASH_NAMES, "shard")]
        added = {
            "id": F.when(is_row, F.monotonically_increasing_id()),
            "entries": F.when(is_row, F.array(itself, *by_key)).otherwise(F.array(itself)),
        }
        stacked = rows.select(*unstacked, *aliased(added)).select(*unstacked, "id", F.inline_outer("entries"))
        stacked = stacked.withColumn("row", F.when(is_row, F.col("row")))

        # Every stacked row gets the terms of all keys, with the smoothing of its own.
        terms = list(dict.fromkeys(term for rule in rules for term in rule.terms))
        shared_rule = replace(rules[0], terms=terms, smoothing=self._smoothing_by_key())
        valued = self._with_rule_applied(stacked, shared_rule, 0, F.col("is_missing"))

        entry = F.struct("key", *(f"term_{position}" for position in range(len(terms))))
        regrouped = valued.where(F.col("id").isNotNull()).groupBy("id", "partition_key")
        rows = regrouped.agg(
            F.first("row", ignorenulls=True).alias("row"), F.sort_array(F.collect_list(entry)).alias("entries")
        )
        # The row's own entry has no key, and so sorts first.
        picked = (
            f"entries[{number}].term_{terms.index(term)}" for number, rule in enumerate(rules, 1) for term in rule.terms
        )
        return rows.selectExpr("row", *(f"{value} AS term_{position}" for position, value in enumerate(picked)))

    def _smoothing_by_key(self) -> Sequence[Any]:
        """For each channel, the smoothing of a stacked row's key."""
        if len({rule.smoothing for rule in self.rules.by_key}) == 1:
            return self.rules.by_key[0].smoothing
        by_channel = zip(*(rule.smoothing for rule in self.rules.by_key), strict=True)
        # The null is for the carries of `ALL_ROWS`.
        return [literal(pa.array([*by_key, None], pa.float64()))[F.col("key")] for by_key in by_channel]

    def _with_rule_applied(self, rows: DataFrame, rule: Rule, first_term: int, is_missing: Column) -> DataFrame:
        """Add a rule's terms, numbered from `first_term`, for the category that each row's hashes stand for."""
        recipe = self.aggregation.recipe
        seen = list(map(Sums.of, sums.read(recipe.shape, "seen_")))
        values = self.rules.values(rule, seen, self._baseline, is_missing, SPARK)
        terms = {f"term_{position}": value for position, value in enumerate(values, first_term)}
        return rows.withColumns(self._seen_of_category).withColumns(terms).drop(*self._seen_of_category)

    @cached_property
    def _categories(self) -> list[dict[str, Column]]:
        """For each key, the hashes of a row's category, and as "is_missing" whether the policy `missing` applies."""
        recipe = self.aggregation.recipe
        categories = []
        for position, key in enumerate(recipe.keys):
            members = self.columns.values(key)
            entry = self.aggregation.stacking.entry(position, members)
            is_missing = any_null(members) if self.rules.blueprint.overrides_missing else F.lit(False)
            categories.append(category_hashes(list(entry.values())) | {"is_missing": is_missing})
        return categories

    @cached_property
    def _baseline(self) -> dict[Term, Column]:
        by_row = {
            term: F.col(f"baseline_{position}") for position, term in enumerate(self.rules.blueprint.visible_terms)
        }
        return {term: SPARK.constant(value) for term, value in self.rules.baseline.items()} | by_row

    @cached_property
    def _seen_of_category(self) -> dict[str, Column]:
        added = sums.read(self.aggregation.recipe.shape)
        return sums.named(self._sums_before([*_HASH_NAMES, "partition_key"], added), "seen_")

    def _sums_before(self, partition: Sequence[str], added: sums.Fields) -> list[list[Column]]:
        return sums.together(added, strictly_earlier(partition, "rank"), self.aggregation.drifts)
