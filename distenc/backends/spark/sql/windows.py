"""Ordered training values from window functions. The steps are those of a job over pieces:

    cells     shard, category, sums       one aggregation for all keys
    carries   shard, key, hashes, sums    for each cell, the sums of all earlier blocks
    ranked    in each shard's task, a row for each of its rows and each of its carries, with a rank in the order
    walked    for each key, a window over the rows and carries of each category. `walk` has those

Rows move once, whatever the number of keys, and a hot category is spread over all blocks. With a work folder, the fit
leaves the cells there. Without one, the lazy result computes them again.
"""

from __future__ import annotations

from dataclasses import replace
from functools import reduce

import pyarrow as pa
from pyspark.sql import DataFrame, Window
from pyspark.sql import functions as F

from distenc import errors
from distenc.backends.spark import files, transfer
from distenc.backends.spark.columns import Columns
from distenc.backends.spark.expressions import SPARK, aliased, output_type
from distenc.backends.spark.job_frame import JobFrame
from distenc.backends.spark.literals import literal
from distenc.backends.spark.shards import Blocks, Checksums, block_column, count_rows, is_spread, part_column
from distenc.backends.spark.sql import late_labels, sums, tables
from distenc.backends.spark.sql.aggregation import Aggregation
from distenc.backends.spark.sql.gather import gather
from distenc.backends.spark.sql.late_labels import PlacedLabels
from distenc.backends.spark.sql.walk import Walk, category_hashes, strictly_earlier
from distenc.model import merging
from distenc.model.model import Model
from distenc.model.rewriting import Rewriter
from distenc.model.training import Training, rules_of, tallied_tables
from distenc.pieces.shards import BEFORE_ALL, ROWLESS_PART
from distenc.storage.budget import Budget
from distenc.storage.parquet_tables import member_names
from distenc.values.outputs import finish


def train(frame: JobFrame, history: Model | None, budget: Budget, rewriter: Rewriter, keeps_batch: bool) -> Training:
    """The model of any history and of a frame, and that frame with its ordered training values."""
    recipe = frame.recipe
    blocks = Blocks.of(frame)
    if history:
        history.overall.check_precedes(blocks.order_range)
    aggregation = Aggregation.of(blocks.rows, frame.columns, recipe, recipe.blueprint.tallied_keys, by_shard=True)
    # As one struct, the frame's columns are copied at each sort, not rewritten.
    passed = F.struct(*frame.passed_names).alias("row")
    rows = blocks.rows.select(passed, *aliased(aggregation.labels), *frame.order_names, "digest", "shard")
    columns = frame.columns_within("row.")
    if recipe.timing.delays:
        placed = PlacedLabels.of(aggregation, blocks, history)
        rows = _with_travelling_labels(rows, placed, columns)
        aggregation = aggregation.over(placed.apart_from_rows())

    cells = aggregation.cells("shard")
    if budget.has_folder:
        cells = files.materialized(cells, budget.new_folder() / "cells")
    gathered = gather(
        aggregation, aggregation.over_all_shards(cells) if budget.has_folder else aggregation.cells(), budget
    )
    waiting = late_labels.waiting(frame, blocks.order_range, budget)
    model = Model.of(replace(gathered.overall, order_range=blocks.order_range, waiting=waiting), gathered.totals())
    # Labels that waited in the history, and that have arrived, were added up with the batch's own.
    batch = model if keeps_batch and not (history and history.overall.waiting) else None
    if history:
        model = merging.added(history, model, rewriter)
        cells = cells.unionByName(_history_cells(aggregation, history), allowMissingColumns=True)

    checksums = aggregation.checksums(gathered.rows)
    ranked = _ranked(blocks, blocks.shuffle(rows, _carries(aggregation, cells)), checksums)
    walk = Walk(columns, aggregation, rules_of(model, history))
    walked = walk.with_terms(ranked, [table.footprint for table in model.tables])
    if recipe.timing.delays:
        walked = walked.where(F.col("row").isNotNull())
    return Training(
        [model],
        frame.with_names_restored(_with_outputs(frame, walked)),
        count_rows(checksums),
        [batch] if batch else None,
    )


