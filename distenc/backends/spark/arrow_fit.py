"""The Arrow plan's fit: totals and carries from one pass through the kernels.

count   each partition adds its rows up by category and share, and sends each cell to its bucket
walk    each bucket runs through the blocks. Totals go to the driver, and carries to their share
        Late labels that must travel pass through, on their way from `count` to their share
keep    if there is a work folder, each share's carries are written to a file in it
"""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray
from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from distenc import kernels, options
from distenc.backends.spark import runner as letters
from distenc.backends.spark import transfer
from distenc.backends.spark.runner import DRIVER, Letter
from distenc.backends.spark.shards import COMMON, LABELS, PART_BITS
from distenc.backends.spark.sql.aggregation import Aggregation, Counted
from distenc.backends.spark.sql.history import EARLIEST_SHARE
from distenc.backends.spark.sql.stacking import Slots
from distenc.kernels.arrays import Floats
from distenc.model.late_labels import as_dictionary
from distenc.model.model import Model
from distenc.model.overall import Fitting
from distenc.spec.recipe import Recipe
from distenc.spec.timing import ticks
from distenc.stats import categories as keys
from distenc.stats.hashing import hash_columns
from distenc.stats.labels import Labels, Moments
from distenc.stats.statistics import Statistics, factorize, group
from distenc.storage import parquet_tables as stored
from distenc.storage import work_folders
from distenc.storage.parquet_tables import Stored
from distenc.storage.places import Place

_MOST_RUNS = 16
#: Spark holds a letter as one value of one row. So few labels also have 16-bit codes.
_LABELS_PER_LETTER = 65_000


@dataclass(frozen=True)
class Fit:
    model: Model
    counted: Counted
    #: A lazy frame of `share` and `carries`, a letter; or the folder that has a file for each share.
    carries: DataFrame | Place


def fit(
    aggregation: Aggregation,
    rows: DataFrame,
    past: DataFrame | None,
    tasks: int,
    rows_per_task: int,
    folder: Place | None,
) -> Fit:
    """`rows` are those of the aggregation, or `Routed` ones.

    The cells of the `past` count toward the carries, and not toward the model.
    """
    recipe, slots = aggregation.recipe, aggregation.slots
    task = _Task(recipe, slots, aggregation.names, tasks, rows_per_task, options.current().broadcast_rows, folder)

    cells = letters.send(rows, task.count, tasks)
    if past is not None:
        cells = cells.union(letters.send(past, task.recall, tasks))
    walked = letters.answer(cells, task.walk, tasks)
    done = walked.where(F.col("address") < 0) if folder is None else letters.answer(walked, task.keep, tasks)
    received = transfer.collect(done.select("letter"))["letter"].to_pylist()
    totals = letters.from_bytes(received or [letters.to_bytes(task.empty())])
    is_note = pc.less(totals["count"], 0)
    large, totals = set(totals["key"].filter(is_note).to_pylist()), totals.filter(pc.invert(is_note))
    fitting, statistics = Fitting(recipe, aggregation.moments(totals)), slots.statistics(totals)
    own = enumerate(statistics[: len(recipe.keys)])
    model = Model.of(fitting, [task.stored(at, table) if at in large else table for at, table in own])
    lazy = walked.where(F.col("address") >= 0).select(F.col("address").alias("share"), F.col("letter").alias("carries"))
    return Fit(model, aggregation.counted(totals), lazy if folder is None else folder / "carries")


