"""The Arrow plan without staging: the steps of a job over pieces, with Spark's shuffle between them.

It serves a cluster without a work folder, and a plain fit that SQL lacks or that has several encoders. The executors
need distenc.

It reads the frame more than once. The fit reads the job's columns. The lazy result works the carries out again, and
shuffles them together with the rows, so that a task has whole shards.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from operator import attrgetter
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray
from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from distenc import errors
from distenc.backends.memory.on_arrow import with_outputs
from distenc.backends.spark.job_frame import JobFrame
from distenc.backends.spark.lazy import Batches, Lazy, exchanged, from_chunks
from distenc.backends.spark.shards import Blocks, Checksums, count_rows, is_spread
from distenc.backends.spark.staging import passed_rows
from distenc.errors import InvalidValueError
from distenc.kernels.arrays import Floats
from distenc.model.model import Model
from distenc.model.sets import ModelSet
from distenc.model.training import Training
from distenc.pieces.buckets import Buckets
from distenc.pieces.carry import carry
from distenc.pieces.encode import Encoding
from distenc.pieces.messages import Divisible, Inbox, Message, Result
from distenc.pieces.shards import BEFORE_ALL, ShardTimes
from distenc.pieces.summarize import Drafts, HistoryPart, Mailing, checked, send_history
from distenc.routes import totals
from distenc.routes.totals import Totals
from distenc.spec.blueprint_sets import BlueprintSet
from distenc.storage.budget import Budget


def fit(frame: JobFrame, budget: Budget) -> list[Model]:
    """The model of a frame for each of its recipes."""
    recipes = frame.recipes
    survey = frame.survey()
    buckets = totals.buckets(frame.tasks_for(survey.size), budget)
    times = totals.block_times(recipes, None, survey.order_range, ShardTimes)
    mailing = Mailing(recipes.blueprints.with_each(encodes=False), times, buckets.count)
    carried = _carried(frame, frame.rows.withColumn("shard", F.lit(BEFORE_ALL)), mailing, None, buckets)
    reported = Inbox.of(carried.map(attrgetter("report")).collect())
    return Totals(reported, recipes, None, survey.order_range, buckets, budget).models()


def train(frame: JobFrame, history: ModelSet | None, budget: Budget, keeps_batch: bool) -> Training:
    """The models of any history and of a frame, and that frame with its training values. Some must be ordered."""
    recipes = frame.recipes
    blocks = Blocks.of(frame)
    if history:
        history.lead.overall.check_precedes(blocks.order_range)
    buckets = totals.buckets(frame.tasks_for(blocks.size + totals.footprint_of(history)), budget)
    times = totals.block_times(recipes, history, blocks.order_range, blocks.times)
    mailing = Mailing(recipes.blueprints.with_each(keeps_batch=keeps_batch), times, buckets.count)
    carried = _carried(frame, blocks.rows, mailing, history, buckets)
    reported = Inbox.of(carried.map(attrgetter("report")).collect())
    fitted = Totals(reported, recipes, history, blocks.order_range, buckets, budget)
    models = fitted.models()

    carries = carried.map(attrgetter("messages")).as_messages().toDF("shard", "chunk")
    rows = blocks.shuffle(blocks.rows.drop(*frame.order_names), carries).drop("task", "partition_key")
    checksums = next((sums.as_checksums() for sums in reported.of_class(_ShardSums)), {})
    encode = partial(_encode, Encoding(recipes.blueprints, fitted.rules(models)), frame.passed_name_of, checksums)
    encoded = frame.with_names_restored(rows.mapInArrow(encode, frame.result_schema))
    return Training(models, encoded, count_rows(checksums), fitted.batches() if keeps_batch else None)


def _carried(frame: JobFrame, rows: DataFrame, mailing: Mailing, history: ModelSet | None, buckets: Buckets) -> Lazy:
    """The `Result` of each bucket, for some rows that have a "shard" and for any history."""
    narrow = rows.select(*frame.passed_name_of.values(), "shard", "digest")
    senders = [Lazy.of_rows(narrow, frame.rows_per_task).map(partial(_send_rows, frame.passed_name_of, mailing))]
    if history:
        parts = Lazy.of_items(frame.session, totals.split_tables(history), buckets.count)
        senders.append(parts.map(partial(_send_history, mailing)))
    return exchanged(senders, buckets.count).map(partial(_carry, mailing.blueprints, buckets))


@dataclass(frozen=True)
class _ShardSums(Divisible):
    """The `Checksums` of some rows, on their way to the driver. Joining adds them up by shard."""

    shards: NDArray[np.int64]
    row_counts: NDArray[Any]
    digest_sums: NDArray[Any]

    @classmethod
    def added_up(cls, shards: NDArray[np.int64], row_counts: Floats, digest_sums: Floats) -> _ShardSums:
        distinct, positions = np.unique(shards, return_inverse=True)
        return cls(distinct, np.bincount(positions, row_counts), np.bincount(positions, digest_sums))

    @classmethod
    def join(cls, parts: Sequence[_ShardSums]) -> _ShardSums:
        return cls.added_up(
            np.concatenate([part.shards for part in parts]),
            np.concatenate([part.row_counts for part in parts]),
            np.concatenate([part.digest_sums for part in parts]),
        )

    def __len__(self) -> int:
        return len(self.shards)

    def take(self, rows: NDArray[np.int64]) -> _ShardSums:
        return _ShardSums(self.shards[rows], self.row_counts[rows], self.digest_sums[rows])

    def as_checksums(self) -> Checksums:
        sums = zip(self.row_counts.tolist(), self.digest_sums.tolist(), strict=True)
        return dict(zip(self.shards.tolist(), sums, strict=True))


# The functions below run in tasks.


def _send_rows(passed_name_of: dict[str, str], mailing: Mailing, table: pa.Table) -> list[Message]:
    rows = checked(passed_rows(table, passed_name_of), mailing.blueprints)
    shards = table["shard"].to_numpy()
    sums = _ShardSums.added_up(shards, np.ones(rows.size), table["digest"].to_numpy())
    return [*Drafts.of(rows, shards, mailing.blueprints).addressed(mailing), Message.to(0, sums)]


def _send_history(mailing: Mailing, part: HistoryPart) -> Sequence[Message]:
    return send_history(part, mailing=mailing).messages


def _carry(blueprints: BlueprintSet, buckets: Buckets, received: tuple[int, Inbox]) -> Result:
    return carry(*received, blueprints=blueprints, buckets=buckets)


def _encode(encoding: Encoding, passed_name_of: dict[str, str], checksums: Checksums, batches: Batches) -> Batches:
    """Encode a partition of the second read. Among its rows are the carries, with only a "shard" and a "chunk"."""
    by_shard = defaultdict(list)
    for batch in batches:
        shards = pc.unique(batch["shard"]).to_pylist()
        for shard in shards:
            by_shard[shard].append(batch if len(shards) == 1 else batch.filter(pc.equal(batch["shard"], shard)))
    for shard, shard_batches in by_shard.items():
        table = pa.Table.from_batches(shard_batches)
        carries = table["chunk"].drop_null().to_pylist()
        table = table.filter(table["chunk"].is_null())
        # Of a spread shard a task has only some rows, which cannot be checked. It may have none.
        checksum = (len(table), pc.sum(table["digest"], min_count=0).as_py())
        if shard not in checksums or (checksum != checksums[shard] and not is_spread(shard)):
            raise InvalidValueError(errors.CHANGED_BLOCK)
        if len(table):
            outputs = encoding.of_shard(passed_rows(table, passed_name_of), Inbox.of([from_chunks(carries)]))
            passed = table.select(range(table.column_names.index("digest")))
            yield from with_outputs(passed, JobFrame.output_names(len(outputs)), outputs).to_batches()
