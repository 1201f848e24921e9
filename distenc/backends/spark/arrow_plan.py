"""The Arrow plan: the block scan on Spark's executors, through `mapInArrow`. They need distenc.

It reads the frame twice. The fit reads the recipe's columns, and leaves an inbox for each shard. The lazy result reads
all columns, brings each shard's rows together with its inbox, and encodes them.

With a work folder, the inboxes wait in files, and rows move only if they have to. Without one, the result computes the
inboxes again, and they are shuffled together with the rows.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial

import pyarrow as pa
import pyarrow.compute as pc
from pyspark.sql import DataFrame
from pyspark.sql import functions as F
from pyspark.sql import types as T

from distenc import errors
from distenc.backends.spark import lifetimes
from distenc.backends.spark.expressions import output_type
from distenc.backends.spark.ordered_frame import OrderedFrame
from distenc.backends.spark.runner import SparkRunner, Stage, from_pieces
from distenc.backends.spark.shards import ShuffledBlocks, is_spread
from distenc.backends.spark.splits import blocks_in_place
from distenc.blocks import scan, sharded
from distenc.blocks.buckets import Buckets
from distenc.blocks.carry import Carrier
from distenc.blocks.encode import encode_shard
from distenc.blocks.messages import Inbox
from distenc.blocks.sharded import Checksums, ShardedRows
from distenc.blocks.shards import BEFORE_ALL
from distenc.errors import InvalidValueError
from distenc.model.model import Model
from distenc.model.training import OrderedFit, ScanRules, scanned_keys
from distenc.rows.rows import Rows
from distenc.storage.budget import Budget
from distenc.storage.places import Place


def fit(frame: OrderedFrame, budget: Budget) -> Model:
    """The model of a frame."""
    survey = frame.survey()
    runner = SparkRunner(frame.session, frame.tasks_for(survey.size))
    carrier = Carrier(frame.recipe, frame.recipe.keys, Buckets(runner.tasks, budget, budget.new_folder_if_possible()))
    rows = frame.rows.withColumn("shard", F.lit(BEFORE_ALL))
    result, _ = sharded.fit(runner, _sharded_rows(runner, frame, rows), carrier, survey.order_range)
    return result.model


def fit_ordered(frame: OrderedFrame, history: Model | None, budget: Budget, keeps_batch: bool) -> OrderedFit:
    """The model of any history and of a frame, and the frame's passed columns with its training values after them."""
    recipe = frame.recipe
    folder = budget.new_folder_if_possible()
    inbox_folder = folder and folder / "inboxes"
    blocks = (folder and blocks_in_place(frame)) or ShuffledBlocks.of(frame)  # only files reach rows that do not move

    history_footprint = sum(table.footprint for table in history.tables) if history else 0
    runner = SparkRunner(frame.session, frame.tasks_for(blocks.size + history_footprint))
    carrier = Carrier(recipe, scanned_keys(recipe), Buckets(runner.tasks, budget, folder), keeps_batch=keeps_batch)
    parts = _sharded_rows(runner, frame, blocks.rows)
    result, checksums = sharded.fit(runner, parts, carrier, blocks.order_range, blocks.times, history, inbox_folder)

    rows = blocks.rows.drop(*frame.order_names)
    change_message = errors.CHANGED_SPLIT
    if isinstance(blocks, ShuffledBlocks):
        inboxes = None if inbox_folder else runner.for_shards(result.answers)
        rows = blocks.shuffle(rows, inboxes).drop("task", "partition_key")
        change_message = errors.CHANGED_BLOCK
    rules = ScanRules.of(result.model, history)
    task = _EncodingTask(rules, frame.passed_name_of, checksums, inbox_folder, change_message)
    encoded = rows.mapInArrow(task.run, _result_schema(frame))
    if inbox_folder:
        encoded = lifetimes.keeping_folder(encoded, inbox_folder)
    return OrderedFit(result.model, encoded, sharded.count_rows(checksums), result.batch)


