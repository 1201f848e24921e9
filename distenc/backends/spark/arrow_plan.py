"""Ordered values from the kernels, through `mapInArrow`. The executors need distenc."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass

import pyarrow as pa
import pyarrow.compute as pc
from pyspark.sql import DataFrame
from pyspark.sql import types as T

from distenc import errors
from distenc.backends.spark import arrow_fit, lifetimes
from distenc.backends.spark import runner as letters
from distenc.backends.spark.columns import output_type
from distenc.backends.spark.shards import COMMON, Dealt
from distenc.backends.spark.source import Source
from distenc.backends.spark.splits import blocks_in_place
from distenc.backends.spark.sql import history
from distenc.backends.spark.sql import late_labels as arrivals
from distenc.backends.spark.sql.aggregation import Aggregation, Counted
from distenc.backends.spark.sql.stacking import Slots
from distenc.errors import InvalidValueError
from distenc.model.late_labels import Arrivals
from distenc.model.model import Model
from distenc.model.training import OrderedRules, scanned_keys
from distenc.rows.rows import Rows
from distenc.rows.scan import scan_block
from distenc.stats import categories as keys
from distenc.stats.physical import from_plain
from distenc.storage.places import Place


def scan(source: Source, folder: Place | None) -> tuple[Model, DataFrame]:
    # Only files can bring carries to rows that do not move.
    recipe, blocks = source.recipe, (folder and blocks_in_place(source)) or Dealt.of(source)
    aggregation = Aggregation(blocks.rows, source.columns, recipe, scanned_keys(recipe), shares=True)
    past, size = None, blocks.size
    if source.history:
        past, size = history.cells(aggregation, source.history), size + history.size(source.history)
    counted = arrivals.Routed.of(aggregation, source, blocks).rows if recipe.timing.delays else aggregation.rows()
    fit = arrow_fit.fit(aggregation, counted, past, source.tasks_for(size), source.rows_per_task, folder)
    model = arrivals.fitted(source, fit.model, blocks.span)

    rows, kept = blocks.rows.drop(*source.order), fit.carries if isinstance(fit.carries, Place) else None
    if isinstance(blocks, Dealt):
        rows = blocks.shuffle(rows, None if isinstance(fit.carries, Place) else fit.carries).drop("task", "route")
    passed = [
        T.StructField(name, field.dataType, field.nullable, field.metadata)
        for name, field in zip(source.passed, source.frame.schema, strict=True)
    ]
    outputs = [T.StructField(f"output_{position}", output_type(recipe)) for position in range(len(recipe.outputs))]
    positions = {name: source.frame.columns.index(name) for name in recipe.inputs}
    changed = errors.CHANGED_BLOCK if isinstance(blocks, Dealt) else errors.CHANGED_SPLIT
    task = _Task(OrderedRules.of(model), fit.counted, aggregation.slots, positions, kept, changed)
    scanned = rows.mapInArrow(task.run, T.StructType([*passed, *outputs]))
    return model, lifetimes.keeping_folder(scanned, kept) if kept else scanned


@dataclass(frozen=True)
class _Task:
    rules: OrderedRules
    counted: Counted
    slots: Slots
    #: Where the columns that the recipe names are among the passed ones.
    positions: dict[str, int]
    #: The folder of the carries, unless they arrive among the rows.
    carries: Place | None
    changed: str

    def run(self, batches: Iterator[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
        """A share is scanned once it is whole, so a task that reads many files holds only one."""
        waiting: defaultdict[int, list[pa.RecordBatch]] = defaultdict(list)
        for batch in batches:
            shares = pc.unique(batch["share"]).to_pylist()
            for share in shares:
                waiting[share].append(batch if len(shares) == 1 else batch.filter(pc.equal(batch["share"], share)))
                if self.carries and sum(map(len, waiting[share])) == self.counted.get(share, (0, 0))[0]:
                    yield from self._scan(share, pa.Table.from_batches(waiting.pop(share)))
        for share, own in waiting.items():
            yield from self._scan(share, pa.Table.from_batches(own))

    def _scan(self, share: int, table: pa.Table) -> Iterator[pa.RecordBatch]:
        sent = []
        if self.carries is None:
            sent, table = table["carries"].drop_null().to_pylist(), table.filter(table["carries"].is_null())
        met, counted = (len(table), pc.sum(table["digest"], min_count=0).as_py()), self.counted.get(share)
        # Common rows arrive only in part.
        if not (counted and (met == counted or share & COMMON == COMMON) and (sent or self.carries)):
            raise InvalidValueError(self.changed)
        carries = letters.from_bytes(sent if self.carries is None else [_read(self.carries / str(share))])
        others = []
        if "arrival" in carries.column_names:
            labels, carries = carries.filter(carries["key"].is_null()), carries.filter(carries["key"].is_valid())
            others.append(self._arrivals(labels))
        rows = Rows(len(table), lambda name: table.column(self.positions[name]))
        outputs = scan_block(rows, self.rules, self.slots.statistics(carries)[:-2], others, complete=False)
        result = table.select(range(table.column_names.index("digest")))
        for position, values in enumerate(outputs):
            result = result.append_column(f"output_{position}", pa.array(values, from_pandas=True))
        yield from result.to_batches()

    def _arrivals(self, labels: pa.Table) -> Arrivals:
        recipe, members = self.rules.recipe, {}
        for key, slots in zip(recipe.keys, self.slots.members, strict=False):
            for member, (_, type_) in zip(key, slots, strict=True):
                column = labels[f"member_{recipe.key_members.index(member)}"]
                members[member] = column if type_ == keys.TEXT else pa.chunked_array([from_plain(column, type_)])
        times = labels["time"].to_numpy(), labels["arrival"].to_numpy()
        return Arrivals(members, arrow_fit.labels_in(labels, recipe), *times)


def _read(file: Place) -> bytes:
    try:
        return file.read()
    except FileNotFoundError as error:
        raise errors.lost_file(f"The file {file.url!r}") from error
