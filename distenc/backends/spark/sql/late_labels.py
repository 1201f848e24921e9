"""Labels that arrive after their rows, and so may belong to another block than those.

A label is counted in the last block that has begun when it arrives, under the part `LABELS`, which
has no rows. If that block has not ended by then, only some of its rows see the label, so it must
also *travel* there.
"""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
import pyarrow as pa
from pyspark.sql import Column, DataFrame
from pyspark.sql import functions as F

from distenc import errors, options
from distenc.backends.spark import files, transfer
from distenc.backends.spark.columns import aliased
from distenc.backends.spark.literals import literal
from distenc.backends.spark.session import on_this_machine
from distenc.backends.spark.shards import LABELS, PART_BITS, Blocks, block_of_share
from distenc.backends.spark.source import Source, with_rank
from distenc.backends.spark.sql import sums
from distenc.backends.spark.sql.aggregation import Aggregation
from distenc.errors import InvalidTypeError
from distenc.model import late_labels as arrivals
from distenc.model.late_labels import WAITING_FIELDS
from distenc.model.merging import continued
from distenc.model.model import Model
from distenc.spec import order_ranges as spans
from distenc.spec.order_ranges import Span
from distenc.spec.recipe import Recipe
from distenc.stats import categories as keys
from distenc.stats.formulas import Sums
from distenc.stats.physical import from_plain
from distenc.stats.statistics import Statistics
from distenc.storage import parquet_tables as stored
from distenc.storage.parquet_tables import Stored, Table


@dataclass(frozen=True)
class Routed:
    """The `rows` of an aggregation, and any history's labels, which have no `share`."""

    #: With `label_share`, which is null for a label that does not arrive, and `travels`.
    rows: DataFrame
    recipe: Recipe

    @classmethod
    def of(cls, aggregation: Aggregation, source: Source, blocks: Blocks) -> Routed:
        rows, recipe = aggregation.rows(), source.recipe
        for table in source.history.fitting.waiting if source.history else ():
            rows = rows.unionByName(_recalled(source, table), allowMissingColumns=True)
        time = aggregation.labels["time"]
        by_block = blocks.rows.groupBy(block_of_share().alias("block")).agg(F.min(time), F.max(time))
        found = transfer.collect(by_block.toDF("block", "first", "last").dropna()).sort_by("block")
        ends = np.column_stack([found["first"], found["last"]]).ravel()
        passed = F.col("passed")
        rows = with_rank(rows, "passed", F.col("arrival"), pa.array(ends))
        block = literal(pa.array([-1, *found["block"].to_pylist()], pa.int64()))[F.shiftright(passed + 1, 1)]
        arrives = _is_labelled(recipe) & (F.col("arrival") <= ends[-1].item() if len(ends) else F.lit(False))
        share = F.when(arrives, F.shiftleft(block, PART_BITS) + LABELS)
        return cls(
            rows.withColumns({"label_share": share, "travels": arrives & (passed % 2 == 1)}).drop("passed"), recipe
        )

    def apart(self) -> DataFrame:
        """Rows without their labels, and labels in their own shares, as the aggregation reads them."""
        nothing = dict.fromkeys(self.recipe.layout.label_names, F.lit(None).cast("double"))
        rows = self.rows.where(F.col("share").isNotNull()).withColumns(nothing)
        labels = self.rows.where(F.col("label_share").isNotNull()).drop("share", "digest", "fault")
        return rows.unionByName(labels.withColumn("share", F.col("label_share")), allowMissingColumns=True)


def arrived(aggregation: Aggregation, clock: float) -> Aggregation:
    """Without the labels that are still waiting."""
    known, names = F.col("arrival") <= clock, aggregation.recipe.layout.label_names
    return aggregation.over(aggregation.rows().withColumns({name: F.when(known, F.col(name)) for name in names}))


def fitted(source: Source, batch: Model, span: Span) -> Model:
    """The model of any history and of a source's rows, given that of the labels that have arrived."""
    recipe, session = source.recipe, source.frame.sparkSession
    waiting = _waiting(source, spans.clock(recipe.scheme, span)) if recipe.timing.delays and span else ()
    return continued(source.history, batch.over(span, waiting), lambda: files.work_folder(session))


