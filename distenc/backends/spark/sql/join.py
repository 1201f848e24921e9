"""Lookups that are too large to broadcast: Spark reads their files, and joins them."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import pyarrow as pa
from pyspark.sql import Column, DataFrame, SparkSession, Window
from pyspark.sql import functions as F

from distenc.backends.spark import transfer
from distenc.backends.spark.columns import Columns
from distenc.backends.spark.expressions import SPARK, aliased, all_null, any_null
from distenc.backends.spark.literals import struct_of
from distenc.backends.spark.partitioning import partition_key
from distenc.backends.spark.session import setting
from distenc.backends.spark.sql import sums, tables
from distenc.model.model import Model
from distenc.model.overall import Overall
from distenc.spec.visibility import OtherFolds
from distenc.stats.formulas import Sums, plus
from distenc.storage.parquet_tables import member_names
from distenc.values.lookup import Lookup
from distenc.values.training import TrainingRules

#: A category is *hot* if it had more than this fraction of one shuffle partition's labels at fit.
_HOT = 1 / 8


@dataclass(frozen=True)
class JoinedLookup:
    """One key's values, as a frame."""

    #: The lookup without its rows, which says what a row gets that has no match.
    empty: Lookup
    #: A row for each category: its `member_names`, its "count" of labels, and as "terms" a struct of its values.
    rows: DataFrame
    #: The number of labels in all categories.
    label_count: float

    @classmethod
    def for_scoring(cls, session: SparkSession, columns: Columns, model: Model, position: int) -> JoinedLookup:
        """The lookup with which a model's key scores a frame that has these columns."""
        key = model.recipe.keys[position]
        scoring = model.scoring(position)
        rows = tables.as_frame(session, key, model.tables[position], columns.types(key))
        fitted = list(map(Sums.of, sums.read(model.recipe.shape)))
        if scoring.unseen_policy == "error":
            rows = rows.where(scoring.is_seen_by_all_targets(fitted))
        return cls._of(model.lookups[position].empty, rows, scoring.values(fitted, SPARK), model.overall)

    @classmethod
    def for_training(
        cls, cells: DataFrame, model: Model, rules: TrainingRules, position: int, empty: Lookup
    ) -> JoinedLookup:
        """The lookup of one key's training values, from a frame of its cells."""
        recipe = model.recipe
        members = member_names(len(empty.key))
        seen = sums.read(recipe.shape)
        baseline = {term: SPARK.constant(value) for term, value in rules.baseline.items()}
        if isinstance(recipe.visibility, OtherFolds):
            *members, fold = members
            cells, seen = _with_other_folds(cells, members, fold, recipe.shape)
            if rules.fold_baselines is not None:
                names = {term: f"baseline_{number}" for number, term in enumerate(rules.blueprint.visible_terms)}
                by_fold = [pa.array(values, from_pandas=True) for values in rules.fold_baselines.values.T]
                sent = [*rules.fold_baselines.categories, *by_fold]
                baselines = transfer.send(cells.sparkSession, [fold, *names.values()], sent)
                cells = cells.join(F.broadcast(baselines), fold, "left")
                baseline |= {term: F.col(name) for term, name in names.items()}
        is_missing = any_null(list(map(F.col, members)))
        terms = rules.values(rules.by_key[position], list(map(Sums.of, seen)), baseline, is_missing, SPARK)
        return cls._of(empty, cells, terms, model.overall)

    @classmethod
    def _of(cls, empty: Lookup, rows: DataFrame, terms: Sequence[Column], overall: Overall) -> JoinedLookup:
        added = {"count": sums.largest_count(overall.recipe.shape), "terms": struct_of(terms)}
        rows = rows.select(*member_names(len(empty.key)), *aliased(added))
        return cls(empty, rows, float(overall.total.counts.max()))

    def attach(self, frame: DataFrame, members: Sequence[Column], name: str) -> DataFrame:
        """The frame with a column `name`: the "terms" of each row's category, or null if that is not in the table.

        A join would send all rows of a hot category to one task. So the few hot ones are broadcast, as is the null
        one. Their rows then pass the join of the others by their partition, and match nothing in it.
        """
        configured = setting(frame.sparkSession, "spark.sql.shuffle.partitions") or ""
        partitions = int(configured) if configured.isdigit() else 200  # Databricks also takes "auto"
        category = struct_of(members)
        fitted = list(map(F.col, member_names(len(members))))
        helpers = [f"{name}_{number}" for number in range(7)]
        hot_category, hot_terms, row_hash, row_category, cold_hash, cold_category, cold_terms = helpers

        hot = self.rows.where((F.col("count") > self.label_count * _HOT / partitions) | all_null(fitted))
        hot = hot.select(*aliased({hot_category: struct_of(fitted), hot_terms: F.col("terms")}))
        frame = frame.join(F.broadcast(hot), category == F.col(hot_category), "left")

        is_done = F.col(hot_terms).isNotNull() | all_null(members)
        by_partition = partition_key(F.spark_partition_id() % partitions, partitions)
        frame = frame.withColumns(
            {
                row_hash: F.when(is_done, by_partition).otherwise(F.xxhash64(*members)),
                row_category: F.when(~is_done, category),
            }
        )
        cold = self.rows.select(
            *aliased({cold_hash: F.xxhash64(*fitted), cold_category: struct_of(fitted), cold_terms: F.col("terms")})
        )
        matches = [F.col(row_hash) == F.col(cold_hash), F.col(row_category) == F.col(cold_category)]
        frame = frame.join(cold.hint("merge"), matches, "left")
        return frame.withColumn(name, F.coalesce(hot_terms, cold_terms)).drop(*helpers)


def _with_other_folds(
    cells: DataFrame, members: Sequence[str], fold: str, shape: tuple[int, int]
) -> tuple[DataFrame, list[list[Column]]]:
    """The cells with more columns, and from those, each one's sums over the other folds of its category."""
    # Spark adds a window that runs to the end up afresh for each row. So the later folds are taken in reverse.
    for prefix, direction in {"before_": F.asc(fold), "after_": F.desc(fold)}.items():
        passed = Window.partitionBy(*members).orderBy(direction).rowsBetween(Window.unboundedPreceding, -1)
        cells = cells.withColumns(sums.named(sums.together(sums.read(shape), passed), prefix))
    by_channel = zip(sums.read(shape, "before_"), sums.read(shape, "after_"), strict=True)
    return cells, [plus(before, after, SPARK) for before, after in by_channel]