@dataclass(frozen=True)
class _Task:
    recipe: Recipe
    slots: Slots
    #: For each key of the aggregation, the columns of its members.
    keys: list[list[str]]
    tasks: int
    rows_per_task: int
    budget: int
    folder: Place | None

    def count(self, batches: Iterator[pa.RecordBatch]) -> Iterator[Letter]:
        for rows in self._gathered(batches):
            yield from self._count_apart(rows) if "label_share" in rows.column_names else self._count(rows)

    def _count_apart(self, both: pa.Table) -> Iterator[Letter]:
        """Rows without their labels, and labels in their own shares."""
        rows, labels = (_where(both, both[name].is_valid()) for name in ("share", "label_share"))
        unlabelled = dict.fromkeys(self.recipe.layout.label_names, pa.nulls(len(rows), pa.float64()))
        apart = {"share": labels["label_share"], "digest": pa.nulls(len(labels), pa.float64())}
        for table in filter(len, [_with(rows, unlabelled), _with(labels, apart)]):
            yield from self._count(table)
        # A block has its own rows' labels already.
        from_elsewhere = pc.not_equal(pc.add(labels["share"], LABELS), labels["label_share"]).fill_null(True)
        sent = _where(labels, pc.and_(labels["travels"], from_elsewhere))
        columns = sent.drop_columns(["fault", "share", "digest", "label_share", "travels"])
        for address, own in letters.addressed(columns, sent["label_share"].to_numpy()):
            for start in range(0, len(own), _LABELS_PER_LETTER):
                yield address, _with_text_as_codes(own[start : start + _LABELS_PER_LETTER])

    def _gathered(self, batches: Iterator[pa.RecordBatch]) -> Iterator[pa.Table]:
        waiting, size = [], 0
        for batch in batches:
            waiting.append(batch)
            if (size := size + len(batch)) >= self.rows_per_task:
                yield pa.Table.from_batches(waiting)
                waiting, size = [], 0
        if size:
            yield pa.Table.from_batches(waiting)

    def _count(self, rows: pa.Table) -> Iterator[Letter]:
        audit, tally = len(self.keys) - 2, len(self.keys) - 1
        (faults,), (shares,) = (self._key(rows, at) for at in (audit, tally))
        fault, moments = pa.array([pc.min(faults).as_py()], pa.int64()), Moments.of(self._labels(rows), self.recipe)
        yield DRIVER, self.slots.stacked(audit, Statistics((fault,), moments.sums[None]))

        # Crossed with the share, a key costs more to add up. Rows that are in order have few, and need no cross.
        starts = [0, *np.flatnonzero(np.diff(shares.to_numpy())) + 1, len(rows)]
        crossed = len(starts) > _MOST_RUNS
        pieces = [rows] if crossed else [rows[start:stop] for start, stop in pairwise(starts)]
        yield from self._to_buckets([cells for piece in pieces for cells in self._cells(piece, crossed)])

    def _cells(self, rows: pa.Table, crossed: bool) -> Iterator[pa.Table]:
        """Each key's cells."""
        audit, tally = len(self.keys) - 2, len(self.keys) - 1
        labels, (shares,) = self._labels(rows), self._key(rows, tally)
        digests = Labels(np.repeat(rows["digest"].to_numpy()[:, None], self.recipe.shape[0], 1), fields=labels.fields)
        for number in (*range(audit), tally):
            members, added = self._key(rows, number), digests if number == tally else labels
            codes, cells = added.by_category([*members, *[shares] * crossed])
            cells = cells.take(slice(0 if codes.min() == 0 else 1, None))  # code 0 exists even if no row has it
            share = cells.categories[-1] if crossed else pa.repeat(shares[0], len(cells))
            yield self.slots.stacked(number, cells).append_column("share", share)

    def _labels(self, rows: pa.Table) -> Labels:
        labels, timing = labels_in(rows, self.recipe), self.recipe.timing
        return labels.fading(timing, ticks("time", rows["time"])) if timing.fades else labels

    def _to_buckets(self, tables: Sequence[pa.Table]) -> Iterator[Letter]:
        """Each table has cells of one key."""
        hashes = []
        for cells in tables:
            number = cells["key"][0].as_py()
            hashes.append(hash_columns(cells.select(self.slots.names(number) or ["key"]).columns, number))
        return letters.addressed(pa.concat_tables(tables).combine_chunks(), np.concatenate(hashes) % self.tasks)

    def recall(self, batches: Iterator[pa.RecordBatch]) -> Iterator[Letter]:
        schema = self.empty().schema.append(pa.field("share", pa.int64()))
        for table in self._gathered(batches):
            cells = table.cast(schema)
            yield from self._to_buckets([cells.filter(pc.equal(cells["key"], key)) for key in cells["key"].unique()])

    def walk(self, bucket: int, cells: pa.Table) -> Iterator[Letter]:
        if bucket >= LABELS:
            yield from ((bucket - LABELS, pa.Table.from_batches([letter])) for letter in cells.to_batches())
            return
        cells = cells.combine_chunks().take(np.argsort(cells["share"].to_numpy(), kind="stable"))
        blocks = pa.array(cells["share"].to_numpy() >> PART_BITS)
        is_new = cells["share"].to_numpy() != EARLIEST_SHARE
        added, slots = stored.sums_in(cells, self.slots.shape), [cells[name] for name in self.slots.types]
        categories, totals = group([*slots, cells["key"].cast(pa.int64())], added * is_new[:, None, None])
        # Codes are given in the sequence of the rows, so those of one category rise with the block.
        steps, by_block = group([pa.array(categories.astype(np.int64)), blocks], added)
        owners = by_block.categories[0].fill_null(0).to_numpy().astype(np.int32)
        earlier = kernels.sum_earlier(owners, by_block.sums, len(totals))

        # The tally gives every share a carry, so that one without is known to be lost.
        wanted = (Statistics((), earlier).most > 0)[steps] | (cells["key"].to_numpy() == len(self.keys) - 1)
        wanted &= cells["share"].to_numpy() & COMMON != LABELS
        rows = _firsts(factorize([pa.array(steps.astype(np.int64)), cells["share"]], len(cells))[0])
        rows = rows[wanted[rows]]
        carries = _with_sums(cells.take(rows), earlier[steps[rows]])
        yield from letters.addressed(carries.drop_columns(["share"]), carries["share"].to_numpy())
        own = _with_sums(cells.drop_columns(["share"]).take(_firsts(categories)), totals.sums[1:])
        yield DRIVER - bucket, self._within_budget(bucket, own.filter(totals.most[1:] > 0))

    def _within_budget(self, bucket: int, totals: pa.Table) -> pa.Table:
        """Keys that would take the driver far past its budget go to files. A row with a count of -1 says so."""
        statistics = self.slots.statistics(totals)[: len(self.recipe.keys)]
        fits = stored.admitted(list(map(stored.weight, statistics)), 2 * self.budget / self.tasks)
        large = [at for at, admitted in enumerate(fits) if not admitted]
        if not large:
            return totals
        for at in large if self.folder else ():
            self._write(at, str(bucket), statistics[at])
        rest = totals.filter(~np.isin(totals["key"].to_numpy(), large))
        notes = pa.table({"key": pa.array(large, pa.int32()), "count": np.full(len(large), -1.0)})
        return pa.concat_tables([rest, notes], promote_options="default")

    def keep(self, share: int, carries: pa.Table) -> Iterator[Letter]:
        assert self.folder
        (self.folder / "carries" / str(share)).write_from_task(
            letters.to_bytes(carries if self.recipe.timing.delays else carries.combine_chunks())
        )
        yield from ()

    def stored(self, position: int, rest: Statistics) -> Stored:
        """A large key, given the part of it that reached the driver."""
        if self.folder is None:
            raise work_folders.no_work_dir()
        self._write(position, "rest", rest)
        return Stored.of(self.folder / f"totals-{position}", rest.types)

    def empty(self) -> pa.Table:
        return self.slots.stacked(0, Statistics((), np.empty((0, *self.slots.shape))))

    def _write(self, position: int, name: str, statistics: Statistics) -> None:
        assert self.folder
        for number, part in enumerate(stored.parts_of(statistics)):
            file = stored.file_in(self.folder / f"totals-{position}", f"{name}-{number}")
            file.write_from_task(stored.to_parquet(part))

    def _key(self, rows: pa.Table, number: int) -> list[pa.ChunkedArray]:
        return [rows[name] for name in self.keys[number]]


