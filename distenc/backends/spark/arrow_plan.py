"""Scanning blocks with the kernels, through `mapInArrow`. The executors need distenc."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pyspark.sql import DataFrame
from pyspark.sql import functions as F
from pyspark.sql import types as T

from distenc.backends.local.rows import Rows
from distenc.backends.local.scan import scan_block
from distenc.backends.spark.aggregate import Slots
from distenc.backends.spark.columns import output_type
from distenc.backends.spark.job import CHANGED, Job, has_changed
from distenc.errors import InvalidValueError
from distenc.training import OrderedRules


def scan(job: Job, carries: DataFrame | pa.Table) -> DataFrame:
    """The carries have the columns block, key, the slots, count and sum. A table of them travels with the code."""
    recipe, gathered = job.rules.recipe, carries if isinstance(carries, pa.Table) else None
    if gathered is None:
        # Packed, the carries are a few rows. Each row of the union has all of the frame's columns.
        packed = (
            carries.groupBy("block", "key")
            .agg(F.collect_list(F.struct(*carries.columns[1:])).alias("carries"))
            .drop("key")
        )
        # Not null for the frame's rows: Spark 4 takes quadratic time to write a run of null arrays to Arrow.
        rows = job.shuffle({}, packed).select(*job.passed, "block", F.coalesce("carries", F.array()).alias("carries"))
    else:
        rows = job.shuffle({}, None).select(*job.passed, "block")

    passed = [
        T.StructField(name, field.dataType, field.nullable, field.metadata)
        for name, field in zip(job.passed, job.frame.schema, strict=True)
    ]
    outputs = [T.StructField(f"output_{position}", output_type(recipe)) for position in range(len(recipe.keys))]
    positions = {name: job.frame.columns.index(name) for name in recipe.inputs}
    task = _Task(job.rules, job.counted, job.slots, positions, gathered)
    return job.restore(rows.mapInArrow(task.run, T.StructType([*passed, *outputs])))


@dataclass(frozen=True)
class _Task:
    rules: OrderedRules
    counted: list[list[float]]
    slots: Slots
    #: Where the columns that the recipe names are among the passed ones.
    positions: dict[str, int]
    gathered: pa.Table | None

    def run(self, batches: Iterator[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
        arrived = list(batches)
        blocks = {block for batch in arrived for block in pc.unique(batch["block"]).to_pylist()}
        for block in blocks:
            own = [_where(batch, pc.equal(batch["block"], block)) for batch in arrived]
            yield from self._scan(block, own)

    def _scan(self, block: int, batches: list[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
        if self.gathered is None:
            cells = pa.Table.from_struct_array(pa.chunked_array([batch["carries"].flatten() for batch in batches]))
            batches = [_where(batch, pc.equal(batch["carries"].value_lengths(), 0)) for batch in batches]
        else:
            cells = self.gathered.filter(pc.equal(self.gathered["block"], block))
        table = pa.Table.from_batches(batches)
        rows = Rows(len(table), lambda name: table.column(self.positions[name]))
        labels = rows.labels(self.rules.recipe)
        labels = labels[~np.isnan(labels)]
        if has_changed(self.counted[block], len(labels), labels.sum(), np.abs(labels).sum()):
            raise InvalidValueError(CHANGED)
        outputs = scan_block(rows, self.rules, self.slots.statistics(cells)[:-1], complete=False)
        table = table.select(range(table.column_names.index("block")))
        for position, values in enumerate(outputs):
            table = table.append_column(f"output_{position}", pa.array(values, from_pandas=True))
        yield from table.to_batches()


def _where(batch: pa.RecordBatch, wanted: pa.Array) -> pa.RecordBatch:
    return batch if wanted.false_count == 0 else batch.filter(wanted)