def _with_travelling_labels(rows: DataFrame, placed: PlacedLabels, columns: Columns) -> DataFrame:
    """The rows without their labels, and among them each label that travels, in the place of its arrival.

    Such a label has "members" in place of a "row". From now on the columns read whichever of the two is there.
    """
    recipe = placed.recipe
    member_names = [f"member_{position}" for position in range(len(recipe.members))]
    columns.fill_nulls(recipe.members, [F.col("members")[name] for name in member_names])
    label_names = recipe.layout.label_names
    travelling = {
        **{name: F.col(name) for name in label_names},
        "members": F.struct(*member_names),
        "order_0": F.col("arrival"),
        "shard": F.col("label_shard") - ROWLESS_PART,  # its block has only the one shard
    }
    if recipe.weight is not None:
        travelling["row_weight"] = F.col("row_weight")
    labels = placed.rows.where("travels").select(*aliased(travelling))
    if not recipe.timing.refreshes:  # like an arrival, the start of a period is in ticks already, and a date is not
        rows = rows.withColumn("order_0", F.col("time"))
    return rows.drop(*label_names).unionByName(labels, allowMissingColumns=True)


def _history_cells(aggregation: Aggregation, history: Model) -> DataFrame:
    """A history as cells of the shard before all others, with the columns that `aggregation.cells("shard")` gives."""
    session = aggregation.frame.sparkSession
    stacking = aggregation.stacking
    keys = history.recipe.blueprint.tallied_keys
    frames = []
    in_memory = []
    for position, (key, table) in enumerate(zip(keys, tallied_tables(history), strict=True)):
        types = stacking.types_of(position)
        if table.is_in_memory:
            in_memory.append(stacking.stacked(position, table.read().converted(key, types)))
        else:
            entry = stacking.entry(position, list(map(F.col, member_names(len(key)))))
            frames.append(
                tables.as_frame(session, key, table, types).select(*aliased(entry), *sums.names(stacking.shape))
            )
    if in_memory:  # they travel as one frame, since a union of hundreds would be slow to plan
        stacked = pa.concat_tables(in_memory)
        frame = transfer.send(session, stacked.column_names, [column.combine_chunks() for column in stacked.columns])
        frames.append(frame.withColumn("key", F.col("key").cast("int")))
    return reduce(lambda first, second: first.union(second), frames).withColumn("shard", F.lit(BEFORE_ALL))


def _carries(aggregation: Aggregation, cells: DataFrame) -> DataFrame:
    """For each cell whose shard has rows, the sums of its category in all earlier blocks, if there are any."""
    shape = aggregation.stacking.shape
    category = list(map(F.col, aggregation.stacking.category_names))
    earlier = strictly_earlier([F.xxhash64(*category), *category], block_column())  # a sort is fast on its first column
    columns = sums.named(sums.together(sums.read(shape), earlier)) | category_hashes(category)
    carries = cells.where(F.col("key") < aggregation.faults_key).select("shard", "key", *aliased(columns))
    return carries.where(sums.largest_count(shape) > 0).where(part_column() != ROWLESS_PART)


def _ranked(blocks: Blocks, rows: DataFrame, checksums: Checksums) -> DataFrame:
    """Rows and carries, each with the sums that it adds and its "rank", since a range window needs a single number.

    A carry has no order value, and so comes first. The rank raises if a shard's rows are not those of the fit.
    """
    recipe = blocks.frame.recipe
    in_order = Window.partitionBy("shard", "partition_key").orderBy(*blocks.frame.order_names)
    whole_shard = in_order.rowsBetween(Window.unboundedPreceding, Window.unboundedFollowing)
    row_count = F.count("digest").over(whole_shard).cast("double")
    checksum = F.array(row_count, F.coalesce(F.sum("digest").over(whole_shard), F.lit(0.0)))
    by_task = pa.array([checksums.get(shard, (0.0, 0.0)) for shard in blocks.shard_by_task])
    has_changed = ~is_spread(F.col("shard")) & (checksum != literal(by_task)[F.col("task")])

    row_sums = sums.named(sums.of_rows(recipe, recipe.shape[1]))
    added = {name: F.coalesce(value, name) for name, value in row_sums.items()}  # a carry has its sums already
    refusal = F.raise_error(F.lit(errors.CHANGED_BLOCK))
    added["rank"] = F.when(has_changed, refusal).otherwise(F.dense_rank().over(in_order))
    kept = ["row", "shard", "partition_key", "key", "long_hash", "short_hash"]
    if recipe.timing.delays:
        kept.append("members")
    return rows.select(*kept, *aliased(added))


def _with_outputs(frame: JobFrame, walked: DataFrame) -> DataFrame:
    """The passed columns out of their struct, and the outputs from the terms."""
    recipe = frame.recipe
    fields = zip(frame.passed_names, frame.original.schema, strict=True)
    passed = (F.col("row")[name].alias(name, metadata=field.metadata) for name, field in fields)
    terms = [F.col(f"term_{position}") for position in range(recipe.layout.term_count)]
    return walked.select(*passed, *(output.cast(output_type(recipe)) for output in finish(recipe.layout, terms, SPARK)))
