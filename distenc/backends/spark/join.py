"""Lookups that are too large to broadcast: Spark reads their files, and joins them."""

from __future__ import annotations

import operator
from collections.abc import Sequence
from dataclasses import dataclass
from functools import reduce

import pyarrow as pa
from pyspark.sql import Column, DataFrame, SparkSession, Window
from pyspark.sql import functions as F

from distenc import stored
from distenc.backends.spark import files, transfer
from distenc.backends.spark.columns import SPARK, any_null
from distenc.backends.spark.literals import struct_of
from distenc.backends.spark.routes import route
from distenc.lookup import Lookup, StoredLookup
from distenc.model import Fitting
from distenc.schemes import Folded
from distenc.smoothing import Rule
from distenc.training import CellRules, training_value


@dataclass(frozen=True)
class Joined:
    #: The lookup without its rows.
    empty: Lookup
    #: With the columns of a stored table, and `value`.
    rows: DataFrame
    #: The count of all labels.
    labels: float

    @classmethod
    def to_score(
        cls, session: SparkSession, fitting: Fitting, rule: Rule, lookup: StoredLookup, types: Sequence[pa.DataType]
    ) -> Joined:
        rows = files.read_table(session, lookup.key, lookup.table, types)
        value = rule.value(F.col("count"), F.col("sum"), F.lit(fitting.prior), SPARK)
        return cls(lookup.empty, rows.withColumn("value", value), fitting.moments.count)

    @classmethod
    def to_train(cls, cells: DataFrame, rules: CellRules, rule: Rule, empty: Lookup) -> Joined:
        recipe, members = rules.fitting.recipe, cells.columns[:-2]
        seen, prior = [F.col("count"), F.col("sum")], F.lit(rules.fitting.prior)
        if isinstance(recipe.scheme, Folded):
            *members, fold = members
            folds = Window.partitionBy(*members).orderBy(fold)
            before, after = (
                folds.rowsBetween(Window.unboundedPreceding, -1),
                folds.rowsBetween(1, Window.unboundedFollowing),
            )
            seen = [sum(F.coalesce(F.sum(s).over(side), F.lit(0.0)) for side in (before, after)) for s in seen]  # type: ignore[misc]
            if rules.priors is not None:
                priors = [*rules.priors.categories, pa.array(rules.priors.values, from_pandas=True)]
                cells = cells.join(F.broadcast(transfer.send(cells, [fold, "prior"], priors)), fold, "left")
                prior = F.col("prior")
        value = training_value(recipe, rule, seen, prior, any_null(list(map(F.col, members))), SPARK)
        return cls(empty, cells.withColumn("value", value), rules.fitting.moments.count)

    def attach(self, frame: DataFrame, members: Sequence[Column], name: str) -> DataFrame:
        """Add the column `name`: a struct of the row's `value`, or null if its category is not in the table.

        A join would send all rows of a hot category to one task. So the few categories that were
        hot at fit are broadcast, as is the null one. Their rows pass the join by their partition.
        """
        setting = str(frame.sparkSession.conf.get("spark.sql.shuffle.partitions"))
        partitions = int(setting) if setting.isdigit() else 200  # Databricks also takes "auto"
        category, known = struct_of(members), list(map(F.col, stored.column_names(len(members))[:-2]))
        hot, cold, hash_, wanted, hot_key, cold_key, cold_hash = (f"{name}_{at}" for at in range(7))

        head = self.rows.where((F.col("count") > self.labels / (8 * partitions)) | _all_null(known))
        head = head.select(struct_of(known).alias(hot_key), F.struct("value").alias(hot))
        frame = frame.join(F.broadcast(head), category == F.col(hot_key), "left")
        passes, own = (
            F.col(hot).isNotNull() | _all_null(members),
            route(F.spark_partition_id() % partitions, partitions),
        )
        frame = frame.withColumns(
            {hash_: F.when(passes, own).otherwise(F.xxhash64(*members)), wanted: F.when(~passes, category)}
        )
        tail = self.rows.select(
            F.xxhash64(*known).alias(cold_hash), struct_of(known).alias(cold_key), F.struct("value").alias(cold)
        )
        matches = [F.col(hash_) == F.col(cold_hash), F.col(wanted) == F.col(cold_key)]
        frame = frame.join(tail.hint("merge"), matches, "left").withColumn(name, F.coalesce(hot, cold))
        return frame.drop(hot, cold, hash_, wanted, hot_key, cold_key, cold_hash)


def _all_null(members: Sequence[Column]) -> Column:
    return reduce(operator.and_, (member.isNull() for member in members))
