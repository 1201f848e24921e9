"""Scanning blocks with window functions. The executors need nothing but Spark.

A carry is a row of its block with a null order, so it comes first and every row sees it. Each
key's window is partitioned by the route too, and so sorts within the task and moves no row.
"""

from __future__ import annotations

from pyspark.sql import Column, DataFrame, Window
from pyspark.sql import functions as F

from distenc.backends.spark.aggregate import precise_sum
from distenc.backends.spark.columns import Columns, any_null, output_type
from distenc.backends.spark.job import CHANGED, Job, has_changed
from distenc.smoothing import Operations, visible_prior
from distenc.training import ordered_value

_SPARK = Operations(lambda condition, then, otherwise: F.when(condition, then).otherwise(otherwise), F.exp, None)


def scan(job: Job, carries: DataFrame) -> DataFrame:
    """The carries have the columns block, key, the slots, count and sum."""
    recipe = job.rules.recipe
    order = {f"order_{at}": member.plain for at, member in enumerate(job.columns.order(recipe))}
    rows = job.shuffle({**order, "label": job.columns.label(recipe)}, carries)
    rows = rows.select(*job.passed, "route", "key", *job.slots.types, *_ranked(job, list(order)))
    columns = Columns(job.frame, dict(zip(job.frame.columns, job.passed, strict=True)))

    # One key after the other, because each sorts whole rows. In a single `select`, every key's
    # operands and sums would widen them for all the sorts.
    prior, seen = F.lit(job.rules.prior), [F.col("seen_count"), F.col("seen_sum")]
    if recipe.prior == "visible":
        rows, prior = (
            _add(job, rows, len(recipe.keys), [], "prior", visible_prior(seen[0], seen[1], _SPARK)),
            F.col("prior"),
        )
    outputs = [f"output_{number}" for number in range(len(recipe.keys))]
    for number, (key, rule) in enumerate(zip(recipe.keys, job.rules.rules, strict=True)):
        members = [member.plain for member in columns.key(key)]
        value = ordered_value(recipe, rule, seen, prior, any_null(members), _SPARK)
        rows = _add(job, rows, number, members, outputs[number], value.cast(output_type(recipe)))
    return job.restore(rows.where(F.col("key").isNull()).select(*job.passed, *outputs))


def _ranked(job: Job, order: list[str]) -> list[Column]:
    """The count and the sum that a row or a carry adds, and its rank, as a range frame needs a single number."""
    block = Window.partitionBy("route").orderBy(*order)
    whole = block.rowsBetween(Window.unboundedPreceding, Window.unboundedFollowing)
    met = (total.over(whole) for total in (F.count("label"), F.sum("label"), F.sum(F.abs("label"))))
    changed = has_changed(F.array(*map(F.lit, job.counted))[F.col("block")], *met)
    return [
        F.when(F.col("label").isNotNull(), 1.0).otherwise(F.col("count")).alias("count"),
        F.coalesce("label", "sum").alias("sum"),
        F.when(changed, F.raise_error(F.lit(CHANGED))).otherwise(F.dense_rank().over(block)).alias("rank"),
    ]


def _add(job: Job, rows: DataFrame, number: int, members: list[Column], name: str, value: Column) -> DataFrame:
    """Add a column from `seen_count` and `seen_sum`, what a row sees of one key. They are null for nothing."""
    is_carry = F.col("key") == number
    slots = job.slots.members[number]
    category = [
        F.when(is_carry, F.col(slot)).otherwise(member) for member, (slot, _) in zip(members, slots, strict=True)
    ]
    # The category comes first, as Spark's sort is fast only on the first column.
    earlier = Window.partitionBy(*category, "route").orderBy("rank").rangeBetween(Window.unboundedPreceding, -1)
    count, total = (F.when(F.col("key").isNull() | is_carry, F.col(added)) for added in ("count", "sum"))
    seen = rows.select(
        "*", F.sum(count).over(earlier).alias("seen_count"), precise_sum(total, earlier).alias("seen_sum")
    )
    return seen.select("*", value.alias(name)).drop("seen_count", "seen_sum")