def labels_in(rows: pa.Table, recipe: Recipe) -> Labels:
    """From the columns of `Columns.labels`. They do not fade yet."""
    values = np.column_stack([rows[name].to_numpy() for name in recipe.layout.label_names])
    return Labels.of(recipe, values, np.array([] if recipe.weight is None else rows["row_weight"]))


def _with_text_as_codes(labels: pa.Table) -> pa.Table:
    texts = (field.name for field in labels.schema if keys.category_type(field.type) == keys.TEXT)
    return _with(labels, {name: as_dictionary(labels[name], np.uint16) for name in texts}).combine_chunks()


def _where(table: pa.Table, wanted: pa.ChunkedArray) -> pa.Table:
    return table if pc.all(wanted).as_py() else table.filter(wanted)


def _with(table: pa.Table, columns: Mapping[str, Any]) -> pa.Table:
    return pa.table({**dict(zip(table.column_names, table.columns, strict=True)), **columns})


def _firsts(codes: NDArray[np.int32]) -> NDArray[np.int64]:
    """The first row of each code from 1 on. New codes rise, so it is where the highest so far does."""
    return np.flatnonzero(np.diff(np.maximum.accumulate(codes), prepend=0))


def _with_sums(cells: pa.Table, new: Floats) -> pa.Table:
    return _with(cells, stored.sum_columns(new))
