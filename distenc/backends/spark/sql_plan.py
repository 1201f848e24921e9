"""Scanning blocks with window functions. The executors need nothing but Spark.

A carry is a row of its block with a null order, so it comes first and every row sees it. Each
key's window is partitioned by the route too, and so sorts within the task and moves no row.
"""

from __future__ import annotations

from pyspark.sql import Column, DataFrame, Window
from pyspark.sql import functions as F

from distenc.backends.spark.aggregate import precise_sum
from distenc.backends.spark.columns import any_null, output_type
from distenc.backends.spark.job import CHANGED, Job, has_changed
from distenc.smoothing import Operations, visible_prior
from distenc.training import ordered_value

_SPARK = Operations(lambda condition, then, otherwise: F.when(condition, then).otherwise(otherwise), F.exp, None)


def scan(job: Job) -> DataFrame:
    recipe, columns = job.rules.recipe, job.columns
    order = {f"order_{at}": member.plain for at, member in enumerate(columns.order(recipe))}
    members = {name: f"member_{at}" for at, name in enumerate(recipe.members)}
    derived = {members[name]: columns.member(name).plain for name in members}
    both = job.shuffle({**order, **derived, "label": columns.label(recipe)}, job.carries)
    # A range frame leaves out ties, but needs a single number to order by.
    block = Window.partitionBy("route").orderBy(*order)
    whole = block.rowsBetween(Window.unboundedPreceding, Window.unboundedFollowing)
    met = (total.over(whole) for total in (F.count("label"), F.sum("label"), F.sum(F.abs("label"))))
    changed = has_changed(F.array(*map(F.lit, job.counted))[F.col("block")], *met)
    both = both.withColumn("rank", F.when(changed, F.raise_error(F.lit(CHANGED))).otherwise(F.dense_rank().over(block)))

    keys = [[F.col(members[name]) for name in key] for key in recipe.keys]
    sums = [_seen(job, number, key) for number, key in enumerate(keys)]
    if recipe.prior == "visible":
        sums.append(_seen(job, len(keys), []))
    names = [(f"count_{number}", f"sum_{number}") for number in range(len(sums))]
    named = (column.alias(name) for pair in zip(sums, names, strict=True) for column, name in zip(*pair, strict=True))
    rows = both.select(*job.passed, *derived, "key", *named).where(F.col("key").isNull())

    seen = [(F.col(count), F.col(total)) for count, total in names]
    prior = visible_prior(*seen[-1], _SPARK) if recipe.prior == "visible" else F.lit(job.rules.prior)
    outputs = [
        ordered_value(recipe, rule, pair, prior, any_null(key), _SPARK).cast(output_type(recipe))
        for rule, pair, key in zip(job.rules.rules, seen, keys, strict=False)
    ]
    return job.restore(rows.select(*job.passed, *outputs))


def _seen(job: Job, number: int, key: list[Column]) -> tuple[Column, Column]:
    """The count and the sum that a row sees of one key. Both are null if it sees nothing."""
    is_row, is_carry = F.col("key").isNull(), F.col("key") == number
    slots = job.slots.members[number]
    category = [F.when(is_carry, F.col(slot)).otherwise(member) for member, (slot, _) in zip(key, slots, strict=True)]
    earlier = Window.partitionBy("route", *category).orderBy("rank").rangeBetween(Window.unboundedPreceding, -1)
    count = F.when(is_carry, F.col("count")).when(is_row & F.col("label").isNotNull(), 1.0)
    total = F.when(is_carry, F.col("sum")).otherwise(F.col("label"))
    return F.sum(count).over(earlier), precise_sum(total, earlier)