def _waiting(source: Source, clock: float) -> tuple[Table, ...]:
    """The labels that arrive after the clock. Past `broadcast_rows`, they go to files."""
    recipe, frame = source.recipe, source.rows
    members, labels = source.columns.key(recipe.key_members), source.columns.labels(recipe)
    names, shape = stored.member_names(len(members) + 2), (recipe.shape[0], WAITING_FIELDS)
    rows = frame.select(*aliased(dict(zip(names, (member.plain for member in members), strict=False)) | labels))
    added = {
        name: F.coalesce(own, F.lit(0.0)) for name, own in sums.named(sums.of_rows(recipe, WAITING_FIELDS)).items()
    }
    rows = rows.where((F.col("arrival") > clock) & _is_labelled(recipe))
    rows = rows.select(*names[:-2], F.col("time").alias(names[-2]), F.col("arrival").alias(names[-1]), *aliased(added))
    times = (pa.float64() if dict(rows.dtypes)[name] == "double" else pa.int64() for name in names[-2:])
    types = [*(member.type for member in members), *times]

    # A row weighs at least this much.
    weight = max(8 * len(rows.columns) // stored.BYTES_PER_ROW, 1)
    if (folder := files.optional_work_folder(frame.sparkSession)) is None:
        table = transfer.collect(rows.limit(min(options.current().broadcast_rows // weight + 1, 2**31 - 1)))
        if len(table) * weight > options.current().broadcast_rows:
            files.work_folder(frame.sparkSession)  # which raises
        categories = (keys.untyped_if_null(from_plain(*own)) for own in zip(table.columns, types, strict=False))
        return (Statistics(tuple(categories), stored.sums_in(table, shape)),) if len(table) else ()
    written = files.write_table(rows, types, stored.ROWS_PER_FILE // weight, folder / "waiting")
    count = stored.size(written)
    if not on_this_machine(frame.sparkSession) and count != rows.count():  # no other figure would show their loss
        raise errors.lost_file("The labels that are waiting")
    return tuple(stored.gathered([written], options.current().broadcast_rows)) if count else ()


def _is_labelled(recipe: Recipe) -> Column:
    return F.coalesce(*recipe.layout.label_names).isNotNull()


def _recalled(source: Source, table: Table) -> DataFrame:
    """Waiting labels, with the columns of `Aggregation.rows`."""
    recipe, key = source.recipe, arrivals.waiting_key(source.recipe)
    members = source.columns.key(recipe.key_members)
    types = (*(member.type for member in members), *table.types[-2:])
    for part in stored.parts_of(table) if types != table.types else ():
        for name, categories, type_ in zip(key, part.categories, types, strict=True):
            if keys.convert(name, categories, type_).null_count > categories.null_count:
                raise InvalidTypeError(
                    f"Column {name!r} holds {keys.kind(type_)}, but labels that are still waiting have categories "
                    f"that only {keys.kind(categories.type)} ({categories.type}) can hold. Cast it to that type."
                )
    shape = (recipe.shape[0], WAITING_FIELDS)
    if isinstance(table, Stored):
        rows = files.read_table(source.frame.sparkSession, key, table, types)
    else:
        names, added = stored.member_names(len(key)), stored.sum_columns(table.sums)
        sent = [*table.converted(key, types).categories, *map(pa.array, added.values())]
        rows = transfer.send(source.frame, [*names, *added], sent)
    named = [*(f"member_{at}" for at in range(len(members))), "time", "arrival"]
    columns = dict(zip(named, map(F.col, rows.columns), strict=False))
    channels = list(map(Sums.of, sums.read(shape)))
    for name, own in zip(recipe.layout.label_names, channels, strict=True):
        columns[name] = F.when(own.weight > 0, own.total / own.weight).when(own.count > 0, 0.0)
    if recipe.weight is not None:
        columns["row_weight"] = F.greatest(F.lit(0.0), *(own.weight for own in channels))
    return rows.select(*aliased(columns))
