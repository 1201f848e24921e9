"""The driver's side of the buckets: what they are given of a history, and the model that their reports make."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

from distenc.model.model import Model
from distenc.model.overall import Overall
from distenc.model.sets import ModelSet, with_histories
from distenc.model.training import rules_of, tallied_tables
from distenc.pieces.buckets import Buckets, Role, TablePart
from distenc.pieces.carry import FoldTotals
from distenc.pieces.messages import Inbox
from distenc.pieces.shards import BlockTimes, ShardTimes
from distenc.pieces.summarize import BatchTotal, HistoryPart
from distenc.spec.keys import Key
from distenc.spec.order_ranges import OrderRange
from distenc.spec.recipe import Recipe
from distenc.spec.recipe_sets import RecipeSet
from distenc.stats.labels import GrandTotal
from distenc.stats.statistics import Statistics, Table, concatenate, widest_types
from distenc.storage.budget import Budget
from distenc.storage.parquet_tables import ParquetTable
from distenc.storage.places import Place
from distenc.values.training import TrainingRules

#: A bucket may report this many times its even fraction of the budget.
_SLACK = 2


def buckets(count: int, budget: Budget, *, may_exceed_budget: bool = True) -> Buckets:
    """This number of buckets, with a work folder if their tables may need one."""
    if not may_exceed_budget:
        return Buckets(count, budget.rows, None, budget.shortage)
    return Buckets(count, _SLACK * budget.rows // count, budget.new_folder_if_possible(), budget.shortage)


def split_tables(history: ModelSet) -> list[HistoryPart]:
    """The tables of some models, in parts that each suit a task."""
    parts = []
    for number, model in enumerate(history):
        tables = [*enumerate(tallied_tables(model)), *((None, table) for table in model.overall.waiting)]
        parts += [HistoryPart(number, position, part) for position, table in tables for part in table.split()]
    return parts


def footprint_of(history: ModelSet | None) -> int:
    """About how many cells any history sends to the buckets. A waiting label may make one for each key."""
    footprint = 0
    for model in history or ():
        waiting = sum(table.footprint for table in model.overall.waiting)
        footprint += sum(table.footprint + waiting for table in model.tables)
    return footprint


def block_times(
    recipes: RecipeSet, history: ModelSet | None, order_range: OrderRange, shard_times: Callable[[], ShardTimes]
) -> list[BlockTimes]:
    """For each encoder, what late labels find their blocks by in a frame of this range. Only they need shard times."""

    def times_of(recipe: Recipe, earlier: Model | None) -> BlockTimes:
        if not recipe.timing.delays:
            return BlockTimes.of(0)
        if earlier is None:
            return BlockTimes.of(recipe.clock_of(order_range), shard_times())
        both = replace(earlier.overall, order_range=OrderRange.covering([earlier.overall.order_range, order_range]))
        return BlockTimes.of(both.clock, shard_times())

    return [times_of(recipe, earlier) for recipe, earlier in with_histories(recipes, history)]


class Totals:
    """All that the buckets of a job have reported."""

    def __init__(
        self,
        reported: Inbox,
        recipes: RecipeSet,
        history: ModelSet | None,
        order_range: OrderRange,
        buckets: Buckets,
        budget: Budget,
    ) -> None:
        """`order_range` is that of the frame, without any history."""
        self._by_encoder = []
        for number, (recipe, earlier) in enumerate(with_histories(recipes, history)):
            own_range = order_range if recipe.visibility.has_clock else OrderRange()
            own_buckets = buckets.of_encoder(number)
            self._by_encoder.append(
                _EncoderTotals(reported.of_encoder(number), recipe, earlier, own_range, own_buckets, budget)
            )

    def models(self) -> list[Model]:
        """For each encoder, the model of any history and of the frame."""
        return [totals.model() for totals in self._by_encoder]

    def batches(self) -> list[Model]:
        """For each encoder, the model of the frame alone, without its waiting labels, if the blueprints keep that."""
        return [totals.batch() for totals in self._by_encoder]

    def rules(self, models: Sequence[Model]) -> list[TrainingRules]:
        """For each encoder, the rules of the frame's training values, given what `models` gave."""
        by_encoder = zip(models, self._by_encoder, strict=True)
        return [rules_of(model, totals.history, totals.folds) for model, totals in by_encoder]


@dataclass(frozen=True)
class _EncoderTotals:
    """What the buckets have reported for one encoder."""

    reported: Inbox
    recipe: Recipe
    history: Model | None
    #: That of the frame, without any history.
    order_range: OrderRange
    buckets: Buckets
    budget: Budget

    def model(self) -> Model:
        """The model of any history and of the frame. The reported tables hold that history, and the total does not."""
        recipe = self.recipe
        waiting_tables = self._tables(Role.WAITING, [recipe.blueprint.waiting_key])
        waiting = tuple(table.fitted() for table in waiting_tables if table.footprint)
        total = GrandTotal.together(self.reported.of_class(GrandTotal), recipe.total_shape)
        overall = Overall(recipe, total, self.order_range, waiting)
        if self.history:
            overall = replace(self.history.overall + overall, waiting=waiting)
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
