"""The driver's side of the buckets: what they are given of a history, and the model that their reports make."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

from distenc.model.model import Model
from distenc.model.overall import Overall
from distenc.model.training import tallied_tables
from distenc.pieces.buckets import Buckets, Role, TablePart
from distenc.pieces.carry import FoldTotals
from distenc.pieces.messages import Inbox
from distenc.pieces.shards import BlockTimes, ShardTimes
from distenc.pieces.summarize import BatchTotal
from distenc.spec.keys import Key
from distenc.spec.order_ranges import OrderRange
from distenc.spec.recipe import Recipe
from distenc.stats.labels import GrandTotal
from distenc.stats.statistics import Statistics, Table, concatenate, widest_types
from distenc.storage.budget import Budget
from distenc.storage.parquet_tables import ParquetTable
from distenc.storage.places import Place

#: A bucket may report this many times its even fraction of the budget.
_SLACK = 2


def buckets(count: int, budget: Budget, *, may_exceed_budget: bool = True) -> Buckets:
    """This number of buckets, with a work folder if their tables may need one."""
    if not may_exceed_budget:
        return Buckets(count, budget.rows, None, budget.shortage)
    return Buckets(count, _SLACK * budget.rows // count, budget.new_folder_if_possible(), budget.shortage)


def split_tables(history: Model) -> list[tuple[int | None, Table]]:
    """A model's tables in parts that each suit a task, with their keys' positions. Waiting labels have None."""
    tables = [*enumerate(tallied_tables(history)), *((None, table) for table in history.overall.waiting)]
    return [(position, part) for position, table in tables for part in table.split()]


def footprint_of(history: Model | None) -> int:
    """About how many cells any history sends to the buckets. A waiting label may make one for each key."""
    if history is None:
        return 0
    waiting = sum(table.footprint for table in history.overall.waiting)
    return sum(table.footprint + waiting for table in history.tables)


def block_times(
    recipe: Recipe, history: Model | None, order_range: OrderRange, shard_times: Callable[[], ShardTimes]
) -> BlockTimes:
    """What late labels find their blocks by, for a frame that has this range. Only they need the `shard_times`."""
    if not recipe.timing.delays:
        return BlockTimes.of(0)
    if history is None:
        return BlockTimes.of(recipe.clock_of(order_range), shard_times())
    both = replace(history.overall, order_range=OrderRange.covering([history.overall.order_range, order_range]))
    return BlockTimes.of(both.clock, shard_times())


@dataclass(frozen=True)
class Totals:
    """All that the buckets of a job have reported."""

    reported: Inbox
    recipe: Recipe
    #: That of the frame, without any history.
    order_range: OrderRange
    buckets: Buckets
    budget: Budget

    def model(self, history: Model | None) -> Model:
        """The model of any history and of the frame. The reported tables hold that history, and the total does not."""
        recipe = self.recipe
        waiting_tables = self._tables(Role.WAITING, [recipe.blueprint.waiting_key])
        waiting = tuple(table.fitted() for table in waiting_tables if table.footprint)
        total = GrandTotal.together(self.reported.of_class(GrandTotal), recipe.total_shape)
        overall = Overall(recipe, total, self.order_range, waiting)
        if history:
            overall = replace(history.overall + overall, waiting=waiting)
        return Model.of(overall, self._tables(Role.TOTALS, recipe.keys))

    def batch(self) -> Model:
        """The model of the frame alone, without its waiting labels, if the blueprint keeps that."""
        recipe = self.recipe
        total = GrandTotal.together([batch.total for batch in self.reported.of_class(BatchTotal)], recipe.total_shape)
        return Model.of(Overall(recipe, total, self.order_range), self._tables(Role.BATCH, recipe.keys))

    @property
    def folds(self) -> Statistics | None:
        """The statistics of the folds, if the job has folds and rows."""
        return next((folds.statistics for folds in self.reported.of_class(FoldTotals)), None)

    def _tables(self, role: Role, keys: Sequence[Key]) -> list[Table]:
        """The table of one role for each key, in memory as far as the budget admits."""
        by_position: defaultdict[int, list[TablePart]] = defaultdict(list)
        for part in sorted(self.reported.of_class(TablePart), key=lambda part: part.bucket):
            if part.role is role:
                by_position[part.position].append(part)
        footprints = [sum(part.table.footprint for part in by_position[position]) for position in range(len(keys))]
        tables: list[Table] = []
        for position, (key, is_admitted) in enumerate(zip(keys, self.budget.admits(footprints), strict=True)):
            parts = by_position[position]
            if not parts:
                tables.append(Statistics.empty(len(key), self.recipe.shape[0], self.recipe.aggregate))
            elif is_admitted:
                tables.append(concatenate(key, [part.table.read() for part in parts]))
            else:
                tables.append(self._in_files(key, parts, footprints[position]))
        return tables

    def _in_files(self, key: Key, parts: Sequence[TablePart], footprint: int) -> ParquetTable:
        """A table of the buckets' files. The driver writes those that came in memory, or in other types."""
        types = widest_types(key, [part.table for part in parts])
        files: list[Place] = []
        for part in parts:
            if part.table.is_in_memory or list(part.table.types) != types:
                statistics = concatenate(key, [part.table.read()], types)
                for file in _files_of(part):
                    file.unlink()
                part = self.buckets.written(part, statistics)
            files += _files_of(part)
        assert self.buckets.folder is not None
        owner = self.buckets.folder.owner  # a place that comes from a task lacks it, and would not keep the folder
        return ParquetTable.of([replace(file, owner=owner) for file in files], types, footprint)


def _files_of(part: TablePart) -> Sequence[Place]:
    return part.table.files if isinstance(part.table, ParquetTable) else ()
