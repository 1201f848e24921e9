"""From an aggregation to statistics: on the driver as far as `broadcast_rows` admits, and else in files."""

from __future__ import annotations

import math
import operator
from dataclasses import dataclass, field
from functools import reduce

import pyarrow as pa
from pyspark.sql import Column, DataFrame
from pyspark.sql import functions as F

from distenc import options
from distenc.backends.spark import files, heap, transfer
from distenc.backends.spark.columns import aliased
from distenc.backends.spark.sql import sums
from distenc.backends.spark.sql.aggregation import Aggregation
from distenc.backends.spark.sql.stacking import Slots
from distenc.model.model import Model
from distenc.model.overall import Fitting
from distenc.stats.statistics import Statistics
from distenc.storage import parquet_tables as stored
from distenc.storage.parquet_tables import Stored
from distenc.storage.places import Place

#: Beyond `broadcast_rows`, for the rows that are no categories: the checks, and the folds.
_ALLOWANCE = 20_000
#: A small heap takes the rows in parts of this size.
_ROWS_PER_PART = 250_000
#: The bytes with which a row of one target's count and sum still counts once.
_TEXT_PER_ROW = stored.BYTES_PER_ROW - 3 * 8


@dataclass(frozen=True)
class Gathered:
    #: The rows that the driver has.
    table: pa.Table
    fitting: Fitting
    #: Those rows by key. A large key has none.
    statistics: list[Statistics]
    #: By position, the large keys' statistics by category.
    totals: dict[int, Stored] = field(default_factory=dict)
    #: If there are large keys, all rows of the aggregation, from files.
    cells: DataFrame | None = None

    def model(self) -> Model:
        """If the cells are categories."""
        positions = range(len(self.fitting.recipe.keys))
        return Model.of(self.fitting, [self.totals.get(at, self.statistics[at]) for at in positions])


def gather(aggregation: Aggregation, cells: DataFrame) -> Gathered:
    """Without a `work_dir`, the driver first tries to take all rows, as that is quicker and nearly always works."""
    recipe, slots, budget = aggregation.recipe, aggregation.slots, options.current().broadcast_rows
    if options.current().work_dir is None and (table := _collect_within(cells, slots, budget + _ALLOWANCE)) is not None:
        return Gathered(table, Fitting(recipe, aggregation.moments(table)), slots.statistics(table))

    folder = files.work_folder(cells.sparkSession)
    cells = files.written(cells, folder / "cells")
    sizes = {key: (rows, weight) for key, rows, weight in _sizes(cells, slots).collect()}
    fits = stored.admitted([sizes.get(at, (0, 0))[1] for at in range(len(recipe.keys))], budget)
    large = [at for at, admitted in enumerate(fits) if not admitted]
    table = transfer.collect(cells.where(~F.col("key").isin(large)))
    fitting = Fitting(recipe, aggregation.moments(table))
    if not large:
        folder.remove()
    totals = {at: _store(aggregation, cells, at, sizes[at], folder / f"totals-{at}") for at in large}
    return Gathered(table, fitting, slots.statistics(table), totals, cells if large else None)


def cells_of(cells: DataFrame, slots: Slots, position: int) -> DataFrame:
    """One key's rows, with the columns of a stored table."""
    own = cells.where(F.col("key") == position).select(*slots.names(position), *sums.names(slots.shape))
    return own.toDF(*stored.member_names(len(slots.members[position])), *sums.names(slots.shape))


def _bytes(slots: Slots) -> tuple[int, Column]:
    """Those of a row's numbers, and of its text."""
    texts = (name for name, type_ in slots.types.items() if type_ in (pa.string(), pa.binary()))
    length = reduce(operator.add, (F.coalesce(F.octet_length(name), F.lit(0)) for name in texts), F.lit(0))
    return 8 * (1 + math.prod(slots.shape)), length


def _sizes(cells: DataFrame, slots: Slots) -> DataFrame:
    """Each key's rows, and about its `stored.weight`."""
    numbers, text = _bytes(slots)
    return cells.groupBy("key").agg(
        F.count("key"), F.greatest(F.count("key"), F.floor(F.sum(text + numbers) / stored.BYTES_PER_ROW))
    )


def _collect_within(cells: DataFrame, slots: Slots, weight: int) -> pa.Table | None:
    """All rows, unless they may weigh more than that. Spark limits only rows, so empty ones follow a long text."""
    numbers, text = _bytes(slots)
    limit = weight * stored.BYTES_PER_ROW // (numbers + _TEXT_PER_ROW)  # an empty row has room for numbers too
    count = F.greatest(F.floor((text + numbers) / (numbers + _TEXT_PER_ROW)), F.lit(1))
    copies = cells.select("*", F.explode(F.sequence(F.lit(1), count)).alias("copy"))
    padded = copies.select(*(F.when(F.col("copy") == 1, F.col(name)).alias(name) for name in cells.columns))
    limited = padded.limit(min(limit + 1, 2**31 - 1))
    if not heap.is_ample(cells.sparkSession, weight):
        # Where a query ends in a limit, the driver holds all its rows several times over. This costs two shuffles.
        limited = limited.repartition(limit // _ROWS_PER_PART + 1, *slots.category)
    table = transfer.collect(limited)
    return table.filter(table["key"].is_valid()) if len(table) <= limit else None


def _store(aggregation: Aggregation, cells: DataFrame, position: int, size: tuple[int, int], folder: Place) -> Stored:
    members = aggregation.slots.members[position]
    rows, own = cells_of(cells, aggregation.slots, position), len(aggregation.recipe.keys[position])
    names, shape = stored.member_names(own), aggregation.slots.shape
    if own < len(members):  # the last member is the fold
        rows = rows.groupBy(*names).agg(*aliased(sums.named(sums.together(sums.read(shape)))))
    labelled, types = rows.where(sums.most(shape) > 0), [type_ for _, type_ in members[:own]]
    return files.write_table(labelled, types, stored.ROWS_PER_FILE * size[0] // size[1], folder)
