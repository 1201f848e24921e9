"""Lookups that are too large to broadcast: Spark reads their files, and joins them."""

from __future__ import annotations

import operator
from collections.abc import Sequence
from dataclasses import dataclass
from functools import reduce

import pyarrow as pa
from pyspark.sql import Column, DataFrame, SparkSession, Window
from pyspark.sql import functions as F

from distenc.backends.spark import files, transfer
from distenc.backends.spark.columns import SPARK, aliased, any_null
from distenc.backends.spark.literals import struct_of
from distenc.backends.spark.partitioning import route
from distenc.backends.spark.session import setting
from distenc.backends.spark.sql import sums
from distenc.model.lookup import Lookup, StoredLookup
from distenc.model.model import Model
from distenc.model.outputs import Rule, visible_parts
from distenc.model.overall import Fitting
from distenc.model.training import CellRules, training_values
from distenc.spec.schemes import Folded
from distenc.stats.formulas import Sums, plus
from distenc.storage import parquet_tables as stored


@dataclass(frozen=True)
class Joined:
    #: The lookup without its rows.
    empty: Lookup
    #: With the members of a stored table, `count`, and `value`: a struct of the terms.
    rows: DataFrame
    #: The count of all labels.
    labels: float

    @classmethod
    def to_score(
        cls, session: SparkSession, model: Model, position: int, lookup: StoredLookup, types: Sequence[pa.DataType]
    ) -> Joined:
        rows, scoring = files.read_table(session, lookup.key, lookup.table, types), model.scoring(position)
        seen = list(map(Sums.of, sums.read(lookup.table.sample.sums.shape[1:])))
        rows = rows.where(scoring.is_known(seen)) if scoring.unseen == "error" else rows
        return cls._of(lookup.empty, rows, scoring.values(seen, SPARK), model.fitting)

    @classmethod
    def to_train(cls, cells: DataFrame, rules: CellRules, rule: Rule, empty: Lookup) -> Joined:
        recipe, members = rules.fitting.recipe, stored.member_names(len(empty.key))
        seen, baseline = sums.read(recipe.shape), {t: SPARK.constant(v) for t, v in rules.fitting.baseline.items()}
        if isinstance(recipe.scheme, Folded):
            *members, fold = members
            # Spark adds a frame that runs to the end up afresh for each row. So the later folds are reversed.
            for side, direction in {"before_": F.asc(fold), "after_": F.desc(fold)}.items():
                passed = Window.partitionBy(*members).orderBy(direction).rowsBetween(Window.unboundedPreceding, -1)
                cells = cells.withColumns(sums.named(sums.together(seen, passed), side))
            sides = zip(sums.read(recipe.shape, "before_"), sums.read(recipe.shape, "after_"), strict=True)
            seen = [plus(before, after, SPARK) for before, after in sides]
            if rules.baselines is not None:
                parts = {part: f"baseline_{at}" for at, part in enumerate(visible_parts(recipe))}
                sent = [*rules.baselines.categories, *(pa.array(v, from_pandas=True) for v in rules.baselines.values.T)]
                cells = cells.join(F.broadcast(transfer.send(cells, [fold, *parts.values()], sent)), fold, "left")
                baseline |= {part: F.col(name) for part, name in parts.items()}
        missing = any_null(list(map(F.col, members)))
        values = training_values(recipe, rule, list(map(Sums.of, seen)), baseline, missing, SPARK)
        return cls._of(empty, cells, values, rules.fitting)

    @classmethod
    def _of(cls, empty: Lookup, rows: DataFrame, values: Sequence[Column], fitting: Fitting) -> Joined:
        own = {"count": sums.most(fitting.recipe.shape), "value": struct_of(values)}
        rows = rows.select(*stored.member_names(len(empty.key)), *aliased(own))
        return cls(empty, rows, float(fitting.moments.counts.max()))

    def attach(self, frame: DataFrame, members: Sequence[Column], name: str) -> DataFrame:
        """Add the column `name`: the row's `value`, or null if its category is not in the table.

        A join would send all rows of a hot category to one task. So the few categories that were
        hot at fit are broadcast, as is the null one. Their rows pass the join by their partition.
        """
        configured = setting(frame.sparkSession, "spark.sql.shuffle.partitions") or ""
        partitions = int(configured) if configured.isdigit() else 200  # Databricks also takes "auto"
        category, known = struct_of(members), list(map(F.col, stored.member_names(len(members))))
        hot, cold, hash_, wanted, hot_key, cold_key, cold_hash = (f"{name}_{at}" for at in range(7))

        head = self.rows.where((F.col("count") > self.labels / (8 * partitions)) | _all_null(known))
        head = head.select(struct_of(known).alias(hot_key), F.col("value").alias(hot))
        frame = frame.join(F.broadcast(head), category == F.col(hot_key), "left")
        passes, own = (
            F.col(hot).isNotNull() | _all_null(members),
            route(F.spark_partition_id() % partitions, partitions),
        )
        frame = frame.withColumns(
            {hash_: F.when(passes, own).otherwise(F.xxhash64(*members)), wanted: F.when(~passes, category)}
        )
        tail = self.rows.select(
            F.xxhash64(*known).alias(cold_hash), struct_of(known).alias(cold_key), F.col("value").alias(cold)
        )
        matches = [F.col(hash_) == F.col(cold_hash), F.col(wanted) == F.col(cold_key)]
        frame = frame.join(tail.hint("merge"), matches, "left").withColumn(name, F.coalesce(hot, cold))
        return frame.drop(hot, cold, hash_, wanted, hot_key, cold_key, cold_hash)


def _all_null(members: Sequence[Column]) -> Column:
    return reduce(operator.and_, (member.isNull() for member in members))