def _sharded_rows(runner: SparkRunner, frame: OrderedFrame, rows: DataFrame) -> Stage:
    """The recipe's columns of some rows that have a `shard`, as results that each are `ShardedRows`."""
    narrow = rows.select(*frame.passed_name_of.values(), "shard", "digest")
    tables = runner.tables(narrow, frame.rows_per_task)
    return runner.map(partial(_as_sharded_rows, passed_name_of=frame.passed_name_of), tables)


def _as_sharded_rows(table: pa.Table, passed_name_of: dict[str, str]) -> ShardedRows:
    return ShardedRows(_as_rows(table, passed_name_of), table["shard"].to_numpy(), table["digest"].to_numpy())


def _as_rows(table: pa.Table, passed_name_of: dict[str, str]) -> Rows:
    return Rows(len(table), lambda name: table[passed_name_of[name]])


def _result_schema(frame: OrderedFrame) -> T.StructType:
    recipe = frame.recipe
    passed = [
        T.StructField(name, field.dataType, field.nullable, field.metadata)
        for name, field in zip(frame.passed_names, frame.original.schema, strict=True)
    ]
    outputs = [T.StructField(f"output_{position}", output_type(recipe)) for position in range(len(recipe.outputs))]
    return T.StructType([*passed, *outputs])


@dataclass(frozen=True)
class _EncodingTask:
    """The second read. Its batches have the passed columns, "digest", "shard" and, without a folder, "piece"."""

    rules: ScanRules
    passed_name_of: dict[str, str]
    #: What the fit read of each shard.
    checksums: Checksums
    #: None if the inboxes arrive among the rows, as rows of their own that hold only a "shard" and a "piece".
    inbox_folder: Place | None
    #: What the error says if a shard's rows are not those of the fit.
    change_message: str

    def run(self, batches: Iterator[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
        """Encode a partition. A shard is done as soon as it is whole, so a task that reads many files holds one."""
        unfinished: defaultdict[int, list[pa.RecordBatch]] = defaultdict(list)
        for batch in batches:
            shards = pc.unique(batch["shard"]).to_pylist()
            for shard in shards:
                unfinished[shard].append(batch if len(shards) == 1 else batch.filter(pc.equal(batch["shard"], shard)))
                expected_rows, _ = self.checksums.get(shard, (0, 0))
                if self.inbox_folder and sum(map(len, unfinished[shard])) == expected_rows:
                    yield from self._encode(shard, pa.Table.from_batches(unfinished.pop(shard)))
        for shard, shard_batches in unfinished.items():
            yield from self._encode(shard, pa.Table.from_batches(shard_batches))

    def _encode(self, shard: int, table: pa.Table) -> Iterator[pa.RecordBatch]:
        pieces = []
        if self.inbox_folder is None:
            pieces = table["piece"].drop_null().to_pylist()
            table = table.filter(table["piece"].is_null())
        self._check_unchanged(shard, table)
        if not len(table):  # a spread shard's inbox goes to every task of its block
            return
        inbox = scan.read_inbox(self.inbox_folder, shard) if self.inbox_folder else Inbox.of(shard, from_pieces(pieces))
        outputs = encode_shard(_as_rows(table, self.passed_name_of), inbox, self.rules)
        result = table.select(range(table.column_names.index("digest")))
        for position, values in enumerate(outputs):
            result = result.append_column(f"output_{position}", pa.array(values, from_pandas=True))
        yield from result.to_batches()

    def _check_unchanged(self, shard: int, rows: pa.Table) -> None:
        """Refuse rows that the fit did not read. Of a spread shard a task has only some, which cannot be checked."""
        checksum = (len(rows), pc.sum(rows["digest"], min_count=0).as_py())
        if shard not in self.checksums or (checksum != self.checksums[shard] and not is_spread(shard)):
            raise InvalidValueError(self.change_message)
